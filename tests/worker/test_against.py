"""The check against a baseline: what passes as rounding, and what does not."""

from __future__ import annotations

from typing import Any

import pytest
from harness import Json, Slot, tensor

X = tensor("X", [64, 256])
GEMM = [tensor("A", [64, 2048], "bfloat16"), tensor("B", [2048, 64], "bfloat16")]
EXACT = "(A.float() @ B.float()).bfloat16()"
# Each part is rounded to bf16, and so is each partial sum, as with atomic adds.
SPLIT_K = "sum((a.float() @ b.float()).bfloat16() for a, b in zip(A.chunk(32, 1), B.chunk(32)))"
LAST_ROW = "(torch.arange(64) < 63)[:, None]"


def check(slot: Slot, expression: str, against: str, *inputs: Json, **fields: Any) -> Json:
    result = slot.result(expression, *(inputs or [X]), against=against, runs=1, **fields)
    found: Json = result["baseline"]
    assert found["correct"] == (found["mismatch"] is None)
    return found


def assert_verdict(found: Json, expected: str) -> None:
    assert expected in (found["mismatch"] or "") and found["correct"] == (not expected), found


# The sums are short, since an old PyTorch on an old CPU adds in bfloat16.
BIASED = [tensor("A", [64, 16]), tensor("B", [16, 64]), tensor("b", [64], "bfloat16")]


@pytest.mark.parametrize(
    ("baseline", "expected"),
    [
        ("A @ B + b", "output "),
        ("torch.addmm(b.float(), A, B)", "output "),
        ("A @ B + b.repeat(64, 1)", "output "),
        ("(A.bfloat16() @ B.bfloat16()).float() + b", ""),
        ("(A @ B).bfloat16().float() + b", ""),
    ],
)
def test_the_tolerance_follows_the_baselines_arithmetic(
    slot: Slot, baseline: str, expected: str
) -> None:
    assert_verdict(check(slot, f"({baseline}) * 1.01", baseline, *BIASED), expected)
    assert_verdict(check(slot, "(A.double() @ B.double() + b).float()", baseline, *BIASED), "")


def test_a_narrow_output_does_not_loosen_a_wide_one(slot: Slot) -> None:
    assert_verdict(check(slot, "(A @ B * 1.01, b * 2)", "(A @ B, b * 2)", *BIASED), "output[0] ")
    found = check(slot, "(A @ B + b) * 1.01", "A @ B + b", *BIASED, backward=True)
    assert_verdict(found, "output ")


@pytest.mark.parametrize("scale", ["1", "2 ** -20", "2 ** 20"])
@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (SPLIT_K, ""),
        (f"{EXACT} * {LAST_ROW}", "the first, at [63, "),
        ("(A[:, :-1].float() @ B[:-1].float()).bfloat16()", "output "),
        (f"{EXACT} * 1.02", "overall"),
    ],
    ids="split_k last_row last_k two_percent".split(),
)
def test_a_gemm_at_any_size_of_values(
    slot: Slot, expression: str, expected: str, scale: str
) -> None:
    found = check(slot, f"({expression}) * {scale}", f"{EXACT} * {scale}", *GEMM)
    assert_verdict(found, expected)
    assert found["max_abs_error"] > 0


