"""Shows a call as the aten operators that it runs on plain tensors, however it is written."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
from typing import Any, Callable, NamedTuple

import torch
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode

from ..tensors import flatten, is_dense, is_wrapper

_INDEXING = re.compile(r"embedding|index|gather|take|scatter|put|masked_select")
# These ask about a tensor without reading it. PyTorch 1.13's autograd.grad makes one.
_QUERY = re.compile(r"prim::\w+|aten::(is_same_size|is_contiguous|sym_(size|stride|numel))")
_INDEX_ARGUMENTS = ("index", "indices", "mask")
# These say where groups or sequences end, so the work depends on their values.
_BOUNDS = re.compile(r"offs|(cum_seq|cu_seq|cu_seqlens)_[qk]|seqused_k|seqlen_k")


class Parameter(NamedTuple):
    name: str
    default: Any
    written: bool
    is_index: bool
    is_bounds: bool


class Schema(NamedTuple):
    name: str
    overload: str
    view: bool
    query: bool
    composite: bool  # it only calls other operators
    parameters: tuple[Parameter, ...]


def _is_composite(schema: Any) -> bool:
    name = f"{schema.name}.{schema.overload_name}".rstrip(".")
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
    return (
        torch._C._dispatch_has_kernel(name)
        and has_kernel("CompositeImplicitAutograd")
        and not any(map(has_kernel, ("CPU", "CUDA", "CompositeExplicitAutograd")))
    )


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
            bool(_BOUNDS.fullmatch(each.name)),
        )
        for each in schema.arguments
    )
    aliases = [each.alias_info for each in schema.returns]
    view = bool(aliases) and all(alias is not None and not alias.is_write for alias in aliases)
    query = bool(_QUERY.fullmatch(schema.name))
    overload = schema.overload_name or "default"
    return Schema(
        schema.name, overload, view, query, not view and _is_composite(schema), parameters
    )


def _is_being_traced() -> bool:
    """A higher-order op traces its functions to differentiate them. Those calls compute nothing."""
    keys = getattr(torch._C, "_TorchDispatchModeKey", None)
    return keys is not None and any(map(torch._C._get_dispatch_mode, (keys.FAKE, keys.PROXY)))


def is_flex_attention(func: Any) -> bool:
    return func.name() in ("flex_attention", "flex_attention_backward")


def forget_compiled() -> bool:
    """Gives whether torch.compile has met any function since the last time."""
    used = bool(torch._dynamo.convert_frame.input_codes.seen)
    if used:
        torch._dynamo.reset()
    return used


def _as_written(graph: Any, _: Any) -> Any:
    return graph.forward


def _hide(undo: contextlib.ExitStack, owner: type[Any], inherited: str) -> None:
    """For a method that gives a new tensor its class, which fails once a mode has seen it."""
    method = getattr(owner, inherited)

    def hidden(*args: Any, **kwargs: Any) -> Any:
        with no_dispatch():
            return method(*args, **kwargs)

    setattr(owner, inherited, hidden)
    undo.callback(delattr, owner, inherited)


class Interceptor(TorchDispatchMode):  # type: ignore[misc]
    """Looks into composite and higher-order ops, tensor subclasses and compiled functions.

    A compiled function runs uncompiled here, and its next call compiles it anew.
    """

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.compiled = False  # whether the call used torch.compile, as higher-order ops do
        self._entries: list[contextlib.ExitStack] = []

    def operator(self, schema: Schema, func: Any, args: Any, kwargs: Any) -> Any:
        """Must make the call, and give its result."""
        raise NotImplementedError

    def higher_order(self, func: Any, args: Any, kwargs: Any) -> Any:
        """flex_attention runs its functions for every score, so they are not looked into."""
        if not is_flex_attention(func):
            args = [functools.partial(self.inside, func, x) if callable(x) else x for x in args]
        return func(*args, **kwargs)

    def inside(self, owner: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a function that is part of the op `owner`."""
        with self:
            return function(*args, **kwargs)

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Lets torch.compile trace as usual, which higher-order ops depend on."""
        return True

    def __enter__(self) -> Any:
        self._entries.append(contextlib.ExitStack())
        if len(self._entries) == 1:
            self._set_up(self._entries[0])
        return super().__enter__()

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self._entries.pop().close()

    def _set_up(self, undo: contextlib.ExitStack) -> None:
        if not hasattr(torch, "compile"):
            _hide(undo, torch.Tensor, "as_subclass")
            return
        if bias := sys.modules.get("torch.nn.attention.bias"):
            _hide(undo, bias.CausalBias, "__new__")
        forget_compiled()
        undo.callback(self._note_compiled)
        if hasattr(TorchDispatchMode, "ignore_compile_internals"):
            undo.enter_context(torch.compiler.set_stance(force_backend=_as_written))

    def _note_compiled(self) -> None:
        self.compiled |= forget_compiled()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _is_being_traced():
            return func(*args, **kwargs)
        if not isinstance(func, torch._ops.OpOverload):
            self.compiled = True
            return self.higher_order(func, args, kwargs)
        schema = schema_of(func)
        if schema.query:
            return func(*args, **kwargs)
        if types and any(map(is_wrapper, flatten([args, kwargs]))):
            return NotImplemented  # The subclass goes next, and its calls come back here.
        # Autograd takes these apart first, except under inference_mode and inside a subclass.
        if schema.composite and all(map(is_dense, flatten(args))):
            with self:
                return func._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        return self.operator(schema, func, args, kwargs)
