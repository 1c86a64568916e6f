"""Times a call on the CPU by the wall clock, and divides the time among its aten operators."""

from __future__ import annotations

import time
from typing import Any, Sequence

from .. import host_memory
from ..aten.operators import Interceptor, Schema
from ..device import Device
from ..sources.request import Options
from . import stats
from .placement import Pools
from .records import Launch, total_us
from .timer import Flusher, Work, no_collections

_BUDGET_S = 0.06  # past this, the least number of runs is enough
_SHARE_RUNS = 3


class _Stopwatch(Interceptor):
    """Sees only the outermost operators, so no time counts twice."""

    def __init__(self) -> None:
        super().__init__()
        self.operators: list[Launch] = []
        self.views: list[Launch] = []

    def operator(self, schema: Schema, func: Any, args: Any, kwargs: Any) -> Any:
        start = time.perf_counter_ns()
        result = func(*args, **kwargs)
        elapsed = time.perf_counter_ns() - start
        is_view = schema.view or schema.name == "aten::_unsafe_view"
        launch = Launch(start / 1e3, elapsed / 1e3, schema.name)
        (self.views if is_view else self.operators).append(launch)
        return result


def operator_shares(work: Work, duration_us: float) -> list[Launch]:
    """The operators of one call, scaled to add up to `duration_us`. Views count only if alone."""
    calls = []
    for _ in range(_SHARE_RUNS if duration_us * _SHARE_RUNS < _BUDGET_S * 1e6 else 1):
        work.prepare()
        with _Stopwatch() as stopwatch:
            work.call()
        calls.append(stopwatch.operators or stopwatch.views)
    call = stats.Timing.of_calls(calls).launches
    scale = duration_us / (total_us(call) or 1)
    return [launch._replace(duration_us=launch.duration_us * scale) for launch in call]


class CpuTimer:
    name = "wall"

    def __init__(self, device: Device) -> None:
        host_memory.fix_allocator()
        self.flusher = Flusher(device)
        self.pools = Pools(device)

    def measure(self, work: Work, options: Options) -> stats.Timing:
        self.flusher.resize(options.flush_bytes)
        for _ in range(max(options.warmup, 1)):
            self._time(work, cold=False)
        times: list[float] = []
        deadline = time.monotonic() + _BUDGET_S
        while count := stats.runs_wanted(times, options.runs, time.monotonic() > deadline):
            times += [self._time(work, options.flush_bytes > 0) for _ in range(count)]
        return stats.Timing(times, [])

    def add_span_and_host(
        self, timed: Sequence[tuple[Work, stats.Timing]], options: Options
    ) -> None:
        for _, timing in timed:
            timing.span_us = timing.host_us = timing.duration_us

    def _time(self, work: Work, cold: bool) -> float:
        work.prepare()
        with no_collections():
            if cold:
                self.flusher.flush()
            start = time.perf_counter_ns()
            result = work.call()
            end = time.perf_counter_ns()
        del result  # freeing it is not part of the call
        return (end - start) / 1e3
