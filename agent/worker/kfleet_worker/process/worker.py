"""A worker measures on one device. It says what it found there, and then answers questions.

A *question* is one line of JSON from the agent: a trace or a ceiling. It may offer a *group* of
like traces to measure with it. A worker is *spent* once a job may have changed its process.

1. A question gets one reply, whatever the job raises. A group's other replies go ahead of it.
2. A job never sees what an earlier one changed: a spent worker says `retire`, and reads no more.
3. A worker is spent after a user's own code, a compile, a name that could change PyTorch's
   settings or a device fault, and whenever `Hygiene` finds something left behind.
4. No GPU context exists before the first question, so a probe takes no memory on the device.
5. `cudnn_benchmark=on` runs only in an interpreter that holds no convolution's plan.
6. If an expression forks, only the first process replies.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
import tempfile
import traceback
import warnings
from typing import NoReturn

import torch

from .. import host_memory, linux
from ..channel import Channel, Json
from ..checking import against
from ..device import Device
from ..errors import BadInput, MeasurementError, failure_reply, first_line
from ..software import environment, miopen, reads, tuning
from ..sources import own_code, request
from ..sources.expression import compile_expression
from ..timing import ceiling, group, nvml, one_call, trace
from ..timing.cpu_timer import CpuTimer
from ..timing.gpu_timer import GpuTimer
from ..timing.recorder import Recorder
from ..timing.timer import Timer
from .hygiene import Hygiene


def start(channel: Channel, order: Json, variables: dict[str, str]) -> None:
    try:
        worker = _Worker(channel, order, variables)
        found = environment.describe(worker.device, worker.nvml, variables)
        hello = {"environment": found, "watch": environment.watched_paths()}
    except Exception as error:
        traceback.print_exc()
        linux.flush_output()
        channel.send({"error": first_line(error)})
        return
    channel.send(hello)
    worker.serve()


def resume(state_fd: int, variables: dict[str, str]) -> None:
    """Carries on after `_Worker._restart`."""
    with open(state_fd, "rb") as state:
        fd, order = json.loads(state.readline())
        channel = Channel(fd, state.read())
    _Worker(channel, order, variables).serve()


def profile(question: Json) -> Json:
    tuning.give_tunableop_a_copy()
    reads.begin(question)
    return reads.conclude(one_call.answer(question))


def _changes_process(job: request.Request) -> bool:
    if "on" in (job.settings.get("compile"), job.settings.get("cudnn_benchmark")):
        return True
    names = tuple(spec.name for spec in job.inputs)
    changes = False
    for name, text in job.lets:
        changes |= compile_expression(text, names).may_change_state
        names += (name,)
    texts = (job.expression, job.against) if job.against else (job.expression,)
    return changes | any([compile_expression(text, names).may_change_state for text in texts])


def _may_leave_plans(job: request.Request, result: Json) -> bool:
    return bool(job.lets or job.backward or job.against or result["calls_incomplete"]) or any(
        "conv" in call["name"] for call in result["calls"]
    )


class _Worker:
    def __init__(self, channel: Channel, order: Json, variables: dict[str, str]) -> None:
        self._channel = channel
        self._order = order
        self._variables = variables
        self._pid = os.getpid()
        tuning.give_tunableop_a_copy()
        self.device = Device(
            order.get("device") or "cpu", order.get("gpu_id"), order.get("pci_address")
        )
        self.nvml = nvml.open_gpu(self.device.gpu_id) if self.device.backend == "cuda" else None
        self._ready: tuple[Timer, Hygiene] | None = None
        self._spent = False
        self._may_hold_plans = False

    def serve(self) -> None:
        torch.set_grad_enabled(False)
        linux.keep_last_stderr_line()
        while not self._spent and (line := self._channel.receive()) is not None:
            reply = reads.conclude(self._answer(line))
            if os.getpid() != self._pid:  # the expression forked, and this is the copy
                return
            self._spent = self._spent or reply.get("retire") or not self._clean_up()
            reply["retire"] = self._spent
            linux.flush_output()
            with contextlib.suppress(ConnectionError):
                self._channel.send(reply)

    def _answer(self, line: bytes) -> Json:
        try:
            with warnings.catch_warnings():  # each job's log gets its own warnings
                return self._run(line)
        except BaseException as error:
            traceback.print_exc()
            reply = failure_reply(self._root_cause(error), linux.last_stderr_line())
            return own_code.explain(error, reply)

    def _root_cause(self, error: BaseException) -> BaseException:
        fault = self.device.pending_fault() if self._ready else None
        self._spent = self._spent or fault is not None
        return fault or error

    def _run(self, line: bytes) -> Json:
        question = json.loads(line)
        cache_bytes = self.device.last_level_cache(question.get("cache_bytes"))
        if question.get("ceiling") is not None:
            value = ceiling.measure(question["ceiling"], self.device, self._timer(), cache_bytes)
            return {"status": "ok", "value": value}
        if question.get("trace") is None:
            raise BadInput("the worker knows only trace and ceiling requests")
        job = request.parse(question["trace"], cache_bytes, bool(question.get("foreign")))
        self._spent = bool(question.get("folder")) or _changes_process(job)
        if job.settings.get("cudnn_benchmark") == "on" and self._may_hold_plans:
            self._restart(line)
        held_plans, self._may_hold_plans = self._may_hold_plans, True  # A job that fails may too.
        reply, others = self._trace(job, question, cache_bytes)
        results = (each["result"] for each in (reply, *others.values()))
        self._may_hold_plans = held_plans or any(_may_leave_plans(job, each) for each in results)
        if others:
            self._channel.send_ahead(others)
        return reply

    def _trace(self, job: request.Request, question: Json, cache_bytes: int) -> tuple[Json, Json]:
        """The job's reply, and by their ids those of the group's other members."""
        reads.begin(question)
        if question.get("folder"):
            own_code.enter(question)
        timer, others = self._timer(), {}
        if question.get("group_members") and isinstance(timer, GpuTimer) and not self._spent:
            others = group.run(job, question, cache_bytes, self.device, timer)
        reply = others.pop(question.get("id", ""), None)
        if reply is None:
            reply = (against.run if job.against else trace.run)(job, self.device, timer)
            reply["groupable"] = self.device.is_gpu and group.is_groupable(job, reply)
        return reply, others

    def _timer(self) -> Timer:
        """Made on first use, since on a GPU it creates the context."""
        if self._ready is None:
            if self.device.backend == "rocm":
                miopen.use_private_database()
            try:
                self.device.make_default()
                timer: Timer = (
                    GpuTimer(self.device, Recorder(self.device), self.nvml)
                    if self.device.is_gpu
                    else CpuTimer(self.device)
                )
            except RuntimeError as error:
                raise MeasurementError(f"cannot use the GPU: {first_line(error)}") from error
            self._ready = timer, Hygiene(self.device)
        if not self.device.is_gpu:
            host_memory.cap_to_free_memory()
        return self._ready[0]

    def _clean_up(self) -> bool:
        if self._ready is None:
            return True
        timer, hygiene = self._ready
        try:
            return hygiene.clean_up(timer.flusher.bytes + timer.pools.tidy())
        except RuntimeError:
            return False

    def _restart(self, line: bytes) -> NoReturn:
        """Answers `line` from a new interpreter in this process.

        PyTorch reuses a convolution's plan however it was chosen, and cannot be made to forget it.
        """
        with tempfile.TemporaryFile() as state:
            state.write(json.dumps([self._channel.fd, self._order]).encode() + b"\n")
            state.write(line + b"\n" + self._channel.unread)
            state.seek(0)
            os.set_inheritable(state.fileno(), True)
            os.set_inheritable(self._channel.fd, True)
            command = [sys.executable, sys.argv[0], "resume", str(state.fileno())]
            os.execve(sys.executable, command, self._variables)
