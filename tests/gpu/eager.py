"""The longer of the span and the host's time, against a call's time in an eager loop."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from further_ops import Op, flags_of, values_of
from product import Kfleet, each, main, verdict

SHARE = 0.15
# A shared host's speed varies by a third from moment to moment, so the two sides take turns.
LOOPS, CALLS, TURNS = 5, 20, 9
LOOP_US = 6000  # The first calls after a rest are slow, and would weigh on a shorter loop.
HERE = Path(__file__).parent
WITH = ("--with", str(HERE / "two_streams.py"))
CHECKED = ("--with", str(HERE / "tiled.py"), "--against", "F.silu(A) * B")
TINY = {"A": "1,14336", "B": "1,14336"}
SCANS = {"A": "1024,512:float32", "B": "1024,512:float32"}
ROTATED = "torch.cat((-Q[..., 64:], Q[..., :64]), -1)"
CALLS_BY_NAME = {
    "silu(a) * b, tiny": Op("F.silu(A) * B", TINY),
    "checked Triton": Op("tiled.swiglu(A, B, 1024, 4)", TINY),
    "rotary embedding": Op(
        f"Q * C + {ROTATED} * S", {"Q": "1,32,512,128", "C": "512,128", "S": "512,128"}
    ),
    "4096^3 product": Op("A @ B", {"A": "4096,4096", "B": "4096,4096"}),
    "two streams": Op("two_streams.side_by_side(A, B)", SCANS),
    "nonzero": Op("X.nonzero()", {"X": "2048,2048"}),
}


def _against_loops(_: Kfleet) -> bool:
    """Both sides get the same core, since its speed depends on what runs on its twin."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    try:
        with Kfleet() as ours, subprocess.Popen(
            [sys.executable, __file__, "peer"], **pipes
        ) as peer:
            return _take_turns(ours, peer)
    finally:
        os.sched_setaffinity(0, cores)


def _take_turns(kfleet: Kfleet, peer) -> bool:
    print(f"{'call':18} {'kernels':>8} {'span':>8} {'host':>8} {'loop':>8} {'differs':>8}")
    worst = 0.0
    for name, op in CALLS_BY_NAME.items():
        own = {"two_streams": WITH, "tiled": CHECKED}.get(op.expression.partition(".")[0], ())
        command = (op.expression, *flags_of(op), *own)
        turns = []
        for _ in range(TURNS):
            print(name, file=peer.stdin, flush=True)
            loop_us, record = float(peer.stdout.readline()), kfleet.record(*command, **op.shapes)
            turns.append([record["duration_us"], record["span_us"], record["host_us"], loop_us])
        times = [statistics.median(column) for column in zip(*turns)]
        error = max(times[1:3]) / times[3] - 1
        worst = max(worst, error, key=abs)
        print(f"{name:18}", *(f"{us:8.1f}" for us in times), f"{error:+8.1%}")
    return verdict(abs(worst) <= SHARE, f"the worst is {worst:+.1%} (within {SHARE:.0%})")


def _overlap_counts_once(kfleet: Kfleet) -> bool:
    baseline = ("--against", "(A.cumsum(0), B.cumsum(0))")
    speedup = kfleet.record("two_streams.side_by_side(A, B)", *WITH, *baseline, **SCANS)["speedup"]
    return verdict(1.8 < speedup < 2.05, f"two streams against one: {speedup:.2f} times as fast")


def check(kfleet: Kfleet) -> bool:
    return each(kfleet, _against_loops, _overlap_counts_once)


def _loop_us(op: Op) -> float:
    """The calls go through many sets of inputs, so that large ones are as cold as a trace's.

    The loops are short and have rests between them, so that the power cap does not act.
    """
    import tiled
    import torch
    import two_streams

    flush = torch.ones(32 << 20, device="cuda")
    first, *rest = (values_of(op) for _ in range(CALLS + 1))
    scope = {**first, "tiled": tiled, "two_streams": two_streams}
    call = eval(f"lambda {', '.join(op.shapes)}: {op.expression}", scope)
    inputs = [[values[name] for name in op.shapes] for values in rest]
    torch.set_grad_enabled(False)
    times = []
    for _ in range(LOOPS):
        time.sleep(0.02)
        calls = inputs * max(int(LOOP_US / times[-1] / CALLS) if times else 0, 1)
        flush.sum()
        call(*map(first.get, op.shapes))
        torch.cuda.synchronize()
        start = time.perf_counter()
        for values in calls:
            call(*values)
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / len(calls) * 1e6)
    return statistics.median(times)


if __name__ == "__main__":
    if sys.argv[1:] != ["peer"]:
        main(check)
    for line in sys.stdin:
        print(_loop_us(CALLS_BY_NAME[line.strip()]), flush=True)
