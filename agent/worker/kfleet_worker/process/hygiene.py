"""Cleans up after a job, and notices what it left behind for the next."""

from __future__ import annotations

import gc
import threading
import time
from typing import Any

import torch

from .. import host_memory, linux
from ..device import Device
from ..timing import planning

_KEPT_HOST_BYTES = 256 << 20
_KEPT_GPU_BYTES = 1 << 30
_HOST_GROWTH_BYTES = {"cpu": 1 << 30, "gpu": 3 << 30}  # a GPU's libraries load as they are used
_GPU_GROWTH_BYTES = 512 << 20  # cuBLAS keeps a workspace for each thread
_OWN_CODE_PARTS = 16
_GPU_CHECK_EVERY_S = 0.02  # a check after every job would slow a sweep of light ops

# Read from torch._C, where each costs a fraction of a microsecond. Releases differ in which exist.
_SWITCHES = [
    getattr(torch._C, name)
    for name in (
        "get_default_dtype",
        "get_num_threads",
        "is_grad_enabled",
        "is_inference_mode_enabled",
        "is_anomaly_enabled",
        "is_autocast_enabled",
        "_get_default_device",
        "_get_deterministic_algorithms",
        "_get_float32_matmul_precision",
        "_get_cublas_allow_tf32",
        "_get_cublas_allow_fp16_reduced_precision_reduction",
        "_get_cublas_allow_bf16_reduced_precision_reduction",
        "_get_cudnn_enabled",
        "_get_cudnn_allow_tf32",
        "_get_cudnn_benchmark",
        "_get_cudnn_deterministic",
        "_get_mkldnn_enabled",
        "_get_flash_sdp_enabled",
        "_get_mem_efficient_sdp_enabled",
        "_get_cudnn_sdp_enabled",
        "_get_math_sdp_enabled",
        "_len_torch_dispatch_stack",
        "_len_torch_function_stack",
    )
    if hasattr(torch._C, name)
]


def _switches() -> list[Any]:
    return [read() for read in _SWITCHES]


def _thread_count() -> int:
    return sum(not each.name.startswith(planning.THREAD_NAME) for each in threading.enumerate())


def _gpu_bytes() -> tuple[int, int]:
    """In tensors, and held by PyTorch's allocator."""
    stats = torch.cuda.memory_stats_as_nested_dict(0)
    return stats["allocated_bytes"]["all"]["current"], stats["reserved_bytes"]["all"]["current"]


class Hygiene:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._switches = _switches()
        self._threads = _thread_count()
        self._resident = host_memory.resident_bytes()
        self._checked_at = 0.0

    def clean_up(self, own_bytes: int) -> bool:
        """False if the worker is unfit for another job. It keeps `own_bytes` on the device."""
        if linux.has_children() or _thread_count() > self._threads:
            return False
        if _switches() != self._switches:
            return False
        if self._device.is_gpu:
            self._device.synchronize()  # raises if the job broke the context
            if time.monotonic() - self._checked_at < _GPU_CHECK_EVERY_S:
                return True
            self._checked_at = time.monotonic()
            return self._release_gpu(own_bytes) and self._growth() < _HOST_GROWTH_BYTES["gpu"]
        if self._growth() - own_bytes > _KEPT_HOST_BYTES:
            gc.collect()
            host_memory.trim()
        return self._growth() - own_bytes < _HOST_GROWTH_BYTES["cpu"]

    def clean_up_after_own_code(self) -> bool:
        """Such code may keep threads, children and tensors, up to a share of the memory."""
        if _switches() != self._switches:
            return False
        most = self._device.memory_bytes // _OWN_CODE_PARTS
        if not self._device.is_gpu:
            host_memory.trim()
            return self._growth() < most
        self._device.synchronize()
        used, held = _gpu_bytes()
        if held - used > _KEPT_GPU_BYTES or used > most:
            gc.collect()
            torch.cuda.empty_cache()
        return _gpu_bytes()[0] < most and self._growth() < _HOST_GROWTH_BYTES["gpu"]

    def _growth(self) -> int:
        return host_memory.resident_bytes() - self._resident

    def _release_gpu(self, own_bytes: int) -> bool:
        used, held = _gpu_bytes()
        if used - own_bytes > _GPU_GROWTH_BYTES or held - own_bytes > _KEPT_GPU_BYTES:
            gc.collect()
            torch.cuda.empty_cache()
            used, held = _gpu_bytes()
        return used - own_bytes <= _GPU_GROWTH_BYTES
