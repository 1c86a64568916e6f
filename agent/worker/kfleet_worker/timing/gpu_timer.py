"""Times a call on a GPU: decides which rounds to make, and what their records amount to."""

from __future__ import annotations

import contextlib
import itertools
import statistics
import time
from typing import Any, Callable, Sequence

from ..device import Device
from ..sources.request import Options
from . import pacing, stats
from .clock import STEP_US, ClockWatch, Sensor
from .gpu_rounds import GpuRounds, Plan, Recording, Round
from .neighbour import Neighbour
from .placement import Pools
from .recorder import Recorder
from .records import MarkerMismatch, total_us
from .timer import Work, no_collections

_ATTEMPTS = 3
_BUDGET_S = 2.0  # past this, the least number of runs is enough
_CAREFUL_REST_RATIO = 8.0
_WAKE_STEPS = 10
_EXTRA_CALLS, _MOST_HOST_CALLS = 3, 40
_HOST_LOOP_US = 2000
_HOLD_US = 50
_LONG_US = 1000  # one extra call is enough for a call that takes this long

MakeRound = Callable[[Plan, int], Round]  # of this many calls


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
        self._clock = ClockWatch(sensor, lambda: recorder.spin_and_wait(STEP_US))
        self.rounds = GpuRounds(device, recorder, self._clock)
        self.flusher, self._pacer = self.rounds.flusher, self.rounds.pacer
        self.pools = Pools(device)
        self._synchronize = device.synchronize
        self._recorder = recorder
        self._neighbour = Neighbour(recorder)
        for _ in range(1 if sensor else _WAKE_STEPS):
            recorder.spin_and_wait(STEP_US)

    def measure(self, work: Work, options: Options) -> stats.Timing:
        self.rounds.size_flusher(options.flush_bytes)
        rested = self.rest_after_earlier_work()
        return self.measure_rounds(self._rounds_of(work), options, rested, not work.needs_preparing)

    def measure_rounds(
        self,
        make: MakeRound,
        options: Options,
        rested: bool,
        may_be_brief: bool = False,
        guess_us: float = 0.0,
    ) -> stats.Timing:
        """A pilot call shows how the rest must be run. A heavy one is also the first timed run.

        A short call needs none, if there is a guess at its time.
        """
        cold = options.flush_bytes > 0
        if guess_us:
            with contextlib.suppress(MarkerMismatch):
                return self._measure(make, Plan(cold, serial=False, busy_us=guess_us), options, [])
        counts = rested and not (options.foreign or options.warmup) and self._clock.settle()
        self._clock.reset()
        plan, pilot = self._first_round(make, Plan(cold), 1)
        plan = plan._replace(serial=pilot.side_streams, busy_us=pilot.busy_us)
        light = pacing.is_light(pilot.busy_us)
        if light and may_be_brief and plan.cold and not (plan.serial or plan.spare_marker):
            with contextlib.suppress(MarkerMismatch):
                return self._measure(make, plan._replace(brief=True), options, [])
        counts = counts and not pacing.is_light(total_us(pilot.calls[0]))
        return self._measure(make, plan, options, [pilot] * (counts and not self._clock.dropped()))

    def rest_after_earlier_work(self) -> bool:
        """False if it is not known how much there was."""
        earlier = self._recorder.earlier()
        self._pacer.charge(time.monotonic(), 0.0, total_us(earlier or ()))
        self._pacer.wait()
        return earlier is not None

    def round(self, record: Callable[[], Recording], plan: Plan) -> Round:
        def attempt() -> Round:
            self._pacer.wait()
            started = time.monotonic()
            return self.rounds.divide(record(), plan, started)

        return self._recorder.retrying(attempt)

    def _rounds_of(self, work: Work) -> MakeRound:
        return lambda plan, count: self.round(lambda: self.rounds.record(work, plan, count), plan)

    def add_span_and_host(
        self, timed: Sequence[tuple[Work, stats.Timing]], options: Options
    ) -> None:
        # A call that waits for the GPU takes a flush longer in a timed run than in a loop. If
        # one point does not, the timed runs serve for the like points of its expression.
        margin_us = self.rounds.flush.duration_us / 2
        limits_us: dict[Any, float] = {}
        for work, timing in timed:
            function = getattr(work, "function", None)
            timing.take_host_times_below(max(timing.duration_us / 2, limits_us.get(function, 0)))
            if not timing.host_us:
                timing.host_us = self._host_us(work, timing.duration_us)
                if timing.host_us > statistics.median(timing.host_times) - margin_us:
                    limits_us[function] = timing.host_us + margin_us
        if late := [each for each in timed if each[1].may_have_waited()]:
            works, timings = zip(*late)
            self.queue_ahead(self._rounds_of(_InTurn(works)), timings, options)

    def _host_us(self, work: Work, busy_us: float) -> float:
        with self._recorder.paused():
            return stats.usual_host_us(self.paced(lambda: self.loop(work, busy_us), busy_us))

    def loop(self, work: Work, busy_us: float, least: int = 1) -> list[float]:
        """Gives each call's host time. It goes on for longer if the host may set the pace."""
        times: list[float] = []
        with no_collections():
            while len(times) < least or _wants_host_time(times, busy_us):
                if work.needs_preparing:
                    work.prepare()
                    self._synchronize()
                start = time.perf_counter()
                work.call()
                times.append((time.perf_counter() - start) * 1e6)
            self._synchronize()
        return times

    def paced(self, loop: Callable[[], list[float]], busy_us: float) -> list[float]:
        if not pacing.is_light(busy_us):
            self._pacer.wait()
        started, times = time.monotonic(), loop()
        self._pacer.charge(started, len(times) * busy_us, 0.0)
        return times

    def queue_ahead(
        self, make: MakeRound, timings: Sequence[stats.Timing], options: Options
    ) -> None:
        """On one stream only the gaps are wanted, and they do not depend on the cache."""
        streams = any(timing.busy_us is not None for timing in timings)
        longest = max(timings, key=lambda timing: timing.span_us)
        host_us = max(
            2 * each.host_us + max(each.span_us - each.duration_us, 0) for each in timings
        )
        plan = Plan(
            cold=streams and options.flush_bytes > 0,
            serial=streams,
            busy_us=longest.duration_us,
            hold_us=host_us + _HOLD_US,
        )
        count = len(timings) * _extra_calls(longest.span_us)
        calls = self._first_round(make, plan, count)[1].calls
        for at, timing in enumerate(timings):
            timing.shorten_span(calls[at :: len(timings)])

    def _first_round(self, make: MakeRound, plan: Plan, count: int) -> tuple[Plan, Round]:
        """Also gives the plan, with another marker if the call launches the usual one."""
        with contextlib.suppress(MarkerMismatch):
            return plan, make(plan, count)
        plan = plan._replace(spare_marker=self.rounds.spare_marker())
        return plan, make(plan, count)

    def _measure(
        self, make: MakeRound, plan: Plan, options: Options, done: list[Round]
    ) -> stats.Timing:
        for warmed in range(0, options.warmup, stats.MAX_RUNS):
            make(plan, min(stats.MAX_RUNS, options.warmup - warmed))
        careful = False
        for _ in range(_ATTEMPTS):
            busy = options.foreign and self._neighbour.was_busy()
            timing, rested = self._series(make, plan, options, done, careful, settle=not busy)
            busy = busy or (options.foreign and self._neighbour.is_busy())
            dropped = self._clock.dropped()
            # If each call starts alone on a rested GPU, a drop is the op's own doing, and repeats.
            timing.disturbed = busy or not rested or (dropped and not careful)
            if not timing.disturbed:
                break
            careful, done = careful or (dropped and not busy), []
        timing.clock_mhz = self._clock.lowest
        timing.flags += ["gpu_busy"] * busy + ["clock_dropped"] * (dropped or not rested)
        return timing

    def _series(
        self,
        make: MakeRound,
        plan: Plan,
        options: Options,
        done: list[Round],
        careful: bool,
        settle: bool,
    ) -> tuple[stats.Timing, bool]:
        """Adds to the rounds that are `done`. Also says whether each began at the rested clock."""
        rested = True
        if not done:
            self._clock.reset()
        deadline = time.monotonic() + _BUDGET_S
        while True:
            calls = [call for each in done for call in each.calls]
            times = list(map(total_us, calls))
            least = stats.least_runs(
                statistics.median(times or [plan.busy_us]), options.costly_runs
            )
            count = stats.runs_wanted(times, options.runs, time.monotonic() > deadline, least)
            if not count:
                host_times = [host_us for each in done for host_us in each.host_us]
                return stats.Timing.of_calls(calls, host_times), rested
            if careful:
                time.sleep(pacing.rest_us(plan.busy_us, _CAREFUL_REST_RATIO) / 1e6)
            self._pacer.wait()
            rested = rested and (not settle or self._clock.settle())
            new = make(plan, 1 if careful else count)
            if new.side_streams and not plan.serial:
                plan = plan._replace(serial=True, brief=False)
            else:
                done, plan = [*done, new], plan._replace(busy_us=new.busy_us)
