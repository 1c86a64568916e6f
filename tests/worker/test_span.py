"""The span and the host's time, on a simulated GPU whose launches wait in queues."""

import contextlib

import pytest

torch = pytest.importorskip("torch")

import simulated_gpu  # noqa: E402
from harness import request, tensor  # noqa: E402
from kfleet_worker.checking.runner import Runner  # noqa: E402
from kfleet_worker.checking.shared_memory import Room, SharedMemory  # noqa: E402
from kfleet_worker.checking.sides import Local  # noqa: E402
from kfleet_worker.checking.trial import Trial  # noqa: E402
from kfleet_worker.sources.request import parse  # noqa: E402
from kfleet_worker.timing import group, trace  # noqa: E402
from kfleet_worker.timing.records import Launch  # noqa: E402


class QueuingGpu(simulated_gpu.Gpu):
    """The host runs ahead. A launch starts 1 us after the host and its stream are ready for it."""

    def __init__(self):
        super().__init__()
        self.ends = {0: 0.0}

    def launch(self, name, duration_us, stream=0, host_us=5):
        self.wall_s += host_us / 1e6
        start = max(self.wall_s * 1e6, self.ends.get(stream, 0.0)) + 1
        self.history.append(Launch(start, duration_us, name, stream))
        self._now = self.ends[stream] = start + duration_us

    def trail(self, count):
        self._now = max(self.ends.values())
        super().trail(count)

    def synchronize(self):
        self.wall_s = max(self.wall_s, max(self.ends.values()) / 1e6)


@pytest.fixture
def gpu(monkeypatch):
    return simulated_gpu.install(monkeypatch, QueuingGpu())


@pytest.fixture
def traced(gpu, monkeypatch):
    def run(op, grouped=False):
        monkeypatch.setattr(torch, "op", lambda x: [op(), x + 1][1], raising=False)
        first, other = (
            {"id": str(size), "trace": request("torch.op(X)", tensor("X", [size]))}
            for size in (4, 5)
        )
        job, timer = parse(first["trace"], 1 << 15, False), simulated_gpu.timer_of(gpu)
        if grouped:
            reply = group.run(
                job, {**first, "group_members": [other]}, 1 << 15, gpu, timer, group.Outlook()
            )["4"]
        else:
            reply = trace.run(job, gpu, timer)
        return [reply["result"][name] for name in ("duration_us", "span_us", "host_us", "busy_us")]

    return run


@pytest.mark.parametrize("grouped", [False, True])
def test_a_slow_host_lengthens_neither_the_kernels_nor_the_span(gpu, traced, grouped):
    def rotary():
        for _ in range(5):
            gpu.launch("small", 2, host_us=60)

    assert traced(rotary, grouped) == pytest.approx([10, 14, 300, None])


@pytest.mark.parametrize("kernel_us", [100, 900])
def test_the_host_does_not_wait_for_a_long_kernel(gpu, traced, kernel_us):
    found = traced(lambda: gpu.launch("gemm", kernel_us, host_us=20))
    assert found == pytest.approx([kernel_us, kernel_us, 20, None])


@pytest.mark.parametrize("grouped", [False, True])
def test_a_call_that_waits_for_the_gpu_has_the_wait_in_both(gpu, traced, grouped):
    def nonzero():
        gpu.launch("Memcpy DtoH", 30)
        gpu.synchronize()
        gpu.launch("write", 3, host_us=40)

    assert traced(nonzero, grouped) == pytest.approx([33, 74, 76, None])


def test_kernels_that_overlap_count_once_in_the_busy_time(gpu, traced):
    def two_streams():
        gpu.ends[1] = gpu.ends[0]  # The side stream waits for the work that is queued.
        gpu.launch("cumsum", 185, host_us=100)
        gpu.launch("cumsum", 185, stream=1, host_us=100)

    assert traced(two_streams) == pytest.approx([370, 185, 200, 185])


def test_a_source_that_loses_its_last_record_and_sometimes_more(gpu, traced, monkeypatch):
    whole, windows = gpu.stop, iter(range(1000))
    monkeypatch.setattr(gpu, "stop", lambda: whole()[: -2 if next(windows) % 3 == 2 else -1])
    assert traced(lambda: gpu.launch("gemm", 500, host_us=20))[0] == 500


@pytest.fixture
def checked(gpu, monkeypatch):
    """Gives the host's time as a judge finds it. A flush cools the CPU's caches too, by 200 us."""
    gpu.as_default = lambda _: contextlib.nullcontext()
    monkeypatch.setattr(SharedMemory, "use_ipc", False)

    def run(op, expression="torch.op(X)"):
        def call(x):
            gpu.wall_s += 200e-6 * any(each.name == "flush" for each in gpu.history[-2:])
            op(x)
            return x + 1

        monkeypatch.setattr(torch, "op", call, raising=False)
        fields, timer = request(expression, tensor("X", [4])), simulated_gpu.timer_of(gpu)
        side = Local(Runner(gpu, timer))
        order = {"trace": fields, "cache_bytes": 1 << 15, "shared": [], "changed": []}
        opened = side.ask({"do": "open", "index_highs": None, **order})
        trial = Trial(side, parse(fields, 1 << 15, False), opened, Room(gpu), gpu, timer)
        return trial.measure(lambda runs: None).host_us

    return run


@pytest.mark.parametrize("kernel_us, host_us", [(20, 50), (180, 50), (20, 5000)])
def test_a_checked_kernel_has_the_host_time_of_a_loop(gpu, checked, kernel_us, host_us):
    found = checked(lambda _: gpu.launch("softmax", kernel_us, host_us=host_us))
    assert found == pytest.approx(host_us)


def test_a_loop_that_skips_launches_does_not_count(gpu, checked):
    known = set()

    def remembers(x):
        if tuple(x.tolist()) not in known:
            gpu.launch("softmax", 20, host_us=50)
        known.add(tuple(x.tolist()))

    assert checked(remembers) == pytest.approx(250)


def test_a_loop_cannot_hide_work_on_the_host(gpu, checked):
    known = set()

    def remembers(x):
        gpu.launch("copy", 20, host_us=5 if tuple(x.tolist()) in known else 3000)
        known.add(tuple(x.tolist()))

    assert checked(remembers) == pytest.approx(1350)


def test_a_loop_restores_what_each_call_changes(gpu, checked):
    given = []

    def notes(x):
        gpu.launch("scale", 20)
        given.append(x.abs().max().item())

    checked(notes, "torch.op(X.mul_(100))")
    assert max(given) < 1000