@pytest.mark.parametrize(
    ("expression", "against", "expected"),
    [
        (f"X.softmax(-1).half() * {LAST_ROW}", "X.softmax(-1).half()", "at [63, 0] is 0, not"),
        ("X.half().float()", "X + 0", "output differs"),
        ("X.flip(1).sum(1)", "X.sum(1)", ""),
        ("X.double().sum().float()", "X.sum()", ""),
        ("(X * 1.1).masked_fill(X > 0, -1e9)", "X.masked_fill(X > 0, -1e9)", "differs"),
        ("X.log()", "X.log2() * math.log(2)", ""),
        ("X.log().nan_to_num()", "X.log()", "is 0, not nan"),
        ("X.abs().sqrt() / (X > -3)", "X.abs().sqrt()", "is inf, not"),
        ("X.masked_fill(X > 0, 3e38)", "X.masked_fill(X > 0, math.inf)", "not inf"),
        ("X.masked_fill(X > 0, -math.inf)", "X.masked_fill(X > 0, math.inf)", "is -inf, not inf"),
        ("X.sum(1, True)", "X.sum(1)", "output has the shape [64, 1], not [64]"),
        ("X.double()", "X + 0", "output has the dtype float64, not float32"),
        ("X.t().contiguous().t()", "X + 0", ""),
        ("[X.amax(1), X.argmax(1)]", "X.max(1)", ""),
        ("X.amax(1), X.argmin(1)", "X.max(1)", "output[1] differs"),
        ("X.amax(1)", "X.max(1)", "it gives output, and the baseline gives output[0], output[1]"),
        ("dict(b=-X, a=X + 1)", "dict(a=X + 1, b=-X)", ""),
        ("X.long() * 0 + 2 ** 60 + 1", "X.long() * 0 + 2 ** 60", "is 1152921504606846977, not"),
        ("X > 0.01", "X > 0", "differs"),
        ("torch.fft.fft(X).conj()", "torch.fft.fft(X)", "differs"),
        ("torch.fft.fft(X.double()).cfloat()", "torch.fft.fft(X)", ""),
        ("X.sum().item() + 1", "X.sum().item()", "differs"),
        ("X.zero_()", "X * 2", "differs"),
        ("X + 1", "X.add_(1)", "it leaves X alone"),
        ("X.add_(1).sum() * 0", "X.add_(2).sum() * 0", "the input X differs"),
    ],
)
def test_each_kind_of_output(slot: Slot, expression: str, against: str, expected: str) -> None:
    assert_verdict(check(slot, expression, against), expected)


def test_an_error_that_is_not_a_number_is_null(slot: Slot) -> None:
    assert check(slot, "X.log()", "X.abs().log()")["max_abs_error"] is None
    assert check(slot, "X.long() + 3", "X.long()")["max_abs_error"] == 3


def test_given_tolerances_replace_the_rule(slot: Slot) -> None:
    assert check(slot, "X * 1.05", "X + 0", rtol=0.06)["correct"]
    assert check(slot, "X + 0.05", "X + 0", atol=0.06)["correct"]
    assert check(slot, "X.long() + 1", "X.long()", atol=1)["correct"]
    assert not check(slot, "X.flip(1).sum(1)", "X.sum(1)", rtol=0, atol=0)["correct"]


def test_fp8_may_round_the_other_way_and_no_more(slot: Slot, release: str) -> None:
    if release == "old":
        reply = slot.trace("X + 0", tensor("X", [4], "fp8"), against="X + 0")
        assert "unsupported dtype" in reply["error"]
        return
    fp8 = "({}).to(torch.float8_e4m3fn)".format
    assert_verdict(check(slot, fp8("(X * 3).bfloat16()"), fp8("X * 3")), "")
    assert_verdict(check(slot, fp8("X * 3.2"), fp8("X * 3")), "overall")
    assert_verdict(check(slot, fp8(f"X * {LAST_ROW}"), fp8("X")), "at [63, ")
    assert_verdict(check(slot, "X.clone()", fp8("X.float()"), tensor("X", [64], "fp8")), "")


def test_changing_an_input_is_flagged(slot: Slot) -> None:
    reply = slot.trace("X.mul_(2)", X, against="X * 2")
    assert reply["result"]["baseline"]["correct"] and "changes_inputs" in reply["flags"]


def test_a_baseline_that_proves_nothing_is_an_error(slot: Slot) -> None:
    assert "no finite value" in slot.trace("X * math.nan", X, against="X * math.nan")["error"]
    assert slot.trace("X + 1", X, against="X @ X")["error"].startswith("--against: mat1")


def test_other_seeds_do_not_outlast_the_check(slot: Slot) -> None:
    before = slot.values("X.sum().item()", X)
    check(slot, "X + X", "X * 2")
    assert slot.values("X.sum().item()", X) == before
