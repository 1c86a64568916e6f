"""A device's activity records, and how they divide into calls. Pure functions."""

from __future__ import annotations

import math
from operator import attrgetter
from typing import Any, Iterable, NamedTuple, Sequence

from ..channel import Json
from ..errors import MeasurementError

_DEVICE_CATEGORIES = ("kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset")
# These HIP calls, which hipBLASLt and MIOpen use, count the grid in work-items.
_WORK_ITEM_LAUNCHES = ("hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel")
_START, _DURATION = attrgetter("start_us"), attrgetter("duration_us")


class MarkerMismatch(MeasurementError):
    """Records were lost, or the call itself launches the marker's kernel."""


class Launch(NamedTuple):
    """A kernel, copy or fill. Only a kernel has the last four fields."""

    start_us: float
    duration_us: float
    name: str
    stream: int = 0
    grid: Sequence[int] | None = None
    block: Sequence[int] | None = None
    registers: int | None = None
    shared_memory_bytes: int | None = None


def _grid_in_blocks(args: Json, call: str | None) -> Sequence[int] | None:
    """A kernel's record repeats the grid of the call that launched it."""
    grid: Sequence[int] | None = args.get("grid")
    if grid and args.get("block") and call in _WORK_ITEM_LAUNCHES:
        return [-(-items // max(size, 1)) for items, size in zip(grid, args["block"])]
    return grid


def from_chrome_trace(events: Sequence[Json]) -> list[Launch]:
    """The work that a profiler trace shows on the device. Annotation spans there are not work."""
    calls = {
        event["args"].get("correlation"): event["name"]
        for event in events
        if event.get("cat") == "cuda_runtime" and "args" in event
    }
    launches = []
    for event in events:
        if event.get("ph") == "X" and str(event.get("cat")).lower() in _DEVICE_CATEGORIES:
            args = event.get("args") or {}
            launches.append(
                Launch(
                    float(event["ts"]),
                    float(event["dur"]),
                    event["name"],
                    args.get("stream") or 0,
                    _grid_in_blocks(args, calls.get(args.get("correlation"))),
                    args.get("block"),
                    args.get("registers per thread"),
                    args.get("shared memory"),
                )
            )
    return launches


def by_start(launches: Iterable[Launch]) -> list[Launch]:
    return sorted(launches, key=_START)


def without_waiting(launches: Iterable[Launch]) -> list[Launch]:
    """In order of start, each counted from the end of the one before it on its stream.

    A dependent launch starts early and waits for its predecessor; that time is not spent twice.
    """
    ends: dict[int, float] = {}
    result = []
    for launch in by_start(launches):
        end = launch.start_us + launch.duration_us
        free = ends.get(launch.stream, launch.start_us)
        if free > launch.start_us:
            launch = Launch(free, max(end - free, 0.0), *launch[2:])
        ends[launch.stream] = end if end > free else free
        result.append(launch)
    return result


def between_markers(launches: Iterable[Launch], marker: str, markers: int) -> list[list[Launch]]:
    ordered = without_waiting(launches)
    marks = [index for index, launch in enumerate(ordered) if launch.name == marker]
    if len(marks) != markers:
        raise MarkerMismatch(
            f"the GPU's activity records are incomplete ({len(marks)} of {markers} markers)"
        )
    return [ordered[first + 1 : last] for first, last in zip(marks, marks[1:])]


def split_calls(launches: Iterable[Launch], marker: str, count: int) -> list[list[Launch]]:
    """One marker starts the window; then each of `count` calls lies between a pair of markers."""
    return between_markers(launches, marker, 2 * count + 1)[1::2]


def split_at_flushes(launches: list[Launch], flush: str, count: int) -> list[list[Launch]]:
    """`launches` are `count` times the same preparation, if any, a flush and a call."""
    names = [launch.name for launch in launches]
    flushes = [index for index, name in enumerate(names) if name == flush]
    preparation = names[: flushes[0]] if flushes else []
    ends = [index - len(preparation) for index in flushes[1:]]
    if len(flushes) != count or any(names[a:b] != preparation for a, b in zip(ends, flushes[1:])):
        raise MarkerMismatch("the calls do not end at the flushes")
    return [launches[first + 1 : last] for first, last in zip(flushes, [*ends, None])]


def streams_of(launches: Iterable[Launch]) -> set[int]:
    return {launch.stream for launch in launches}


def total_us(launches: Iterable[Launch]) -> float:
    return float(sum(map(_DURATION, launches)))


def span_us(call: Sequence[Launch]) -> float:
    """From the first start to the last end."""
    ends = (launch.start_us + launch.duration_us for launch in call)
    return max(ends) - min(map(_START, call)) if call else 0.0


def busy_us(call: Iterable[Launch]) -> float:
    """The time in which any launch runs, so that overlapping ones count once."""
    busy, reached = 0.0, -math.inf
    for launch in by_start(call):
        end = launch.start_us + launch.duration_us
        busy += max(end - max(launch.start_us, reached), 0.0)
        reached = max(reached, end)
    return busy


def kernel_table(call: Iterable[Launch]) -> list[Json]:
    """One row a name, longest first, with the geometry of its longest launch."""
    by_name: dict[str, list[Launch]] = {}
    for launch in call:
        by_name.setdefault(launch.name, []).append(launch)
    rows: list[dict[str, Any]] = []
    for name, launches in by_name.items():
        longest = max(launches, key=_DURATION)
        rows.append(
            {
                "name": name,
                "duration_us": round(total_us(launches), 3),
                "launches": len(launches),
                "grid": longest.grid,
                "block": longest.block,
                "registers": longest.registers,
                "shared_memory_bytes": longest.shared_memory_bytes,
            }
        )
    return sorted(rows, key=lambda row: -row["duration_us"])


def stolen_share(train: Iterable[Launch]) -> float:
    """Of a train of equal kernels queued back to back: the share of its span that others took."""
    starts = [launch.start_us for launch in by_start(train)]
    periods = sorted(later - earlier for earlier, later in zip(starts, starts[1:]))
    usual = periods[len(periods) // 4]
    return sum(period - usual for period in periods if period > 1.25 * usual) / sum(periods)
