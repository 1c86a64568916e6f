"""One side of one job, from the judge's process: draws its values, times it, reads its outcomes.

Each set of values comes from a secret salt of its own. The judge draws a set again when it needs
it, and so never trusts what is left in the shared memory.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
import statistics
from typing import Any, Callable, NamedTuple, Sequence

import torch

from ..channel import Json
from ..device import Device
from ..errors import JobError
from ..sources import indices, inputs
from ..sources.request import Request
from ..timing import pacing, stats
from ..timing.cpu_timer import CpuTimer
from ..timing.gpu_rounds import Plan, Recording, Round
from ..timing.gpu_timer import GpuTimer
from ..timing.records import Launch, MarkerMismatch, total_us
from ..timing.trace import Observation
from . import outcome
from .outcome import Outcome
from .runner import new_salt
from .shared_memory import ROUND_BYTES, Room, SharedMemory, aligned
from .sides import Local, Remote

_SMALL_BYTES = 1 << 28
_LONG_HOST_US = 50_000  # Cold caches add little to this, and a loop would cost much.
# A round's mean may pass its median by this share and so many microseconds.
_EVEN = {True: (0.03, 0.3), False: (0.25, 20.0)}


class Values(NamedTuple):
    secret: int  # the salt of the inputs
    public: int  # the salt of the lets and of the call, which the side is told


class Run(NamedTuple):
    values: Values
    time_us: float
    written: Json  # how to read its outcome, until the side's next round


def new_values() -> Values:
    return Values(new_salt(), new_salt())


def _bytes(tensor: Json) -> int:
    dtype = getattr(torch, tensor["dtype"])
    return aligned(
        math.prod(tensor["shape"]) * torch.empty(0, dtype=dtype, device="cpu").element_size()
    )


def unrecorded(timer: CpuTimer | GpuTimer) -> contextlib.AbstractContextManager[Any]:
    """For the judge's own work, of which nobody would read the records."""
    if isinstance(timer, GpuTimer):
        return timer.rounds.recorder.paused()
    return contextlib.nullcontext()


