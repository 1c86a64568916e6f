"""A trace beside its baseline: both are timed here, and their outputs compared twice.

The baseline goes first, before the user's code is imported and can change what it does. The second
comparison is on new values, with the baseline last, so no memory or cache can hold the answer.
"""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Iterator

from ..channel import Json
from ..device import Device
from ..errors import JobError
from ..sources import indices, settings
from ..sources.request import Request
from ..sources.workload import Workload
from ..timing import trace
from ..timing.timer import Timer
from . import closeness, outcome, poison, precision
from .closeness import Difference, Tolerance

_COUNTED = ("inputs", "outputs", "calls", "calls_incomplete", "tf32_matmul", "tf32_conv")
_TIMES = ("duration_us", "noise_pct", "kernels", "span_us", "host_us", "busy_us")


@contextlib.contextmanager
def _as_baseline() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        vars(error)["in_baseline"] = True
        raise


def _tolerance(request: Request, seen: trace.Observation, baseline: Json) -> Tolerance:
    tf32 = (baseline["tf32_matmul"], baseline["tf32_conv"])
    least = closeness.FLOAT16_UNIT if request.settings.get("tf32") == "on" else 0.0
    return Tolerance(request.rtol, request.atol, precision.units(seen, tf32, least))


def _on_new_values(
    work: Workload, request: Request, baseline: Request, device: Device, tolerance: Tolerance
) -> Difference:
    with device.other_seeds():
        reference = Workload(baseline, device)
        if not work.take_values_of(reference):
            work = trace.first_call(request, device)[0]
        actual = outcome.of_call(work, device, poison.HUGE_BYTE)
        with _as_baseline():
            expected = outcome.of_call(reference, device)
    found = outcome.compare(actual, expected, tolerance)
    return found._replace(mismatch=found.mismatch and f"on new input values, {found.mismatch}")


def run(request: Request, device: Device, timer: Timer) -> Json:
    with settings.applied(request.settings, device):
        request = indices.cover(request, device)
        baseline = dataclasses.replace(request, expression=request.against)
        with _as_baseline():
            work, seen = trace.first_call(baseline, device)
            expected = outcome.of_call(work, device)
            theirs = trace.measure(work, seen, baseline, device, timer)
        tolerance = _tolerance(request, seen, theirs["result"])
        del work
        work, seen = trace.first_call(request, device)
        actual = outcome.of_call(work, device, poison.NAN_BYTE)
        found = outcome.compare(actual, expected, tolerance)
        overwrites = actual.outputs and actual.changed.keys() - expected.changed.keys()
        del actual, expected
        if not found.mismatch and not found.numbers:
            raise JobError(
                "the baseline gives no finite value, so nothing can be checked; return a result"
                " from it, or bound its inputs with range=LO..HI"
            )
        reply = trace.measure(work, seen, request, device, timer, may_idle=bool(found.mismatch))
        if not found.mismatch:
            found = outcome.merge(found, _on_new_values(work, request, baseline, device, tolerance))
    flags = [*reply["flags"], *(flag for flag in theirs["flags"] if flag != "view_only")]
    flags += ["wrong_output"] if found.mismatch else ["changes_inputs"] if overwrites else []
    reply["flags"] = list(dict.fromkeys(flags))
    reply["disturbed"] |= theirs["disturbed"]
    _add_baseline(reply["result"], theirs["result"], found)
    return reply


def _add_baseline(result: Json, baseline: Json, found: Difference) -> None:
    counted = not found.mismatch and result["calls_incomplete"] and not baseline["calls_incomplete"]
    if counted:
        result.update({name: baseline[name] for name in _COUNTED})
    result["baseline"] = {
        "correct": not found.mismatch,
        "max_abs_error": found.max_abs_error,
        "mismatch": found.mismatch,
        "counted": counted,
        **{name: baseline[name] for name in _TIMES},
    }
