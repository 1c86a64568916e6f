"""An NVIDIA GPU's clock, power limit and driver, read through NVML."""

from __future__ import annotations

import ctypes

_CLOCK_SM = 1
# The power cap, and slowdowns for heat or by the power brake. Not idleness, nor a set clock.
_HELD_DOWN = 0x04 | 0x08 | 0x20 | 0x40 | 0x80


class Nvml:
    def __init__(self, library: ctypes.CDLL, handle: ctypes.c_void_p) -> None:
        self._library = library
        self._handle = handle

    def _read(self, function: str, *arguments: int) -> int | None:
        value = ctypes.c_uint()
        status = getattr(self._library, function)(self._handle, *arguments, ctypes.byref(value))
        return value.value if status == 0 else None

    def clock_mhz(self) -> int | None:
        return self._read("nvmlDeviceGetClockInfo", _CLOCK_SM)

    def max_clock_mhz(self) -> int | None:
        return self._read("nvmlDeviceGetMaxClockInfo", _CLOCK_SM)

    def held_down(self) -> bool:
        reasons = ctypes.c_ulonglong()
        self._library.nvmlDeviceGetCurrentClocksThrottleReasons(self._handle, ctypes.byref(reasons))
        return bool(reasons.value & _HELD_DOWN)

    def power_limit_w(self) -> int | None:
        milliwatts = self._read("nvmlDeviceGetPowerManagementLimit")
        return round(milliwatts / 1000) if milliwatts else None

    def driver_version(self) -> str | None:
        text = ctypes.create_string_buffer(96)
        status = self._library.nvmlSystemGetDriverVersion(text, len(text))
        return text.value.decode() if status == 0 else None


def open_gpu(uuid: str | None) -> Nvml | None:
    """None where NVML is missing or does not know the GPU."""
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    handle, whole = ctypes.c_void_p(), ctypes.c_void_p()
    if not uuid or library.nvmlInit_v2() != 0:
        return None
    if library.nvmlDeviceGetHandleByUUID(uuid.encode(), ctypes.byref(handle)) != 0:
        return None
    if uuid.startswith("MIG-"):  # the clock belongs to the whole card
        library.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle, ctypes.byref(whole))
    return Nvml(library, whole if whole else handle)
