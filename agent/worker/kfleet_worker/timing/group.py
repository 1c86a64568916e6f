"""Measures neighbouring points of a sweep together.

A light op's trace is bound by the host. Points share the reading of records and their equal
inputs, and each step's code stays in the CPU's caches.
"""

from __future__ import annotations

import contextlib
import time
from typing import Any

from ..channel import Json
from ..device import Device
from ..errors import BadInput
from ..sources import indices, inputs, request, settings
from ..sources.request import Input, Request
from ..sources.workload import Workload
from . import pacing, trace
from .gpu_timer import GpuTimer
from .placement import Moving, Pools
from .records import MarkerMismatch
from .shared_window import Disturbed
from .timer import Work, no_collections

_MOST_ELEMENTS = 1 << 28  # of all inputs


def _may_join(job: Request) -> bool:
    return job.is_plain() and not job.options.warmup and not job.options.foreign


def is_groupable(job: Request, reply: Json) -> bool:
    """Whether jobs like this one are worth trying as a group."""
    result = reply["result"]
    return _may_join(job) and bool(result["kernels"]) and pacing.is_light(result["duration_us"])


class _Point:
    seen: trace.Observation
    moving: Moving

    def __init__(self, job: Request, work: Workload, device: Device, pools: Pools) -> None:
        self._job, self.work, self._device, self._pools = job, work, device, pools
        self.mutates = False

    def first_call(self) -> bool:
        self._device.seed("")
        try:
            self.seen = trace.observe(self.work, backward=False)
        except Exception:  # it will be reported when the job runs alone
            return False
        self.mutates = bool(self.seen.mutated)
        return not (self.mutates or self.seen.compiled)

    def timed_work(self) -> Work:
        self.moving = self._pools.move(self.work, self._job, self.seen.all_calls())
        return self.moving


def _build(
    jobs: dict[str, Request], device: Device, pools: Pools, built: dict[Input, Any]
) -> dict[str, _Point]:
    points, room = {}, _MOST_ELEMENTS
    for name, job in jobs.items():
        with contextlib.suppress(Exception):
            needed = sum(inputs.elements(spec) for spec in job.inputs if spec not in built)
            if needed <= room:
                job = indices.cover(job, device)
                new = [spec for spec in job.inputs if spec not in built]
                room -= sum(map(inputs.elements, new))
                built.update((spec, inputs.build(spec, device)) for spec in new)
                points[name] = _Point(job, Workload(job, device, built), device, pools)
    return points


def _measure(jobs: dict[str, Request], device: Device, timer: GpuTimer) -> dict[str, Json]:
    options = next(iter(jobs.values())).options
    window = timer.shared_window(options)
    built: dict[Input, Any] = {}
    points = _build(jobs, device, timer.pools, built)
    versions = [tensor._version for tensor in built.values()]
    with no_collections():
        timings = window.measure(list(points.values()), options.runs)
    changed = versions != [tensor._version for tensor in built.values()]  # even by a failed call
    if changed or any(point.mutates for point in points.values()):
        return {}
    timed = [(*each, timings[at]) for at, each in enumerate(points.items()) if at in timings]
    for _, point, _ in timed:
        point.moving.stop()
    timer.add_span_and_host([(point.work, timing) for _, point, timing in timed], options)
    return {
        name: trace.describe(timing, point.seen, options, device, timer)
        for name, point, timing in timed
    }


def _alike(first: Request, question: Json, cache_bytes: int) -> dict[str, Request]:
    jobs = {question["id"]: first}
    manner = (first.expression, first.settings, first.options)
    for member in question["group_members"]:
        with contextlib.suppress(BadInput):
            job = request.parse(member["trace"], cache_bytes, foreign=False)
            if (job.expression, job.settings, job.options) == manner:
                jobs[member["id"]] = job
    return {name: job for name, job in jobs.items() if _may_join(job)}


def run(
    job: Request, question: Json, cache_bytes: int, device: Device, timer: GpuTimer
) -> dict[str, Json]:
    """Gives replies by id. A member of the group that has none must be measured alone."""
    started = time.monotonic()
    jobs, replies = _alike(job, question, cache_bytes), {}
    if len(jobs) > 1:
        with settings.applied(job.settings, device), contextlib.suppress(Disturbed, MarkerMismatch):
            replies = _measure(jobs, device, timer)
    spent_ms = (time.monotonic() - started) * 1e3
    for reply in replies.values():
        reply.update(groupable=True, share_ms=spent_ms / len(replies))
    return replies
