"""Moves a call's inputs between runs.

A kernel can take 10 to 30% longer when its inputs lie at certain addresses, and where a tensor
lands depends on earlier jobs. Over many places the median is the usual one, and the noise shows
the rest. Inputs are copied to each new place, unless the call only does arithmetic on normal
values: then any stretch of a pool of normal values is as good as the seeded input.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import random
from typing import Any, Callable, Iterator, Sequence

import torch

from ..channel import Json
from ..device import Device
from ..sources import inputs
from ..sources.request import Request
from ..sources.workload import Workload, bytes_of
from ..tensors import is_dense, storage_of
from .stats import MAX_RUNS

POOL_BYTES = 256 << 20
ROOM_BYTES = 4 << 20  # an input takes a multiple, so that neighbouring points are laid out alike
_STEP_BYTES = 8 << 10  # more than any kernel's choice depends on
_DTYPES = ("float16", "bfloat16", "float32", "float64")
# The first takes an absolute offset, and the second gives a value to Python.
_NEVER_POOLED = ("aten::as_strided", "aten::_local_scalar_dense")


@functools.lru_cache(maxsize=64)
def _shares(count: int) -> list[tuple[float, ...]]:
    """For each input and run: how much of the spare room lies before the input."""
    draw = random.Random(count).random
    return list(zip(*(sorted(draw() for _ in range(count)) for _ in range(MAX_RUNS))))


def _offsets(first: int, spare: int, shares: Sequence[float]) -> Iterator[int]:
    return (first + int(share * spare) // _STEP_BYTES * _STEP_BYTES for share in shares)


def _packed(sizes: Sequence[int], multiple: int) -> list[int]:
    """Where each would start with no spare room, and then where the last would end."""
    return list(itertools.accumulate([0, *(size + -size % multiple for size in sizes)]))


class Moving:
    """The work to time. This one leaves the inputs where they are."""

    def __init__(self, work: Workload) -> None:
        self._work = work
        self.needs_preparing = work.needs_preparing

    def prepare(self) -> None:
        self._work.prepare()

    def call(self) -> Any:
        return self._work.call()

    def stop(self) -> None:
        """Leaves the workload's tensors where they were at first."""


class _Pooled(Moving):
    def __init__(self, work: Workload, places: list[Iterator[Any]]) -> None:
        super().__init__(work)
        self._function: Callable[..., Any] = work.function
        self._places = zip(*map(itertools.cycle, places))

    def prepare(self) -> None:
        self._arguments = next(self._places)

    def call(self) -> Any:
        return self._function(*self._arguments)


class Places:
    """Points tensors at new copies of their storages. `groups` are the tensors of each storage.

    The tensors themselves are changed, since a let may be a module of them.
    """

    def __init__(self, groups: list[list[Any]], room: Callable[[int], Any], spare: int) -> None:
        self.sizes = [storage_of(group[0]).nbytes() for group in groups]
        self._groups = [
            [
                (each, each.new_empty(0), (each.storage_offset(), each.shape, each.stride()))
                for each in group
            ]
            for group in groups
        ]
        *firsts, total = _packed(self.sizes, _STEP_BYTES)
        self._room = room(total + spare)
        self._whole = storage_of(self._room)
        spares = itertools.repeat(spare)
        self._offsets = itertools.cycle(zip(*map(_offsets, firsts, spares, _shares(len(groups)))))
        self._starts: Sequence[int] = ()

    def fill(self, sources: Sequence[Any], stay: bool = False) -> None:
        if not (stay and self._starts):
            self._starts = next(self._offsets, ())
        for source, size, group, start in zip(sources, self.sizes, self._groups, self._starts):
            self._room[start : start + size].copy_(source)
            # A storage of its own keeps every offset, which as_strided and cuDNN's RNNs rely on.
            storage = self._whole[start : start + size]
            for tensor, view, layout in group:
                tensor.data = view.set_(storage, *layout)


class _Copied(Moving):
    def __init__(self, work: Workload, groups: list[list[Any]], room: Callable[[int], Any]) -> None:
        super().__init__(work)
        self.needs_preparing = True
        work.restore()
        self._sources = [bytes_of(group[0]) for group in groups]
        self._groups = [[(tensor, tensor.data) for tensor in group] for group in groups]
        self._places = Places(groups, room, POOL_BYTES // 2)

    def prepare(self) -> None:
        self._places.fill(self._sources)
        super().prepare()

    def stop(self) -> None:
        for tensor, first in itertools.chain.from_iterable(self._groups):
            tensor.data = first


def _is_plain(tensor: Any) -> bool:
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and is_dense(tensor)
        and not (tensor.is_quantized or tensor.is_conj() or tensor.is_neg())
        and not tensor.is_inference()
    )


