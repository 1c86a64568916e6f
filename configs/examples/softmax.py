"""A softmax over the last dimension, in Triton. Needs a GPU.

kfleet trace 'softmax.softmax(X)' --with configs/examples/softmax.py \\
    --against 'torch.softmax(X, -1)' --shape X=4096,4096
"""

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({}, num_warps=warps) for warps in (4, 8, 16)], key=["columns"])
@triton.jit
def softmax_rows(source, target, columns, BLOCK: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * columns
    offsets = tl.arange(0, BLOCK)
    inside = offsets < columns
    row = tl.load(source + start + offsets, mask=inside, other=-float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row, axis=0))
    tl.store(target + start + offsets, weights / tl.sum(weights, axis=0), mask=inside)


def softmax(x: torch.Tensor) -> torch.Tensor:
    x = x.contiguous()
    result = torch.empty_like(x)
    columns = x.shape[-1]
    rows = x.numel() // columns
    softmax_rows[(rows,)](x, result, columns, BLOCK=triton.next_power_of_2(columns))
    return result
