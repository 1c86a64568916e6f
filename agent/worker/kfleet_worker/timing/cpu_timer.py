"""Times a call on the CPU by the wall clock, and divides the time among its aten operators."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from typing import Any, Callable, Sequence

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
_THREAD_CLOCK = 6  # Linux's name for it is safe to use after the thread has gone; pthread's is not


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


def _other_threads_ns() -> int:
    """The CPU time of the other Python threads."""
    total = 0
    for thread in threading.enumerate():
        if thread.native_id and thread is not threading.current_thread():
            with contextlib.suppress(OSError):  # It has ended.
                total += time.clock_gettime_ns(~thread.native_id << 3 | _THREAD_CLOCK)
    return total


class CpuTimer:
    name = "wall"

    def __init__(self, device: Device) -> None:
        host_memory.fix_allocator()
        self.flusher = Flusher(device)
        self.pools = Pools(device)

    def measure(self, work: Work, options: Options) -> stats.Timing:
        self.flusher.resize(options.flush_bytes)
        return self.measure_rounds(functools.partial(self.record, work), options)

    def measure_rounds(
        self, make: Callable[[bool, int], list[float]], options: Options
    ) -> stats.Timing:
        """`make` times so many calls, cold or not."""
        make(False, max(options.warmup, 1))
        times: list[float] = []
        deadline = time.monotonic() + _BUDGET_S
        while count := stats.runs_wanted(times, options.runs, time.monotonic() > deadline):
            times += make(options.flush_bytes > 0, count)
        timing = stats.Timing(times, [])
        timing.span_us = timing.host_us = timing.duration_us
        return timing

    def add_span_and_host(
        self, timed: Sequence[tuple[Work, stats.Timing]], options: Options
    ) -> None:
        """On a CPU both are the call's time."""

    def record(
        self, work: Work, cold: bool, count: int, keep: Callable[[Any], None] | None = None
    ) -> list[float]:
        """`keep` gets each call's value, untimed. What threads do between calls is charged too."""
        times, now = [], time.perf_counter_ns
        for _ in range(count):
            helped = _other_threads_ns()
            work.prepare()
            with no_collections():
                if cold:
                    self.flusher.flush()
                helped = max(_other_threads_ns() - helped, 0)
                start = now()
                value = work.call()
                times.append((now() - start + helped) / 1e3)
            if keep:
                keep(value)
            del value  # freeing it is not part of the call
        return times
