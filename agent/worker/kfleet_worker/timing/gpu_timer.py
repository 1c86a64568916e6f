"""Times a call on a GPU from the device's own records.

A round is one window of records:   marker | prepare, flush, marker, CALL, marker and rest | ...
With nothing to prepare and no rest, it is brief:   marker | flush, CALL | ... | marker
"""

from __future__ import annotations

import contextlib
import itertools
import time
from dataclasses import dataclass, replace
from typing import Any, Sequence

import torch

from ..device import Device
from ..sources.request import Options
from . import pacing, stats
from .clock import STEP_US, ClockWatch, Sensor
from .neighbour import Neighbour
from .placement import Pools
from .recorder import Recorder
from .records import (
    Launch,
    MarkerMismatch,
    between_markers,
    split_at_flushes,
    split_calls,
    streams_of,
    total_us,
)
from .shared_window import SharedWindow
from .timer import Flusher, Work, no_collections

_ATTEMPTS = 3
_BUDGET_S = 2.0  # past this, the least number of runs is enough
_CAREFUL_REST_RATIO = 8.0
_POLL_S = 0.0005
_WAKE_STEPS = 10
_EXTRA_CALLS, _MOST_HOST_CALLS = 3, 40
_HOST_LOOP_US = 2000
_LONG_US = 5000  # one extra call is enough for a call that takes this long


@dataclass(frozen=True)
class _Plan:
    cold: bool
    serial: bool = True  # wait for the whole device around each call
    brief: bool = False  # the flushes serve as markers; launches are most of a light op's cost
    spare_marker: str = ""  # its name, if the call itself launches the spinning kernel
    busy_us: float = 0.0  # of one call and its preparation
    hold_us: float = 0.0  # the marker before the call spins for this long, while the host launches


@dataclass(frozen=True)
class _Round:
    calls: list[list[Launch]]
    busy_us: float
    side_streams: bool


class _InTurn:
    """Several calls that share one round."""

    needs_preparing = True

    def __init__(self, works: Sequence[Work]) -> None:
        self._works = itertools.cycle(works)

    def prepare(self) -> None:
        self._current = next(self._works)
        self._current.prepare()

    def call(self) -> Any:
        return self._current.call()


def _extra_calls(call_us: float) -> int:
    return _EXTRA_CALLS if call_us < _LONG_US else 1


def _wants_host_time(times: list[float], busy_us: float) -> bool:
    if len(times) < _extra_calls(max([busy_us, *times])):
        return True
    return min(times) > busy_us / 2 and len(times) < _MOST_HOST_CALLS and sum(times) < _HOST_LOOP_US


