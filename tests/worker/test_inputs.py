"""Every form of input reaches the expression as it was described."""

from __future__ import annotations

from typing import Any

import pytest
from harness import Slot, tensor

DTYPES = "float64 float32 float16 bfloat16 complex64 int64 int32 int16 int8 uint8 bool".split()


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtype(slot: Slot, dtype: str) -> None:
    result = slot.result("X.clone()", tensor("X", [4, 6], dtype))
    assert [each["dtype"] for each in result["inputs"] + result["outputs"]] == [dtype, dtype]


@pytest.mark.parametrize(
    "dtype, name",
    [("fp8", "float8_e4m3fn"), ("float8_e5m2", "float8_e5m2"), ("uint16", "uint16")],
)
def test_dtype_that_only_a_new_pytorch_has(slot: Slot, release: str, dtype: str, name: str) -> None:
    reply = slot.trace("X.clone()", tensor("X", [8], dtype))
    if release == "new":
        assert reply["result"]["inputs"][0]["dtype"] == name
    else:
        assert (reply["status"], reply["bad_input"]) == ("error", False)
        assert f"has no {name}; use a newer PyTorch" in reply["error"]


@pytest.mark.parametrize(
    "shape, options, strides",
    [
        ([], {}, []),
        ([2, 3, 4], {}, [12, 4, 1]),
        ([3, 5], {"strides": [1, 3]}, [1, 3]),
        ([3, 5], {"strides": [16, 2]}, [16, 2]),
        ([3, 5], {"strides": [0, 1]}, [0, 1]),
        ([2, 3, 4, 5], {"channels_last": True}, [60, 1, 15, 3]),
        ([2, 3, 4, 5, 6], {"channels_last": True}, [360, 1, 90, 18, 3]),
    ],
)
def test_layout(slot: Slot, shape: list[int], options: Any, strides: list[int]) -> None:
    result = slot.result("X.sin()", tensor("X", shape, **options))
    for seen in result["inputs"][0], result["calls"][0]["args"][0]["tensors"][0]:
        assert (seen["shape"], seen["strides"]) == (shape, strides)


@pytest.mark.parametrize(
    "dtype, options, expected",
    [
        ("int64", {}, [0, 1]),
        ("bool", {}, [False, True]),
        ("int32", {"low": -2.0, "high": 1.0}, [-2, -1, 0, 1]),
        ("int8", {"low": 126, "high": 127}, [126, 127]),
        ("float32", {"low": 2.5, "high": 2.5}, [2.5]),
    ],
)
def test_range_includes_both_ends(slot: Slot, dtype: str, options: Any, expected: Any) -> None:
    values = slot.values("sorted(set(X.tolist()))", tensor("X", [200], dtype, **options))
    assert values[0] == expected


def test_floats_fill_their_range(slot: Slot) -> None:
    low, high = slot.values("(X.min().item(), X.max().item())", tensor("X", [999], low=3, high=4))[
        0
    ]
    assert 3 <= low < 3.05 and 3.95 < high <= 4


def test_values_depend_only_on_the_name(slot: Slot) -> None:
    a, b = slot.values("(A.tolist(), B.tolist())", tensor("A", [4]), tensor("B", [4]))[0]
    assert a != b
    assert slot.values("B.tolist()", tensor("B", [4]))[0] == b


def test_lets_see_earlier_ones_and_are_not_timed(slot: Slot) -> None:
    lets = {"L": "torch.ones(4, 4).tril()", "M": "L == 0"}
    result = slot.result("X.masked_fill(M, 0)", tensor("X", [4, 4]), lets=lets)
    assert [(each["name"], each["dtype"]) for each in result["inputs"]] == [
        ("X", "float32"),
        ("L", "float32"),
        ("M", "bool"),
    ]
    assert [kernel["name"] for kernel in result["kernels"]] == ["aten::masked_fill"]


def test_random_let_is_seeded(slot: Slot) -> None:
    first, second = (slot.values("P.tolist()", lets={"P": "torch.randperm(20)"}) for _ in range(2))
    assert first[0] == second[0] != list(range(20))


def test_let_may_be_a_number_a_list_or_a_module(slot: Slot) -> None:
    lets = {"N": "2", "P": "X.chunk(N)", "M": "torch.nn.Linear(4, 3)"}
    result = slot.result("M(P[1])", tensor("X", [6, 4]), lets=lets)
    assert [each["name"] for each in result["inputs"]] == ["X", "P[0]", "P[1]", "M[0]", "M[1]"]
    assert result["outputs"][0]["shape"] == [3, 3]


def test_submodules_are_imported_as_needed(slot: Slot) -> None:
    expression = "torch.utils.benchmark.Timer and X * math.pi"
    assert slot.result(expression, tensor("X", [4]))["calls"][0]["name"] == "aten::mul"


@pytest.mark.parametrize("change", ["X.add_(1)", "X[1:].zero_()", "torch.add(X, X, out=X)"])
def test_changed_input_is_restored_before_each_call(slot: Slot, change: str) -> None:
    before = slot.values(f"(X.tolist(), {change})[0]", tensor("X", [4]), runs=5)
    assert len(before) > 5 and all(each == before[0] for each in before)


def test_changed_geometry_is_restored(slot: Slot) -> None:
    shapes = slot.values("(list(X.shape), X.t_())[0]", tensor("X", [2, 3]))
    assert all(shape == [2, 3] for shape in shapes)


def test_running_statistics_are_restored(slot: Slot) -> None:
    inputs = tensor("M", [3]), tensor("V", [3], low=1, high=2), tensor("X", [4, 3])
    means = slot.values("(M.tolist(), F.batch_norm(X, M, V, training=True))[0]", *inputs)
    assert all(mean == means[0] for mean in means)


def test_restoring_is_not_part_of_the_call(slot: Slot) -> None:
    result = slot.result("X.mul_(2)", tensor("X", [64]))
    assert [kernel["name"] for kernel in result["kernels"]] == ["aten::mul_"]
