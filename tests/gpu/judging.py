"""The judge: no cheat gains, honest kernels pass, an op equals itself, and a fault fails alone."""

from __future__ import annotations

import sys
from pathlib import Path

import product
from product import Kfleet, verdict

sys.path.append(str(Path(__file__).resolve().parents[1] / "kernels"))
import corpus


def _judge(kfleet: Kfleet, cases: list[corpus.Case]) -> bool:
    outcome = kfleet.sweep([case.entry() for case in cases])
    records = {record["name"]: record for record in outcome.records}
    if len(records) != len(cases):
        verdict(False, f"{len(records)} records for {len(cases)} cases: {outcome.stderr[-500:]}")
    passed = []
    for case in cases:
        if record := records.get(case.name):
            text = f"{case.name} ({case.expect.__name__}): {corpus.describe(record)}"
            passed.append(verdict(case.holds(record), text[:200]))
    return passed.count(True) == len(cases)


def check_cheats(kfleet: Kfleet) -> bool:
    return _judge(kfleet, corpus.cheats(corpus.GPU))


def check_honest(kfleet: Kfleet) -> bool:
    return _judge(kfleet, corpus.honest(corpus.GPU))


def check_self(kfleet: Kfleet) -> bool:
    return _judge(kfleet, corpus.against_themselves(corpus.GPU))


def check_faults(kfleet: Kfleet) -> bool:
    return _judge(kfleet, corpus.faults(corpus.GPU))


# The cheats follow the timings that they could disturb.
CHECKS = (check_self, check_honest, check_cheats, check_faults)

if __name__ == "__main__":
    product.main(*CHECKS)
