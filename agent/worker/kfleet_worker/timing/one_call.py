"""Makes one warmed call of an expression, for the profiler that started this process."""

from __future__ import annotations

import contextlib
import traceback
from typing import Iterator

import torch

from .. import linux
from ..channel import Json
from ..device import Device
from ..errors import failure_reply
from ..software import miopen
from ..sources import own_code, request, settings
from . import trace
from .timer import Flusher

_WARM_CALLS = 3


@contextlib.contextmanager
def _profiled(device: Device, flush_bytes: int) -> Iterator[None]:
    """ncu obeys start and stop, and empties the cache itself. rocprofv3 does neither."""
    if device.backend == "cuda":
        device.synchronize()
        torch.cuda.profiler.start()
        yield
        device.synchronize()
        torch.cuda.profiler.stop()
        return
    flusher = Flusher(device)
    if flusher.resize(flush_bytes):
        flusher.flush()
    _mark(device)
    yield
    _mark(device)


def _mark(device: Device) -> None:
    """Launches the kernel by which the agent finds the call in a trace of the whole process."""
    if device.is_gpu:
        device.synchronize()
        torch.cuda._sleep(0)
        device.synchronize()


def _run(question: Json, device: Device) -> Json:
    cache_bytes = device.last_level_cache(question.get("cache_bytes"))
    job = request.parse(question["trace"], cache_bytes, foreign=False)
    if device.backend == "rocm":
        miopen.use_private_database()
    device.make_default()
    if question.get("folder"):
        own_code.enter(question)
    with settings.applied(job.settings, device):
        work = trace.first_call(job, device)[0]
        for _ in range(_WARM_CALLS + job.options.warmup):
            work.prepare()
            work.call()
        work.prepare()
        with _profiled(device, job.options.flush_bytes):
            work.call()
    flush_bytes = None if device.backend == "cuda" else job.options.flush_bytes
    return {"status": "ok", "flush_bytes": flush_bytes}


def answer(question: Json) -> Json:
    torch.set_grad_enabled(False)
    linux.keep_last_stderr_line()
    device = None
    try:
        device = Device(question["device"], question.get("gpu_id"), question.get("pci_address"))
        reply = _run(question, device)
    except BaseException as error:
        traceback.print_exc()
        fault = device.pending_fault() if device else None
        return own_code.explain(error, failure_reply(fault or error, linux.last_stderr_line()))
    return reply
