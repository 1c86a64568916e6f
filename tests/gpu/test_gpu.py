"""The executable on a real NVIDIA GPU. Speed is left to run-all."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Iterator

import independence
import profiling
import pytest
import recovery
from product import Kfleet


def _has_gpu() -> bool:
    if not shutil.which("nvidia-smi"):
        return False
    return "GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout


pytestmark = pytest.mark.skipif(not _has_gpu(), reason="there is no NVIDIA GPU")
SQUARE = "2048,2048"


@pytest.fixture(scope="module")
def kfleet() -> Iterator[Kfleet]:
    with Kfleet() as started:
        assert started.warm_up()["gpu_arch"].startswith("sm_")
        yield started


def test_kernels_have_geometry_and_add_up(kfleet: Kfleet) -> None:
    record = kfleet.record("X.sin().sin().relu()", X=SQUARE)
    kernels = record["kernels"]
    assert sorted(kernel["launches"] for kernel in kernels) == [1, 2]
    assert all(kernel["grid"] and kernel["block"] and kernel["registers"] for kernel in kernels)
    total_us = sum(kernel["duration_us"] for kernel in kernels)
    assert total_us == pytest.approx(record["duration_us"], abs=0.01)


def test_copies_count(kfleet: Kfleet) -> None:
    assert kfleet.record("X.cpu()", X=SQUARE)["kernels"][0]["name"].startswith("Memcpy DtoH")


def test_restoring_an_input_does_not_count(kfleet: Kfleet) -> None:
    assert len(kfleet.record("X.add_(1)", X=SQUARE)["kernels"]) == 1


def test_only_a_view_may_launch_nothing(kfleet: Kfleet) -> None:
    assert "view_only" in kfleet.record("X.t()", X=SQUARE)["flags"]
    assert recovery.is_clear_error(kfleet.trace("X.numel()", X=SQUARE), "launched no kernel")


def test_next_job_works_after_a_device_assert(kfleet: Kfleet) -> None:
    assert recovery.is_clear_error(recovery.device_assert(kfleet), "device-side assert")
    assert kfleet.record("X + 1", X=SQUARE)["kernels"]


def test_next_job_works_after_running_out_of_memory(kfleet: Kfleet) -> None:
    assert recovery.is_clear_error(recovery.out_of_memory(kfleet), "out of memory")
    assert kfleet.record("X + 1", X=SQUARE)["kernels"]


def test_only_a_busy_neighbour_disturbs(kfleet: Kfleet) -> None:
    command = [sys.executable, str(Path(__file__).with_name("neighbour.py"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as neighbour:
        assert neighbour.stdin and neighbour.stdout
        for state in (b"idle\n", b"busy\n", b"idle\n"):
            neighbour.stdin.write(state)
            neighbour.stdin.flush()
            assert neighbour.stdout.readline() == state
            flags = kfleet.record("X @ X", X=SQUARE)["flags"]
            assert ("gpu_busy" in flags) == (state == b"busy\n")


@pytest.mark.skipif(not shutil.which("ncu"), reason="ncu is not on the PATH")
def test_accuracy(kfleet: Kfleet) -> None:
    pytest.importorskip("yaml")
    import accuracy

    assert accuracy.check(kfleet)


@pytest.mark.skipif(not (shutil.which("ncu") and shutil.which("nvcc")), reason="needs ncu and nvcc")
def test_profiling(kfleet: Kfleet) -> None:
    assert profiling.check(kfleet)


def test_independence(kfleet: Kfleet) -> None:
    assert independence.check(kfleet)
