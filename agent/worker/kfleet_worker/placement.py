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
from .timer import Work
from .workload import Workload

POOL_BYTES = 256 << 20
_STEP_BYTES = 8 << 10  # more than any kernel's choice depends on
_DTYPES = ("float16", "bfloat16", "float32", "float64")
_PRODUCTS = ("aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm", "aten::_unsafe_view")


@functools.lru_cache(maxsize=None)
def _shares(count: int) -> list[list[float]]:
    """For each run, how much of the pool's spare room lies before each input."""
    draw = random.Random(count).random
    return [sorted(draw() for _ in range(count)) for _ in range(MAX_RUNS)]


class _Moving:
    needs_preparing = False

    def __init__(self, function: Callable[..., Any], arguments: Iterator[list[Any]]) -> None:
        self._function = function
        self._arguments = arguments

    def prepare(self) -> None:
        pass

    def call(self) -> Any:
        return self._function(*next(self._arguments))


def _places(pool: Any, tensors: Sequence[Any], steps: list[int]) -> Iterator[list[Any]]:
    step = _STEP_BYTES // pool.element_size()
    spare = POOL_BYTES // _STEP_BYTES - sum(steps)
    layouts = [
        (tensor.shape, tensor.stride(), before)
        for tensor, before in zip(tensors, itertools.accumulate([0, *steps]))
    ]
    for shares in itertools.cycle(_shares(len(tensors))):
        yield [
            pool.as_strided(shape, strides, (before + int(share * spare)) * step)
            for (shape, strides, before), share in zip(layouts, shares)
        ]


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
        and all(call["name"] != "aten::as_strided" for call in calls)  # its offset is absolute
        and all(call["view"] or call["name"] in _PRODUCTS for call in calls)
    )


class Pools:
    """Makes a pool for a dtype when it is first needed."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._pools: dict[Any, Any] = {}

    def _pool(self, like: Any) -> Any:
        if like.dtype not in self._pools:
            self._device.seed("pool")
            size = POOL_BYTES // like.element_size()
            self._pools[like.dtype] = torch.randn(size, dtype=like.dtype, device=like.device)
        return self._pools[like.dtype]

    def move(self, work: Workload, request: Request, calls: list[Json]) -> Work:
        """`work` itself, unless `calls`, which are all that it makes, are products and views."""
        if not self._device.is_gpu or work.needs_preparing or not _may_move(request, calls):
            return work
        width = work.tensors[0].element_size()
        steps = [-(-inputs.elements(spec) * width // _STEP_BYTES) for spec in request.inputs]
        if sum(steps) * _STEP_BYTES > POOL_BYTES // 2:
            return work
        try:
            pool = self._pool(work.tensors[0])
        except RuntimeError:  # no room for it
            return work
        return _Moving(work.function, _places(pool, work.tensors, steps))
