"""Tells whether another process is using the GPU.

Process ids mean nothing in a container, but another's time slices show in our own records.
"""

from __future__ import annotations

import time

from ..errors import MeasurementError
from .recorder import Recorder
from .records import stolen_share

# Longer than a time slice, so that a busy neighbour must interrupt it.
_TRAIN_KERNELS, _TRAIN_KERNEL_US = 50, 100.0
_BUSY_SHARE = 0.03
_RECENT_S = 0.02


class Neighbour:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._quiet_at = 0.0

    def was_busy(self) -> bool:
        """In a sweep, the look after one job also serves as the look before the next."""
        return time.monotonic() - self._quiet_at > _RECENT_S and self.is_busy()

    def is_busy(self) -> bool:
        launches = self._recorder.record(self._train)
        if len(launches) < _TRAIN_KERNELS:
            raise MeasurementError("the GPU's activity records are incomplete")
        busy = stolen_share(launches[-_TRAIN_KERNELS:]) > _BUSY_SHARE
        self._quiet_at = 0.0 if busy else time.monotonic()
        return busy

    def _train(self) -> None:
        for _ in range(_TRAIN_KERNELS):
            self._recorder.spin(_TRAIN_KERNEL_US)
