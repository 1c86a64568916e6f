"""The executable on a real NVIDIA GPU. Speed is left to run-all."""

from __future__ import annotations

import shutil
import subprocess
from typing import Iterator

import behaviour
import compiling
import independence
import profiling
import pytest
from product import Kfleet


def _has_gpu() -> bool:
    if not shutil.which("nvidia-smi"):
        return False
    return "GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout


pytestmark = pytest.mark.skipif(not _has_gpu(), reason="there is no NVIDIA GPU")


@pytest.fixture(scope="module")
def kfleet() -> Iterator[Kfleet]:
    with Kfleet() as started:
        assert started.warm_up()["gpu_arch"].startswith("sm_")
        yield started


def test_behaviour(kfleet: Kfleet) -> None:
    assert behaviour.check(kfleet)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not on the PATH")
def test_compile_suite(kfleet: Kfleet) -> None:
    assert compiling.check(kfleet)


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
