"""Makes the first calls of several points on threads, where a new shape costs the host much time.

cuBLAS then knows each shape on any thread. A plan of cuDNN's serves only the thread that made it,
so points that took long stay on theirs.
"""

from __future__ import annotations

import contextlib
import functools
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, Sequence

import torch

from ..device import Device
from .timer import Work

THREAD_NAME = "kfleet-planning"
SLOW_S = 0.002  # a first call that takes longer is not worth repeating on another thread
_WORTH_THREADS_S = 0.0004
_THREADS = 4  # The libraries' own locks leave no gain in more.
_PATIENCE_S = 3.0


def _set_up(device: Device) -> None:
    torch.set_grad_enabled(False)
    device.synchronize()  # This gives the thread the context.


@functools.lru_cache(maxsize=None)
def _threads(device: Device) -> list[ThreadPoolExecutor]:
    return [ThreadPoolExecutor(1, THREAD_NAME, _set_up, (device,)) for _ in range(_THREADS)]


def _call_s(work: Work) -> float:
    start = time.perf_counter()
    with contextlib.suppress(Exception):  # The call that is observed fails too.
        work.prepare()
        work.call()
    return time.perf_counter() - start


def plan_and_measure(
    works: Sequence[Work], device: Device, measure: Callable[[Sequence[int]], None]
) -> None:
    """Calls `measure` with positions in `works`, on threads that know them, and one at a time."""
    everyone, deadline = range(len(works)), time.monotonic() + _PATIENCE_S
    # One slow call may only have loaded a kernel.
    if len(works) < 3 or any(_call_s(work) < _WORTH_THREADS_S for work in works[:2]):
        measure(everyone)
        return

    def plan(share: range) -> dict[int, float]:
        return {at: _call_s(works[at]) for at in share if time.monotonic() < deadline}

    threads = _threads(device)
    pending = [each.submit(plan, everyone[2 + at :: _THREADS]) for at, each in enumerate(threads)]
    shares = [each.result() for each in pending]
    times = sorted(seconds for share in shares for seconds in share.values())
    if times and times[len(times) // 2] < SLOW_S * _THREADS:
        measure(everyone)
        return
    measure(everyone[:2])
    for thread, share in zip(threads, shares):
        thread.submit(measure, list(share)).result()
