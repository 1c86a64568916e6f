"""Times several light calls in one window of records, each by the rules for a call alone.

A window is:   marker | flush, A, flush, A, ... | marker and rest | flush, B, ... | marker and rest
Whatever needs more care than that gets no timing here, and is measured alone.
"""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Callable, Sequence

from . import pacing, stats
from .clock import ClockWatch
from .recorder import Recorder
from .records import Launch, between_markers, split_at_flushes, streams_of, total_us
from .timer import Flusher

Call = Callable[[], object]


@dataclass
class _Series:
    call: Call
    busy_us: float  # of one call
    calls: list[list[Launch]] = field(default_factory=list)
    times: list[float] = field(default_factory=list)


class SharedWindow:
    def __init__(
        self,
        recorder: Recorder,
        flusher: Flusher,
        flush: Launch,
        pacer: pacing.Pacer,
        clock: ClockWatch,
    ) -> None:
        self._recorder = recorder
        self._flusher = flusher
        self._flush = flush
        self._pacer = pacer
        self._clock = clock

    def survey(self, first_calls: Sequence[Call]) -> list[float | None]:
        """Makes each call. Gives its time on the GPU, or None if it cannot share a window."""

        def enqueue() -> None:
            self._recorder.spin()
            for call in first_calls:
                call()
                self._recorder.spin()

        parts = self._record(enqueue, len(first_calls), flushes=0)
        return [total_us(part) if self._may_share(part) else None for part in parts]

    def _may_share(self, call: list[Launch]) -> bool:
        return (
            pacing.is_light(total_us(call))
            and streams_of(call) == {self._flush.stream}
            and all(launch.name != self._flush.name for launch in call)
        )

    def measure(self, calls: Sequence[tuple[Call, float]], runs: int | None) -> list[stats.Timing]:
        """Takes calls with their surveyed times. Gives nothing if the GPU was disturbed."""
        everyone = [_Series(*each) for each in calls]
        self._clock.reset()
        deadline = time.monotonic() + stats.GPU_BUDGET_S
        unsteady = everyone
        while unsteady:
            late = time.monotonic() > deadline
            wishes = [(each, stats.runs_wanted(each.times, runs, late)) for each in unsteady]
            turns = [(each, count) for each, count in wishes if count]
            if turns and not self._round(turns):
                return []
            unsteady = [each for each, _ in turns]
        timings = [stats.Timing.of_calls(each.calls) for each in everyone]
        for timing in timings:
            timing.clock_mhz = self._clock.lowest
        return timings

    def _round(self, turns: list[tuple[_Series, int]]) -> bool:
        def enqueue() -> None:
            self._recorder.spin()
            for series, count in turns:
                for _ in range(count):
                    self._flusher.flush()
                    series.call()
                owed_us = pacing.rest_us(series.busy_us) - self._flush.duration_us
                self._recorder.spin(count * max(owed_us, 0.0))
                self._clock.sample()

        self._pacer.wait()
        if not self._clock.settle():
            return False
        parts = self._record(enqueue, len(turns), flushes=sum(count for _, count in turns))
        self._clock.sample()
        for (series, count), part in zip(turns, parts):
            if streams_of(part) != {self._flush.stream}:
                return False
            calls = split_at_flushes(part, self._flush.name, count)
            series.calls += calls
            series.times += map(total_us, calls)
            series.busy_us = series.times[-1]
        return not self._clock.dropped()

    def _record(self, enqueue: Call, parts: int, flushes: int) -> list[list[Launch]]:
        self._pacer.wait()
        started = time.monotonic()
        launches = self._recorder.record(enqueue)
        spin = self._recorder.spin_name
        work_us = total_us([launch for launch in launches if launch.name != spin])
        self._pacer.charge(started, max(work_us - flushes * self._flush.duration_us, 0.0), 0.0)
        return between_markers(launches, spin, parts + 1)
