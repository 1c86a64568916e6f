"""Fills free memory with one byte, so that what a kernel fails to write cannot look right."""

from __future__ import annotations

import contextlib
from typing import Iterator

import torch

from ..channel import Json
from ..device import Device
from ..linux import libc

_NAN_BYTE = 0xFF  # NaN in nearly every float type
_HUGE_BYTE = 0x7E  # for signed integers, among which -1 is often right
_M_PERTURB = -6
_SMALL_POOL_BYTES = 1 << 20  # PyTorch serves requests up to this from segments of their own


def byte_for(outputs: list[Json]) -> int:
    return _HUGE_BYTE if any(each["dtype"].startswith("int") for each in outputs) else _NAN_BYTE


def _fill_cached_blocks(device: Device, byte: int) -> None:
    """The allocator picks the best fit, so asking for each free block's size gets that block."""
    sizes = []
    for segment in torch.cuda.memory_snapshot():
        for block in segment["blocks"]:
            size = block["size"] if block["state"] == "inactive" else 0
            if segment["segment_type"] == "small" and size > _SMALL_POOL_BYTES:
                sizes += [_SMALL_POOL_BYTES, size - _SMALL_POOL_BYTES]
            elif size:
                sizes.append(size)
    held = []
    for size in sorted(sizes, reverse=True):
        # Another stream's blocks are not ours to take, so this may need new memory.
        with contextlib.suppress(torch.cuda.OutOfMemoryError):
            held.append(torch.empty(size, dtype=torch.uint8, device=device.torch).fill_(byte))


@contextlib.contextmanager
def poisoned(device: Device, byte: int) -> Iterator[None]:
    """On a GPU it reaches the blocks that PyTorch has cached, so the call must have run before."""
    if device.is_gpu:
        _fill_cached_blocks(device, byte)
    if device.is_gpu or not hasattr(libc, "mallopt"):
        yield
        return
    libc.mallopt(_M_PERTURB, 0x100 | (byte ^ 0xFF))  # malloc writes the low byte's complement
    try:
        yield
    finally:
        libc.mallopt(_M_PERTURB, 0)
