"""Notices when functions have been replaced. It stops a shortcut, not a determined author."""

from __future__ import annotations

import itertools
import operator
import sys
import time
import types
from typing import Any, Callable, Iterable

import torch

_PACKAGE = __name__.partition(".")[0]
_CODE = operator.attrgetter("__code__")


def _is_fixed(name: str, value: Any) -> bool:
    return callable(value) or isinstance(value, types.ModuleType) or name.isupper()


def _watch(owners: Iterable[tuple[Any, Iterable[str] | None]]) -> Callable[[], str | None]:
    """Gives a function that names an attribute that has changed since. None stands for all."""
    rows = []
    for owner, names in owners:
        held = vars(owner)
        if names is None:
            names = [name for name, value in list(held.items()) if _is_fixed(name, value)]
        label = getattr(owner, "__name__", type(owner).__name__)
        rows += [(held.get, name, held.get(name), f"{label}.{name}") for name in names]
    functions = [row for row in rows if isinstance(row[2], types.FunctionType)]
    rows += [(_CODE, row[2], row[2].__code__, row[3]) for row in functions]

    def changed() -> str | None:
        return next((label for get, key, value, label in rows if get(key) is not value), None)

    return changed


def _parts(root: Any, found: dict[int, Any]) -> dict[int, Any]:
    if (
        type(root).__module__.startswith(_PACKAGE)
        and hasattr(root, "__dict__")
        and id(root) not in found
    ):
        found[id(root)] = root
        for value in vars(root).values():
            _parts(value, found)
    return found


def watch_harness(*roots: Any) -> Callable[[], str | None]:
    """Of the worker's own code, the objects that `roots` lead to, and what they time with."""
    modules = [each for name, each in sys.modules.items() if name.startswith(_PACKAGE)]
    classes = {
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__
    }
    objects: dict[int, Any] = {}
    for root in roots:
        _parts(root, objects)
    methods = (
        (
            each,
            [
                name
                for name in dir(each)
                if name[:2] != "__" and callable(getattr(type(each), name, vars(each).get(name)))
            ],
        )
        for each in objects.values()
    )
    others = (
        (time, ("perf_counter", "perf_counter_ns", "clock_gettime_ns")),
        (torch, ("sum",)),
        (torch.Tensor, ("copy_", "detach", "view")),
        (torch.cuda, ("_sleep",)),
        (torch._C, ("_cuda_synchronize",)),
    )
    everything = ((each, None) for each in (*modules, *classes))
    return _watch(itertools.chain(everything, methods, others))


def watch_pytorch() -> Callable[[], str | None]:
    return _watch((each, None) for each in (torch, torch.nn.functional, torch.Tensor))
