"""Independence: a 4096^3 bf16 GEMM in the middle of a sweep of 8192^3 GEMMs."""

from __future__ import annotations

import statistics
import time

import peers
from product import Json, Kfleet, main, verdict

SHARE = 0.03
SMALL, LARGE = 4096, 8192
SWEEPS, EACH_SIDE = 3, 16
REST_S = 0.5


def _gemm(size: int, tag: int) -> Json:
    # Equal requests would share one execution, so each job names its inputs differently.
    shapes = {f"A{tag}": [size, size], f"B{tag}": [size, size]}
    return {"trace": f"torch.matmul(A{tag}, B{tag})", "shapes": shapes, "dtype": "bfloat16"}


def _small_gemm_us(kfleet: Kfleet, jobs: list[Json]) -> float:
    (record,) = (each for each in kfleet.sweep(jobs).good() if "A0" in each["op"])
    return float(record["duration_us"])


def check(kfleet: Kfleet) -> bool:
    rested = []
    for _ in range(3):
        time.sleep(REST_S)
        rested.append(_small_gemm_us(kfleet, [_gemm(SMALL, 0)]))
    rested_us = statistics.median(rested)
    jobs = [_gemm(LARGE, tag + 1) for tag in range(2 * EACH_SIDE)]
    jobs.insert(EACH_SIDE, _gemm(SMALL, 0))
    amid = [_small_gemm_us(kfleet, jobs) for _ in range(SWEEPS)]
    unpaced = peers.run("unpaced_gemm_us", SMALL, LARGE)
    print(f"rested {rested_us:.1f} us; in a sweep {', '.join(f'{us:.1f}' for us in amid)} us")
    print(f"an unpaced loop reads {unpaced:.1f} us ({unpaced / rested_us - 1:+.1%})")
    worst = max((us / rested_us - 1 for us in amid), key=abs)
    return verdict(abs(worst) <= SHARE, f"worst {worst:+.1%} from rested (within {SHARE:.0%})")


if __name__ == "__main__":
    main(check)
