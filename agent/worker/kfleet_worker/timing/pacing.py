"""Keeps a GPU idle for long enough that its power cap never has to act."""

from __future__ import annotations

import time

REST_RATIO = 2.0
_MAX_REST_US = 250_000  # longer than any power controller remembers
_BURST_US = 150  # shorter calls rest together, after their round
_ROUND_US = 3000  # and so do those of a round that is no longer than this
_CREDIT_S = 0.0005  # a shorter rest is put off: sleeping would overshoot it


def rest_us(busy_us: float, ratio: float = REST_RATIO) -> float:
    return min(busy_us * ratio, _MAX_REST_US)


def is_light(busy_us: float) -> bool:
    return busy_us <= _BURST_US


def rest_between_calls_us(busy_us: float, count: int) -> float:
    return 0.0 if is_light(busy_us) or count * busy_us <= _ROUND_US else rest_us(busy_us)


class Pacer:
    """Carries the rest that is still owed from one round to the next, and so across jobs."""

    def __init__(self) -> None:
        self._rested_at = 0.0

    def charge(self, started: float, busy_us: float, earlier_us: float) -> None:
        """For `busy_us` of work since `started`, and `earlier_us` before. Any idle time is rest."""
        owed_us = busy_us + rest_us(busy_us + earlier_us)
        self._rested_at = max(self._rested_at, started) + owed_us / 1e6

    def wait(self) -> None:
        remaining = self._rested_at - time.monotonic()
        if remaining > _CREDIT_S:
            time.sleep(remaining)
