"""Points of a sweep measured together, against a simulated GPU."""

import itertools
import threading

import pytest

torch = pytest.importorskip("torch")

from harness import request, tensor  # noqa: E402
from kfleet_worker.sources.request import parse  # noqa: E402
from kfleet_worker.timing import group, trace  # noqa: E402
from simulated_gpu import timer_of  # noqa: E402

CACHE_BYTES = 1 << 15


@pytest.fixture
def together(gpu, monkeypatch):
    """Gives the replies, by size, for `op` on an X of each size and a W that they share."""

    def point(size, expression="torch.op(X, W)", **fields):
        return request(expression, tensor("W", [4]), tensor("X", [size]), **fields)

    def run(op, sizes, **odd):
        def call(x, w):
            op(len(x), w)
            return x + w[0]

        monkeypatch.setattr(torch, "op", call, raising=False)
        first, *rest = ({"id": str(n), "trace": point(n, **odd.get(f"n{n}", {}))} for n in sizes)
        job = parse(first["trace"], CACHE_BYTES, False)
        replies = group.run(
            job, {**first, "group_members": rest}, CACHE_BYTES, gpu, run.timer, run.outlook
        )
        return {int(name): reply for name, reply in replies.items()}

    run.timer, run.point, run.outlook = timer_of(gpu), point, group.Outlook()
    return run


def test_each_point_gets_what_it_gets_alone(gpu, together):
    def op(size, _):
        for _ in range(size % 3 + 1):
            gpu.launch(f"gemm{size}", size)

    replies = together(op, range(1, 17))
    assert list(replies) == list(range(1, 17))
    for size, reply in replies.items():
        alone = trace.run(parse(together.point(size), CACHE_BYTES, False), gpu, together.timer)
        assert reply["result"]["duration_us"] == size * (size % 3 + 1)
        assert {name: reply[name] for name in alone} == alone


def test_every_timed_call_follows_a_flush(gpu, together):
    together(lambda size, _: gpu.launch("gemm", size), [1, 2, 3])
    names = [launch.name for launch in gpu.history if launch.name != "spin"]
    first, runs = ["gemm"], ["flush", "gemm"] * 10
    assert names[-63:] == first * 2 + runs * 2 + first + runs


def test_only_the_noisy_point_gets_more_runs(gpu, together):
    noise = itertools.cycle([10, 20])
    replies = together(
        lambda size, _: gpu.launch("gemm", next(noise) if size == 2 else 5), [1, 2, 3]
    )
    found = [(reply["result"]["runs"], reply["flags"]) for reply in replies.values()]
    assert found == [(10, []), (100, ["unsteady"]), (10, [])]


def test_slow_neighbours_never_cut_a_points_runs_short(gpu, together):
    noise, met = itertools.cycle([10, 20]), set()

    def op(size, _):
        gpu.sleep(0 if size in met else 0.25)
        met.add(size)
        gpu.launch("gemm", next(noise))

    replies = together(op, range(1, 13))
    assert replies and all(reply["result"]["runs"] == 100 for reply in replies.values())


@pytest.mark.parametrize(
    "odd, duration_us",
    [
        (lambda gpu: gpu.launch("gemm", 1000), 1000),
        (lambda gpu: gpu.launch("gemm", 5, stream=1), 5),
        (lambda gpu: gpu.launch("flush", 5), 5),
        (lambda gpu: None, None),
        (lambda gpu: 1 / 0, None),
    ],
    ids=["heavy", "side stream", "the flush's kernel", "no kernel", "failing"],
)
def test_point_that_needs_care_is_timed_apart_or_left_out(gpu, together, odd, duration_us):
    replies = together(lambda size, _: odd(gpu) if size == 2 else gpu.launch("k", size), [1, 2, 3])
    found = {size: reply["result"]["duration_us"] for size, reply in replies.items()}
    assert (found[1], found.get(2), found[3]) == (1, duration_us, 3)


