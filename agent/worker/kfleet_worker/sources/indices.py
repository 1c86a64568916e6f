"""Gives a range to each integer input that has none and is used as an index.

Indices of 0 and 1 would make a gather read two rows, and a scatter queue on them.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
import re
from typing import Any, Iterator

import torch

from ..aten.operators import Interceptor, Schema
from ..device import Device
from ..errors import BadInput
from ..tensors import Storages, flatten
from . import inputs
from .request import Input, Request
from .workload import Workload

# The first output of these holds values of the operands that are not indices.
COPIES = re.compile(
    r"aten::(_to_copy|copy_|clone|repeat|cat|stack|flip|roll|sort"
    r"|index|index_select|gather|take|embedding|masked_select|constant_pad_nd|_unsafe_view)"
)
# These never make a valid index larger.
_BOUNDS = re.compile(
    r"aten::(remainder|fmod|clamp\w*|where|masked_fill|m(in|ax)imum|abs|bitwise_and|_?unique\w*)_?"
)
_ARITHMETIC = re.compile(
    r"aten::(add|r?sub|mul|div|floor_divide|neg|pow|(cum)?sum|__[lr]shift__|bitwise_\w+)_?"
)
_BY_CLASS = re.compile(r"aten::(nll_loss\w*|multi_margin_loss)")
_INDEX_NAMES = ("index", "indices", "target")


def _list_uses(table: Any, indices: Any) -> Iterator[tuple[Any, int]]:
    dim = 0
    for index in indices:
        is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
        if index is not None and not is_mask:
            yield index, table.shape[dim]
        dim += index.dim() if is_mask else 1


def _uses(name: str, given: dict[str, Any]) -> Iterator[tuple[Any, int]]:
    """Each index among an operator's arguments, with the size of what it indexes."""
    table: Any = given.get("self")
    index = next((given[each] for each in _INDEX_NAMES if each in given), None)
    if not name.startswith("aten::"):
        return
    if name == "aten::bincount" and given.get("minlength"):
        yield table, given["minlength"]
    elif name == "aten::histc" and given.get("min") == 0 and given.get("max"):
        yield table, given["bins"]
    elif name.startswith("aten::max_unpool"):
        yield index, math.prod(given["output_size"])
    elif isinstance(index, (list, tuple)) and "index" in name:
        yield from _list_uses(table, index)
    elif not isinstance(index, torch.Tensor):
        return
    elif "embedding" in name:
        yield index, given.get("num_weights") or given.get("weight", table).shape[0]
    elif _BY_CLASS.fullmatch(name):
        yield index, table.shape[min(table.dim() - 1, 1)]
    elif re.search("gather|scatter|index|take|put", name):
        whole = given.get("dim") is None or not table.dim()
        yield index, table.numel() if whole else table.shape[given["dim"]]


def _zeroed(value: Any, index: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_zeroed(item, index) for item in value]
    return torch.zeros_like(index) if value is index else value


class _IndexUses(Interceptor):
    """Follows the values of some inputs through a call, to the operators that index with them."""

    def __init__(self, followed: dict[str, Any]) -> None:
        super().__init__()
        self._number = Storages().number
        # By storage: the inputs whose values it holds, and whether arithmetic has changed them.
        self._origins = {self._number(tensor): {(name, False)} for name, tensor in followed.items()}
        self.sizes: dict[str, int] = {}
        self.computed: set[str] = set()
        self.offsets: set[str] = set()
        self._last_number: tuple[Any, object] = (None, None)  # a tensor, and its value in Python

    def _origins_of(self, tensors: list[Any]) -> set[tuple[str, bool]]:
        return {each for tensor in tensors for each in self._origins.get(self._number(tensor), ())}

    def operator(self, schema: Schema, func: Any, args: Any, kwargs: Any) -> Any:
        given = {**{each.name: value for each, value in zip(schema.parameters, args)}, **kwargs}
        uses = list(_uses(schema.name, given))
        # To index with a tensor of one element, PyTorch takes its value and then selects.
        (source, number), self._last_number = self._last_number, (None, None)
        if schema.name == "aten::select" and source is not None and given["index"] == number:
            uses.append((source, given["self"].shape[given["dim"]]))
        bounds = [given.get(each.name) for each in schema.parameters if each.is_bounds]
        self.offsets.update(name for name, _ in self._origins_of(flatten(bounds)))
        for index, size in uses:
            for name, computed in self._origins_of([index]):
                self.sizes[name] = min(size, self.sizes.get(name, size))
                self.computed.update([name] * computed)
                if size == 1:  # An index of 1 would fail, and on a GPU end the worker.
                    args = _zeroed(args, index)
        result = func(*args, **kwargs)
        if schema.name == "aten::_local_scalar_dense":
            self._last_number = (args[0], result)
        keeps = COPIES.fullmatch(schema.name) or _BOUNDS.fullmatch(schema.name)
        computes = not keeps and bool(_ARITHMETIC.fullmatch(schema.name))
        if keeps or computes:
            operands = flatten([value for key, value in given.items() if key not in _INDEX_NAMES])
            origins = {(name, was or computes) for name, was in self._origins_of(operands)}
            for output in flatten(result)[:1]:
                if output.dtype != torch.bool:  # A mask has lost the values.
                    self._origins.setdefault(self._number(output), set()).update(origins)
        return result


def _lacks_range(spec: Input) -> bool:
    return spec.low is None and spec.high is None and spec.dtype.startswith(("int", "uint"))


def cover(request: Request, device: Device) -> Request:
    """`request`, with its indices over the whole of the shortest dimension that each indexes."""
    names = [spec.name for spec in request.inputs if _lacks_range(spec)]
    if not names or request.index_highs is not None:
        return request
    built = {spec: inputs.build(spec, device) for spec in request.inputs}
    uses = _IndexUses({spec.name: built[spec] for spec in built if spec.name in names})
    with contextlib.suppress(Exception), uses:  # The first real call reports any error.
        work = Workload(request, device, built.__getitem__)
        work.prepare()
        work.call()
    for name in sorted(uses.offsets):
        raise BadInput(
            f"offsets come from {name}, whose values would all be 0 or 1;"
            f" build them with --let, or add :range=LO..HI to the shape of {name}"
        )
    for name in sorted(uses.computed):
        raise BadInput(
            f"an index is computed from {name}, so its valid values are not known;"
            f" add :range=LO..HI to the shape of {name}"
        )
    highs = {
        spec.name: min(max(uses.sizes[spec.name] - 1, 0), torch.iinfo(tensor.dtype).max)
        for spec, tensor in built.items()
        if spec.name in uses.sizes
    }
    return with_highs(request, highs)


def with_highs(request: Request, highs: dict[str, int]) -> Request:
    ranged = tuple(
        dataclasses.replace(spec, low=0, high=highs[spec.name]) if spec.name in highs else spec
        for spec in request.inputs
    )
    return dataclasses.replace(request, inputs=ranged, index_highs=highs)
