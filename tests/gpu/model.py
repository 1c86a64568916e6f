"""My model: the imported Llama trace against the same model, traced on this GPU."""

from __future__ import annotations

import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import yaml
from product import EXECUTABLE, Json, Kfleet, main, verdict

HERE = Path(__file__).resolve().parent
SAMPLE = HERE.parent / "data/traces/llama3_8b_2layers_prefill.json.gz"
LEAST_COVERED, TOLERANCE, TRACES = 0.95, 0.15, 3


class Imported(NamedTuple):
    jobs: list[Json]
    covered_us: float
    total_us: float


def imported(trace: Path) -> Imported:
    text = subprocess.check_output([EXECUTABLE, "import", str(trace)], text=True)
    times = re.search(r"of the GPU time: ([\d.]+) of ([\d.]+) us", text)
    if not times:
        raise RuntimeError(f"{trace.name} holds no GPU work")
    return Imported(yaml.safe_load(text)["jobs"], float(times[1]), float(times[2]))


def traced_here() -> list[Imported]:
    """In a process that has ended, and so left the GPU, before kfleet measures."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.json") for number in range(TRACES)]
        subprocess.run([sys.executable, HERE / "llama.py", "cuda", *paths], check=True)
        return [imported(path) for path in paths]


def weighted_us(kfleet: Kfleet, jobs: list[Json]) -> tuple[float, bool]:
    """Of the entries that ran, and whether all did."""
    outcome = kfleet.sweep([{**job, "l2": "warm"} for job in jobs])
    ran = {record["name"]: record for record in outcome.records if record["status"] == "ok"}
    total = 0.0
    for job in jobs:
        if record := ran.get(job["name"]):
            total += job["weight"] * record["duration_us"]
            figures = f"{job['weight']:2} x {record['duration_us']:8.1f} us"
            print(f"{job['name']:12} {figures} {' '.join(record['flags'])}")
    text = f"{len(ran)} of {len(jobs)} entries ran {outcome.stderr}"
    return total, verdict(outcome.exit_status == 0 and len(ran) == len(jobs), text)


def check(kfleet: Kfleet) -> bool:
    sample = imported(SAMPLE)
    share = sample.covered_us / sample.total_us
    passed = verdict(
        share >= LEAST_COVERED,
        f"{share:.1%} of the GPU time covered (at least {LEAST_COVERED:.0%})",
    )
    ours, complete = weighted_us(kfleet, sample.jobs)
    passed &= complete
    theirs = statistics.median(trace.covered_us for trace in traced_here())
    return passed & verdict(
        abs(ours / theirs - 1) <= TOLERANCE,
        f"weighted total {ours:.0f} us, model {theirs:.0f} us: {ours / theirs - 1:+.1%}"
        f" (within {TOLERANCE:.0%})",
    )


if __name__ == "__main__":
    main(check)
