"""Makes a round of calls on a GPU, and divides its records among them.

A round is one window of records:   marker | prepare, flush, marker, CALL, marker and rest | ...
With nothing to prepare and no rest, it is brief:   marker | flush, CALL | ... | marker

The two steps are apart so that a judge can divide what another process has recorded.
"""

from __future__ import annotations

import math
import time
from typing import Any, Callable, NamedTuple

import torch

from ..device import Device
from . import pacing
from .clock import ClockWatch
from .recorder import Recorder
from .records import Launch, between_markers, split_at_flushes, split_calls, streams_of, total_us
from .timer import Flusher, Work

_HEAD_START_US = 100  # for the host, so that a heavy call's launches follow without a gap


class Plan(NamedTuple):
    cold: bool
    serial: bool = True  # wait for the whole device around each call
    brief: bool = False  # the flushes serve as markers; launches are most of a light op's cost
    spare_marker: str = ""  # its name, if the call itself launches the spinning kernel
    busy_us: float = 0.0  # of one call and its preparation; 0 until a pilot has shown it
    hold_us: float = 0.0  # the marker before the call spins for this long, while the host launches


class Recording(NamedTuple):
    launches: list[Launch]
    host_us: list[float]  # until each call returned
    clock_mhz: int | None


class Round(NamedTuple):
    calls: list[list[Launch]]
    host_us: list[float]
    busy_us: float  # of one call and its preparation
    side_streams: bool
    between: int  # launches outside the calls, other than markers and flushes


class GpuRounds:
    def __init__(self, device: Device, recorder: Recorder, clock: ClockWatch) -> None:
        self.flusher = Flusher(device)
        self.flush = Launch(0.0, 0.0, "")
        self.pacer = pacing.Pacer()
        self.recorder = recorder
        self.clock = clock
        self._device = device
        self._spare: Any = torch.empty(1, dtype=torch.int16, device=device.torch)

    def size_flusher(self, size: int) -> None:
        if self.flusher.resize(size):
            self.flusher.flush()  # the first also writes the new buffer back
            self.flush = self.recorder.last_launch(self.flusher.flush)

    def spare_marker(self) -> str:
        return self.recorder.last_launch(self._spare.bitwise_not_).name

    def record(
        self, work: Work, plan: Plan, count: int, keep: Callable[[Any], None] | None = None
    ) -> Recording:
        """`keep` gets each call's value, untimed."""
        host_us: list[float] = []
        launches = self.recorder.record(lambda: self._enqueue(work, plan, count, keep, host_us))
        self.clock.sample()
        return Recording(launches, host_us, self.clock.lowest)

    def divide(self, recording: Recording, plan: Plan, started: float) -> Round:
        """Also charges the pacer for the work since `started`."""
        launches, count, spin = recording.launches, len(recording.host_us), self.recorder.spin_name
        marker = plan.spare_marker or spin
        if plan.brief:
            (inner,) = between_markers(launches, marker, 2)
            calls = split_at_flushes(inner, self.flush.name, count)
        else:
            calls = split_calls(launches, marker, count)
        first = next(at for at, launch in enumerate(launches) if launch.name == marker)
        work = [launch for launch in launches[first:] if launch.name not in (spin, marker)]
        # Reading memory stays far below any power cap, so the flush needs no rest.
        busy_us = max(total_us(work) - plan.cold * count * self.flush.duration_us, 1.0)
        self.pacer.charge(started, busy_us, total_us(launches[:first]))
        self.clock.note(recording.clock_mhz)
        between = len(work) - plan.cold * count - sum(map(len, calls))
        side_streams = len(streams_of(launches[first:])) > 1
        return Round(calls, recording.host_us, busy_us / count, side_streams, between)

    def _enqueue(
        self,
        work: Work,
        plan: Plan,
        count: int,
        keep: Callable[[Any], None] | None,
        host_us: list[float],
    ) -> None:
        rest_us, now = pacing.rest_between_calls_us(plan.busy_us, count), time.perf_counter
        fence = self._device.synchronize if plan.serial else lambda: None
        self._mark(plan)
        for left in reversed(range(count)):
            work.prepare()
            if plan.cold:
                fence()
                self.flusher.flush()
            if plan.hold_us:
                fence()
                self.recorder.spin(plan.hold_us)
                if plan.spare_marker:
                    self._mark(plan)
            elif not plan.brief:
                self._mark(plan, 0.0 if keep or pacing.is_light(plan.busy_us) else _HEAD_START_US)
                if plan.serial or keep:  # A judge takes the host's time from these very calls.
                    self._device.synchronize()
            start = now()
            value = work.call()
            host_us.append((now() - start) * 1e6)
            fence()
            # The pacer owes the last rest, which the host can then spend on other work.
            if not plan.brief or not left:
                self._mark(plan, rest_us if left else 0.0)
            if keep:
                keep(value)
            del value
            if rest_us:
                self.clock.sample()
        while not pacing.is_light(plan.busy_us or math.inf) and not self._device.is_idle():
            self.clock.sample()

    def _mark(self, plan: Plan, rest_us: float = 0.0) -> None:
        if plan.spare_marker:
            self._spare.bitwise_not_()
        if rest_us or not plan.spare_marker:
            self.recorder.spin(rest_us)
