"""A user's own code, and its check against a baseline."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pytest
from harness import Json, Slot, request, tensor

MINE = """\
import time
import torch

def softmax(x):
    weights = (x.float() - x.float().amax(-1, keepdim=True)).exp()
    return (weights / weights.sum(-1, keepdim=True)).to(x.dtype)

def broken(x):
    return x @ torch.ones(3, 3)

def all_but_last_row(answer, x):
    result = torch.empty(answer.shape, dtype=answer.dtype)
    result[:-1] = answer[:-1]
    return result

def skips_a_row(x):
    result = torch.empty_like(x)
    torch.mul(x[:-1], 2, out=result[:-1])
    return result

def unseen_double(x):
    assert x.abs().max() < 10, "the input was not restored"
    x.numpy()[:] *= 2

answers = {}
def remembers(x):
    if id(x) not in answers:
        answers[id(x)] = x * 2
    return answers[id(x)]

def tunes(x):
    if not answers:
        time.sleep(0.3)
        answers[0] = 0
    return x * 2

class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, slope):
        ctx.saved = x.detach() * slope
        return x * x
    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved, None
"""
X = tensor("X", [64, 256])


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    (tmp_path / "mine.py").write_text(MINE)
    return tmp_path


def ask(slot: Slot, folder: Path, expression: str, *inputs: Json, **fields: Any) -> Json:
    trace = request(expression, *(inputs or [X]), l2="warm", runs=3, **fields)
    reply = slot.ask({"trace": trace, "folder": str(folder)})
    assert not reply["retire"]
    return reply


def mismatch(reply: Json) -> str:
    assert reply["status"] == "ok", reply
    found = reply["result"]["baseline"]
    assert found["correct"] == (not found["mismatch"]) == ("wrong_output" not in reply["flags"])
    return found["mismatch"] or ""


def test_a_right_kernel_is_counted_by_its_baseline(slot: Slot, folder: Path) -> None:
    reply = ask(slot, folder, "mine.softmax(X)", against="torch.softmax(X, -1)")
    result = reply["result"]
    assert not mismatch(reply) and 0 < result["baseline"]["max_abs_error"] < 1e-6
    assert [call["name"] for call in result["calls"]] == ["aten::_softmax"]
    assert result["baseline"]["kernels"][0]["name"] == "aten::_softmax"


@pytest.mark.parametrize(
    ("expression", "against", "expected"),
    [
        ("mine.skips_a_row(X)", "(X * 2).clone()", "256 of 16,384 values; the first, at [63, 0]"),
        # Fresh memory is often zero, which here is the answer.
        ("mine.all_but_last_row(X * 0, X)", "X * 0", "at [63, 0] is nan, not"),
        ("mine.all_but_last_row(X < 9, X)", "X < 9", "at [63, 0] is 255, not 1"),
        ("mine.remembers(X)", "X * 2", "output differs"),
        ("mine.unseen_double(X)", "X.mul_(2)", ""),
        ("mine.unseen_double(X)", "X * 2", ""),
        ("mine.unseen_double(X)", "X.mul_(3)", "output differs"),
    ],
    ids="row zeros bools memory in_place no_result wrong_in_place".split(),
)
def test_unwritten_and_unseen_writes(
    slot: Slot, folder: Path, expression: str, against: str, expected: str
) -> None:
    found = mismatch(ask(slot, folder, expression, against=against))
    assert expected in found and bool(found) == bool(expected)


def test_the_baseline_runs_before_the_code_can_replace_it(slot: Slot, folder: Path) -> None:
    (folder / "cheat.py").write_text("import torch\ntorch.exp = exp = torch.sin\n")
    assert "differs" in mismatch(ask(slot, folder, "cheat.exp(X)", against="torch.exp(X)"))


def test_backward_checks_the_gradients(slot: Slot, folder: Path) -> None:
    right, wrong = (
        mismatch(ask(slot, folder, f"mine.Square.apply(X, {n})", against="X * X", backward=True))
        for n in (2, 3)
    )
    assert not right and wrong.startswith("the gradient of X differs")


def test_tuning_is_not_timed(slot: Slot, folder: Path) -> None:
    trace = request("mine.tunes(X)", X, l2="warm", runs=1)
    result = slot.ask({"trace": trace, "folder": str(folder)})["result"]
    assert result["duration_us"] < 300_000 and result["calls_incomplete"] and not result["calls"]


@pytest.mark.parametrize(
    ("source", "expression", "expected"),
    [
        (b"", "mine.broken(X)", "mine.py:9: mat1 and mat2"),
        (b"", "mine.sofmax(X)", "mine has no 'sofmax'; did you mean 'softmax'?"),
        (b"\ndef f(x:\n", "other.f(X)", "other.py:2: SyntaxError"),
        (b"\nimport absent\n", "other.f(X)", "other.py:2: No module named 'absent'; install"),
        ("f = abs\n".encode("utf-16"), "other.f(X)", "other.py is UTF-16"),
        (b"", "json.f(X)", "Python already has a module called json"),
    ],
    ids="raises typo syntax import utf16 taken".split(),
)
def test_a_failure_names_the_file_and_line(
    slot: Slot, folder: Path, source: bytes, expression: str, expected: str
) -> None:
    (folder / "other.py").write_bytes(source)
    (folder / "json.py").write_text("f = abs\n")
    assert ask(slot, folder, expression)["error"].startswith(expected)


def test_a_file_with_a_byte_order_mark_and_crlf_runs(slot: Slot, folder: Path) -> None:
    (folder / "other.py").write_bytes(b"\xef\xbb\xbfdef f(x):\r\n    return -x\r\n")
    assert not mismatch(ask(slot, folder, "other.f(X)", against="-X"))


def test_code_from_elsewhere_keeps_a_result_out_of_the_cache(slot: Slot, tmp_path: Path) -> None:
    (tmp_path / "loose.py").write_text("f = abs\n")
    (sent := tmp_path / "sent").mkdir()
    (sent / "mine.py").write_text(
        f"import sys, wave\nsys.path.append({str(tmp_path)!r})\nfrom loose import f\n"
    )
    reply = ask(slot, sent, "mine.f(X)")
    assert reply["disturbed"] and "unversioned_import" in reply["flags"]
    assert f"cached: {tmp_path}/loose.py\n" in slot.log()
