"""Accuracy: the reference ops against Nsight Compute."""

from __future__ import annotations

import ncu_reference
from product import Kfleet, main, verdict

SHARE, US_A_LAUNCH, LEAST_AGREEING = 0.03, 1.5, 19


def check(kfleet: Kfleet) -> bool:
    references = ncu_reference.measure()
    agreeing = 0
    print(f"{'op':18} {'launches':>8} {'ncu us':>9} {'kfleet us':>9} {'differs':>8}")
    for job in ncu_reference.jobs():
        shapes = {name: ",".join(map(str, shape)) for name, shape in job["shapes"].items()}
        ours = kfleet.record(job["trace"], "--dtype", job["dtype"], **shapes)["duration_us"]
        theirs, launches = references[job["name"]]
        agrees = abs(ours - theirs) <= SHARE * theirs + US_A_LAUNCH * launches
        agreeing += agrees
        row = f"{job['name']:18} {launches:8} {theirs:9.2f} {ours:9.2f} {ours / theirs - 1:+8.1%}"
        print(row if agrees else f"{row}  outside")
    return verdict(
        agreeing >= LEAST_AGREEING,
        f"{agreeing} of {len(references)} within {SHARE:.0%} + {US_A_LAUNCH} us a launch"
        f" (at least {LEAST_AGREEING})",
    )


if __name__ == "__main__":
    main(check)
