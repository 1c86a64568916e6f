"""Reads a GPU's activity records through torch.profiler: slower, but on any GPU."""

from __future__ import annotations

import json
import os
import tempfile
from typing import Any

import torch

from ..linux import silenced
from .records import Launch, from_chrome_trace


class ProfilerRecorder:
    always_on = False

    def __init__(self) -> None:
        self._profile: Any = None

    def start(self) -> None:
        with silenced():
            self._profile = torch.profiler.profile(
                activities=[torch.profiler.ProfilerActivity.CUDA]
            )
            self._profile.start()

    def stop(self) -> list[Launch]:
        profile, self._profile = self._profile, None
        # Only the exported trace has grids and registers in every release.
        with silenced(), tempfile.TemporaryDirectory(prefix="kfleet-") as folder:
            profile.stop()
            path = os.path.join(folder, "trace.json")
            profile.export_chrome_trace(path)
            with open(path, encoding="utf-8", errors="replace") as file:
                return from_chrome_trace(json.load(file, strict=False)["traceEvents"])