class Trial:
    def __init__(
        self,
        side: Local | Remote,
        job: Request,
        opened: Json,
        room: Room,
        device: Device,
        timer: CpuTimer | GpuTimer,
    ) -> None:
        self._side, self._device, self.timer = side, device, timer
        self._options = dataclasses.replace(job.options, costly_runs=side.is_remote)
        self.written: list[str] = opened["written"]
        self.complaint: str | None = None  # of work that it has hidden
        self.poison: int | None = None
        self._inspect: Callable[[Sequence[Run]], None] | None = None
        self._room = room
        self._inputs, self._set_bytes = [], 0
        for spec in indices.with_highs(job, opened["index_highs"]).inputs:
            if not spec.constant:
                dtype = inputs.resolve_dtype(spec.dtype, device)
                size = (
                    inputs.elements(spec) * torch.empty(0, dtype=dtype, device="cpu").element_size()
                )
                self._inputs.append((spec, dtype, self._set_bytes, size))
                self._set_bytes += aligned(size)
        self._take_in(Observation(**opened["seen"]))
        self._in_turn = self._serial = False
        self._last_order: Json = {}
        self._varies = bool(opened["varies"])

    def _take_in(self, seen: Observation) -> None:
        self.seen, changed = seen, (seen.inputs[at] for at in seen.mutated)
        self._outcome_bytes = sum(map(_bytes, (*seen.outputs, *changed)))  # until it is known

    @property
    def varies(self) -> bool:
        return self._varies

    @property
    def is_small(self) -> bool:
        return self._set_bytes + self._outcome_bytes < _SMALL_BYTES

    def _most_runs(self) -> int:
        each = self._set_bytes + self._outcome_bytes + 1
        return 1 if self._in_turn else max(ROUND_BYTES[self._device.is_gpu] // each, 1)

    def _fill(self, sets: Sequence[Values], checked: bool) -> tuple[SharedMemory, list[Any], int]:
        """Draws the sets into shared memory. Also describes them, and says where they end."""
        end = len(sets) * self._set_bytes
        memory = self._room.at_least(end + len(sets) * self._outcome_bytes * checked)
        described = []
        for index, values in enumerate(sets):
            places = []
            for spec, dtype, offset, size in self._inputs:
                first = index * self._set_bytes + offset
                places.append((first, first + size))
                into = memory.bytes[first : first + size].view(dtype)
                inputs.draw(spec, self._device, values.secret, into)
            described.append((places, values.public))
        return memory, described, end

    def _order(self, order: Json, memory: SharedMemory) -> Json:
        return self._side.ask(order, memory)

    def _ask(
        self, sets: Sequence[Values], plan: Any, checked: bool, poison: int | None, **more: Any
    ) -> Json:
        """Gives nothing if it must be asked again, as with more room for the outcomes."""
        with unrecorded(self.timer):
            memory, described, start = self._fill(sets, checked)
            if plan is not None or self._side.is_remote or memory.is_staged:
                memory.give()
        order = dict(do="run", sets=described, outcomes_start=start, plan=plan, checked=checked)
        self._last_order = {**order, "poison": poison, **more}
        reply = self._order(self._last_order, memory)
        if reply.get("no_ipc"):
            SharedMemory.use_ipc, self._room.memory = False, None
        elif reply["end"] > memory.size:
            self._outcome_bytes = (reply["end"] - start) * 9 // (8 * len(sets))
        else:
            memory.take()
            return reply
        return {}

    def _run(self, count: int, plan: Any, poison: int | None) -> tuple[list[Values], Json]:
        """A set that a side has seen is never used for it again."""
        while True:
            sets = [new_values() for _ in range(count)]
            if reply := self._ask(sets, plan, self._inspect is not None, poison):
                return sets, reply

    def outcome_of(self, values: Values, poison: int | None = None) -> Outcome:
        """Of an untimed call. It lasts until the side's next call."""
        while not (reply := self._ask([values], None, True, poison)):
            pass
        return self.read(reply["outcomes"][0])

    def read(self, written: Json, copy: bool = False) -> Outcome:
        assert self._room.memory
        return outcome.read(self._room.memory.bytes, written, copy)

    def _accept(self, sets: list[Values], times: list[float], reply: Json) -> bool:
        """A round shows all its values at once, so an early run could do the work of later ones.
        That makes it uneven, and from then on each run gets its values alone."""
        if len(times) != len(sets):
            raise JobError("the code has changed the records of its own runs")
        if self._inspect is None:
            return True
        share, slack_us = _EVEN[self._device.is_gpu]
        if statistics.fmean(times) > (1 + share) * statistics.median_low(times) + slack_us:
            self._in_turn = True
            return False
        self._inspect(list(map(Run, sets, times, reply["outcomes"])))
        return True

    def _cpu_round(self, cold: bool, count: int) -> list[float]:
        times: list[float] = []
        while len(times) < count:
            sets, reply = self._run(min(count - len(times), self._most_runs()), cold, None)
            times += reply["times"] if self._accept(sets, reply["times"], reply) else []
        return times

    def _gpu_part(self, timer: GpuTimer, plan: Plan, count: int) -> Round | None:
        sets: list[Values] = []
        reply: Json = {}

        def record() -> Recording:
            nonlocal sets, reply
            sets, reply = self._run(count, plan, self.poison)
            launches, host_us, clock_mhz = reply["recording"]
            return Recording([Launch(*each) for each in launches], host_us, clock_mhz)

        part = timer.round(record, plan)
        self._serial |= part.side_streams
        if part.side_streams and not plan.serial:  # Its work may have fallen outside its calls.
            return None
        self.poison = None  # Later runs get the same blocks.
        times = list(map(total_us, part.calls))
        if reply["copies"] is not None and part.between > reply["copies"]:
            self.complaint = "it launches work between its calls, where no time is counted"
        if not plan.busy_us and pacing.is_light(times[0]):  # Such a pilot is no timed run.
            return part
        return part if self._accept(sets, times, reply) else None

    def _gpu_round(self, plan: Plan, count: int) -> Round:
        assert isinstance(self.timer, GpuTimer)
        parts: list[Round] = []
        while (left := count - sum(len(part.calls) for part in parts)) > 0:
            plan = plan._replace(serial=plan.serial or self._serial)
            part = self._gpu_part(self.timer, plan, min(left, self._most_runs()))
            parts += [part] if part else []
        calls = [call for part in parts for call in part.calls]
        host_us = [each for part in parts for each in part.host_us]
        return parts[-1]._replace(calls=calls, host_us=host_us, side_streams=False)

    def _time_in_a_loop(self, timer: GpuTimer, timing: stats.Timing) -> None:
        """The work between checked runs cools the CPU's caches, which slows the next call.

        The loop repeats values of the last round, whose outcomes have been read by now.
        """
        order = {**self._last_order, "checked": False, "poison": None, "loop": timing.duration_us}
        reply: Json = {}

        def loop() -> list[float]:
            assert self._room.memory
            reply.update(self._order(order, self._room.memory))
            return list(reply["host_us"])

        timing.take_unchecked_loop(timer.paced(loop, timing.duration_us), reply["launched"])

    def measure(self, inspect: Callable[[Sequence[Run]], None] | None = None) -> stats.Timing:
        """`inspect` is given the runs of each round, while their outcomes can be read."""
        self._inspect, timer = inspect, self.timer
        if isinstance(timer, CpuTimer):
            return timer.measure_rounds(self._cpu_round, self._options)
        try:
            timer.rounds.size_flusher(self._options.flush_bytes)
            rested = self._side.is_remote or timer.rest_after_earlier_work()
            timing = timer.measure_rounds(
                self._gpu_round, self._options, rested, guess_us=self.seen.guess_us
            )
            timing.take_host_times_below(math.inf)
            if timing.may_have_waited():
                timer.queue_ahead(self._gpu_round, [timing], self._options)
        except MarkerMismatch as error:
            raise JobError(f"{error}; does the code launch kfleet's markers?") from None
        if timing.duration_us / 2 < timing.host_us < _LONG_HOST_US:
            self._time_in_a_loop(timer, timing)
        return timing
