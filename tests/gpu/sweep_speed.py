"""Sweep speed, command to last record with a warm agent, beside a do_bench loop; and its truth."""

from __future__ import annotations

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from product import Kfleet, main, verdict

SHARE, SLACK_US, LEAST_AGREEING = 0.03, 0.3, 0.99
PEER_POINTS = 32  # do_bench spends a fixed time on a point, so a sample gives its rate.
ALONE_REST_S = 0.005
TILED = str(Path(__file__).with_name("tiled.py"))


class Sweep(NamedTuple):
    least_ratio: float
    expression: str
    shapes: dict
    axes: dict
    warm_up: dict  # a point outside it, which loads the libraries on both sides
    against: str = ""
    dtype: str = "bfloat16"

    def points(self):
        return [dict(zip(self.axes, each)) for each in itertools.product(*self.axes.values())]

    def run(self, kfleet, axes, *flags):
        words = ["--dtype", self.dtype, *flags]
        words += ["--with", TILED, "--against", self.against] if self.against else []
        for name, values in axes.items():
            words += ["--axis", f"{name}={','.join(map(str, values))}"]
        return kfleet.trace(self.expression, *words, **self.shapes)

    def alone(self, kfleet, point, *flags):
        return self.run(kfleet, {name: [value] for name, value in point.items()}, *flags).good()[0]


ATTENTION = "F.scaled_dot_product_attention(Q, K, V, is_causal=True, enable_gqa=True)"
# The second of each class was not used for tuning.
SWEEPS = {
    "light": Sweep(
        45, "F.linear(X, W)", {"X": "M,4096", "W": "4096,4096"}, {"M": range(1, 513)}, {"M": 600}
    ),
    "light, other": Sweep(
        45,
        "torch.addmm(B, X, W)",
        {"B": "1536", "X": "M,5120", "W": "5120,1536"},
        {"M": range(2, 770, 2)},
        {"M": 801},
        dtype="float16",
    ),
    "heavy": Sweep(
        6,
        "F.linear(X, W)",
        {"X": "M,4096", "W": "14336,4096"},
        {"M": range(1024, 16385, 512)},
        {"M": 1000},
    ),
    "heavy, other": Sweep(
        6,
        "X @ W",
        {"X": "M,8192", "W": "8192,8192"},
        {"M": range(768, 12289, 384)},
        {"M": 700},
        dtype="float16",
    ),
    "attention": Sweep(
        3,
        ATTENTION,
        dict.fromkeys("QKV", "2,32,S,128"),
        {"S": range(256, 8193, 256)},
        {"S": 384},
    ),
    "attention, other": Sweep(
        3,
        ATTENTION,
        {"Q": "4,16,S,64", "K": "4,4,S,64", "V": "4,4,S,64"},
        {"S": range(512, 6465, 192)},
        {"S": 384},
        dtype="float16",
    ),
    "own": Sweep(
        8,
        "tiled.product(A, B, BM, BN, warps)",
        {"A": "M,4096", "B": "4096,4096"},
        {"M": (128, 512, 2048), "BM": (64, 128), "BN": (64, 128, 256), "warps": (4, 8)},
        {"M": 64, "BM": 32, "BN": 32, "warps": 4},
        "A @ B",
        "float16",
    ),
    "own, other": Sweep(
        8,
        "tiled.swiglu(X, Y, block, warps)",
        dict.fromkeys("XY", "M,14336"),
        {"M": (16, 256, 1024), "block": (512, 1024, 2048, 4096), "warps": (2, 4, 8)},
        {"M": 8, "block": 256, "warps": 4},
        "F.silu(X) * Y",
    ),
}


def _key(axes):
    return tuple(sorted((name, int(value)) for name, value in axes.items()))


def _agreement(kfleet, sweep, records):
    swept, outside, gaps = {_key(each["axes"]): each["duration_us"] for each in records}, 0, []
    for point in sweep.points():
        time.sleep(ALONE_REST_S)
        ours, alone = swept[_key(point)], sweep.alone(kfleet, point, "--runs", "30")["duration_us"]
        gaps.append(abs(ours / alone - 1))
        if abs(ours - alone) > SHARE * alone + SLACK_US:
            outside += 1
            if outside <= 5:
                print(f"{point}: {ours:.2f} us in the sweep, {alone:.2f} us alone")
    agreeing = 1 - outside / len(gaps)
    return verdict(
        agreeing >= LEAST_AGREEING,
        f"{agreeing:.1%} of points within {SHARE:.0%} + {SLACK_US} us of 30 runs alone;"
        f" median difference {statistics.median(gaps):.2%}, worst {max(gaps):.1%}",
    )


def _check_sweep(kfleet, name, sweep, peer_s):
    sweep.alone(kfleet, sweep.warm_up)
    count = len(sweep.points())
    if sweep.against:
        first = sweep.run(kfleet, sweep.axes).seconds
        print(f"{name}: {first / count * 1e3:.1f} ms a point while it compiles")
    outcome = sweep.run(kfleet, sweep.axes)
    records = outcome.good()
    if len(records) != count or any(record["from_cache"] for record in records):
        raise RuntimeError(f"the sweep did not measure all {count} points")
    ratio, runs = peer_s * count / outcome.seconds, [record["runs"] for record in records]
    fast = verdict(
        ratio >= sweep.least_ratio,
        f"{name}: {outcome.seconds / count * 1e3:.2f} ms a point, with {statistics.mean(runs):.1f}"
        f" runs; do_bench takes {peer_s * 1e3:.0f} ms, {ratio:.1f} times as long"
        f" (at least {sweep.least_ratio})",
    )
    return _agreement(kfleet, sweep, records) and fast


def check(kfleet: Kfleet) -> bool:
    # The peer must not fill the compilers' caches for kfleet.
    with tempfile.TemporaryDirectory() as caches:
        variables = {**os.environ, "CUDA_CACHE_PATH": caches, "TRITON_CACHE_DIR": caches}
        peers = json.loads(
            subprocess.check_output([sys.executable, __file__, "peer"], env=variables)
        )
    return all([_check_sweep(kfleet, name, sweep, peers[name]) for name, sweep in SWEEPS.items()])


def _do_bench_s(sweep):
    """Seconds a point. Own kernels are compiled first, as they are for kfleet."""
    import tiled
    import torch
    from triton.testing import do_bench

    def call_at(point):
        scope = {"torch": torch, "F": torch.nn.functional, "tiled": tiled, **point}
        for name, shape in sweep.shapes.items():
            sizes = eval(f"[{shape}]", dict(point))
            scope[name] = torch.randn(sizes, dtype=getattr(torch, sweep.dtype), device="cuda")
        return eval(f"lambda: {sweep.expression}", scope)

    points = sweep.points()[:: max(len(sweep.points()) // PEER_POINTS, 1)]
    do_bench(call_at(sweep.warm_up))
    for point in points if sweep.against else ():
        call_at(point)()
    start = time.perf_counter()
    for point in points:
        do_bench(call_at(point))
    return (time.perf_counter() - start) / len(points)


if __name__ == "__main__":
    if sys.argv[1:] != ["peer"]:
        main(check)
    print(json.dumps({name: _do_bench_s(sweep) for name, sweep in SWEEPS.items()}))
