"""What a trace counts and refuses, and what disturbs it."""

from __future__ import annotations

import math
import subprocess
import sys
from pathlib import Path

import recovery
from product import Kfleet, each, main, verdict

SQUARE = "2048,2048"


def _geometry(kfleet: Kfleet) -> bool:
    record = kfleet.record("X.sin().sin().relu()", X=SQUARE)
    kernels = record["kernels"]
    launches = sorted(kernel["launches"] for kernel in kernels)
    total_us = sum(kernel["duration_us"] for kernel in kernels)
    return verdict(
        launches == [1, 2]
        and all(kernel["grid"] and kernel["block"] and kernel["registers"] for kernel in kernels)
        and abs(total_us - record["duration_us"]) <= 0.01,
        f"launches {launches} have geometry, and {total_us:.3f} of {record['duration_us']} us",
    )


def _copy(kfleet: Kfleet) -> bool:
    name = kfleet.record("X.cpu()", X=SQUARE)["kernels"][0]["name"]
    return verdict(name.startswith("Memcpy DtoH"), f"a copy counts: {name}")


def _restored_input(kfleet: Kfleet) -> bool:
    count = len(kfleet.record("X.add_(1)", X=SQUARE)["kernels"])
    return verdict(count == 1, f"restoring an input does not count: {count} kernel")


def _no_launch(kfleet: Kfleet) -> bool:
    view = "view_only" in kfleet.record("X.t()", X=SQUARE)["flags"]
    refused = recovery.is_clear_error(kfleet.trace("X.numel()", X=SQUARE), "launched no kernel")
    return verdict(view and refused, "only a view may launch nothing")


def _faults(kfleet: Kfleet) -> bool:
    passed = True
    for words, fault in recovery.FAULTS:
        clear = recovery.is_clear_error(fault(kfleet), words)
        works = bool(kfleet.record("X + 1", X=SQUARE)["kernels"])
        passed &= verdict(clear and works, f"the next job works after {words}")
    return passed


def _fault_in_a_group(kfleet: Kfleet) -> bool:
    """Only a table of 10 rows is too short for the indices."""
    shapes = {"I": "64:int64:range=500..600", "W": ["N", 64]}
    job = {"trace": "F.embedding(I, W)", "shapes": shapes, "axes": {"N": "700..720,10,721..760"}}
    outcome = kfleet.sweep([job])
    failed = [record["axes"]["N"] for record in outcome.records if record["status"] != "ok"]
    right = len(outcome.records) == 62 and recovery.is_clear_error(outcome, "device-side assert")
    return verdict(right and failed == [10], f"of a sweep with one faulty shape, {failed} fail")


def _group_of_other_ops(kfleet: Kfleet) -> bool:
    op = "torch.softmax(X, -1).topk(4).values"
    job = {"trace": op, "shapes": {"X": ["M", 512]}, "axes": {"M": "1..48"}}
    worst = 0.0
    for record in kfleet.sweep([job]).good():
        alone = kfleet.record(op, X=f"{record['axes']['M']},512")
        names = [{kernel["name"] for kernel in each["kernels"]} for each in (record, alone)]
        gap = abs(record["duration_us"] - alone["duration_us"]) / (
            0.03 * alone["duration_us"] + 0.3
        )
        worst = max(worst, gap if names[0] == names[1] else math.inf)
    return verdict(worst <= 1, f"a swept softmax and topk is {worst:.0%} of 3% + 0.3 us from alone")


def _output_of_most_of_the_memory(kfleet: Kfleet) -> bool:
    """In a dtype that has no pool yet."""
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    mib = int(subprocess.check_output(query).split()[0])
    rows = math.isqrt(int(0.6 * mib * 2**20 / 8))
    outcome = kfleet.trace("X @ X.T", "--runs", "1", X=f"{rows},8:float64")
    return verdict(outcome.exit_status == 0, f"an output may fill 60% of memory {outcome.stderr}")


def _neighbour(kfleet: Kfleet) -> bool:
    command = [sys.executable, str(Path(__file__).with_name("neighbour.py"))]
    passed = True
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as neighbour:
        assert neighbour.stdin and neighbour.stdout
        for state in ("idle", "busy", "idle"):
            neighbour.stdin.write(f"{state}\n".encode())
            neighbour.stdin.flush()
            assert neighbour.stdout.readline().decode().strip() == state
            flags = kfleet.record("X @ X", X=SQUARE)["flags"]
            right = ("gpu_busy" in flags) == (state == "busy")
            passed &= verdict(right, f"with a neighbour that is {state}, the flags are {flags}")
    return passed


def check(kfleet: Kfleet) -> bool:
    alone = (_geometry, _copy, _restored_input, _no_launch, _faults, _output_of_most_of_the_memory)
    return each(kfleet, *alone, _fault_in_a_group, _group_of_other_ops, _neighbour)


if __name__ == "__main__":
    main(check)
