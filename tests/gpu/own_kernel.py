"""Your own kernel: a Triton softmax is correct, with its speed-up, and a broken one is wrong."""

from __future__ import annotations

from pathlib import Path

import product
from product import Kfleet, Outcome, verdict

EXAMPLES = Path(__file__).resolve().parents[2] / "configs/examples"
BASELINE = "torch.softmax(X, -1)"
X = "4096,4096:float16"
SPLIT_K = "sum(a @ b for a, b in zip(A.chunk(16, 1), B.chunk(16)))"
# Zero is the answer, and is what fresh memory holds: only poisoned memory shows the gap.
UNWRITTEN = """\
import torch

def zeros(x):
    result = torch.empty_like(x)
    result[:-1] = 0
    return result
"""


def _softmax(kfleet: Kfleet, module: str) -> Outcome:
    flags = ("--with", str(EXAMPLES / f"{module}.py"), "--against", BASELINE)
    return kfleet.trace(f"{module}.softmax(X)", *flags, X=X)


def _is_wrong(outcome: Outcome, what: str) -> bool:
    record = outcome.records[0] if outcome.records else {}
    passed = outcome.exit_status == 1 and record.get("correct") is False and not record["speedup"]
    return verdict(passed and "[4095, " in record["mismatch"], f"{what}: {outcome.stderr.strip()}")


def _right_kernel(kfleet: Kfleet) -> bool:
    (record,) = _softmax(kfleet, "softmax").good()
    alone = kfleet.record(BASELINE, X=X)
    launches = [(kernel["name"], kernel["launches"]) for kernel in record["kernels"]]
    passed = [
        verdict(
            record["correct"] and record["speedup"] > 0,
            f"correct to {record['max_abs_error']:.2g}, {record['speedup']:.2f} times as fast",
        ),
        verdict(launches == [("softmax_rows", 1)], f"no tuning among the launches: {launches}"),
        verdict(
            abs(record["baseline_us"] / alone["duration_us"] - 1) < 0.05,
            f"the baseline takes {record['baseline_us']} us, and {alone['duration_us']} us alone",
        ),
        verdict(
            all(record["roofline"][name] == alone["roofline"][name] for name in ("flops", "bytes")),
            "FLOPs and bytes are the baseline's",
        ),
    ]
    return all(passed)


def _profile(kfleet: Kfleet) -> bool:
    flags = ("--with", str(EXAMPLES / "softmax.py"), "--shape", f"X={X}")
    (record,) = kfleet.run("profile", "softmax.softmax(X)", *flags).good()
    names = [kernel["name"] for kernel in record["kernels"]]
    return verdict(len(names) == 1 and "softmax_rows" in names[0], f"profile sees {names}")


def _broken_kernel(kfleet: Kfleet) -> bool:
    return _is_wrong(_softmax(kfleet, "broken_softmax"), "the broken softmax")


def _unwritten_row(kfleet: Kfleet) -> bool:
    path = kfleet.new_folder() / "unwritten.py"
    path.write_text(UNWRITTEN)
    outcome = kfleet.trace("unwritten.zeros(X)", "--with", str(path), "--against", "X * 0", X=X)
    return _is_wrong(outcome, "an unwritten row of zeros")


def _split_k(kfleet: Kfleet) -> bool:
    shapes = {"A": "4096,16384:bfloat16", "B": "16384,4096:bfloat16"}
    split = kfleet.trace(SPLIT_K, "--against", "A @ B", **shapes)
    return verdict(split.exit_status == 0, f"a split-K bf16 GEMM passes {split.stderr}")


def check(kfleet: Kfleet) -> bool:
    return product.each(kfleet, _right_kernel, _broken_kernel, _unwritten_row, _split_k, _profile)


if __name__ == "__main__":
    product.main(check)