def _by_storage(tensors: list[Any], device: Any) -> list[list[Any]]:
    """Tensors that share memory move together."""
    groups: dict[int, list[Any]] = {}
    for tensor in tensors:
        if _is_plain(tensor) and tensor.device == device and tensor.numel():
            groups.setdefault(storage_of(tensor).data_ptr(), []).append(tensor)
    return list(groups.values())


def _is_arithmetic(call: Json) -> bool:
    """With no index or mask among its operands, its work does not depend on their values."""
    operands = [tensor for argument in call["args"] for tensor in argument.get("tensors", ())]
    return (
        call["name"].startswith("aten::")
        and call["name"] not in _NEVER_POOLED
        and not any(argument["written"] for argument in call["args"])
        and all(tensor.get("dtype") in _DTYPES for tensor in operands)
    )


def _may_pool(request: Request, calls: list[Json]) -> bool:
    return (
        request.is_plain()
        and len({spec.dtype for spec in request.inputs}) == 1
        and all(
            spec.dtype in _DTYPES and spec.low is None and spec.high is None
            for spec in request.inputs
        )
        and any(not call["view"] for call in calls)
        and all(map(_is_arithmetic, calls))
    )


class Pools:
    """Makes a pool for a dtype, or room for copies, when it is first needed."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._pools: dict[Any, Any] = {}  # the latest used is last
        self._places: dict[Any, Iterator[Any]] = {}  # points with an equal input share its views
        self._room: Any = None  # the points of a group take turns in it

    def _pool(self, like: Any) -> Any:
        pool = self._pools.pop(like.dtype, None)
        if pool is None:
            self._device.release_free_memory()
            self._device.seed("pool")
            size = POOL_BYTES // like.element_size()
            pool = torch.randn(size, dtype=like.dtype, device=like.device)
        self._pools[like.dtype] = pool
        return pool

    def _room_for(self, size: int) -> Any:
        if self._room is None or self._room.numel() < size:
            size += -size % POOL_BYTES
            self._room = torch.empty(size, dtype=torch.uint8, device=self._device.torch)
        return self._room

    def tidy(self) -> int:
        """Between jobs. Keeps one pool, so that the next job meets the same addresses, and
        gives its bytes."""
        self._places.clear()
        self._room = None
        self._pools = dict([*self._pools.items()][-1:])
        return POOL_BYTES * len(self._pools)

    def _pooled(self, work: Workload, request: Request) -> Moving | None:
        width = work.tensors[0].element_size()
        sizes = [inputs.elements(spec) * width for spec in request.inputs]
        *firsts, total = _packed(sizes, ROOM_BYTES)
        if total > POOL_BYTES // 2:
            return None
        pool, places = self._pool(work.tensors[0]), []
        for spec, like, first, shares in zip(
            request.inputs, work.tensors, firsts, _shares(len(sizes))
        ):
            key = (spec, first, total, shares)
            offsets = (each // width for each in _offsets(first, POOL_BYTES - total, shares))
            views = map(functools.partial(pool.as_strided, like.shape, like.stride()), offsets)
            self._places[key], ours = itertools.tee(self._places.get(key) or views)
            places.append(ours)
        return _Pooled(work, places)

    def move(self, work: Workload, request: Request, calls: list[Json]) -> Moving:
        """`calls` are all that `work` makes. A warm cache holds the inputs only if they stay."""
        if not self._device.is_gpu or not request.options.flush_bytes:
            return Moving(work)
        may_pool = not work.needs_preparing and _may_pool(request, calls)
        if pooled := may_pool and self._pooled(work, request):
            return pooled
        groups = _by_storage(work.tensors, self._device.torch)
        return _Copied(work, groups, self._room_for) if groups else Moving(work)

    @contextlib.contextmanager
    def moved(self, work: Workload, request: Request, calls: list[Json]) -> Iterator[Moving]:
        moving = self.move(work, request, calls)
        try:
            yield moving
        finally:
            moving.stop()
            self._room = None
