"""Keeps a GPU idle for long enough that its power cap never has to act."""

from __future__ import annotations

import time

REST_RATIO = 2.0
_MAX_REST_US = 250_000  # longer than any power controller remembers
_BURST_US = 100  # shorter calls rest together, after their round


def rest_us(busy_us: float, ratio: float = REST_RATIO) -> float:
    return min(busy_us * ratio, _MAX_REST_US)


def rest_between_calls_us(busy_us: float) -> float:
    return rest_us(busy_us) if busy_us > _BURST_US else 0.0


class Pacer:
    """Carries the rest that is still owed from one round to the next, and so across jobs."""

    def __init__(self) -> None:
        self._rested_at = 0.0

    def owe(self, microseconds: float) -> None:
        self._rested_at = max(self._rested_at, time.monotonic() + microseconds / 1e6)

    def wait(self) -> None:
        remaining = self._rested_at - time.monotonic()
        if remaining > 0:
            time.sleep(remaining)
