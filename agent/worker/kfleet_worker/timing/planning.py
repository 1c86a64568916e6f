"""Makes the first calls of several points on threads, where a new shape costs the host much time.

A plan of cuDNN's serves only the thread that made it, so each point is measured on its own.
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
    works: Sequence[Work], device: Device, measure: Callable[[dict[int, float]], None]
) -> None:
    """Calls `measure` on one thread at a time, with positions in `works` and their first calls'
    seconds."""
    deadline, threads = time.monotonic() + _PATIENCE_S, _threads(device)

    def plan(first: int) -> dict[int, float]:
        share = range(first, len(works), _THREADS)
        return {at: _call_s(works[at]) for at in share if time.monotonic() < deadline}

    pending = [thread.submit(plan, first) for first, thread in enumerate(threads)]
    for thread, share in zip(threads, [each.result() for each in pending]):
        thread.submit(measure, share).result()
