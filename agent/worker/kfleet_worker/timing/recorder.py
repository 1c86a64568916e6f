"""Chooses where a GPU's activity records come from, and proves that they arrive."""

from __future__ import annotations

import contextlib
import os
from typing import Callable, Iterator, Protocol, TypeVar

import torch

from ..device import Device
from ..errors import MeasurementError
from . import cupti
from .profiler import ProfilerRecorder
from .records import Launch, MarkerMismatch, by_start
from .timer import no_collections

_CHECK_CYCLES = 200_000
_PROFILER_TRIES = 3
_Read = TypeVar("_Read")


class Source(Protocol):
    always_on: bool  # `stop` also gives the work from before `start`

    def start(self) -> None: ...

    def stop(self) -> list[Launch]:
        """Called with the device idle."""


def _last(launches: list[Launch]) -> Launch:
    if not launches or launches[-1].duration_us <= 0:
        raise MarkerMismatch(
            "the GPU gives no activity records; is another profiler attached,"
            " or was this PyTorch built without one?"
        )
    return launches[-1]


class Recorder:
    """Also launches the kernel that spins on one thread: a marker, and a rest without a gap."""

    def __init__(self, device: Device) -> None:
        self._synchronize = device.synchronize
        self._source: Source
        self._cycles_per_us = 0.0
        self.spin_name = ""
        self._tries = 1
        self._is_paused = False
        self._trailer = ""
        if not self._use_cupti(device):
            self._source = ProfilerRecorder()
            # On ROCm the profiler can lose its last record, so every window ends in a spare kernel.
            self._spare = torch.empty(1, dtype=torch.int16, device=device.torch)
            self._tries = _PROFILER_TRIES
            self._trailer = self.last_launch(lambda: self._trail(2)).name
            self._timed_spin(_CHECK_CYCLES)

    def _use_cupti(self, device: Device) -> bool:
        if device.backend != "cuda" or os.getenv("KFLEET_RECORDER") == "profiler":
            return False
        source = cupti.open_recorder()
        if source is None:
            return False
        self._source = source
        with contextlib.suppress(MeasurementError):
            spin = self._timed_spin(_CHECK_CYCLES)
            if spin.grid == spin.block == (1, 1, 1) and 20 < spin.duration_us < 100_000:
                return True
        source.disable()
        self._cycles_per_us = 0.0
        return False

    def _trail(self, count: int = 1) -> None:
        for _ in range(count):
            self._spare.neg_()

    def record(self, enqueue: Callable[[], object]) -> list[Launch]:
        """In order of start. Earlier work may come first."""
        self._source.start()
        try:
            with no_collections():
                enqueue()
            if self._trailer:
                self._synchronize()
                self._trail()
        finally:
            self._synchronize()
            launches = by_start(self._source.stop())
        return launches[:-1] if launches and launches[-1].name == self._trailer else launches

    def earlier(self) -> list[Launch] | None:
        """The work since the last window, if the source knows it."""
        return self.record(lambda: None) if self._source.always_on else None

    def retrying(self, attempt: Callable[[], _Read]) -> _Read:
        """Tries again if `attempt` misses a record that the source may have lost."""
        for _ in range(self._tries - 1):
            with contextlib.suppress(MarkerMismatch):
                return attempt()
        return attempt()

    def last_launch(self, enqueue: Callable[[], object]) -> Launch:
        return self.retrying(lambda: _last(self.record(enqueue)))

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Recording slows every launch. The profiler records only within a window anyway."""
        source = self._source
        if self._is_paused or not isinstance(source, cupti.CuptiRecorder):
            yield
            return
        source.pause()
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False
            if not source.resume():
                raise MeasurementError("CUPTI did not resume its recording")

    def spin(self, microseconds: float = 0.0) -> None:
        torch.cuda._sleep(int(microseconds * self._cycles_per_us))

    def spin_and_wait(self, microseconds: float) -> None:
        self._timed_spin(int(microseconds * self._cycles_per_us))

    def _timed_spin(self, cycles: int) -> Launch:
        spin = self.last_launch(lambda: torch.cuda._sleep(cycles))
        self.spin_name = spin.name
        # The fastest pace seen, so that a spin is never shorter than asked once the GPU is awake.
        self._cycles_per_us = max(self._cycles_per_us, cycles / spin.duration_us)
        return spin
