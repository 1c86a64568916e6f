"""Builds: .cu files, extensions and Triton's kernels are built once, in parallel, and are known."""

from __future__ import annotations

import os
import random
import subprocess
import sys
from pathlib import Path

import product
from product import Json, Kfleet, Outcome, verdict

EXAMPLE = Path(__file__).resolve().parents[2] / "configs/examples/add_one.cu"
COUNT = 1 << 20
FLOATS = f"{COUNT}:float32"
SCALARS = """\
#include <cuda_bf16.h>
#include <cuda_fp16.h>
extern "C" __global__ void sum(const float *x, float *y, int a, unsigned b, long c, size_t d,
                               float e, double f, bool g, half h, __nv_bfloat16 i)
{
    extern __shared__ float far[];
    size_t at = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    far[24000 + threadIdx.x] = x[at];
    __syncthreads();
    float total = a + (int)(b >> 31) + (c >> 40) + (long)(d >> 63) + e + f + g;
    y[at] = far[24000 + threadIdx.x] + (total + __half2float(h) + __bfloat162float(i));
}
"""
EXTENSION = '''\
from torch.utils.cpp_extension import load_inline

SOURCE = """
__global__ void plus_one(const float *x, float *y) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    y[at] = x[at] + 1;
}
torch::Tensor run(torch::Tensor x) {
    auto y = torch::empty_like(x);
    plus_one<<<x.numel() / 256, 256>>>(x.data_ptr<float>(), y.data_ptr<float>());
    return y;
}
"""
built = load_inline("mine", "torch::Tensor run(torch::Tensor x);", SOURCE, functions="run")
'''
TILES = [(rows, columns) for rows in (16, 32, 64, 128) for columns in (32, 64, 128)]
# SALT makes a kernel that no cache holds.
PRODUCT = """\
import torch
import triton
import triton.language as tl

@triton.jit
def tiles(a, b, c, N: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    salt = SALT
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, N, 32):
        inner = start + tl.arange(0, 32)
        left = tl.load(a + rows * N + inner[None, :])
        total += tl.dot(left, tl.load(b + inner[:, None] * N + columns))
    tl.store(c + rows * N + columns, total.to(tl.float16))

def run(a, b, BM, BN):
    assert a.is_cuda
    c, n = torch.empty(a.shape, dtype=a.dtype, device=a.device), len(a)
    tiles[(n // BM, n // BN)](a, b, c, n, BM, BN)
    return c
"""
IN_TURN = f"""\
import time, torch, mm
a = torch.randn(1024, 1024, dtype=torch.float16, device="cuda")
mm.run(a, a, 16, 16)
start = time.perf_counter()
for tile in {TILES}:
    mm.run(a, a, *tile)
print(time.perf_counter() - start)
"""


def _send(kfleet: Kfleet, name: str, text: str) -> tuple[str, str]:
    path = kfleet.new_folder() / name
    path.write_text(text)
    return "--with", str(path)


def _owners(record: Json) -> list[bool]:
    return sorted(kernel["own"] for kernel in record["kernels"])


def _add(kfleet: Kfleet, amount: str, *flags: str, against: str = "") -> Outcome:
    sent = _send(kfleet, "k.cu", EXAMPLE.read_text().replace("+ 1;", f"+ {amount};"))
    call = f"k.add_one[{COUNT // 256}, 256](X, Y, {COUNT})"
    baseline = ("--against", against or f"X + {amount}")
    return kfleet.trace(call, *sent, *baseline, *flags, X=FLOATS, Y=FLOATS)


def _edit_to_verdict(kfleet: Kfleet) -> bool:
    _add(kfleet, "1").good()
    edits = [_add(kfleet, amount) for amount in "234"]
    seconds = sorted(round(edit.seconds, 2) for edit in edits)
    right = all(edit.good()[0]["correct"] and _owners(edit.records[0]) == [True] for edit in edits)
    return verdict(right and seconds[1] <= 2, f"an edited .cu file is judged in {seconds} s")