class GpuTimer:
    name = "kernels"

    def __init__(self, device: Device, recorder: Recorder, sensor: Sensor | None) -> None:
        self.flusher = Flusher(device)
        self.pools = Pools(device)
        self._flush = Launch(0.0, 0.0, "")
        self._synchronize = device.synchronize
        self._spare: Any = torch.empty(1, dtype=torch.int16, device=device.torch)
        self._recorder = recorder
        self._is_idle = device.is_idle
        self._neighbour = Neighbour(self._recorder)
        self._pacer = pacing.Pacer()
        self._clock = ClockWatch(sensor, lambda: self._recorder.spin_and_wait(STEP_US))
        for _ in range(1 if sensor else _WAKE_STEPS):
            self._recorder.spin_and_wait(STEP_US)

    def _size_flusher(self, options: Options) -> None:
        if self.flusher.resize(options.flush_bytes):
            self.flusher.flush()  # the first also writes the new buffer back
            self._flush = self._recorder.last_launch(self.flusher.flush)

    def shared_window(self, options: Options) -> SharedWindow:
        self._size_flusher(options)
        return SharedWindow(self._recorder, self.flusher, self._flush, self._pacer, self._clock)

    def measure(self, work: Work, options: Options) -> stats.Timing:
        self._size_flusher(options)
        plan = _Plan(cold=options.flush_bytes > 0)
        # The wall clock bounds a call's work, and costs far less than a round of records.
        bound_us = self._wall_us(work)
        if pacing.is_light(bound_us):
            brief = plan.cold and not work.needs_preparing
            light = _Plan(plan.cold, serial=False, brief=brief, busy_us=bound_us)
            with contextlib.suppress(MarkerMismatch):
                return self._measure(work, light, options)
        return self._measure(work, self._pilot(work, plan), options)

    def add_span_and_host(
        self, timed: Sequence[tuple[Work, stats.Timing]], options: Options
    ) -> None:
        for work, timing in timed:
            timing.host_us = timing.host_us or self._host_us(work, timing.duration_us)
        if late := [each for each in timed if each[1].may_have_waited()]:
            self._queue_ahead(late, options)

    def _host_us(self, work: Work, busy_us: float) -> float:
        """In a loop, which goes on for longer if the host may be what sets the pace."""
        times: list[float] = []
        if not pacing.is_light(busy_us):
            self._pacer.wait()
        started = time.monotonic()
        with self._recorder.paused(), no_collections():
            while _wants_host_time(times, busy_us):
                if work.needs_preparing:
                    work.prepare()
                    self._synchronize()
                start = time.perf_counter()
                work.call()
                times.append((time.perf_counter() - start) * 1e6)
            self._synchronize()
        self._pacer.charge(started, len(times) * busy_us, 0.0)
        return stats.usual_host_us(times)

    def _queue_ahead(self, timed: Sequence[tuple[Work, stats.Timing]], options: Options) -> None:
        """On one stream only the gaps are wanted, and they do not depend on the cache."""
        works, timings = zip(*timed)
        streams = any(timing.busy_us is not None for timing in timings)
        longest = max(timings, key=lambda timing: timing.span_us + timing.host_us)
        plan = _Plan(
            cold=streams and options.flush_bytes > 0,
            serial=streams,
            busy_us=longest.duration_us,
            hold_us=1.5 * (longest.span_us + longest.host_us),
        )
        count = len(works) * _extra_calls(longest.span_us)
        calls = self._first_round(_InTurn(works), plan, count)[1].calls
        for at, timing in enumerate(timings):
            timing.shorten_span(calls[at :: len(works)])

    def _wall_us(self, work: Work) -> float:
        start = time.perf_counter()
        work.prepare()
        work.call()
        self._synchronize()
        return (time.perf_counter() - start) * 1e6

    def _measure(self, work: Work, plan: _Plan, options: Options) -> stats.Timing:
        for done in range(0, options.warmup, stats.MAX_RUNS):
            self._round(work, plan, min(stats.MAX_RUNS, options.warmup - done))
        careful = False
        for _ in range(_ATTEMPTS):
            busy = options.foreign and self._neighbour.was_busy()
            timing, rested = self._series(work, plan, options.runs, careful, settle=not busy)
            busy = busy or (options.foreign and self._neighbour.is_busy())
            dropped = self._clock.dropped()
            # If each call starts alone on a rested GPU, a drop is the op's own doing, and repeats.
            timing.disturbed = busy or not rested or (dropped and not careful)
            if not timing.disturbed:
                break
            careful = careful or (dropped and not busy)
        timing.clock_mhz = self._clock.lowest
        timing.flags += ["gpu_busy"] * busy + ["clock_dropped"] * (dropped or not rested)
        return timing

    def _pilot(self, work: Work, plan: _Plan) -> _Plan:
        """One call that is not counted, to learn how the rest must be run."""
        plan, pilot = self._first_round(work, plan, 1)
        return replace(plan, serial=pilot.side_streams, busy_us=pilot.busy_us)

    def _first_round(self, work: Work, plan: _Plan, count: int) -> tuple[_Plan, _Round]:
        """Also gives the plan, with another marker if the call launches the usual one."""
        with contextlib.suppress(MarkerMismatch):
            return plan, self._round(work, plan, count)
        spare = self._recorder.last_launch(self._spare.bitwise_not_)
        plan = replace(plan, spare_marker=spare.name)
        return plan, self._round(work, plan, count)

    def _series(
        self, work: Work, plan: _Plan, runs: int | None, careful: bool, settle: bool
    ) -> tuple[stats.Timing, bool]:
        """Also says whether every round began at the rested clock."""
        calls: list[list[Launch]] = []
        times: list[float] = []
        rested = True
        self._clock.reset()
        deadline = time.monotonic() + _BUDGET_S
        while count := stats.runs_wanted(times, runs, time.monotonic() > deadline):
            if careful:
                time.sleep(pacing.rest_us(plan.busy_us, _CAREFUL_REST_RATIO) / 1e6)
            self._pacer.wait()
            rested = rested and (not settle or self._clock.settle())
            new = self._round(work, plan, 1 if careful else count)
            if new.side_streams and not plan.serial:
                plan = replace(plan, serial=True, brief=False)
                continue
            calls += new.calls
            times += map(total_us, new.calls)
        return stats.Timing.of_calls(calls), rested

    def _round(self, work: Work, plan: _Plan, count: int) -> _Round:
        self._pacer.wait()
        started = time.monotonic()
        spin = self._recorder.spin_name
        marker = plan.spare_marker or spin

        def split(launches: list[Launch]) -> tuple[list[Launch], list[list[Launch]]]:
            if not plan.brief:
                return launches, split_calls(launches, marker, count)
            (inner,) = between_markers(launches, marker, 2)
            return launches, split_at_flushes(inner, self._flush.name, count)

        launches, calls = self._recorder.read(lambda: self._enqueue(work, plan, count), split)
        first = next(at for at, launch in enumerate(launches) if launch.name == marker)
        earlier, window = launches[:first], launches[first:]
        # Reading memory stays far below any power cap, so the flush needs no rest.
        busy_us = total_us(launch for launch in window if launch.name != spin)
        busy_us = max(busy_us - plan.cold * count * self._flush.duration_us, 0.0)
        self._pacer.charge(started, busy_us, total_us(earlier))
        return _Round(calls, busy_us / count, len(streams_of(window)) > 1)

    def _enqueue(self, work: Work, plan: _Plan, count: int) -> None:
        rest_us = pacing.rest_between_calls_us(plan.busy_us)
        self._mark(plan)
        for index in range(count):
            work.prepare()
            self._fence(plan)
            if plan.cold:
                self.flusher.flush()
            if plan.hold_us:
                self._fence(plan)
                self._recorder.spin(plan.hold_us)
                if plan.spare_marker:
                    self._mark(plan)
            elif not plan.brief:
                self._mark(plan)
                self._fence(plan)
            work.call()
            self._fence(plan)
            if not plan.brief or index == count - 1:
                self._mark(plan, rest_us)
            if rest_us:
                self._clock.sample()
        self._clock.sample()
        while rest_us and not self._is_idle():
            time.sleep(_POLL_S)
            self._clock.sample()

    def _mark(self, plan: _Plan, rest_us: float = 0.0) -> None:
        if plan.spare_marker:
            self._spare.bitwise_not_()
        if rest_us or not plan.spare_marker:
            self._recorder.spin(rest_us)

    def _fence(self, plan: _Plan) -> None:
        if plan.serial:
            self._synchronize()
