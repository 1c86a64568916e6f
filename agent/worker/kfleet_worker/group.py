"""Measures neighbouring points of a sweep together, a step at a time for all of them.

A light op's trace is bound by the host. Points share the reading of records and their equal
inputs, and each step's code stays in the CPU's caches.
"""

from __future__ import annotations

import contextlib
import functools
import time
from typing import Any

from . import inputs, pacing, request, settings, trace
from .channel import Json
from .device import Device
from .errors import BadInput
from .gpu_timer import GpuTimer
from .placement import Pools
from .records import MarkerMismatch
from .request import Input, Request
from .workload import Workload

_MOST_ELEMENTS = 1 << 28  # of all inputs
_MOST_HELD = 256
_PATIENCE_S = 0.1  # for first calls; those not yet made are left out


def _may_join(job: Request) -> bool:
    return job.is_plain() and not job.options.warmup and not job.options.foreign


def invites(job: Request, reply: Json) -> bool:
    """Whether jobs like this one are worth trying as a group."""
    result = reply["result"]
    return _may_join(job) and bool(result["kernels"]) and pacing.is_light(result["duration_us"])


def _build(jobs: dict[str, Request], device: Device) -> dict[str, Workload]:
    built: dict[Input, Any] = {}
    works = {}
    room = _MOST_ELEMENTS
    for name, job in jobs.items():
        with contextlib.suppress(Exception):  # it will be reported when the job runs alone
            new = [spec for spec in job.inputs if spec not in built]
            needed = sum(map(inputs.elements, new))
            if needed <= room:
                room -= needed
                built.update((spec, inputs.build(spec, device)) for spec in new)
                works[name] = Workload(job, device, built)
    return works


def _measure(jobs: dict[str, Request], device: Device, timer: GpuTimer) -> dict[str, Json]:
    options = next(iter(jobs.values())).options
    window = timer.shared_window(options)
    works = _build(jobs, device)
    seen: dict[str, trace.Observation] = {}
    deadline = time.monotonic() + _PATIENCE_S

    def observe(name: str) -> None:
        if time.monotonic() < deadline:
            device.seed("")
            with contextlib.suppress(Exception):
                seen[name] = trace.observe(works[name], backward=False)

    tensors = [tensor for work in works.values() for tensor in work.tensors]
    versions = [tensor._version for tensor in tensors]
    surveyed = window.survey([functools.partial(observe, name) for name in works])
    changed = versions != [tensor._version for tensor in tensors]  # also by a call that failed
    if changed or any(each.mutated for each in seen.values()):
        return {}
    light = {name: us for name, us in zip(works, surveyed) if us is not None and name in seen}
    pools = Pools(device)
    timed = [
        (pools.move(works[name], jobs[name], seen[name].all_calls()).call, us)
        for name, us in light.items()
    ]
    timings = window.measure(timed, options.runs)
    return {
        name: trace.describe(timing, seen[name], device, timer)
        for name, timing in zip(light, timings)
    }


def _alike(first: Request, message: Json, cache_bytes: int) -> dict[str, Request]:
    jobs = {message["id"]: first}
    manner = (first.expression, first.settings, first.options)
    for follower in message["followers"]:
        with contextlib.suppress(BadInput):
            job = request.parse(follower["trace"], cache_bytes, foreign=False)
            if (job.expression, job.settings, job.options) == manner:
                jobs[follower["id"]] = job
    return {name: job for name, job in jobs.items() if _may_join(job)}


class Ahead:
    """Holds the replies to questions that the agent has yet to ask."""

    def __init__(self) -> None:
        self._replies: dict[str, Json] = {}

    def take(self, message: Json) -> Json | None:
        if message.get("afresh") or message.get("foreign"):
            self._replies.clear()
        return self._replies.pop(message.get("id") or "", None)

    def measure(
        self, job: Request, message: Json, cache_bytes: int, device: Device, timer: GpuTimer
    ) -> list[Json]:
        """Gives the replies that it now holds. The rest of the jobs must be measured alone."""
        started = time.monotonic()
        jobs, replies = _alike(job, message, cache_bytes), {}
        if len(jobs) > 1:
            with settings.applied(job.settings, device), contextlib.suppress(MarkerMismatch):
                replies = _measure(jobs, device, timer)
        share_ms = (time.monotonic() - started) * 1e3 / max(len(replies), 1)
        for reply in replies.values():
            reply.update(invites=True, share_ms=share_ms)
        self._replies.update(replies)
        while len(self._replies) > _MOST_HELD:  # their jobs were cancelled, or went elsewhere
            del self._replies[next(iter(self._replies))]
        return list(replies.values())
