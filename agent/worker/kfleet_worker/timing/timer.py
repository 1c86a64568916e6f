"""What the CPU's and the GPU's timers have in common."""

from __future__ import annotations

import contextlib
import gc
from typing import Any, Iterator, Protocol, Sequence

import torch

from ..device import Device
from ..sources.request import Options
from .placement import Pools
from .stats import Timing

_ROW_BYTES = 1 << 13


class Work(Protocol):
    needs_preparing: bool  # False if `prepare` launches nothing

    def prepare(self) -> None:
        """Untimed; precedes every call."""

    def call(self) -> Any:
        """What is timed."""


class Timer(Protocol):
    name: str
    flusher: Flusher
    pools: Pools

    def measure(self, work: Work, options: Options) -> Timing:
        """`work` has been called at least once."""

    def add_span_and_host(self, timed: Sequence[tuple[Work, Timing]], options: Options) -> None:
        """Completes each timing with what its kernels do not tell."""


class Flusher:
    """Empties the cache by reading. Writing would leave dirty lines for the op to pay for."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._buffer: Any = None
        self._sums: Any = None
        self.bytes = 0

    def resize(self, size: int) -> bool:
        """Says whether anything changed. A size of 0 keeps the buffer for later jobs."""
        if size in (0, self.bytes):
            return False
        self._buffer, self.bytes = None, 0
        self._device.release_free_memory()
        rows = -(-size // _ROW_BYTES)
        # Few expressions sum float64, so its kernel can tell their calls apart.
        where = {"dtype": torch.float64, "device": self._device.torch}
        self._sums = torch.empty(rows, **where)
        # Written once, since untouched pages all map to one page of zeros.
        self._buffer = torch.ones(rows, _ROW_BYTES // 8, **where)
        self.bytes = size
        return True

    def flush(self) -> None:
        torch.sum(self._buffer, 1, out=self._sums)


@contextlib.contextmanager
def no_collections() -> Iterator[None]:
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
