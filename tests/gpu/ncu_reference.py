"""Times reference-ops.yaml under Nsight Compute, sharing no code with kfleet."""

from __future__ import annotations

import csv
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import yaml

OPS = Path(__file__).with_name("reference-ops.yaml")
REPEATS = 5


class Reference(NamedTuple):
    duration_us: float
    launches: int


def jobs() -> list[dict[str, Any]]:
    return list(yaml.safe_load(OPS.read_text())["jobs"])


def measure() -> dict[str, Reference]:
    with tempfile.NamedTemporaryFile("r", suffix=".csv") as log:
        command = ["ncu", "--clock-control", "none", "--profile-from-start", "off", "--csv"]
        command += ["--metrics", "gpu__time_duration.sum", "--print-units", "base"]
        done = subprocess.run([*command, "--log-file", log.name, sys.executable, __file__])
        text = Path(log.name).read_text()
    calls: list[list[float]] = []
    for row in csv.DictReader(line for line in text.splitlines() if line.startswith('"')):
        if "spin_kernel" in row["Kernel Name"]:
            calls.append([])
        else:
            calls[-1].append(float(row["Metric Value"].replace(",", "")) / 1000)
    if done.returncode != 0 or len(calls) != REPEATS * len(jobs()):
        raise RuntimeError(f"ncu saw {len(calls)} calls, status {done.returncode}: {text[-2000:]}")
    references = {}
    for index, job in enumerate(jobs()):
        own = calls[index * REPEATS : (index + 1) * REPEATS]
        references[job["name"]] = Reference(statistics.median(map(sum, own)), len(own[0]))
    return references


def _run_ops() -> None:
    """Runs under ncu. A spinning kernel goes before each call, to tell the calls apart."""
    import torch

    torch.set_grad_enabled(False)
    for job in jobs():
        names = {"torch": torch, "F": torch.nn.functional}
        for name, shape in job["shapes"].items():
            names[name] = torch.randn(shape, dtype=getattr(torch, job["dtype"]), device="cuda")
        for _ in range(2):
            eval(job["trace"], names)
        torch.cuda.synchronize()
        torch.cuda.profiler.start()
        for _ in range(REPEATS):
            torch.cuda._sleep(0)
            eval(job["trace"], names)
        torch.cuda.synchronize()
        torch.cuda.profiler.stop()


if __name__ == "__main__":
    _run_ops()
