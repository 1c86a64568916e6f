"""Measures neighbouring points of a sweep together.

A light op's trace is bound by the host, and so is one whose library plans each new shape. Points
share the reading of records and their equal inputs, and their planning overlaps.
"""

from __future__ import annotations

import contextlib
import time
from typing import Any

from ..channel import Json
from ..device import Device
from ..errors import BadInput, JobError
from ..sources import indices, inputs, request, settings
from ..sources.request import Input, Request
from ..sources.workload import Workload
from . import pacing, planning, trace
from .gpu_timer import GpuTimer
from .placement import Moving, Pools
from .records import MarkerMismatch
from .shared_window import Disturbed, SharedWindow
from .timer import Work, no_collections

_MEMORY_PER_ELEMENT = 32  # The GPU has at least this many bytes for each element of a group.
_BUILD_S, _LIMIT_S = 1.0, 5.0  # after which no more points are built, and none is begun
_SLOW_S = 0.015  # of a first call; to load a kernel takes less


def _may_join(job: Request) -> bool:
    options = job.options
    return options.flush_bytes > 0 and not (job.against or options.warmup or options.foreign)


class Outlook:
    """What the last points suggest of the next."""

    def __init__(self) -> None:
        self.is_light = True
        self._slow_in_a_row = 0

    @property
    def plans_slowly(self) -> bool:
        return self._slow_in_a_row > 1  # One slow call may only have loaded a kernel.

    def note(self, job: Request, seen: trace.Observation, reply: Json) -> None:
        """Also says in the reply whether a group is wanted next."""
        result = reply["result"]
        slow = seen.host_s > max(_SLOW_S, 2e-6 * result["span_us"])
        self._slow_in_a_row = self._slow_in_a_row + 1 if slow else 0
        self.is_light = pacing.is_light(result["duration_us"])
        able = _may_join(job) and bool(result["kernels"]) and not seen.mutated
        reply["groupable"] = able and (self.is_light or self.plans_slowly)


class _Point:
    seen: trace.Observation | None = None
    moving: Moving
    was_called = False

    def __init__(self, job: Request, work: Workload, device: Device, pools: Pools) -> None:
        self.job, self.work, self._device, self._pools = job, work, device, pools
        self.changes_inputs = False

    def first_call(self) -> bool:
        self._device.seed("")
        self.was_called = True
        try:
            seen = trace.observe(self.work, self.job.backward)
        except Exception:  # it will be reported when the job runs alone
            return False
        self.changes_inputs = any(at < len(self.job.inputs) for at in seen.mutated)
        self.seen = None if seen.mutated or seen.compiled else seen
        return self.seen is not None

    def timed_work(self) -> Work:
        assert self.seen
        self.moving = self._pools.move(self.work, self.job, self.seen.all_calls())
        return self.moving


class _Group:
    def __init__(
        self, options: request.Options, device: Device, timer: GpuTimer, outlook: Outlook
    ) -> None:
        self._options, self._device, self._timer, self._outlook = options, device, timer, outlook
        self._shares_windows = outlook.is_light  # Heavy first calls in a row would lower the clock.
        self._started = time.monotonic()
        self._built: dict[Input, Any] = {}
        self._versions: list[int] = []
        self._points: list[tuple[str, _Point]] = []
        self._replies: dict[str, Json] = {}

    def _input(self, spec: Input) -> Any:
        if spec not in self._built:
            self._built[spec] = inputs.build(spec, self._device)
            self._versions.append(self._built[spec]._version)
        return self._built[spec].detach()

    def _build(self, jobs: dict[str, Request]) -> None:
        room = self._device.memory_bytes // _MEMORY_PER_ELEMENT
        for name, job in jobs.items():
            with contextlib.suppress(Exception):
                needed = sum(
                    inputs.elements(each) for each in job.inputs if each not in self._built
                )
                if needed <= room and time.monotonic() - self._started < _BUILD_S:
                    job = indices.cover(job, self._device)
                    work = Workload(job, self._device, self._input)
                    room -= needed + sum(each.numel() for each in work.tensors[len(job.inputs) :])
                    self._points.append((name, _Point(job, work, self._device, self._timer.pools)))

    def measure(self, jobs: dict[str, Request]) -> dict[str, Json]:
        self._timer.rounds.size_flusher(self._options.flush_bytes)
        self._build(jobs)
        works = [point.work for _, point in self._points]
        if self._outlook.plans_slowly:
            planning.plan_and_measure(works, self._device, self._measure_share)
        else:
            self._measure_share(dict.fromkeys(range(len(works)), 0.0))
        # Even a call that failed may have changed an input.
        changed = self._versions != [tensor._version for tensor in self._built.values()]
        changed = changed or any(point.changes_inputs for _, point in self._points)
        return {} if changed else self._replies

    def _measure_share(self, planning_s: dict[int, float]) -> None:
        device, timer, options = self._device, self._timer, self._options
        share = [self._points[at] for at in planning_s]
        offered = [point for _, point in share if self._shares_windows]
        with no_collections():
            timings = SharedWindow(timer.rounds).measure(offered, options.runs)
        for at in timings:
            offered[at].moving.stop()
        timer.add_span_and_host([(offered[at].work, timings[at]) for at in timings], options)
        for at, ((name, point), seconds) in enumerate(zip(share, planning_s.values())):
            if at not in timings and time.monotonic() - self._started > _LIMIT_S:
                continue
            # Once planning has proved slow, the rest do better in a group that has threads.
            if not point.was_called and (seconds or not self._outlook.plans_slowly):
                point.first_call()
            if point.seen is None:
                continue
            try:
                if at in timings:
                    reply = trace.describe(timings[at], point.seen, options, device, timer)
                else:
                    getattr(point, "moving", Moving(point.work)).stop()
                    reply = trace.measure(point.work, point.seen, point.job, device, timer)
            except JobError:
                continue
            point.seen.host_s += seconds
            self._outlook.note(point.job, point.seen, reply)
            self._replies[name] = reply


def _alike(first: Request, question: Json, cache_bytes: int) -> dict[str, Request]:
    jobs = {question["id"]: first}
    for member in question["group_members"]:
        with contextlib.suppress(BadInput):
            job = request.parse(member["trace"], cache_bytes, foreign=False)
            alike = (job.settings, job.options) == (first.settings, first.options)
            if alike and not settings.changes_process(job):
                jobs[member["id"]] = job
    return {name: job for name, job in jobs.items() if _may_join(job)}


def run(
    job: Request,
    question: Json,
    cache_bytes: int,
    device: Device,
    timer: GpuTimer,
    outlook: Outlook,
) -> dict[str, Json]:
    """Gives replies by id. A member of the group that has none must be measured alone."""
    started = time.monotonic()
    jobs, replies = _alike(job, question, cache_bytes), {}
    if len(jobs) > 1:
        with settings.applied(job.settings, device), contextlib.suppress(Disturbed, MarkerMismatch):
            replies = _Group(job.options, device, timer, outlook).measure(jobs)
    for reply in replies.values():
        reply["share_ms"] = (time.monotonic() - started) * 1e3 / len(replies)
    return replies


def run_alone(job: Request, device: Device, timer: GpuTimer, outlook: Outlook) -> Json:
    """As `trace.run`, and also says whether a group is wanted next."""
    with settings.applied(job.settings, device):
        work, seen = trace.first_call(job, device)
        reply = trace.measure(work, seen, job, device, timer)
    outlook.note(job, seen, reply)
    return reply
