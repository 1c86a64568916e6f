"""Records the aten calls of one untimed run, from which kfleet counts FLOPs and bytes."""

from __future__ import annotations

import inspect
import math
from typing import Any, Callable

import torch

from ..channel import Json
from ..tensors import Storages, flatten, is_dense, plain_tensors
from . import masks
from .operators import Interceptor, Parameter, Schema, is_flex_attention

MAX_CALLS = 2000
_MAX_VALUES = 50_000  # of all the offsets and lengths in one log

_MASKS = (torch.bool, torch.uint8)
_FLEX_TENSORS = ("query", "key", "value", "out", "logsumexp", "grad_out")


def _has_values(tensor: Any) -> bool:
    return is_dense(tensor) and not tensor.is_meta


def _unexpanded(index: Any) -> Any:
    """An expanded index can be far larger than its memory."""
    sizes = [size if stride else min(size, 1) for size, stride in zip(index.shape, index.stride())]
    return index.as_strided(sizes, index.stride())


def _distinct(index: Any, is_mask: bool) -> int:
    if is_mask:
        return int(index.count_nonzero())
    return int(torch.unique(_unexpanded(index)).numel())


def _distinct_in_lines(index: Any, dim: int) -> int:
    """The elements that a gather or scatter along `dim` touches."""
    core = _unexpanded(index)
    lines = index.numel() // index.shape[dim]
    steps = int(core.sort(dim).values.diff(dim=dim).count_nonzero())
    return int(lines + steps * lines // (core.numel() // core.shape[dim]))


def _distinct_combinations(indices: list[Any]) -> int:
    """The slices that X[I, J] touches."""
    combined = 0
    for index in indices:
        values, ranks = torch.unique(index, return_inverse=True)
        combined = combined * len(values) + ranks.to(indices[0].device)
    return int(torch.unique(combined).numel())


def _findings(name: str, given: dict[str, Any]) -> dict[str, int]:
    """Counts that only the tensors' values can give. They are recorded as further arguments."""
    if name.startswith(("aten::gather", "aten::scatter")):
        index = given["index"]
        if _has_values(index) and index.dim() and index.numel():
            return {"distinct_places": _distinct_in_lines(index, given["dim"])}
    elif isinstance(given.get("indices"), (list, tuple)):
        indices = [index for index in given["indices"] if index is not None]
        if len(indices) > 1 and all(_has_values(x) and x.dtype not in _MASKS for x in indices):
            return {"distinct_places": _distinct_combinations(indices)}
    elif name.startswith("aten::_scaled_dot_product"):
        mask = given.get("attn_mask", given.get("attn_bias"))
        if mask is not None and _has_values(mask):
            lengths = given["query"].size(-2), given["key"].size(-2)
            return {"mask_is_lower_right": 1} if masks.is_lower_right(mask, *lengths) else {}
    return {}


def _is_number(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and -(2**63) <= value < 2**63


def _text(value: Any) -> str:
    if isinstance(value, (torch.dtype, torch.layout, torch.memory_format)):
        return str(value)[len("torch.") :]
    if isinstance(value, (str, int, float, complex, list, tuple, torch.device)):
        return str(value)[:200].replace("\0", " ")
    return type(value).__name__  # its repr may hold an address


def _is_tiny(call: Json) -> bool:
    tensors = [each for argument in call["args"] for each in argument.get("tensors", ())]
    return all(math.prod(each.get("shape", ())) <= 2 for each in (*tensors, *call["outputs"]))


class CallLog(Interceptor):
    def __init__(self, storages: Storages) -> None:
        super().__init__()
        self._storages = storages
        self._values_left = _MAX_VALUES
        self.calls: list[Json] = []
        self.incomplete = False
        self.written: set[int] = set()  # storages, also of calls past the limit

    def _is_full(self) -> bool:
        self.incomplete = self.incomplete or len(self.calls) >= MAX_CALLS
        return self.incomplete

    def operator(self, schema: Schema, func: Any, args: Any, kwargs: Any) -> Any:
        values = [*args]
        values += (kwargs.get(each.name, each.default) for each in schema.parameters[len(args) :])
        pairs = [pair for pair in zip(schema.parameters, values) if pair[1] is not None]
        for parameter, value in pairs:
            # Batch norm updates its running statistics although its schema does not say so.
            if parameter.written or parameter.name in ("running_mean", "running_var"):
                self.written.update(map(self._storages.number, flatten(value)))
        if self._is_full():
            return func(*args, **kwargs)
        # Described first, since the call may change them.
        arguments = [self._argument(parameter, value) for parameter, value in pairs]
        result = func(*args, **kwargs)
        given = {parameter.name: value for parameter, value in pairs}
        arguments += self._named(_findings(schema.name, given))
        self._add(schema.name, arguments, result, schema.overload, schema.view)
        return result

    def higher_order(self, func: Any, args: Any, kwargs: Any) -> Any:
        operands = self._named({"operands": plain_tensors([args, kwargs]) or None})
        result = super().higher_order(func, args, kwargs)
        if is_flex_attention(func):
            given = inspect.signature(func.__call__).bind(*args, **kwargs).arguments
            operands = self._flex_attention(given)
        elif any(map(callable, args)):
            operands = []  # The calls of its functions say what is read.
        self._add(f"higher_order::{func.name()}", operands, result)
        return result

    def inside(self, owner: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """The op's own calls are hidden, so it is recorded as making any tensor that is new."""
        known = len(self._storages)
        new = [each for each in plain_tensors(args) if self._storages.number(each) >= known]
        if new:
            self._add(f"higher_order::{owner.name()}", [], new)
        return super().inside(owner, function, *args, **kwargs)

    def _flex_attention(self, given: dict[str, Any]) -> list[Json]:
        block_mask, mask_buffers = given["block_mask"], given.get("mask_mod_other_buffers", ())
        # The calls that stand a mask of one block in for none are no part of the work.
        while masks.is_absent(block_mask) and self.calls and _is_tiny(self.calls[-1]):
            self.calls.pop()
        pairs, keys = masks.visible_in_blocks(
            given["query"], given["key"], block_mask, mask_buffers
        )
        described = {name: given.get(name) for name in _FLEX_TENSORS}
        described["buffers"] = flatten([given.get("score_mod_other_buffers"), mask_buffers]) or None
        return self._named({**described, "visible_pairs": pairs, "visible_keys": keys})

    def _add(
        self,
        name: str,
        arguments: list[Json],
        result: Any,
        overload: str = "default",
        view: bool = False,
    ) -> None:
        if not self._is_full():
            outputs = [self._storages.describe(tensor) for tensor in plain_tensors(result)]
            self.calls.append(
                dict(name=name, overload=overload, view=view, args=arguments, outputs=outputs)
            )

    def _named(self, values: dict[str, Any]) -> list[Json]:
        return [
            self._argument(Parameter(name, None, False, False, False), value)
            for name, value in values.items()
            if value is not None
        ]

    def _argument(self, parameter: Parameter, value: Any) -> Json:
        argument: Json = {"name": parameter.name, "written": parameter.written}
        items = value if isinstance(value, (list, tuple)) else (value,)
        if any(isinstance(item, torch.Tensor) for item in items):
            argument["tensors"] = [self._tensor(parameter, item) for item in items]
            if parameter.is_bounds and _has_values(value) and value.numel() <= self._values_left:
                self._values_left -= value.numel()
                argument["numbers"] = value.flatten().tolist()
        elif all(map(_is_number, items)):
            argument["numbers"] = [int(item) if isinstance(item, bool) else item for item in items]
        else:
            argument["text"] = _text(value)
        return argument

    def _tensor(self, parameter: Parameter, tensor: Any) -> Json:
        if tensor is None:
            return {"storage": -1}
        description = self._storages.describe(tensor)
        if parameter.is_index and _has_values(tensor):
            description["distinct"] = _distinct(tensor, tensor.dtype in _MASKS)
        return description
