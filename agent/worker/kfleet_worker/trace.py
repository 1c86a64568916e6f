"""One trace: see what a call does, time it, and report both."""

from __future__ import annotations

import traceback
from dataclasses import dataclass

from . import own_code, settings, stats
from .calls import CallLog
from .channel import Json
from .cpu_timer import operator_shares
from .device import Device
from .errors import JobError
from .records import Launch, kernel_table
from .request import Request
from .tensors import Storages, flatten
from .timer import Timer
from .workload import Workload


@dataclass
class Observation:
    inputs: list[Json]
    outputs: list[Json]
    calls: list[Json]
    incomplete: bool
    mutated: list[int]  # positions in the workload's tensors

    def all_calls(self) -> list[Json]:
        """None of them, unless all are known."""
        return [] if self.incomplete else self.calls

    def is_view_only(self) -> bool:
        given = {tensor["storage"] for tensor in self.inputs}
        return (
            bool(self.outputs)
            and not self.incomplete
            and all(tensor["storage"] in given for tensor in self.outputs)
            and all(call["view"] for call in self.calls)
        )


def _describe_inputs(work: Workload, storages: Storages) -> list[Json]:
    named = zip(work.tensor_names(), work.tensors)
    return [{"name": name, **storages.describe(tensor)} for name, tensor in named]


def observe(work: Workload, backward: bool) -> Observation:
    storages = Storages()
    inputs = _describe_inputs(work, storages)
    versions = [tensor._version for tensor in work.tensors]
    written: set[int] = set()
    if backward:
        with CallLog(storages) as forward:
            work.prepare()
        written = forward.written
    with CallLog(storages) as log:
        outputs = flatten(work.call())
    mutated = [
        position
        for position, tensor in enumerate(work.tensors)
        if inputs[position]["storage"] in written | log.written
        or tensor._version != versions[position]
    ]
    described = [storages.describe(tensor) for tensor in outputs]
    return Observation(inputs, described, log.calls, log.incomplete, mutated)


def _observe_blind(work: Workload) -> Observation:
    """For a call that fails under a dispatch mode. If it also fails without, that is the error."""
    storages = Storages()
    inputs = _describe_inputs(work, storages)
    versions = [tensor._version for tensor in work.tensors]
    work.prepare()
    outputs = [storages.describe(tensor) for tensor in flatten(work.call())]
    mutated = [at for at, tensor in enumerate(work.tensors) if tensor._version != versions[at]]
    return Observation(inputs, outputs, [], True, mutated)


def _observe_own(work: Workload) -> Observation:
    """Aten calls say little of a user's code, and recording them would turn compiled parts eager.

    This is also the call in which it compiles and tunes itself.
    """
    before = work.contents()
    seen = _observe_blind(work)
    seen.mutated = sorted({*seen.mutated, *work.changed_since(before)})
    return seen


def first_call(request: Request, device: Device) -> tuple[Workload, Observation]:
    work = Workload(request, device)
    seen: Observation | None = _observe_own(work) if own_code.is_loaded() else None
    try:
        seen, failure = seen or observe(work, request.backward), ""
    except Exception:
        seen, failure = None, traceback.format_exc()
    device.synchronize()
    if seen is None:
        del work  # before its successor needs the memory
        work = Workload(request, device)
        seen = _observe_blind(work)
        print(f"kfleet: the aten calls could not be recorded:\n{failure}")
    if seen.mutated:
        del work
        work = Workload(request, device)
        work.protect(seen.mutated)
    # Only now: recording a compiled function would turn it eager for good.
    if request.settings.get("compile") == "on":
        work.compile()
        work.prepare()
        work.call()
    return work, seen


def run(request: Request, device: Device, timer: Timer) -> Json:
    with settings.applied(request.settings, device):
        return measure(*first_call(request, device), request, device, timer)


def measure(
    work: Workload,
    seen: Observation,
    request: Request,
    device: Device,
    timer: Timer,
    may_idle: bool = False,
) -> Json:
    """With the request's settings applied. `may_idle` lets a call pass that launches nothing."""
    compiled = request.settings.get("compile") == "on"
    timing = timer.measure(timer.pools.move(work, request, seen.all_calls()), request.options)
    if not device.is_gpu:
        if compiled or (seen.incomplete and not seen.calls):
            name = "compiled code" if compiled else "whole call"
            timing.launches = [Launch(0.0, timing.duration_us, name)]
        else:
            timing.launches = operator_shares(work, timing.duration_us)
    return describe(timing, seen, device, timer, may_idle)


def describe(
    timing: stats.Timing, seen: Observation, device: Device, timer: Timer, may_idle: bool = False
) -> Json:
    tf32_matmul, tf32_conv = settings.tf32_allowed(device)
    if seen.is_view_only() and not (device.is_gpu and timing.launches):
        timing.flags.append("view_only")
    elif not timing.launches and not may_idle:
        what = "launched no kernel on the GPU" if device.is_gpu else "ran no PyTorch operator"
        raise JobError(f"the expression {what}; it must compute on tensors that are not empty")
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
