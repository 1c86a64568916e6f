#!/usr/bin/env python3
"""Profiling: kfleet's figures beside ncu's own print-out of the report that kfleet saved."""

from __future__ import annotations

import re
import shutil
import subprocess
from pathlib import Path

import product
from product import Json, Kfleet, verdict

SOFTMAX = ("torch.softmax(X, -1)", "--shape", "X=4096,4096")
PRINTED = {
    "duration_us": r"Duration +(ns|us|ms|s|\wsecond)",
    "registers": r"Registers Per Thread +(register/thread)",
    "compute_pct": r"Compute \(SM\) Throughput +(%)",
    "memory_pct": r"Memory Throughput +(%)",
    "occupancy_pct": r"Achieved Occupancy +(%)",
    "theoretical_occupancy_pct": r"Theoretical Occupancy +(%)",
}
MICROSECONDS = {"n": 1e-3, "u": 1, "m": 1e3, "s": 1e6}


def _equals_print_out(record: Json, report: Path) -> bool:
    """To the two decimals that ncu prints."""
    text = subprocess.check_output(["ncu", "--import", str(report)], text=True)
    heading = r"^  \S.* \((\d+), (\d+), (\d+)\)x\((\d+), (\d+), (\d+)\), Context"
    launches = list(re.finditer(heading, text, re.MULTILINE))
    passed = verdict(0 < len(launches) == len(record["kernels"]), f"{len(launches)} launches")
    for launch, kernel in zip(launches, record["kernels"]):
        same = [*map(int, launch.groups())] == kernel["grid"] + kernel["block"]
        pairs = []
        for field, label in PRINTED.items():
            unit, number = re.findall(rf"{label} +([\d,.]+)", text[launch.end() :])[0]
            ours = kernel[field] / (MICROSECONDS[unit[0]] if field == "duration_us" else 1)
            same &= abs(ours - float(number.replace(",", ""))) < 0.0051
            pairs.append(f"{field} {ours:g} ({number} {unit})")
        passed &= verdict(same, f"{kernel['name'][:40]}: {', '.join(pairs)}")
    return passed


def _expression(kfleet: Kfleet) -> bool:
    folder = kfleet.new_folder()
    first, second = folder / "first.ncu-rep", folder / "second.ncu-rep"
    fresh = kfleet.run("profile", *SOFTMAX, "--source", "--save", str(first))
    (record,) = fresh.good()
    passed = verdict(len(record["kernels"]) == 1, f"one call of softmax, in {fresh.seconds:.1f} s")
    passed &= verdict(bool(record["kernels"][0]["source"]), "it has its hottest instructions")
    passed &= _equals_print_out(record, first)
    again = kfleet.run("profile", *SOFTMAX, "--source", "--save", str(second))
    cached = again.good()[0]["from_cache"] and first.read_bytes() == second.read_bytes()
    return passed & verdict(cached, f"again from the cache, with its report: {again.seconds:.2f} s")


def _program(kfleet: Kfleet) -> bool:
    folder = kfleet.new_folder()
    pushed, report = folder / "program", folder / "program.ncu-rep"
    pushed.mkdir()
    source = shutil.copy(Path(__file__).with_name("two_kernels.cu"), pushed)
    subprocess.run(["nvcc", "-arch=native", "-lineinfo", "-o", pushed / "run", source], check=True)
    name = kfleet.run("push", str(pushed)).good()[0]["name"]
    Path(source).unlink()  # as on another machine, only the job's copy has it
    flags = ("--dir", name, "--source", "--save", str(report))
    (record,) = kfleet.run("profile", *flags, "--", "./run").good()
    passed = _equals_print_out(record, report)
    hottest = record["kernels"][0]["source"][0]
    passed &= verdict(
        "from[i * 33" in (hottest["text"] or "") and bool(hottest["sass"]),
        "hottest line {line}, with {stall_pct}% of the stalls: {text}".format(**hottest),
    )
    (imported,) = kfleet.run("profile", "--import", str(report)).good()
    passed &= verdict(imported["kernels"] == record["kernels"], "--import gives the same launches")
    (picked,) = kfleet.run("profile", "--dir", name, "--kernel", "^iter", "--", "./run").good()
    names = [kernel["name"] for kernel in picked["kernels"]]
    return passed & verdict(len(names) == 1 and "iterate" in names[0], f"--kernel picks {names}")


def _counted_trace(kfleet: Kfleet) -> bool:
    asked = ("(X @ X).relu()", "--backward")
    plain = kfleet.record(*asked, X="2048,2048")
    counted = kfleet.record(*asked, "--ncu", X="2048,2048")
    launches = counted["counters"]["kernels"]
    timed = [each for each in counted["kernels"] if not each["name"].startswith("Mem")]
    return verdict(
        len(launches) == sum(each["launches"] for each in timed)
        and abs(counted["duration_us"] / plain["duration_us"] - 1) < 0.05,
        f"trace --ncu: {counted['duration_us']} us against {plain['duration_us']} us without; "
        f"counters of {len(launches)} launches",
    )


def check(kfleet: Kfleet) -> bool:
    return product.each(kfleet, _expression, _program, _counted_trace)


if __name__ == "__main__":
    product.main(check)
