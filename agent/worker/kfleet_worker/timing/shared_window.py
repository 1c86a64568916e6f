"""Times several light calls in shared windows of records, each by the rules for a call alone.

A window is:   marker | flush, A, flush, A, ... | marker and rest | ... | first call of E | marker
The host makes newcomers' first calls, which are slow, while the GPU works through the runs.
Whatever needs more care than that gets no timing here, and is measured alone.
"""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Protocol, Sequence

from ..errors import MeasurementError
from . import pacing, stats
from .gpu_rounds import GpuRounds
from .records import Launch, between_markers, split_at_flushes, streams_of, total_us
from .timer import Work

_PATIENCE_S = 0.2  # after which no more are taken in
_LIMIT_S = 1.0  # after which those that want more runs are left out
# A first call has a warm cache. A point that may be heavy when cold must be timed as it is alone.
_COLD_RATIO = 1.15


class Disturbed(MeasurementError):
    """None of the times can be trusted."""


class Point(Protocol):
    def first_call(self) -> bool:
        """False if it must not be timed here."""

    def timed_work(self) -> Work: ...


@dataclass(eq=False)
class _Series:
    work: Work
    busy_us: float  # of one call
    calls: list[list[Launch]] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    host_us: list[float] = field(default_factory=list)  # until each call returned


class SharedWindow:
    def __init__(self, rounds: GpuRounds) -> None:
        self._recorder, self._flusher, self._flush = rounds.recorder, rounds.flusher, rounds.flush
        self._pacer, self._clock = rounds.pacer, rounds.clock
        self._has_timed = False  # until then, first calls may lower the clock and spoil nothing

    def measure(self, points: Sequence[Point], runs: int | None) -> dict[int, stats.Timing]:
        """By position in `points`. Raises Disturbed or MarkerMismatch."""
        started, taken, met_heavy = time.monotonic(), 0, False
        everyone: dict[int, _Series] = {}
        turns: list[tuple[_Series, int]] = []
        while True:
            spent_s = time.monotonic() - started
            # The last third make their first calls while the GPU works through the others' runs.
            end = len(points) - (0 if taken else len(points) // 3)
            newcomers = points[taken:end] if spent_s < _PATIENCE_S and not met_heavy else ()
            if spent_s > _LIMIT_S or not (turns or newcomers):
                break
            unsteady = [series for series, _ in turns]
            for point, call in zip(newcomers, self._window(turns, newcomers)):
                if self._may_share(call):
                    everyone[taken] = _Series(point.timed_work(), total_us(call))
                    unsteady.append(everyone[taken])
                taken, met_heavy = taken + 1, not pacing.is_light(total_us(call))
            wishes = [(each, stats.runs_wanted(each.times, runs, False)) for each in unsteady]
            turns = [wish for wish in wishes if wish[1]]
        unfinished = {series for series, _ in turns}
        timings = {
            at: stats.Timing.of_calls(series.calls, series.host_us)
            for at, series in everyone.items()
            if series not in unfinished
        }
        for timing in timings.values():
            timing.clock_mhz = self._clock.lowest
            timing.take_host_times_below(self._flush.duration_us)
        return timings

    def _may_share(self, call: list[Launch]) -> bool:
        return (
            pacing.is_light(_COLD_RATIO * total_us(call))
            and streams_of(call) == {self._flush.stream}
            and all(launch.name != self._flush.name for launch in call)
        )

    def _window(
        self, turns: list[tuple[_Series, int]], newcomers: Sequence[Point]
    ) -> list[list[Launch]]:
        """Adds to each series. Gives each newcomer's launches: none, if it must not be timed."""
        worked: list[bool] = []

        def enqueue() -> None:
            self._recorder.spin()
            for series, count in turns:
                self._enqueue_runs(series, count)
            for point in newcomers:
                worked.append(point.first_call())
                self._recorder.spin()

        self._pacer.wait()
        if not self._clock.settle():
            raise Disturbed("the clock is held down")
        started = time.monotonic()
        if not self._has_timed:
            self._clock.reset()
        self._has_timed |= bool(turns)
        launches = self._recorder.record(enqueue)
        self._clock.sample()
        self._charge(started, launches, sum(count for _, count in turns))
        parts = between_markers(launches, self._recorder.spin_name, len(turns) + len(worked) + 1)
        if turns and self._clock.dropped():
            raise Disturbed("the clock dropped")
        for (series, count), part in zip(turns, parts):
            self._add(series, part, count)
        return [part if ok else [] for ok, part in zip(worked, parts[len(turns) :])]

    def _enqueue_runs(self, series: _Series, count: int) -> None:
        prepare, flush, call = series.work.prepare, self._flusher.flush, series.work.call
        now = time.perf_counter
        for _ in range(count):
            prepare()
            flush()
            start = now()
            call()
            series.host_us.append((now() - start) * 1e6)
        owed_us = pacing.rest_us(series.busy_us) - self._flush.duration_us
        self._recorder.spin(count * max(owed_us, 0.0))
        self._clock.sample()

    def _add(self, series: _Series, launches: list[Launch], count: int) -> None:
        if streams_of(launches) != {self._flush.stream}:
            raise Disturbed("a call used another stream")
        calls = split_at_flushes(launches, self._flush.name, count)
        series.calls += calls
        series.times += map(total_us, calls)
        series.busy_us = series.times[-1]

    def _charge(self, started: float, launches: list[Launch], flushes: int) -> None:
        spin = self._recorder.spin_name
        work_us = total_us([launch for launch in launches if launch.name != spin])
        self._pacer.charge(started, max(work_us - flushes * self._flush.duration_us, 0.0), 0.0)
