"""A matrix product's inputs move between runs, so that no address decides its time."""

import pytest

torch = pytest.importorskip("torch")

from harness import request, tensor  # noqa: E402
from kfleet_worker import group, placement, trace  # noqa: E402
from kfleet_worker.request import parse  # noqa: E402
from simulated_gpu import timer_of  # noqa: E402

X, W = tensor("X", [30, 200]), tensor("W", [100, 200], strides=[1, 104])


@pytest.fixture
def given(gpu, monkeypatch):
    """The inputs of each call of torch.note, which is slow at the first address and a few more."""
    calls = []

    def note(x, w):
        calls.append((x, w))
        gpu.launch("gemm", 28 if (x.data_ptr() - calls[0][0].data_ptr()) % (5 << 13) == 0 else 25)
        return x

    monkeypatch.setattr(placement, "POOL_BYTES", 4 << 20)
    monkeypatch.setattr(placement, "ROOM_BYTES", 64 << 10)
    monkeypatch.setattr(torch, "note", note, raising=False)
    return calls


def run(gpu, expression="torch.note(X, W) @ W.t()", inputs=(X, W), **fields):
    job = parse(request(expression, *inputs, **fields), 1 << 15, False)
    return trace.run(job, gpu, timer_of(gpu))["result"]


def test_an_unlucky_address_does_not_decide_the_time(gpu, given):
    assert run(gpu)["duration_us"] == 25


def test_nor_does_it_in_a_group(gpu, given):
    first, second = ({"id": id, "trace": request("torch.note(X, W) @ W.t()", X, W)} for id in "ab")
    job, question = parse(first["trace"], 1 << 15, False), {**first, "followers": [second]}
    replies = group.run(job, question, 1 << 15, gpu, timer_of(gpu)).values()
    assert [reply["result"]["duration_us"] for reply in replies] == [25, 25]


def test_moved_inputs_keep_their_layout_and_never_overlap(gpu, given):
    run(gpu, runs=100)
    assert len({x.data_ptr() for x, _ in given}) > 70
    for x, w in given[1:]:
        assert (x.shape, x.stride(), w.shape, w.stride()) == (
            (30, 200),
            (200, 1),
            (100, 200),
            (1, 104),
        )
        assert x.storage_offset() % 2048 == w.storage_offset() % 2048 == 0
        assert x.storage_offset() + x.numel() <= w.storage_offset()
        assert abs(w.mean()) < 0.05 and abs(w.std() - 1) < 0.05


@pytest.mark.parametrize(
    "fields",
    [
        {"expression": "(torch.note(X, W) @ W.t()).nonzero()"},
        {"expression": "torch.note(X, W).t()"},
        {"expression": "torch.note(X, W).as_strided((30, 200), (200, 1), 0) @ W.t()"},
        {"inputs": (X, {**W, "low": 0, "high": 1})},
        {"inputs": (X, W, tensor("I", [2], "int64"))},
        {"inputs": (X, W, tensor("Z", [1 << 19]))},
        {"lets": {"Y": "X * 2"}},
        {"l2": "warm"},
    ],
    ids=[
        "values matter",
        "no product",
        "offset",
        "range",
        "two dtypes",
        "too large",
        "let",
        "warm",
    ],
)
def test_other_inputs_stay_where_they_are(gpu, given, fields):
    assert run(gpu, **fields)["duration_us"] == 28
    assert all(x is given[0][0] for x, _ in given)


def test_only_the_latest_pool_outlasts_a_job(gpu, given):
    timer, storages = timer_of(gpu), []
    for dtype in ("float32", "float32", "float64", "float32"):
        inputs = ({**each, "dtype": dtype} for each in (X, W))
        trace.run(parse(request("torch.note(X, W) @ W.t()", *inputs), 1 << 15, False), gpu, timer)
        storages.append(given[-1][0].storage().data_ptr())
        assert timer.pools.tidy() == placement.POOL_BYTES
    assert storages[0] == storages[1] and len(set(storages)) == 3


def test_a_product_that_writes_an_input_never_gets_the_pool(gpu, given):
    inputs = (tensor("X", [30, 30]), tensor("Y", [30, 30]), tensor("Z", [30, 30]))
    asked = request("torch.mm(torch.note(X, Y), Y, out=Z)", *inputs)
    first, second = ({"id": id, "trace": asked} for id in "ab")
    job, timer = parse(asked, 1 << 15, False), timer_of(gpu)
    assert group.run(job, {**first, "followers": [second]}, 1 << 15, gpu, timer) == {}
    assert trace.run(job, gpu, timer)["status"] == "ok"
    assert timer.pools.tidy() == 0
