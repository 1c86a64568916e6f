"""Builds a seeded tensor from its description."""

from __future__ import annotations

import functools
import math
import re
from typing import Any

import torch

from ..device import Device
from ..errors import BadInput, JobError, suggestion
from .request import Input

_DTYPES = {name: value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}
_NEWER_DTYPE = re.compile(r"float[48]_e\dm\d\w*|uint(16|32|64)")
_RANDOM_INTEGERS = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


def resolve_dtype(name: str, device: Device) -> Any:
    if name == "fp8":
        name = "float8_e4m3fnuz" if device.arch.startswith("gfx94") else "float8_e4m3fn"
    if name in _DTYPES:
        return _DTYPES[name]
    if _NEWER_DTYPE.fullmatch(name):
        raise JobError(
            f"unsupported dtype: PyTorch {torch.__version__} has no {name}; use a newer PyTorch"
        )
    raise BadInput(f"unknown dtype '{name}'{suggestion(name, _DTYPES)}")


def _integer_range(spec: Input, dtype: Any) -> tuple[int, int]:
    low = 0 if spec.low is None else math.ceil(spec.low)
    high = max(low, 1) if spec.high is None else math.floor(spec.high)
    limits = None if dtype == torch.bool else torch.iinfo(dtype)
    least, most = (limits.min, limits.max) if limits else (0, 1)
    if not least <= low <= high <= most:
        raise BadInput(f"the range of {spec.name} must lie in {least}..{most} for {spec.dtype}")
    return low, high


def draw(spec: Input, device: Device, salt: int, into: Any) -> None:
    """Fills a flat tensor of the input's dtype, which stands for its storage."""
    device.seed(spec.name, salt)
    dtype = into.dtype
    if spec.dtype.startswith("float4"):  # PyTorch cannot cast to it, and every byte is two numbers.
        if spec.low is not None or spec.high is not None:
            raise BadInput(f"{spec.name} cannot have a range: fp4 inputs take all their 16 values")
        into.view(torch.uint8).random_()
        return
    # PyTorch cannot draw the newer dtypes directly; they are converted from a wider one.
    is_integer = not dtype.is_floating_point and not dtype.is_complex
    if is_integer:
        drawn = dtype if dtype in _RANDOM_INTEGERS else torch.int64
    else:
        drawn = torch.float16 if into.element_size() < 2 else dtype
    values = into if drawn == dtype else torch.empty_like(into, dtype=drawn)
    if is_integer:
        low, high = _integer_range(spec, dtype)
        values.random_(low, high + 1 if high < 2**63 - 1 else None)
    elif spec.low is None and spec.high is None:
        values.normal_()
    else:
        start = spec.low or 0.0
        end = max(start, 1.0) if spec.high is None else spec.high
        if not -torch.finfo(dtype).max <= start <= end <= torch.finfo(dtype).max:
            raise BadInput(f"the range of {spec.name} is empty or does not fit {spec.dtype}")
        values.uniform_(start, end)
    if values is not into:
        into.copy_(values)


def _strides(spec: Input) -> tuple[int, ...]:
    rank = len(spec.shape)
    if spec.strides:
        if len(spec.strides) != rank or min(spec.strides) < 0:
            raise BadInput(f"{spec.name} needs {rank} strides, none of them negative")
        return spec.strides
    order = list(range(rank))
    if spec.channels_last:
        if rank not in (4, 5):
            raise BadInput(f"channels_last needs 4 or 5 dimensions, and {spec.name} has {rank}")
        order.append(order.pop(1))
    strides, step = [0] * rank, 1
    for axis in reversed(order):
        strides[axis] = step
        step *= max(spec.shape[axis], 1)
    return tuple(strides)


@functools.lru_cache(maxsize=256)
def elements(spec: Input) -> int:
    """Of its storage."""
    if any(size < 0 for size in spec.shape):
        raise BadInput(f"{spec.name} has a negative dimension")
    last = sum((size - 1) * stride for size, stride in zip(spec.shape, _strides(spec)))
    return 0 if 0 in spec.shape else last + 1


def build(spec: Input, device: Device, salt: int = 0) -> Any:
    count = elements(spec)
    if count >= 2**59:
        raise MemoryError
    values = torch.empty(count, dtype=resolve_dtype(spec.dtype, device), device=device.torch)
    draw(spec, device, salt, values)
    # detach() makes it a tensor in its own right for autograd, rather than a view.
    return values.as_strided(spec.shape, _strides(spec)).detach()
