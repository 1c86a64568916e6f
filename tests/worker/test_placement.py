"""An op's inputs move between runs, so that no address decides its time."""

import pytest

torch = pytest.importorskip("torch")

from harness import request, tensor  # noqa: E402
from kfleet_worker.sources.request import parse  # noqa: E402
from kfleet_worker.timing import group, placement, trace  # noqa: E402
from simulated_gpu import timer_of  # noqa: E402

X, W = tensor("X", [30, 200]), tensor("W", [100, 200], strides=[1, 104])


@pytest.fixture
def given(gpu, monkeypatch):
    """The inputs of each call of torch.note, which is slow at the first address and a few more."""
    calls = []

    def note(x, w):
        calls.append((x.detach(), w.detach(), (x.detach().numpy().sum(), w.detach().numpy().sum())))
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
    job, question = parse(first["trace"], 1 << 15, False), {**first, "group_members": [second]}
    replies = group.run(job, question, 1 << 15, gpu, timer_of(gpu), group.Outlook()).values()
    assert [reply["result"]["duration_us"] for reply in replies] == [25, 25]


def test_moved_inputs_keep_their_layout_and_never_overlap(gpu, given):
    run(gpu, runs=100)
    assert len({x.data_ptr() for x, _, _ in given}) > 70
    for x, w, _ in given[1:101]:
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
        {"expression": "X[torch.note(X, W) > 0]"},
        {"expression": "torch.note(X, W) * float(X[0, 0])"},
        {"expression": "torch.note(X, W).as_strided((30, 200), (200, 1), 0) @ W.t()"},
        {"expression": "torch.note(X, W).sum() + W.mul_(2).sum()"},
        {"inputs": (X, {**W, "low": 0, "high": 1})},
        {"inputs": (X, W, tensor("I", [2], "int64"))},
        {"inputs": (X, W, tensor("Z", [1 << 21]))},
        {"lets": {"Y": "X * 2"}},
    ],
    ids="mask number offset writes range two_dtypes large let".split(),
)
def test_any_other_input_moves_with_its_values(gpu, given, fields):
    assert run(gpu, runs=30, **fields)["duration_us"] == 25
    assert len({x.data_ptr() for x, _, _ in given}) > 25
    assert len({sums for _, _, sums in given}) == 1


def test_a_modules_weights_move_and_views_stay_views(gpu, given):
    lets = {"L": "torch.nn.Linear(200, 8)", "V": "L.weight[2:]"}
    run(gpu, "L(X) + torch.note(L.weight, V).sum()", lets=lets, runs=30)
    assert len({weight.data_ptr() for weight, _, _ in given}) > 25
    assert {view.data_ptr() - weight.data_ptr() for weight, view, _ in given} == {2 * 200 * 4}


def test_gradients_flow_through_moved_inputs(gpu, given, monkeypatch):
    class Slow(torch.autograd.Function):
        forward = staticmethod(lambda state, x: state.save_for_backward(x) or x * 2)
        backward = staticmethod(lambda state, g: torch.note(*state.saved_tensors, g) * g)

    monkeypatch.setattr(torch, "slow", Slow.apply, raising=False)
    assert run(gpu, "torch.slow(X)", (X,), backward=True, runs=30)["duration_us"] == 25


def test_a_warm_cache_keeps_its_inputs_in_place(gpu, given):
    assert run(gpu, l2="warm")["duration_us"] == 28
    assert len({x.data_ptr() for x, _, _ in given}) == 1


def test_an_input_that_the_op_enlarges_stays_in_place(gpu, given):
    result = run(gpu, "torch.note(X, W).sum() + Y.resize_(99).numel()", (X, W, tensor("Y", [3])))
    assert result["runs"] == 10


def test_a_group_of_other_ops_moves_too_and_keeps_each_points_values(gpu, given):
    def point(rows):
        return {
            "id": str(rows),
            "trace": request("X[torch.note(X, W) > 0]", W, tensor("X", [rows])),
        }

    first, *group_members = map(point, range(1, 16))
    job, question = parse(first["trace"], 1 << 15, False), {**first, "group_members": group_members}
    replies = group.run(job, question, 1 << 15, gpu, timer_of(gpu), group.Outlook()).values()
    assert [reply["result"]["duration_us"] for reply in replies] == [25] * 15
    assert len({sums for _, _, sums in given}) == 15


def test_only_the_latest_pool_outlasts_a_job(gpu, given):
    timer, storages, kept = timer_of(gpu), [], []
    for dtype in ("float32", "float32", "float64", "float32"):
        inputs = ({**each, "dtype": dtype} for each in (X, W))
        trace.run(parse(request("torch.note(X, W) @ W.t()", *inputs), 1 << 15, False), gpu, timer)
        storages.append(given[5][0].storage().data_ptr())  # That of a timed run.
        kept += given
        given.clear()
        assert timer.pools.tidy() == placement.POOL_BYTES
    assert storages[0] == storages[1] and len(set(storages)) == 3


def test_a_product_that_writes_an_input_never_gets_the_pool(gpu, given):
    inputs = (tensor("X", [30, 30]), tensor("Y", [30, 30]), tensor("Z", [30, 30]))
    asked = request("torch.mm(torch.note(X, Y), Y, out=Z)", *inputs)
    first, second = ({"id": id, "trace": asked} for id in "ab")
    job, timer = parse(asked, 1 << 15, False), timer_of(gpu)
    assert (
        group.run(job, {**first, "group_members": [second]}, 1 << 15, gpu, timer, group.Outlook())
        == {}
    )
    assert trace.run(job, gpu, timer)["status"] == "ok"
    assert timer.pools.tidy() == 0
