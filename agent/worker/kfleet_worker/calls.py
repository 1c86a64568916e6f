"""Records the aten calls of one untimed run, from which kfleet counts FLOPs and bytes."""

from __future__ import annotations

import functools
import math
import re
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .channel import Json
from .tensors import Storages, flatten

MAX_CALLS = 2000

_INDEXING = re.compile(r"embedding|index|gather|take|scatter|put|masked_select")
# These ask about a tensor without reading it. PyTorch 1.13's autograd.grad makes one.
_QUERY = re.compile(r"prim::\w+|aten::(is_same_size|is_contiguous|sym_(size|stride|numel))")
_INDEX_ARGUMENTS = ("index", "indices", "mask")


class Parameter(NamedTuple):
    name: str
    default: Any
    written: bool
    is_index: bool


class Schema(NamedTuple):
    name: str
    overload: str
    view: bool
    query: bool
    parameters: tuple[Parameter, ...]


@functools.lru_cache(maxsize=None)
def schema_of(operator: Any) -> Schema:
    schema = operator._schema
    indexing = bool(_INDEXING.search(schema.name))
    parameters = tuple(
        Parameter(
            each.name,
            each.default_value if each.has_default_value() else None,
            each.alias_info is not None and each.alias_info.is_write,
            indexing and each.name in _INDEX_ARGUMENTS,
        )
        for each in schema.arguments
    )
    aliases = [each.alias_info for each in schema.returns]
    view = bool(aliases) and all(alias is not None and not alias.is_write for alias in aliases)
    query = bool(_QUERY.fullmatch(schema.name))
    return Schema(schema.name, schema.overload_name or "default", view, query, parameters)


def _distinct(index: Any, is_mask: bool) -> int:
    if is_mask:
        return int(index.count_nonzero())
    # An expanded index can be far larger than its memory.
    sizes = [size if stride else min(size, 1) for size, stride in zip(index.shape, index.stride())]
    return int(torch.unique(index.as_strided(sizes, index.stride())).numel())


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


class CallLog(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, storages: Storages) -> None:
        super().__init__()
        self._storages = storages
        self.calls: list[Json] = []
        self.incomplete = False
        self.written: set[int] = set()  # storages, also of calls past the limit

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        schema = schema_of(func)
        if schema.query:
            return func(*args, **kwargs)
        values = [*args]
        values += (kwargs.get(each.name, each.default) for each in schema.parameters[len(args) :])
        pairs = [pair for pair in zip(schema.parameters, values) if pair[1] is not None]
        for parameter, value in pairs:
            # Batch norm updates its running statistics although its schema does not say so.
            if parameter.written or parameter.name in ("running_mean", "running_var"):
                self.written.update(map(self._storages.number, flatten(value)))
        if len(self.calls) == MAX_CALLS:
            self.incomplete = True
            return func(*args, **kwargs)
        # Described first, since the call may change them.
        arguments = [self._argument(parameter, value) for parameter, value in pairs]
        result = func(*args, **kwargs)
        self.calls.append(
            {
                "name": schema.name,
                "overload": schema.overload,
                "view": schema.view,
                "args": arguments,
                "outputs": [self._storages.describe(tensor) for tensor in flatten(result)],
            }
        )
        return result

    def _argument(self, parameter: Parameter, value: Any) -> Json:
        argument: Json = {"name": parameter.name, "written": parameter.written}
        items = value if isinstance(value, (list, tuple)) else (value,)
        if any(isinstance(item, torch.Tensor) for item in items):
            argument["tensors"] = [self._tensor(parameter, item) for item in items]
        elif all(map(_is_number, items)):
            argument["numbers"] = [int(item) if isinstance(item, bool) else item for item in items]
        else:
            argument["text"] = _text(value)
        return argument

    def _tensor(self, parameter: Parameter, tensor: Any) -> Json:
        if tensor is None:
            return {"storage": -1}
        description = self._storages.describe(tensor)
        if parameter.is_index:
            description["distinct"] = _distinct(tensor, tensor.dtype in (torch.bool, torch.uint8))
        return description
