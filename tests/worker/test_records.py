"""From a device's activity records to one call's time."""

from __future__ import annotations

import gzip
import json
import os
from pathlib import Path

import pytest
from harness import ROOT
from kfleet_worker.errors import MeasurementError
from kfleet_worker.timing import records, stats
from kfleet_worker.timing.records import Launch

SAMPLES = Path(os.getenv("KFLEET_SAMPLES", ROOT.parent / "shared" / "samples"))


def back_to_back(*launches: tuple[str, float]) -> list[Launch]:
    return [Launch(100.0 * at, time, name) for at, (name, time) in enumerate(launches)]


def test_ten_calls_of_two_launches() -> None:
    call = [("flush", 40.0), ("mark", 1.0), ("gemm", 5.0), ("gemm", 5.0), ("mark", 1.0)]
    launches = back_to_back(("fill", 9.0), ("mark", 1.0), *call * 10)
    timing = stats.Timing.of_calls(records.split_calls(reversed(launches), "mark", 10))
    (row,) = records.kernel_table(timing.launches)
    assert timing.times == [10.0] * 10
    assert (row["name"], row["duration_us"], row["launches"]) == ("gemm", 10.0, 2)


def test_flush_of_two_launches_is_not_taken_for_the_call() -> None:
    call = [("fill", 1.0), ("flush", 40.0), ("gemm", 5.0)]
    calls = records.split_at_flushes(back_to_back(*call * 3), "flush", 3)
    assert [[launch.name for launch in each] for each in calls] == [["gemm"]] * 3
    with pytest.raises(records.MarkerMismatch):
        records.split_at_flushes(back_to_back(*call, *call[1:], *call), "flush", 3)


def test_annotation_spans_are_not_kernels() -> None:
    path = SAMPLES / "public" / "traces" / "h100_bert_small.json.gz"
    if not path.exists():
        pytest.skip(f"{path} is absent")
    trace = json.loads(gzip.decompress(path.read_bytes()))
    launches = records.from_chrome_trace(trace["traceEvents"])
    kernels = [launch for launch in launches if launch.grid]
    assert len(kernels) == 60
    assert records.total_us(kernels) == pytest.approx(307.197, abs=0.001)


def test_profile_without_kernel_events_is_an_error() -> None:
    events = [{"ph": "X", "cat": "cpu_op", "name": "aten::mm", "ts": 0, "dur": 50}]
    with pytest.raises(MeasurementError, match="0 of 21 markers"):
        records.split_calls(records.from_chrome_trace(events), "mark", 10)


def test_copies_and_fills_count() -> None:
    events = [
        {"ph": "X", "cat": category, "name": category, "ts": 10 * at, "dur": 2}
        for at, category in enumerate(["Kernel", "gpu_memcpy", "gpu_memset", "gpu_user_annotation"])
    ]
    assert records.total_us(records.from_chrome_trace(events)) == 6


def test_dependent_launch_is_not_charged_for_waiting() -> None:
    same_stream = [Launch(0, 10, "gemm"), Launch(4, 8, "reduce")]
    two_streams = [Launch(0, 10, "gemm"), Launch(4, 8, "reduce", stream=2)]
    assert records.total_us(records.without_waiting(same_stream)) == 12
    assert records.total_us(records.without_waiting(two_streams)) == 18


def test_result_is_a_real_median_call() -> None:
    timing = stats.Timing.of_calls([[Launch(0, time, f"k{time}")] for time in (900, 4, 6, 5)])
    assert (timing.duration_us, timing.launches[0].name) == (5, "k5")


@pytest.mark.parametrize(
    "times, fixed, out_of_time, wanted",
    [
        ([], None, True, 10),
        ([50.0] * 9 + [500.0], None, False, 0),
        ([50.0, 60.0] * 5, None, False, 10),
        ([50.0] * 8 + [44.0] * 2, None, False, 10),
        ([50.0, 60.0] * 20, None, False, 40),
        ([50.0, 60.0] * 5, None, True, 0),
        ([50.0, 60.0] * 50, None, False, 0),
        ([50.0] * 100, 130, True, 30),
    ],
)
def test_stop_rule(times: list[float], fixed: int | None, out_of_time: bool, wanted: int) -> None:
    assert stats.runs_wanted(times, fixed, out_of_time) == wanted


def test_time_slices_of_another_process_show_in_a_train() -> None:
    alone = [Launch(102.0 * at, 100, "spin") for at in range(50)]
    shared = [Launch(102.0 * at + 2000 * (at // 20), 100, "spin") for at in range(50)]
    assert records.stolen_share(alone) == 0
    assert records.stolen_share(shared) == pytest.approx(4000 / (49 * 102 + 4000))
