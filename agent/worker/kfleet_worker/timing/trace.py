"""One trace: see what a call does, time it, and report both."""

from __future__ import annotations

import contextlib
import re
import time
import traceback
from dataclasses import dataclass, field, replace
from typing import Any, Callable

import torch

from ..aten.calls import CallLog
from ..channel import Json
from ..device import Device
from ..errors import JobError
from ..sources import indices, own_code, settings
from ..sources.request import Input, Options, Request
from ..sources.workload import Workload
from ..tensors import Storages, is_wrapper, plain_tensors
from . import stats
from .cpu_timer import operator_shares
from .records import Launch, kernel_table
from .timer import Timer

_CANNOT_MOVE = re.compile("out of memory|not resizable")
_SHORT_S = 0.001


@dataclass
class Observation:
    inputs: list[Json]
    outputs: list[Json]
    calls: list[Json]
    incomplete: bool
    mutated: list[int]  # positions in the workload's tensors
    forward_calls: list[Json] = field(default_factory=list)  # if `calls` are of a backward pass
    compiled: bool = False  # it uses torch.compile, and its next call compiles
    host_s: float = 0.0  # until it returned, with any planning for a new shape
    guess_us: float = 0.0  # at its time on a GPU, if that is surely short

    def all_calls(self) -> list[Json]:
        """None of them, unless all are known and are what runs."""
        return [] if self.incomplete or self.compiled else self.calls

    def is_view_only(self, launches_known: bool) -> bool:
        given = {tensor["storage"] for tensor in self.inputs}
        return (
            bool(self.outputs)
            and (launches_known or not self.incomplete)
            and all(tensor["storage"] in given for tensor in self.outputs)
            and all(call["view"] for call in self.calls)
        )


def _describe_inputs(work: Workload, storages: Storages) -> list[Json]:
    named = zip(work.tensor_names(), work.tensors)
    described = [{"name": name, **storages.describe(tensor)} for name, tensor in named]
    for each in described:
        if each["name"] in work.index_highs:
            each["index_high"] = work.index_highs[each["name"]]
    return described


def observe(work: Workload, backward: bool) -> Observation:
    storages = Storages()
    inputs = _describe_inputs(work, storages)
    versions = work.versions()
    forward, started = CallLog(storages), time.perf_counter()
    if backward:
        with forward:
            work.prepare()
    with CallLog(storages) as log:
        outputs = plain_tensors(work.call())
    host_s = time.perf_counter() - started
    mutated = [
        position
        for position, version in enumerate(work.versions())
        if inputs[position]["storage"] in forward.written | log.written
        or version != versions[position]
    ]
    described = [storages.describe(tensor) for tensor in outputs]
    return Observation(
        inputs,
        described,
        log.calls,
        log.incomplete,
        mutated,
        forward.calls,
        log.compiled or forward.compiled,
        host_s,
    )


def _observe_blind(work: Workload) -> Observation:
    """For a call that fails under a dispatch mode. If it also fails without, that is the error."""
    storages = Storages()
    inputs = _describe_inputs(work, storages)
    versions = work.versions()
    work.prepare()
    outputs = [storages.describe(tensor) for tensor in plain_tensors(work.call())]
    mutated = [at for at, version in enumerate(work.versions()) if version != versions[at]]
    return Observation(inputs, outputs, [], True, mutated)


def _observe_wrapped(work: Workload, backward: bool) -> Observation | None:
    """For own code that is only a tensor subclass, if aten calls do all its work on its data."""
    values = work.values.values()
    wrappers = [each for each in values if isinstance(each, torch.Tensor) and is_wrapper(each)]
    names_own_module = work.function.__module__ != "__expression__"
    if not wrappers or names_own_module or any(map(callable, values)):
        return None
    seen = observe(work, backward)
    read = {
        tensor["storage"]
        for call in (*seen.forward_calls, *seen.calls)
        for argument in call["args"]
        for tensor in argument.get("tensors", ())
        if all(tensor["storage"] != output["storage"] for output in call["outputs"])
    }
    numbers = {id(tensor): each["storage"] for tensor, each in zip(work.tensors, seen.inputs)}
    largest = (max(plain_tensors(each), key=torch.numel) for each in wrappers)
    return seen if all(numbers[id(tensor)] in read for tensor in largest) else None


def _observe_own(work: Workload, backward: bool, device: Device) -> Observation:
    """Aten calls say little of a user's code. This is the call in which it tunes itself."""
    before = work.contents()
    device.synchronize()
    started = time.perf_counter()
    seen = _observe_blind(work)
    returned = time.perf_counter()
    device.synchronize()
    if (ended := time.perf_counter()) - started < _SHORT_S:
        seen.guess_us = (ended - returned) * 1e6
    seen.mutated = sorted({*seen.mutated, *work.changed_since(before)})
    with contextlib.suppress(Exception):  # It has run, so only the recording can fail.
        seen = (not seen.mutated and _observe_wrapped(work, backward)) or seen
    return seen


