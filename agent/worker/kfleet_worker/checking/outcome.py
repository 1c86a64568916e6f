"""All that one call gives and changes, and how that differs from a baseline's."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any, Iterator

import torch

from ..device import Device
from ..errors import JobError
from ..sources.workload import Workload
from ..tensors import is_dense
from . import closeness, poison
from .closeness import Difference, Tolerance


@dataclasses.dataclass
class Outcome:
    outputs: dict[str, Any]  # by names such as "output[1]"
    gradients: dict[str, Any]
    changed: dict[str, Any]  # inputs, as the call left them


def _copy(tensor: Any) -> Any:
    if tensor.dtype == torch.bool and is_dense(tensor):  # a plain copy makes any byte 0 or 1
        return tensor.view(torch.uint8).clone().view(torch.bool)
    return tensor.detach().clone()


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.Tensor) and value.is_nested:
        value = value.unbind()
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(f"{name}[{key!r}]", item)
    elif isinstance(value, (list, tuple)):
        for index, item in enumerate(value):
            yield from _leaves(f"{name}[{index}]", item)
    elif isinstance(value, torch.Tensor):
        yield name, _copy(value)  # it may be an input, or a buffer that is used again
    elif isinstance(value, (int, float, complex)):
        kind = torch.float32 if isinstance(value, float) else None
        yield name, torch.tensor(value, dtype=kind, device="cpu")
    elif value is not None:
        raise JobError(
            f"{name} is a {type(value).__name__}; only tensors and numbers can be checked"
        )


def of_call(work: Workload, device: Device, poison_byte: int | None = None) -> Outcome:
    work.restore()
    before = work.contents()
    with contextlib.ExitStack() as stack:
        if poison_byte is not None:
            stack.enter_context(poison.poisoned(device, poison_byte))
        value, gradients = work.call_repeatably()
        device.synchronize()  # the user's code may have other streams
    names = work.tensor_names()
    return Outcome(
        dict(_leaves("output", value)),
        {f"the gradient of {name}": _copy(each) for name, each in gradients.items()},
        {names[at]: _copy(work.tensors[at]) for at in work.changed_since(before)},
    )


def _listed(names: dict[str, Any]) -> str:
    return ", ".join(list(names)[:4]) + ", ..." * (len(names) > 4) or "nothing"


def _pairs(actual: Outcome, expected: Outcome) -> Iterator[tuple[str, Any, Any]]:
    for name, wanted in expected.outputs.items():
        yield name, actual.outputs[name], wanted
    for name in {**expected.gradients, **actual.gradients}:
        got, wanted = actual.gradients.get(name), expected.gradients.get(name)
        # No gradient is a gradient of zero.
        got = torch.zeros_like(wanted) if got is None else got
        yield name, got, torch.zeros_like(got) if wanted is None else wanted
    for name, wanted in expected.changed.items():
        yield f"the input {name}", actual.changed[name], wanted


def compare(actual: Outcome, expected: Outcome, tolerance: Tolerance) -> Difference:
    if not actual.outputs and len(actual.changed) == len(expected.outputs):
        # It returns nothing, and writes its results into tensors that it was given.
        written = dict(zip(expected.outputs, actual.changed.values()))
        actual = dataclasses.replace(actual, outputs=written)
    only_in_place = not expected.outputs and expected.changed
    if actual.outputs.keys() != expected.outputs.keys() and not only_in_place:
        given, wanted = _listed(actual.outputs), _listed(expected.outputs)
        return Difference(None, f"it gives {given}, and the baseline gives {wanted}")
    for name in expected.changed:
        if name not in actual.changed:
            return Difference(None, f"it leaves {name} alone, which the baseline changes")
    total = Difference(0.0, None)
    for name, got, wanted in _pairs(actual, expected):
        found = closeness.compare(got, wanted, tolerance)
        total = merge(total, found._replace(mismatch=found.mismatch and f"{name} {found.mismatch}"))
    return total


def merge(first: Difference, second: Difference) -> Difference:
    a, b = first.max_abs_error, second.max_abs_error
    error = None if a is None or b is None else max(a, b)
    return Difference(error, first.mismatch or second.mismatch, first.numbers + second.numbers)
