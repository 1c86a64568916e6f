"""Two Triton kernels whose tiles are arguments, as a tuner sees them."""

import torch
import triton
import triton.language as tl


@triton.jit
def product_tile(a, b, c, rows, columns, depth, BM: tl.constexpr, BN: tl.constexpr):
    down = tl.program_id(0) * BM + tl.arange(0, BM)
    across = tl.program_id(1) * BN + tl.arange(0, BN)
    along = tl.arange(0, 64)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, depth, 64):
        left = tl.load(a + down[:, None] * depth + (start + along)[None, :], down[:, None] < rows)
        right = tl.load(b + (start + along)[:, None] * columns + across[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + down[:, None] * columns + across[None, :], total, down[:, None] < rows)


def product(a, b, height, width, warps):
    c = a.new_empty(a.shape[0], b.shape[1])
    grid = (triton.cdiv(len(a), height), b.shape[1] // width)
    product_tile[grid](a, b, c, *c.shape, len(b), height, width, num_warps=warps)
    return c


@triton.jit
def gate_block(x, y, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gate = tl.load(x + at, at < count).to(tl.float32)
    tl.store(out + at, gate * tl.sigmoid(gate) * tl.load(y + at, at < count), at < count)


def swiglu(x, y, block, warps):
    out = torch.empty_like(x)
    gate_block[(triton.cdiv(x.numel(), block),)](x, y, out, x.numel(), block, num_warps=warps)
    return out
