"""Applies a request's settings for the length of one job."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import torch

from ..device import Device
from ..errors import BadInput, JobError, suggestion
from .expression import compile_expression
from .request import Request

_SDPA_BACKENDS = {"flash": "flash", "efficient": "mem_efficient", "cudnn": "cudnn", "math": "math"}
_CHOICES = {
    "tf32": ("on", "off"),
    "sdpa": (*_SDPA_BACKENDS, "cudnn_or_auto"),
    "cudnn_benchmark": ("on", "off"),
    "compile": ("on", "off"),
}


def _check(settings: dict[str, str]) -> None:
    for name, value in settings.items():
        if name not in _CHOICES:
            raise BadInput(f"unknown setting '{name}'{suggestion(name, _CHOICES)}")
        if value not in _CHOICES[name]:
            raise BadInput(f"{name} is one of {', '.join(_CHOICES[name])}, not '{value}'")
    if settings.get("compile") == "on" and not hasattr(torch, "compile"):
        raise JobError(f"compile=on needs PyTorch 2, and this is {torch.__version__}")


def changes_process(job: Request) -> bool:
    """Whether a later job in the same process could tell that this one has run."""
    if "on" in (job.settings.get("compile"), job.settings.get("cudnn_benchmark")):
        return True
    return any([compile_expression(text, names).may_change_state for text, names in job.texts()])


def _assign(undo: contextlib.ExitStack, owner: Any, name: str, value: bool) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def _choose_tf32(undo: contextlib.ExitStack, allowed: bool, device: Device) -> None:
    _assign(undo, torch.backends.cuda.matmul, "allow_tf32", allowed)
    _assign(undo, torch.backends.cudnn, "allow_tf32", allowed)
    if allowed and device.hides_tf32:
        raise JobError(f"tf32=on needs PyTorch 2.7 on ROCm, and this is {torch.__version__}")
    if allowed and device.has_tf32 and not tf32_allowed(device)[0]:
        raise JobError("this PyTorch ignores tf32=on unless it starts with HIPBLASLT_ALLOW_TF32=1")


def _choose_sdpa(undo: contextlib.ExitStack, choice: str) -> None:
    flags = torch.backends.cuda
    if not hasattr(flags, f"enable_{_SDPA_BACKENDS[choice]}_sdp"):
        raise JobError(f"PyTorch {torch.__version__} has no sdpa={choice}; use a newer PyTorch")
    for name, backend in _SDPA_BACKENDS.items():
        enable = getattr(flags, f"enable_{backend}_sdp", None)
        if enable is not None:
            undo.callback(enable, getattr(flags, f"{backend}_sdp_enabled")())
            enable(name == choice)


@contextlib.contextmanager
def applied(settings: dict[str, str], device: Device) -> Iterator[None]:
    _check(settings)
    with contextlib.ExitStack() as undo:
        if "tf32" in settings and device.is_gpu:
            _choose_tf32(undo, settings["tf32"] == "on", device)
        sdpa = settings.get("sdpa")
        if sdpa == "cudnn_or_auto":
            sdpa = "cudnn" if device.backend == "cuda" else None
        if sdpa:
            _choose_sdpa(undo, sdpa)
        if settings.get("cudnn_benchmark") == "on":
            _assign(undo, torch.backends.cudnn, "benchmark", True)
        yield


def _allows_tf32(legacy: Any, modern: Any) -> bool:
    try:
        return bool(legacy.allow_tf32)
    except RuntimeError:  # from 2.9, once an expression has used the newer switches
        return bool(modern.fp32_precision == "tf32")


def tf32_allowed(device: Device) -> tuple[bool, bool]:
    """For matrix products, and for convolutions."""
    if not device.has_tf32:
        return False, False
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    # cuDNN's switch does not reach MIOpen.
    convolutions = device.backend == "cuda" and _allows_tf32(cudnn, getattr(cudnn, "conv", None))
    return _allows_tf32(matmul, matmul), convolutions
