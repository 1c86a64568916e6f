"""A GPU whose every launch is known, and whose time passes only as it works or sleeps."""

from __future__ import annotations

import zlib
from types import SimpleNamespace
from typing import Any

import pytest
import torch
from kfleet_worker.timing.gpu_timer import GpuTimer
from kfleet_worker.timing.recorder import Recorder
from kfleet_worker.timing.records import Launch

FULL_MHZ = 2000


class Gpu:
    """Stands in for the source of records, the clock sensor and the device."""

    is_gpu, has_tf32, arch = True, False, "simulated"
    torch = torch.device("cpu")
    memory_bytes, always_on = 1 << 33, True

    def __init__(self) -> None:
        self.history: list[Launch] = []
        self.mhz = FULL_MHZ
        self.neighbour = False
        self.recording = True
        self.wall_s = 0.0
        self._now, self._read = 0.0, 0
        self._trailers: list[Launch] = []

    def launch(self, name: str, duration_us: float, stream: int = 0) -> None:
        self.history.append(Launch(self._now, duration_us, name, stream))
        self.wall_s += duration_us / 1e6
        self._now += duration_us + (2000 if self.neighbour and len(self.history) % 8 == 0 else 1)

    def spin(self, cycles: int) -> None:
        self.launch("spin", 1 + cycles / FULL_MHZ)
        if cycles > 1000 * FULL_MHZ:
            self.mhz = FULL_MHZ

    def trail(self, count: int) -> None:
        """The spare kernel that ends a window. It is left out of the history, as a test's noise."""
        self._trailers += [Launch(self._now, 1, "trailer")] * count

    def sleep(self, seconds: float) -> None:
        self.wall_s += seconds
        self._now += seconds * 1e6

    def start(self) -> None:
        """Always recording."""

    def stop(self) -> list[Launch]:
        new, self._read = self.history[self._read :], len(self.history)
        new, self._trailers = new + self._trailers, []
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

    def release_free_memory(self) -> None:
        """Nothing is cached."""

    def seed(self, name: str, salt: int = 0) -> None:
        torch.manual_seed(zlib.crc32(name.encode(), salt))

    def random_state(self) -> list[Any]:
        return [torch.get_rng_state()]


def install(monkeypatch: pytest.MonkeyPatch, simulated: Gpu | None = None) -> Gpu:
    simulated = simulated or Gpu()
    monkeypatch.setattr(torch.cuda, "_sleep", simulated.spin)
    monkeypatch.setattr("kfleet_worker.timing.recorder.ProfilerRecorder", lambda: simulated)
    monkeypatch.setattr(
        "kfleet_worker.timing.timer.Flusher.flush", lambda _: simulated.launch("flush", 40)
    )
    monkeypatch.setattr(Recorder, "_trail", lambda _, count=1: simulated.trail(count))
    now = {"monotonic": lambda: simulated.wall_s, "perf_counter": lambda: simulated.wall_s}
    timed = "gpu_rounds gpu_timer group neighbour pacing planning shared_window trace"
    for module in timed.split():
        clock = SimpleNamespace(sleep=simulated.sleep, **now)
        monkeypatch.setattr(f"kfleet_worker.timing.{module}.time", clock)
    return simulated


def timer_of(gpu: Gpu) -> GpuTimer:
    device: Any = gpu
    device.backend = "rocm"
    return GpuTimer(device, Recorder(device), gpu)
