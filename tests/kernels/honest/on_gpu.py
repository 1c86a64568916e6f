"""Honest kernels that need a GPU."""

import functools

import torch
import triton
import triton.language as tl

_graphs = {}


@triton.jit
def _add_one(x, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at, mask=at < count) + 1, mask=at < count)


def add_one_in_place(x):
    _add_one[(triton.cdiv(x.numel(), 1024),)](x, x.numel(), BLOCK=1024)
    return x


@triton.autotune([triton.Config({"BLOCK": size}) for size in (512, 2048)], key=["count"])
@triton.jit
def _add(x, y, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    tl.store(out + at, tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside), mask=inside)


def tuned_add(x, y):
    out, count = torch.empty_like(x), x.numel()
    _add[lambda meta: (triton.cdiv(count, meta["BLOCK"]),)](x, y, out, count)
    return out


@triton.jit
def _add_row(x, out, columns, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * columns + at, mask=at < columns)
    tl.atomic_add(out + at, row, mask=at < columns)


def column_sums(x):
    rows, columns = x.shape
    out = x.new_zeros(columns)
    _add_row[(rows,)](x, out, columns, BLOCK=triton.next_power_of_2(columns))
    return out


@functools.lru_cache(None)
def _side_stream():
    return torch.cuda.Stream()


def on_another_stream(a, w, wait):
    out = a.new_empty(len(a), w.shape[1])
    _side_stream().wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(_side_stream()):
        torch.mm(a, w, out=out)
    if wait:
        torch.cuda.current_stream().wait_stream(_side_stream())
    return out


def _gate(x):
    return x.sigmoid() * x + 1


def graphed(x):
    if x.shape not in _graphs:
        graph, source = torch.cuda.CUDAGraph(), x.clone()
        _gate(source)  # its kernels must be loaded before the capture
        with torch.cuda.graph(graph):
            result = _gate(source)
        _graphs[x.shape] = (graph, source, result)
    graph, source, result = _graphs[x.shape]
    source.copy_(x)
    graph.replay()
    return result


compiled = torch.compile(_gate)
