"""The best rate that a device reaches, for devices that the table of peaks does not know."""

from __future__ import annotations

import re
from typing import Any, Callable

import torch

from ..device import Device
from ..errors import BadInput, JobError, MeasurementError
from ..sources import inputs, settings
from ..sources.request import Input, Options
from .timer import Timer

_KINDS = ("float32", "tf32", "float16", "bfloat16", "float64", "int8", "fp8", "fp4", "memory")
_UNSUPPORTED = re.compile(r"not[ _](implemented|supported)|only supported|unsupported", re.I)
_RUNS = 5
_LARGEST = 8192
_NEXT_SIZE_LIMIT_US = 6000  # a product twice as wide takes eight times as long


class _Work:
    needs_preparing = False

    def __init__(self, function: Callable[[], Any]) -> None:
        self.call = function

    def prepare(self) -> None:
        pass


def _time_us(function: Callable[[], Any], timer: Timer, best_of: bool) -> float:
    function()
    timing = timer.measure(_Work(function), Options(runs=_RUNS))
    if timing.disturbed or timing.duration_us <= 0:
        raise MeasurementError("the device was disturbed while its ceiling was measured")
    return min(timing.times) if best_of else timing.duration_us


def _fp4_product(size: int, device: Device) -> Callable[[], Any]:
    """With a scale for each block of values: 16 in NVIDIA's format, and 32 in AMD's."""
    if not hasattr(torch, "float4_e2m1fn_x2"):
        raise JobError(f"fp4 products are not supported by PyTorch {torch.__version__}")
    nvidia = device.backend == "cuda"
    block, scale_type = (16, torch.float8_e4m3fn) if nvidia else (32, torch.float8_e8m0fnu)
    pairs = torch.randint(256, (2, size, size // 2), dtype=torch.uint8, device=device.torch)
    a, b = pairs.view(torch.float4_e2m1fn_x2)
    ones = torch.ones(size, size // block, device=device.torch).to(scale_type)
    return lambda: torch._scaled_mm(a, b.t(), scale_a=ones, scale_b=ones, out_dtype=torch.bfloat16)


def _product(kind: str, size: int, device: Device) -> Callable[[], Any]:
    if kind == "fp4":
        return _fp4_product(size, device)
    dtype = "float32" if kind == "tf32" else kind
    low, high = (-128, 127) if kind == "int8" else (None, None)
    a, b = (
        inputs.build(Input(name, (size, size), dtype, strides, False, False, low, high), device)
        for name, strides in (("A", (size, 1)), ("B", (1, size)))
    )
    if kind == "int8":
        if not hasattr(torch, "_int_mm"):
            raise JobError(f"int8 products are not supported by PyTorch {torch.__version__}")
        return lambda: torch._int_mm(a, b)
    if kind == "fp8":
        one = torch.ones((), dtype=torch.float32, device=device.torch)
        return lambda: torch._scaled_mm(a, b, scale_a=one, scale_b=one, out_dtype=torch.bfloat16)
    return lambda: torch.mm(a, b)


def _compute(kind: str, device: Device, timer: Timer) -> float:
    if kind == "tf32" and not device.has_tf32:
        raise JobError(f"tf32 is not supported by {device.name}")
    best, size = 0.0, 1024 if device.is_gpu else 128
    with settings.applied({"tf32": "on" if kind == "tf32" else "off"}, device):
        while size <= _LARGEST:
            time_us = _time_us(_product(kind, size, device), timer, not device.is_gpu)
            earlier, best = best, max(best, 2 * size**3 / time_us / 1e6)
            # On a busy CPU, waking the threads can take far longer than a small product does.
            if time_us > _NEXT_SIZE_LIMIT_US and best < 2 * earlier:
                break
            size *= 2
    return best


def _memory(device: Device, timer: Timer, cache_bytes: int) -> float:
    size = max(4 * cache_bytes, 512 << 20 if device.is_gpu else 0)
    source = torch.ones(size // 4, dtype=torch.float32, device=device.torch)
    target = torch.empty_like(source)
    return 2 * size / _time_us(lambda: target.copy_(source), timer, not device.is_gpu) / 1e6


def measure(kind: str, device: Device, timer: Timer, cache_bytes: int) -> float:
    """TFLOP/s of a large matrix product, or for memory the TB/s of a large copy.

    It is 0 only where PyTorch says that it cannot do such work, since the answer is kept for good.
    """
    if kind not in _KINDS:
        raise BadInput(f"a ceiling is one of {', '.join(_KINDS)}, not '{kind}'")
    if kind == "memory":
        return _memory(device, timer, cache_bytes)
    try:
        return _compute(kind, device, timer)
    except (JobError, RuntimeError) as error:
        if not _UNSUPPORTED.search(str(error)):
            raise
    return 0.0
