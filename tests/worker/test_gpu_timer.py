"""The GPU timer's decisions, against a simulated GPU whose every call is known."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Callable

import pytest

torch = pytest.importorskip("torch")

from harness import request, tensor  # noqa: E402
from kfleet_worker import pacing, trace  # noqa: E402
from kfleet_worker.device import Device  # noqa: E402
from kfleet_worker.errors import JobError, MeasurementError  # noqa: E402
from kfleet_worker.gpu_timer import GpuTimer  # noqa: E402
from kfleet_worker.recorder import Recorder  # noqa: E402
from kfleet_worker.records import Launch, kernel_table  # noqa: E402
from kfleet_worker.request import Options, parse  # noqa: E402

FULL_MHZ = 2000


class Gpu:
    """Stands in for the source of records, the clock sensor and the device."""

    is_gpu, has_tf32, arch = True, False, "simulated"
    torch = torch.device("cpu")

    def __init__(self) -> None:
        self.history: list[Launch] = []
        self.mhz = FULL_MHZ
        self.neighbour = False
        self.recording = True
        self.wall_s = 0.0
        self._now, self._read = 0.0, 0

    def launch(self, name: str, duration_us: float) -> None:
        self.history.append(Launch(self._now, duration_us, name))
        self.wall_s += duration_us / 1e6
        self._now += duration_us + (2000 if self.neighbour and len(self.history) % 8 == 0 else 1)

    def spin(self, cycles: int) -> None:
        self.launch("spin", 1 + cycles / FULL_MHZ)
        if cycles > 1000 * FULL_MHZ:
            self.mhz = FULL_MHZ

    def sleep(self, seconds: float) -> None:
        self.wall_s += seconds

    def start(self) -> None:
        """Always recording."""

    def stop(self) -> list[Launch]:
        new, self._read = self.history[self._read :], len(self.history)
        return new if self.recording else []

    def clock_mhz(self) -> int:
        return self.mhz

    def max_clock_mhz(self) -> int:
        return FULL_MHZ

    def held_down(self) -> bool:
        return self.mhz < FULL_MHZ

    def is_idle(self) -> bool:
        return True

    def synchronize(self) -> None:
        """Work ends as it is launched."""

    def seed(self, name: str) -> None:
        """Values do not matter here."""


class Work:
    needs_preparing = True

    def __init__(self, gpu: Gpu, call: Callable[[], object]) -> None:
        self.prepare = lambda: gpu.launch("restore", 3)
        self.call = call


@pytest.fixture
def gpu(monkeypatch: pytest.MonkeyPatch) -> Gpu:
    simulated = Gpu()
    monkeypatch.setattr(torch.cuda, "_sleep", simulated.spin)
    monkeypatch.setattr("kfleet_worker.recorder.ProfilerRecorder", lambda: simulated)
    monkeypatch.setattr(
        "kfleet_worker.timer.Flusher.flush", lambda _: simulated.launch("flush", 40)
    )
    now = {"monotonic": lambda: simulated.wall_s, "perf_counter": lambda: simulated.wall_s}
    for module in ("gpu_timer", "neighbour", "pacing"):
        clock = SimpleNamespace(sleep=simulated.sleep, **now)
        monkeypatch.setattr(f"kfleet_worker.{module}.time", clock)
    return simulated


def timer_of(gpu: Gpu) -> GpuTimer:
    device: Any = gpu
    device.backend = "rocm"
    return GpuTimer(device, Recorder(device), gpu)


def measure(gpu: Gpu, call: Callable[[], object], **options: Any) -> Any:
    work: Any = Work(gpu, call)
    return timer_of(gpu).measure(work, Options(**{"flush_bytes": 1 << 16, **options}))


def test_only_the_calls_own_launches_count(gpu: Gpu) -> None:
    timing = measure(gpu, lambda: [gpu.launch("gemm", 5) for _ in range(2)])  # type: ignore[func-returns-value]
    (row,) = kernel_table(timing.launches)
    assert timing.times == [10] * 10 and not timing.flags
    assert (row["name"], row["duration_us"], row["launches"]) == ("gemm", 10, 2)


@pytest.mark.parametrize("flush_bytes, before", [(1 << 16, ["restore", "flush"]), (0, ["restore"])])
def test_cache_is_emptied_after_restoring(gpu: Gpu, flush_bytes: int, before: list[str]) -> None:
    measure(gpu, lambda: gpu.launch("add", 5), flush_bytes=flush_bytes)
    names = [launch.name for launch in gpu.history if launch.name != "spin"]
    expected = [*before, "add"] * 10
    assert names[-len(expected) :] == expected


@pytest.mark.parametrize("names", [["gemm", "gemm"], ["gemm", "flush"], []])
def test_flush_ends_a_call_that_needs_no_preparing(gpu: Gpu, names: list[str]) -> None:
    def call() -> None:
        for name in names:
            gpu.launch(name, 5)

    work: Any = SimpleNamespace(needs_preparing=False, prepare=lambda: None, call=call)
    timer = timer_of(gpu)
    gpu.history.clear()
    gpu.stop()
    timing = timer.measure(work, Options(flush_bytes=1 << 16))
    assert timing.times == [5 * len(names)] * 10
    assert [launch.name for launch in timing.launches] == names
    assert sum(launch.name == "spin" for launch in gpu.history) == 12


def test_heavy_calls_rest_in_between(gpu: Gpu) -> None:
    measure(gpu, lambda: gpu.launch("gemm", 1000))
    starts = [launch.start_us for launch in gpu.history if launch.name == "gemm"][-10:]
    assert min(b - a for a, b in zip(starts, starts[1:])) > 1000 + pacing.rest_us(1000) * 0.99


@pytest.mark.parametrize("call_us", [5, 140, 160, 5000])
def test_gpu_works_a_third_of_a_sweep(gpu: Gpu, call_us: float) -> None:
    timer = timer_of(gpu)
    work: Any = Work(gpu, lambda: gpu.launch("gemm", call_us))
    start = gpu.wall_s
    for _ in range(100):
        timer.measure(work, Options())
    busy_us = sum(launch.duration_us for launch in gpu.history if launch.name != "spin")
    assert 0.3 < busy_us / 1e6 / (gpu.wall_s - start) < 0.37


@pytest.mark.parametrize("spin_us", [9, 999])
def test_call_may_launch_the_markers_kernel(
    gpu: Gpu, spin_us: int, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(torch.Tensor, "bitwise_not_", lambda _: gpu.launch("spare", 1))
    timing = measure(gpu, lambda: gpu.spin(spin_us * FULL_MHZ))
    assert timing.times == [spin_us + 1] * 10 and len(timing.launches) == 1


def test_noisy_op_gets_the_most_runs(gpu: Gpu) -> None:
    times = iter([10, 20] * 100)
    assert len(measure(gpu, lambda: gpu.launch("gemm", next(times))).times) == 100


def test_series_that_met_a_low_clock_is_repeated(gpu: Gpu) -> None:
    calls = iter(range(1000))

    def call() -> None:
        if next(calls) == 3:
            gpu.mhz = 1500
        gpu.launch("gemm", 30 * FULL_MHZ / gpu.mhz)

    timing = measure(gpu, call)
    assert (set(timing.times), timing.clock_mhz) == ({30}, FULL_MHZ)
    assert not timing.disturbed and not timing.flags


def test_op_that_lowers_the_clock_alone_is_flagged_but_kept(gpu: Gpu) -> None:
    def call() -> None:
        gpu.mhz = 1500
        gpu.launch("gemm", 30)

    timing = measure(gpu, call)
    assert (timing.flags, timing.disturbed, timing.clock_mhz) == (["clock_dropped"], False, 1500)


@pytest.mark.parametrize("busy", [False, True])
def test_neighbour_disturbs_only_when_busy(gpu: Gpu, busy: bool) -> None:
    gpu.neighbour = busy
    timing = measure(gpu, lambda: gpu.launch("add", 5), foreign=True)
    assert (timing.disturbed, timing.flags) == (busy, ["gpu_busy"] * busy)


def test_gpu_without_records_is_an_error(gpu: Gpu) -> None:
    gpu.recording = False
    with pytest.raises(MeasurementError, match="no activity records"):
        timer_of(gpu)


def test_call_without_kernels_is_an_error_unless_a_view(gpu: Gpu) -> None:
    def run(expression: str) -> Any:
        device: Device = gpu  # type: ignore[assignment]
        job = parse(request(expression, tensor("X", [4, 4])), 1 << 16, False)
        return trace.run(job, device, timer_of(gpu))

    assert run("X.t()")["flags"] == ["view_only"]
    with pytest.raises(JobError, match="launched no kernel"):
        run("X + 1")
