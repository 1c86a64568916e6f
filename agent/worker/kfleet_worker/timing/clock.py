"""Knows a GPU's rested clock, waits for it, and notices when work pulls it down."""

from __future__ import annotations

from typing import Callable, Protocol

STEP_US = 2000
_TOLERANCE = 0.99
_PATIENCE_STEPS = 1000
_STABLE_STEPS = 150


class Sensor(Protocol):
    def clock_mhz(self) -> int | None: ...

    def max_clock_mhz(self) -> int | None: ...

    def held_down(self) -> bool:
        """By power or heat. Often true of a healthy GPU, so it matters only with a low clock."""


class ClockWatch:
    """Without a sensor it sees nothing wrong, and pacing alone guards the result."""

    def __init__(self, sensor: Sensor | None, idle_step: Callable[[], None]) -> None:
        """`idle_step` keeps the GPU awake for STEP_US while drawing next to no power."""
        self._sensor = sensor
        self._idle_step = idle_step
        self._rested = (sensor.max_clock_mhz() if sensor else None) or 0
        self.lowest: int | None = None

    def settle(self) -> bool:
        """Waits for the rested clock, up from idle or back from the cap. False if it never came."""
        previous, stable = None, 0
        for _ in range(_PATIENCE_STEPS):
            clock = self._sensor.clock_mhz() if self._sensor else None
            if self._sensor is None or clock is None:
                return True
            if clock >= self._rested * _TOLERANCE:
                self._rested = max(self._rested, clock)
                return True
            stable = stable + 1 if clock == previous and not self._sensor.held_down() else 0
            if stable == _STABLE_STEPS:  # locked there, or a card that never reaches its maximum
                self._rested = clock
                return True
            previous = clock
            self._idle_step()
        return False

    def reset(self) -> None:
        self.lowest = None

    def sample(self) -> None:
        self.note(self._sensor.clock_mhz() if self._sensor else None)

    def note(self, clock: int | None) -> None:
        if clock is not None:
            self.lowest = min(clock, self.lowest or clock)

    def dropped(self) -> bool:
        return self.lowest is not None and self.lowest < self._rested * _TOLERANCE