def observe_problem(work: Workload, device: Device) -> Observation:
    """Nothing counts as changed, since each call gets all its arguments anew."""
    if own_code.is_loaded():
        return replace(_observe_own(work, False, device), mutated=[])
    with contextlib.suppress(Exception):
        return replace(observe(work, False), mutated=[])
    return replace(_observe_blind(work), mutated=[])


def first_call(
    request: Request, device: Device, build: Callable[[Input], Any] | None = None
) -> tuple[Workload, Observation]:
    """Gradients are turned on for an expression that fails without them."""
    request = indices.cover(request, device)
    try:
        return _first_call(request, device, build)
    except RuntimeError as error:
        if request.backward or "does not require grad" not in str(error):
            raise
    return _first_call(replace(request, gradients=True), device, build)


def _first_call(
    request: Request, device: Device, build: Callable[[Input], Any] | None
) -> tuple[Workload, Observation]:
    work = Workload(request, device, build)
    seen: Observation | None = (
        _observe_own(work, request.backward, device) if own_code.is_loaded() else None
    )
    try:
        seen, failure = seen or observe(work, request.backward), ""
    except Exception:
        seen, failure = None, traceback.format_exc()
    device.synchronize()
    if seen is None:
        del work  # before its successor needs the memory
        work = Workload(request, device, build)
        seen = _observe_blind(work)
        print(f"kfleet: the aten calls could not be recorded:\n{failure}")
    if seen.mutated:
        del work
        work = Workload(request, device, build)
        work.protect(seen.mutated)
    if request.settings.get("compile") == "on":
        work.compile()
        seen.compiled = True
    if seen.compiled:
        work.prepare()
        work.call()
    return work, seen


def run(request: Request, device: Device, timer: Timer) -> Json:
    with settings.applied(request.settings, device):
        return measure(*first_call(request, device), request, device, timer)


def _time(work: Workload, seen: Observation, request: Request, timer: Timer) -> stats.Timing:
    try:
        with timer.pools.moved(work, request, seen.all_calls()) as moving:
            return timer.measure(moving, request.options)
    except RuntimeError as error:
        if not _CANNOT_MOVE.search(str(error)):
            raise
    timer.pools.tidy()
    return timer.measure(work, request.options)


def cpu_launches(work: Workload, seen: Observation, duration_us: float) -> list[Launch]:
    if seen.compiled or (seen.incomplete and not seen.calls):
        return [Launch(0.0, duration_us, "compiled code" if seen.compiled else "whole call")]
    return operator_shares(work, duration_us)


def measure(
    work: Workload, seen: Observation, request: Request, device: Device, timer: Timer
) -> Json:
    """With the request's settings applied."""
    timing = _time(work, seen, request, timer)
    timer.add_span_and_host([(work, timing)], request.options)
    if not device.is_gpu:
        timing.launches = cpu_launches(work, seen, timing.duration_us)
    return describe(timing, seen, request.options, device, timer)


def _is_empty(tensor: Json) -> bool:
    return 0 in (tensor["shape"] or ())


def describe(
    timing: stats.Timing,
    seen: Observation,
    options: Options,
    device: Device,
    timer: Timer,
    may_idle: bool = False,
) -> Json:
    """`may_idle` lets a call pass that launches nothing."""
    tf32_matmul, tf32_conv = settings.tf32_allowed(device)
    if seen.is_view_only(device.is_gpu) and not (device.is_gpu and timing.launches):
        timing.flags += ["view_only"] * (not may_idle)
    elif not timing.launches and not may_idle:
        what = "launched no kernel on the GPU" if device.is_gpu else "ran no PyTorch operator"
        raise JobError(f"the expression {what}; it must compute on tensors that are not empty")
    if any(map(_is_empty, seen.inputs)) or (seen.outputs and all(map(_is_empty, seen.outputs))):
        timing.flags.append("empty_tensor")
    if not stats.is_steady(timing.times):
        timing.flags.append("unsteady")
    noise = stats.noise_pct(timing.times)
    return {
        "status": "ok",
        "flags": timing.flags,
        "disturbed": timing.disturbed,
        "clock_mhz": timing.clock_mhz,
        "result": {
            "duration_us": round(float(timing.duration_us), 3),
            "runs": len(timing.times),
            "noise_pct": None if noise is None else round(noise, 2),
            "span_us": round(timing.span_us, 3),
            "host_us": round(timing.host_us, 3),
            "busy_us": timing.busy_us and round(timing.busy_us, 3),
            "flush_bytes": options.flush_bytes,
            "timer": timer.name,
            "kernels": kernel_table(timing.launches),
            "tf32_matmul": tf32_matmul,
            "tf32_conv": tf32_conv,
            "inputs": seen.inputs,
            "outputs": seen.outputs,
            "calls": seen.calls,
            "calls_incomplete": seen.incomplete,
        },
    }
