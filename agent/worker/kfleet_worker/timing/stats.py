"""When to stop running, and what the runs amount to. Pure functions."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass, field
from typing import Mapping, Sequence

from .records import Launch, busy_us, span_us, streams_of, total_us

MIN_RUNS = 10
MAX_RUNS = 100
_MIN_COSTLY_RUNS = 6
_FEWEST_RUNS = 2
_ENOUGH_US = 1500  # of runs; what disturbs a call is small beside a long one
_STEADY_SHARE = 0.015
_STEADY_US = 0.2  # short kernels jitter by about this much, and more runs barely sharpen them
_QUEUED_GAP_US = 1.5  # a GPU starts a launch that is waiting within this time
_WAKING_US = 500  # Cold CPU caches at most double a call's time, and waking adds at most this.


def median_index(times: Sequence[float]) -> int:
    """A real call, not the mean of two, so that its kernels add up to the result."""
    return sorted(range(len(times)), key=times.__getitem__)[(len(times) - 1) // 2]


def usual_host_us(times: Sequence[float]) -> float:
    """Other work on the host, and cold caches, only ever add to a time, so a low rank is taken."""
    return sorted(times)[len(times) // 4]


def noise_pct(times: Sequence[float]) -> float | None:
    """The standard deviation as the median absolute deviation estimates it, over the median."""
    median = statistics.median(times)
    if len(times) < 2 or median <= 0:
        return None
    return 148.26 * statistics.median(abs(time - median) for time in times) / median


def is_steady(times: Sequence[float]) -> bool:
    """Whether both the median's 90% confidence interval and three standard errors are narrow."""
    ordered = sorted(times)
    count = len(ordered)
    limit = _STEADY_SHARE * ordered[count // 2] + _STEADY_US
    rank = max(0, round(count / 2 - 0.82 * math.sqrt(count)))
    if (ordered[-1 - rank] - ordered[rank]) / 2 > limit:
        return False
    # Some kernels have two speeds, and by luck the middle ranks can all have the rarer one.
    usual = ordered[: count - count // 10]
    mean = sum(usual) / len(usual)
    variance = sum((time - mean) ** 2 for time in usual) / len(usual)
    return 3 * math.sqrt(variance / count) <= limit


def least_runs(call_us: float, costly: bool) -> int:
    """On a GPU."""
    enough = math.ceil(_ENOUGH_US / max(call_us, 1.0))
    return max(_FEWEST_RUNS, min(enough, _MIN_COSTLY_RUNS if costly else MIN_RUNS))


def runs_wanted(
    times: Sequence[float], fixed: int | None, out_of_time: bool, least: int = MIN_RUNS
) -> int:
    """How many more runs to make before asking again."""
    if fixed is not None:
        return min(fixed - len(times), MAX_RUNS)
    if len(times) < least:
        return least - len(times)
    if out_of_time or is_steady(times):
        return 0
    # Doubling looks less often, so a noisy op seldom stops on a lucky streak.
    return min(len(times), MAX_RUNS - len(times))


@dataclass
class Timing:
    times: list[float]  # of each call, in microseconds
    launches: list[Launch]  # of the median call
    flags: list[str] = field(default_factory=list)
    disturbed: bool = False
    clock_mhz: int | None = None
    span_us: float = math.inf
    busy_us: float | None = None  # only if it has launches on several streams
    host_us: float = 0.0
    host_times: Sequence[float] = ()  # of the timed runs, with any wait for what was queued before

    @classmethod
    def of_calls(cls, calls: Sequence[list[Launch]], host_times: Sequence[float] = ()) -> Timing:
        times = [total_us(call) for call in calls]
        timing = cls(times, calls[median_index(times)], host_times=host_times)
        timing.shorten_span(calls if len(timing.launches) > 1 else [timing.launches])
        return timing

    def shorten_span(self, calls: Sequence[list[Launch]]) -> None:
        """A late launch can only lengthen a span, so the shortest series is the truest."""
        if len(streams_of(self.launches)) > 1:
            span, busy = (statistics.median(map(each, calls)) for each in (span_us, busy_us))
        else:
            gaps = statistics.median_low(span_us(call) - total_us(call) for call in calls)
            span, busy = self.duration_us + max(gaps, 0.0), None
        if span < self.span_us:
            self.span_us, self.busy_us = span, busy

    def take_host_times_below(self, limit_us: float) -> None:
        """A call that returns sooner than what was queued before it cannot have waited for that."""
        if statistics.median_high(self.host_times) < limit_us:
            self.host_us = usual_host_us(self.host_times)

    def take_unchecked_loop(self, times: Sequence[float], launched: Mapping[str, int]) -> None:
        """It counts only if it has skipped no launch, and only as far as warm caches explain it."""
        names = {launch.name for launch in self.launches}
        if sum(launched.get(name, 0) for name in names) >= len(times) * len(self.launches):
            self.host_us = max(usual_host_us(times), (self.host_us - _WAKING_US) / 2)

    def may_have_waited(self) -> bool:
        """Whether the span could be shorter with all the launches queued ahead."""
        allowed_us = _QUEUED_GAP_US * max(len(self.launches) - 1, 0)
        allowed_us += _STEADY_SHARE * self.duration_us
        return self.busy_us is not None or self.span_us > self.duration_us + allowed_us

    @property
    def duration_us(self) -> float:
        return self.times[median_index(self.times)]
