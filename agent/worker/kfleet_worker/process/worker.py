"""A worker measures on one device. It says what it found there, and then answers questions.

A *question* is one line of JSON from the agent: a trace or a ceiling. It may offer a *group* of
like traces to measure with it. A worker is *spent* once a job may have changed its process. For a
user's own code it is the *judge*, and the agent makes another worker the *candidate* by passing it
the judge's orders.

1. A question gets one reply, whatever the job raises. A group's other replies go ahead of it, and
   so do a judge's orders.
2. A job never sees what an earlier one changed: a spent worker says `retire`, and reads no more.
3. A worker is spent after a compile, a name that could change PyTorch's settings or a device
   fault, and whenever `Hygiene` finds something left behind.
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
from typing import Iterable, Iterator, NoReturn

import torch

from .. import host_memory, linux
from ..channel import Channel, Json
from ..checking.judge import Judge
from ..device import Device
from ..errors import BadInput, JobError, MeasurementError, failure_reply, first_line
from ..software import environment, miopen, reads, tuning
from ..sources import own_code, request, settings
from ..timing import ceiling, group, nvml, one_call, trace
from ..timing.cpu_timer import CpuTimer
from ..timing.gpu_timer import GpuTimer
from ..timing.recorder import Recorder
from .candidate import Candidate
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


def _may_leave_plans(fields: Json, reply: Json) -> bool:
    result = reply.get("result")
    unseen = not result or result["calls_incomplete"]
    return bool(unseen or any(map(fields.get, ("lets", "backward", "against")))) or any(
        "conv" in call["name"] for call in reply["result"]["calls"]
    )


def _parts(traces: Iterable[Json]) -> Iterator[Json]:
    """All that has an expression."""
    for each in traces:
        yield from (each, *(each.get("lets") or ()), {"expression": each.get("against")})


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
        self._ready: tuple[CpuTimer | GpuTimer, Hygiene] | None = None
        self._judge: Judge | None = None
        self._candidate: Candidate | None = None
        self._outlook = group.Outlook()
        self._spent = False
        self._may_hold_plans = False

    def serve(self) -> None:
        torch.set_grad_enabled(False)
        linux.keep_last_stderr_line()
        while not self._spent and (line := self._channel.receive()) is not None:
            reply = self._answer(line)
            if os.getpid() != self._pid:  # the expression forked, and this is the copy
                return
            if self._candidate is None:
                reply = reads.conclude(reply)
                reply["retired_roles"] = self._judge.take_retired_roles() if self._judge else []
                self._spent = self._spent or not self._clean_up()
            self._spent = self._spent or bool(reply.get("retire"))
            reply["retire"] = self._spent
            linux.flush_output()
            with contextlib.suppress(ConnectionError):
                self._channel.send(reply)

    def _answer(self, line: bytes) -> Json:
        order: Json = {}
        try:
            if line[:1] in b"=!":
                raise MeasurementError("the judge was replaced in the middle of a job")
            question = json.loads(line)
            order = question.get("order") or {}
            with warnings.catch_warnings():  # each job's log gets its own warnings
                reply = self._obey(question) if order else self._run(question, line)
        except BaseException as error:
            traceback.print_exc()
            reply = failure_reply(self._root_cause(error), linux.last_stderr_line())
            reply = own_code.explain(error, reply)
            reply["misled"] = bool(self._candidate and self._candidate.may_be_misled())
        return {**reply, "number": order["number"]} if order else reply

    def _obey(self, question: Json) -> Json:
        try:
            timer = self._timer()
        except MeasurementError as error:
            if "busy or unavailable" not in str(error):  # The judge has it open.
                raise
            raise JobError(
                "own code needs two processes on the GPU, whose compute mode allows one;"
                " set it with `nvidia-smi -c DEFAULT`"
            ) from error
        self._candidate = self._candidate or Candidate(question, self.device, timer)
        return self._candidate.obey(question["order"])

    def _root_cause(self, error: BaseException) -> BaseException:
        fault = self.device.pending_fault() if self._ready else None
        self._spent = self._spent or fault is not None
        return fault or error

    def _run(self, question: Json, line: bytes) -> Json:
        cache_bytes = self.device.last_level_cache(question.get("cache_bytes"))
        if question.get("ceiling") is not None:
            value = ceiling.measure(question["ceiling"], self.device, self._timer(), cache_bytes)
            return {"status": "ok", "value": value}
        if question.get("trace") is None:
            raise BadInput("the worker knows only trace and ceiling requests")
        job = request.parse(question["trace"], cache_bytes, bool(question.get("foreign")))
        own = bool(question.get("own"))
        self._spent = not own and settings.changes_process(job)
        if job.settings.get("cudnn_benchmark") == "on" and self._may_hold_plans and not own:
            self._restart(line)
        held_plans, self._may_hold_plans = self._may_hold_plans, True  # A job that fails may too.
        members = () if own else question.get("group_members") or ()
        traces = {each.get("id", ""): each["trace"] for each in (question, *members)}
        if not own:
            reads.begin({"trace": {"lets": [*_parts(traces.values())]}})
        reply, others = self._trace(job, question, cache_bytes)
        replies = {**others, question.get("id", ""): reply}
        leave = (_may_leave_plans(traces[name], each) for name, each in replies.items())
        self._may_hold_plans = held_plans or any(leave) or len(replies) < len(traces)
        if others:
            self._channel.send_ahead(others)
        return reply

    def _trace(self, job: request.Request, question: Json, cache_bytes: int) -> tuple[Json, Json]:
        """The job's reply, and by their ids those of the group's other members."""
        timer, others = self._timer(), {}
        if job.against or question.get("own"):
            self._judge = self._judge or Judge(self._channel, self.device, timer)
            return self._judge.run({**question, "cache_bytes": cache_bytes}), {}
        self._judge = None  # with the memory that it keeps
        if not isinstance(timer, GpuTimer):
            return trace.run(job, self.device, timer), {}
        if question.get("group_members") and not self._spent:
            others = group.run(job, question, cache_bytes, self.device, timer, self._outlook)
        reply = others.pop(question.get("id", ""), None)
        return reply or group.run_alone(job, self.device, timer, self._outlook), others

    def _timer(self) -> CpuTimer | GpuTimer:
        """Made on first use, since on a GPU it creates the context."""
        if self._ready is None:
            if self.device.backend == "rocm":
                miopen.use_private_database()
            try:
                self.device.make_default()
                timer = (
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
            kept = self._judge.tidy() if self._judge else 0
            return hygiene.clean_up(timer.flusher.bytes + timer.pools.tidy() + kept)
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
