"""Moves a matrix product's inputs between runs.

Some cuBLAS kernels take 10% longer when their inputs lie at certain addresses, and where a tensor
lands depends on earlier jobs. Over many places the median is the usual one, and the noise shows
the rest. Any stretch of a pool of normal values is as good an input as the seeded one, for an
expression whose work does not depend on its values.
"""

from __future__ import annotations

import functools
import itertools
import random
from typing import Any, Callable, Iterator, Sequence

import torch

from . import inputs
from .channel import Json
from .device import Device
from .request import Request
from .stats import MAX_RUNS
from .workload import Workload

POOL_BYTES = 256 << 20
ROOM_BYTES = 4 << 20  # an input takes a multiple, so that neighbouring points are laid out alike
_STEP_BYTES = 8 << 10  # more than any kernel's choice depends on
_DTYPES = ("float16", "bfloat16", "float32", "float64")
_PRODUCTS = ("aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm", "aten::_unsafe_view")


@functools.lru_cache(maxsize=None)
def _shares(count: int) -> list[tuple[float, ...]]:
    """For each input and run: how much of the pool's spare room lies before the input."""
    draw = random.Random(count).random
    return list(zip(*(sorted(draw() for _ in range(count)) for _ in range(MAX_RUNS))))


class _Moving:
    needs_preparing = False

    def __init__(self, function: Callable[..., Any], places: list[Iterator[Any]]) -> None:
        self._function = function
        self._arguments = zip(*map(itertools.cycle, places))

    def prepare(self) -> None:
        pass

    def call(self) -> Any:
        return self._function(*next(self._arguments))


def _places(pool: Any, like: Any, first: int, spare: int, shares: Sequence[float]) -> Iterator[Any]:
    """`first` and `spare` are in bytes."""
    shape, strides, width = like.shape, like.stride(), like.element_size()
    for share in shares:
        offset = first + int(share * spare) // _STEP_BYTES * _STEP_BYTES
        yield pool.as_strided(shape, strides, offset // width)


def _may_move(request: Request, calls: list[Json]) -> bool:
    return (
        request.is_plain()
        and request.settings.get("compile") != "on"
        and len({spec.dtype for spec in request.inputs}) == 1
        and all(
            spec.dtype in _DTYPES and spec.low is None and spec.high is None
            for spec in request.inputs
        )
        and any(not call["view"] for call in calls)
        and not any(argument["written"] for call in calls for argument in call["args"])
        and all(call["name"] != "aten::as_strided" for call in calls)  # its offset is absolute
        and all(call["view"] or call["name"] in _PRODUCTS for call in calls)
    )


class Pools:
    """Makes a pool for a dtype when it is first needed."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._pools: dict[Any, Any] = {}  # the latest used is last
        self._places: dict[Any, Iterator[Any]] = {}  # points with an equal input share its views

    def _pool(self, like: Any) -> Any:
        pool = self._pools.pop(like.dtype, None)
        if pool is None:
            self._device.release_free_memory()
            self._device.seed("pool")
            size = POOL_BYTES // like.element_size()
            pool = torch.randn(size, dtype=like.dtype, device=like.device)
        self._pools[like.dtype] = pool
        return pool

    def tidy(self) -> int:
        """Between jobs. Keeps one pool, so that the next product meets the same addresses, and
        gives its bytes."""
        self._places.clear()
        self._pools = dict([*self._pools.items()][-1:])
        return POOL_BYTES * len(self._pools)

    def move(self, work: Workload, request: Request, calls: list[Json]) -> Workload | _Moving:
        """`work` itself, unless `calls`, which are all that it makes, are products and views."""
        if not self._device.is_gpu or work.needs_preparing or not _may_move(request, calls):
            return work
        width = work.tensors[0].element_size()
        sizes = [inputs.elements(spec) * width for spec in request.inputs]
        *firsts, total = itertools.accumulate([0, *(size + -size % ROOM_BYTES for size in sizes)])
        if total > POOL_BYTES // 2:
            return work
        try:
            pool = self._pool(work.tensors[0])
        except RuntimeError:  # no room for it
            return work
        places = []
        for spec, like, first, shares in zip(
            request.inputs, work.tensors, firsts, _shares(len(sizes))
        ):
            key = (spec, first, total, shares)
            source = self._places.get(key) or _places(pool, like, first, POOL_BYTES - total, shares)
            self._places[key], ours = itertools.tee(source)
            places.append(ours)
        return _Moving(work.function, places)