@pytest.mark.parametrize(
    "fields",
    [{"expression": "torch.op(X * 2, W)"}, {"lets": {"Y": "torch.op(X, W)"}}],
    ids=["expression", "let"],
)
def test_a_differing_request_joins(gpu, together, fields):
    replies = together(lambda size, _: gpu.launch("k", size), [1, 2, 3], n2=fields)
    assert [reply["result"]["duration_us"] for reply in replies.values()] == [1, 2, 3]


def test_a_backward_pass_joins_and_its_forward_pass_is_not_timed(gpu, together, monkeypatch):
    def hooked(x):
        x.register_hook(lambda _: gpu.launch("gradient", 7))
        return x

    monkeypatch.setattr(torch, "hooked", hooked, raising=False)
    odd = {"expression": "torch.hooked(torch.op(X, W))", "backward": True}
    replies = together(lambda size, _: gpu.launch("k", size), [1, 2, 3], n2=odd)
    assert [reply["result"]["duration_us"] for reply in replies.values()] == [1, 7, 3]


def test_a_call_that_waits_for_the_gpu_is_not_charged_for_its_group(gpu, together):
    def op(size, _):
        # Behind a flush, such a call also waits for all that was queued before.
        gpu.sleep(300e-6 if gpu.history[-1].name == "flush" else 0)
        gpu.launch("k", 5)

    for reply in together(op, [1, 2, 3]).values():
        assert reply["result"]["host_us"] == pytest.approx(5)


@pytest.mark.parametrize("planning_s, threads", [(0, 1), (0.02, 4)])
def test_only_slow_planning_is_shared_among_threads(gpu, together, planning_s, threads):
    makers = {}

    def op(size, _):
        gpu.sleep(0 if size in makers else planning_s)
        makers.setdefault(size, set()).add(threading.get_ident())
        gpu.launch("k", size)

    together(op, [21, 22])
    makers.clear()
    replies = together(op, range(1, 11))
    assert all(replies[size]["result"]["duration_us"] == size for size in range(1, 11))
    # A plan serves only its own thread, so a point never meets a second one.
    assert all(len(each) == 1 for each in makers.values())
    assert len(set.union(*makers.values())) == threads


@pytest.mark.parametrize(
    "fields",
    [
        {"settings": {"tf32": "on"}},
        {"l2": "warm"},
        {"l2": "hot"},
        {"runs": 3},
        {"warmup": 3},
        {"against": "X"},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_unlike_request_is_left_out(gpu, together, fields):
    assert list(together(lambda size, _: gpu.launch("k", size), [1, 2, 3], n2=fields)) == [1, 3]


def test_inputs_too_large_to_hold_together_are_never_built(gpu, together):
    assert list(together(lambda size, _: gpu.launch("k", 5), [1, 1 << 40, 3])) == [1, 3]


@pytest.mark.parametrize(
    "upset",
    [
        lambda gpu, w: w.mul_(2),
        lambda gpu, w: (w.mul_(2), 1 / 0),
        lambda gpu, w: gpu.spin(0),
        lambda gpu, w: setattr(gpu, "mhz", 1500),
    ],
    ids=["changes a shared input", "and then fails", "launches the marker", "lowers the clock"],
)
def test_point_that_may_touch_the_others_spoils_the_group(gpu, together, upset):
    def op(size, w):
        gpu.launch("k", 5)
        if size == 2:
            upset(gpu, w)

    assert together(op, [1, 2, 3]) == {}


@pytest.mark.parametrize("call_us", [30, 120])
def test_gpu_rests_after_each_point(gpu, together, call_us):
    together(lambda size, _: gpu.launch(f"gemm{size}", call_us), range(1, 17))
    starts = [[each.start_us for each in gpu.history if each.name == f"gemm{n}"] for n in (1, 16)]
    assert 0.28 < 15 * 10 * call_us / (starts[1][1] - starts[0][1]) < 1 / 3
