"""Runs one side's expression on values that a judge has drawn, and decides nothing.

A job is three kinds of order: `open`, any number of `run`, and `close`.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from collections import Counter
from typing import Any, Iterator

import torch

from ..channel import Json
from ..device import Device
from ..errors import JobError
from ..sources import indices, inputs, request, settings
from ..sources.expression import compile_expression
from ..sources.problems import ProblemWorkload
from ..sources.request import Input
from ..sources.workload import Workload, bytes_of, names_in
from ..timing import trace
from ..timing.cpu_timer import CpuTimer
from ..timing.gpu_rounds import Plan
from ..timing.gpu_timer import GpuTimer
from ..timing.placement import POOL_BYTES, Places
from . import outcome, packing, poison
from .shared_memory import ROUND_BYTES, SharedMemory

_KEPT_CONSTANT_BYTES = 1 << 30
_LOOP_CALLS = 3  # at least, since the first after the process wakes is slow


def new_salt() -> int:
    return int.from_bytes(os.urandom(4), "little")


def _places(groups: list[list[Any]], device: Device) -> Places:
    def room(size: int) -> Any:
        return torch.empty(size, dtype=torch.uint8, device=device.torch)

    return Places(groups, room, POOL_BYTES // (2 if device.is_gpu else 256))


class _Renewed:
    """Each call has the next set of values, at another address."""

    needs_preparing = True

    def __init__(self, work: Workload, specs: list[Input], device: Device) -> None:
        self._work, self.call = work, work.call
        self._places = _places([[work.values[spec.name]] for spec in specs], device)
        self._calls = self.copies = 0
        self.sets: Iterator[tuple[Any, ...]] = iter(())

    def prepare(self) -> None:
        sources, salt = next(self.sets)
        # The first two share an address, which shows up a kernel that remembers by address.
        self._places.fill(sources, stay=self._calls < 2)
        self._calls += 1
        self.copies += len(sources) + self._work.renew(salt)


class _Unpacked:
    """The same for a problem. A large set has memory only for the length of its round.

    No call is given the shared memory itself, which some kernels read a third more slowly in the
    process that has opened it than in the one that made it.
    """

    needs_preparing = True

    def __init__(self, work: ProblemWorkload, device: Device) -> None:
        self._work, self.call, self._device = work, work.call, device
        self._places: Places | None = None
        self._moved: list[Any] = []
        self._calls = self.copies = 0
        self.sets: Iterator[tuple[Any, ...]] = iter(())

    def prepare(self) -> None:
        sources, salt, text = next(self.sets)
        sizes = list(map(len, sources))
        self.copies += len(sources)
        if 2 * sum(sizes) > ROUND_BYTES[self._device.is_gpu]:
            self._work.give([])
            sources = [each.clone() for each in sources]
        else:
            if self._places is None or self._places.sizes != sizes:
                self._moved = list(map(torch.empty_like, sources))
                self._places = _places([[each] for each in self._moved], self._device)
            self._places.fill(sources, stay=self._calls < 3)
            sources = self._moved
        self._calls += 1
        arguments, copies = packing.unpack(packing.Packed(sources, text))
        self._work.give(arguments)
        self.copies += copies + self._work.renew(salt)


class Runner:
    _job: request.Request
    _work: Workload
    _seen: trace.Observation
    _renewed: _Renewed | _Unpacked

    def __init__(self, device: Device, timer: CpuTimer | GpuTimer) -> None:
        self._device, self._timer = device, timer
        self._constants: dict[Input, Any] = {}
        self._shared: list[str] = []
        self._kept: set[str] = set()

    def _input(self, spec: Input) -> Any:
        """A constant stays one tensor from job to job, since a kernel may keep a copy of it."""
        if not spec.constant:
            return inputs.build(spec, self._device, new_salt())
        built = inputs.build(spec, self._device)
        kept = self._constants.setdefault(spec, built)
        if kept is not built:
            bytes_of(kept).copy_(bytes_of(built))  # An earlier job may have written over it.
        return kept

    def holds_too_much(self) -> bool:
        """Of constants that the last job did not use."""
        idle = (each for spec, each in self._constants.items() if spec not in self._job.inputs)
        return sum(len(bytes_of(each)) for each in idle) > _KEPT_CONSTANT_BYTES

    def _state(self) -> Iterator[tuple[str, Any]]:
        """A module that only this side names goes by its number, to match the other side's."""
        named, modules = names_in(self._job.expression), 0
        for name, value in self._work.values.items():
            if isinstance(value, torch.nn.Module) and name in named and name not in self._shared:
                modules += 1
                name = "module" if modules == 1 else f"module {modules}"
            for label, leaf in outcome.leaves(name, value):
                if isinstance(leaf, torch.Tensor):
                    yield label, leaf

    def _open_problem(self, job: request.Request, order: Json) -> Json:
        """The first call has to wait for values. A judge passes the reference as `entry`."""
        self._job = job
        entry = order.get("entry") or compile_expression(job.expression, ()).function()
        with settings.applied(job.settings, self._device):
            arguments = packing.from_text(order["arguments"])
            self._work = work = ProblemWorkload(job, self._device, entry, arguments)
            tf32 = settings.tf32_allowed(self._device)
        self._renewed = _Unpacked(work, self._device)
        seen = vars(trace.Observation([], [], [], True, []))
        return {"seen": seen, "index_highs": {}, "written": [], "tf32": tf32, "varies": True}

    def _observe(self) -> Json:
        assert self._job.problem
        values = next(self._renewed.sets)
        self._renewed.sets = itertools.repeat(values)
        self._renewed.prepare()
        self._seen = seen = trace.observe_problem(self._work, self._device)
        if self._job.problem.compile:
            if not hasattr(torch, "compile"):
                raise JobError(f"--baseline compile needs PyTorch 2, not {torch.__version__}")
            self._work.compile()
            seen.compiled = True
        # torch.compile records a CUDA graph in its second call, and replays it in the third.
        for _ in range(2 * (seen.compiled or "torch._inductor.cudagraph_trees" in sys.modules)):
            self._renewed.prepare()
            self._work.call()
        return vars(seen)

    def _loop(self, busy_us: float) -> Json:
        """Calls follow each other as in a program, unless one changes what the next would get."""
        assert isinstance(self._timer, GpuTimer)
        timer, work, job = self._timer, self._renewed, self._job
        work.sets = itertools.repeat(next(work.sets))
        work.needs_preparing = bool(self._seen.mutated or job.backward or job.gradients)
        work.prepare()
        times: list[float] = []
        launches = timer.rounds.recorder.record(
            lambda: times.extend(timer.loop(work, busy_us, _LOOP_CALLS))
        )
        return {"host_us": times, "launched": Counter(launch.name for launch in launches)}

    def expected(self, arguments: list[Any], salt: int) -> Any:
        """What a problem's reference returns. It is never the compiled one that decides."""
        assert isinstance(self._work, ProblemWorkload)
        with settings.applied(self._job.settings, self._device):
            return self._work.call_eagerly(arguments, salt)

    def open(self, order: Json) -> Json:
        job = request.parse(order["trace"], order["cache_bytes"], foreign=False)
        if job.problem:
            return self._open_problem(job, order)
        if order["index_highs"] is not None:
            job = indices.with_highs(job, order["index_highs"])
        self._job, self._shared = job, order["shared"]
        with settings.applied(job.settings, self._device):
            self._work, self._seen = work, seen = trace.first_call(job, self._device, self._input)
            tf32 = settings.tf32_allowed(self._device)
        work.restore()
        work.protect(work.fixed_tensors().intersection(seen.mutated))
        changed = {id(work.tensors[at]) for at in seen.mutated}
        written = [name for name, tensor in self._state() if id(tensor) in changed]
        self._kept = {*written, *order["changed"]}
        self._renewed = _Renewed(
            work, [spec for spec in job.inputs if not spec.constant], self._device
        )
        return {
            "seen": vars(seen),
            "index_highs": work.index_highs,
            "written": written,
            "tf32": tf32,
            "varies": bool(work.varying),
        }

    def _write(self, writer: outcome.Writer, value: Any) -> Json:
        work, job = self._work, self._job
        if job.problem:  # Only what it returns counts, as in the problems' own harnesses.
            outputs = outcome.leaves("output", value)
            written = writer.write(outputs=outputs, gradients=iter(()), changed=iter(()))
            return {**written, "nesting": outcome.nesting_of("output", value)}
        has_state = self._kept or job.backward or any(each.requires_grad for each in work.tensors)
        state = list(self._state()) if has_state else []
        if job.backward:
            value, found = work.forward_value, dict(zip(map(id, work.leaves), value))
        else:
            found = {id(tensor): tensor.grad for tensor in work.tensors if tensor.is_leaf}
        gradients = ((name, found.get(id(tensor))) for name, tensor in state)
        return writer.write(
            outputs=outcome.leaves("output", value),
            gradients=(each for each in gradients if each[1] is not None),
            changed=(each for each in state if each[0] in self._kept),
        )

    def run(self, order: Json, memory: SharedMemory) -> Json:
        """The order gives each set of values as where its inputs lie in `memory`, and a salt."""
        work, count = self._renewed, len(order["sets"])
        memory.take()
        work.copies, work.sets = (
            0,
            (
                ([memory.bytes[start:end] for start, end in places], *rest)
                for places, *rest in order["sets"]
            ),
        )
        writer = outcome.Writer(memory.bytes, order["outcomes_start"])
        reply: Json = {"outcomes": []}

        def keep(value: Any) -> None:
            if order["checked"]:
                reply["outcomes"].append(self._write(writer, value))

        with contextlib.ExitStack() as stack:
            stack.enter_context(settings.applied(self._job.settings, self._device))
            if self._job.problem:  # Its code was written for PyTorch's usual default.
                stack.enter_context(self._device.as_default(False))
            if order["poison"] is not None:
                stack.enter_context(poison.poisoned(self._device, order["poison"]))
            if order.get("observe"):
                reply["seen"] = self._observe()
            elif "loop" in order:
                reply.update(self._loop(order["loop"]))
            elif order["plan"] is None:
                work.prepare()
                value = work.call()
                self._device.synchronize()  # The user's code may have other streams.
                keep(value)
            elif isinstance(self._timer, GpuTimer):
                self._timer.rounds.size_flusher(self._job.options.flush_bytes)
                self._timer.rounds.clock.reset()
                reply["recording"] = self._timer.rounds.record(
                    work, Plan(*order["plan"]), count, keep
                )
            else:
                self._timer.flusher.resize(self._job.options.flush_bytes)
                reply["times"] = self._timer.record(work, order["plan"], count, keep)
        memory.give()
        work.sets = iter(())
        if isinstance(self._work, ProblemWorkload) and self._device.is_gpu:
            self._work.give([])  # The other process may need the memory of its arguments.
            self._device.make_room_for_others()
        known = self._work.only_copies and not writer.converted
        return {
            **reply,
            "end": writer.end,
            "copies": work.copies + writer.launches if known else None,
        }

    def close(self, order: Json) -> Json:
        """On a CPU, gives the operators' shares of the time that the judge has found."""
        reply = {}
        if "duration_us" in order and not self._device.is_gpu:
            with settings.applied(self._job.settings, self._device):
                reply["launches"] = trace.cpu_launches(self._work, self._seen, order["duration_us"])
        for name in ("_work", "_renewed"):
            vars(self).pop(name, None)
        return reply
