"""The GPU timer's decisions, against a simulated GPU whose every call is known."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Callable

import pytest

torch = pytest.importorskip("torch")

from harness import request, tensor  # noqa: E402
from kfleet_worker.device import Device  # noqa: E402
from kfleet_worker.errors import JobError, MeasurementError  # noqa: E402
from kfleet_worker.sources.request import Options, parse  # noqa: E402
from kfleet_worker.timing import ceiling, pacing, trace  # noqa: E402
from kfleet_worker.timing.records import kernel_table  # noqa: E402
from simulated_gpu import FULL_MHZ, Gpu, timer_of  # noqa: E402


class Work:
    needs_preparing = True

    def __init__(self, gpu: Gpu, call: Callable[[], object]) -> None:
        self.prepare = lambda: gpu.launch("restore", 3)
        self.call = call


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
    markers = sum(launch.name == "spin" for launch in gpu.history)
    assert markers > 20 if "flush" in names else markers < 10


def test_heavy_calls_rest_in_between(gpu: Gpu) -> None:
    measure(gpu, lambda: gpu.launch("gemm", 1000), runs=10)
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
    timing = measure(gpu, lambda: gpu.spin(spin_us * FULL_MHZ), runs=10)
    assert timing.times == [spin_us + 1] * 10 and len(timing.launches) == 1


@pytest.mark.parametrize("call_us, runs", [(140, 10), (300, 5), (800, 2), (50_000, 2)])
def test_a_long_call_gets_few_runs_and_no_untimed_one(gpu: Gpu, call_us: int, runs: int) -> None:
    assert measure(gpu, lambda: gpu.launch("gemm", call_us)).times == [call_us] * runs
    assert sum(launch.name == "gemm" for launch in gpu.history) == runs + (call_us == 140)


def test_a_long_call_whose_runs_differ_gets_more(gpu: Gpu) -> None:
    times = iter([1100, *[1000] * 100])
    timing = measure(gpu, lambda: gpu.launch("gemm", next(times)))
    assert len(timing.times) > 2 and timing.duration_us == 1000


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


@pytest.mark.parametrize("status", ["NOT_SUPPORTED", "EXECUTION_FAILED"])
def test_only_a_plain_refusal_makes_a_ceiling_of_zero(
    gpu: Gpu, status: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    def product(*_: object) -> None:
        raise RuntimeError(f"CUDA error: CUBLAS_STATUS_{status} when calling `cublasGemmEx`")

    monkeypatch.setattr(torch, "mm", product)
    timer = timer_of(gpu)
    gpu.backend = "cuda"
    if status == "NOT_SUPPORTED":
        assert ceiling.measure("float32", gpu, timer, 1 << 16) == 0
    else:
        with pytest.raises(RuntimeError, match=status):
            ceiling.measure("float32", gpu, timer, 1 << 16)