def _macros(kfleet: Kfleet) -> bool:
    outcome = _add(kfleet, "STEP", "--define", "STEP=S", "--axis", "S=1..8", against="X + S")
    right = [record["correct"] for record in outcome.good()]
    return verdict(right == [True] * 8, f"8 values of a macro take {outcome.seconds:.1f} s")


def _scalars(kfleet: Kfleet) -> bool:
    values = "-1, 2**31, -3 * 2**40, 2**63, 5, 6, True, 8, 0.5"
    call = f"k.sum[({COUNT // 256}, 1), (256,), 100000](X, Y, {values})"
    flags = (*_send(kfleet, "k.cu", SCALARS), "--against", "X + 18.5")
    record = kfleet.record(call, *flags, X=FLOATS, Y=FLOATS)
    return verdict(record["correct"], "nine types of scalar, and 100,000 bytes of shared memory")


def _compile_error(kfleet: Kfleet) -> bool:
    error = _add(kfleet, "absent", against="X + 1").records[0]["error"]
    return verdict(error == 'k.cu:10: error: identifier "absent" is undefined', error)


def _extension(kfleet: Kfleet) -> bool:
    def sweep(source: str) -> tuple[Outcome, list[Path]]:
        flags = (*_send(kfleet, "mine.py", source), "--against", "0 - (X + 1)", "--timeout", "300")
        outcome = kfleet.trace(
            "0 - mine.built.run(X)", *flags, "--axis", "N=256..8192x2", X="N:float32"
        )
        return outcome, list(kfleet.new_folder().parent.glob("home/**/builds/**/mine.so"))

    (first, built), (second, kept) = sweep(EXTENSION), sweep(f"# An edit.\n{EXTENSION}")
    owners = [_owners(record) for record in (*first.good(), *second.good())]
    once = len(built) == 1 and kept == built and second.seconds < first.seconds / 3
    times = f"{first.seconds:.1f} s, and then {second.seconds:.1f} s"
    passed = [
        verdict(once, f"an extension is built once: 6 points take {times}"),
        verdict(
            owners == [[False, True]] * 12, f"its kernel is own, and PyTorch's not: {owners[0]}"
        ),
    ]
    return all(passed)


def _triton_tiles(kfleet: Kfleet) -> bool:
    def fresh() -> tuple[str, str]:
        return _send(kfleet, "mm.py", PRODUCT.replace("SALT", str(random.getrandbits(30))))

    def sweep(sent: tuple[str, str], *axes: str) -> Outcome:
        flags = (*sent, "--against", "A @ B", "--axis", axes[0], "--axis", axes[1])
        return kfleet.trace("mm.run(A, B, BM, BN)", *flags, A="1024,1024", B="1024,1024")

    # As in the peer, one tile first pays for the imports and for Triton's launcher.
    sent = fresh()
    sweep(sent, "BM=16", "BN=16").good()
    ours = sweep(sent, "BM=16..128x2", "BN=32..128x2")
    variables = {**os.environ, "PYTHONPATH": os.path.dirname(fresh()[1])}
    peer = float(subprocess.check_output([sys.executable, "-c", IN_TURN], env=variables))
    owners = [_owners(record) for record in ours.good()]
    times = f"in {ours.seconds:.1f} s; compiling them in turn takes {peer:.1f} s"
    passed = [
        verdict(ours.seconds < 0.75 * peer, f"12 new tiles are compiled and judged {times}"),
        verdict(owners == [[True]] * len(TILES), f"a Triton kernel is own: {owners[0]}"),
    ]
    return all(passed)


def check(kfleet: Kfleet) -> bool:
    steps = (_edit_to_verdict, _macros, _scalars, _compile_error, _triton_tiles, _extension)
    return product.each(kfleet, *steps)


if __name__ == "__main__":
    product.main(check)
