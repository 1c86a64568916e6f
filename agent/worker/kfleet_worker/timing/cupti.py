"""Reads an NVIDIA GPU's activity records straight from the CUPTI that PyTorch has loaded.

It stays on for the worker's life, which saves the profiler's start and stop for every window.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import mmap
import operator
import struct
from typing import Any, Iterator, Sequence

import torch

from ..errors import MeasurementError
from ..software import libraries
from .records import Launch

_VERSIONS = range(18, 140000)  # CUDA 11.8 to 13.x, whose records all begin as below
_KINDS = _MEMCPY, _MEMSET, _KERNEL, _PEER_MEMCPY = 1, 2, 10, 22
_ATTRIBUTE_ZEROED_BUFFERS = 5
_FLUSH_FORCED = 1
_BUFFER_BYTES = 4 << 20

# registers, start, end, stream, grid, block, static and dynamic shared memory, name
_KERNEL_RECORD = struct.Struct("=6xH8xQQ16xI3i3iii20xQ")
# direction, source and destination kinds (of a copy), start, end, stream
_TRANSFER_RECORD = struct.Struct("=4xBBB9xQQ8xI")

# Spelt as PyTorch's profiler spells them.
_DIRECTIONS = {1: "HtoD", 2: "DtoH", 8: "DtoD", 9: "HtoH", 10: "PtoP"}
_MEMORIES = {1: "Pageable", 2: "Pinned", 3: "Device", 4: "Array", 5: "Managed"}

_size_p = ctypes.POINTER(ctypes.c_size_t)
_Requested = ctypes.CFUNCTYPE(None, _size_p, _size_p, _size_p)
_Completed = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_uint32, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_size_t
)


@functools.lru_cache(maxsize=4096)
def _demangle(name: bytes) -> str:
    text = name.decode(errors="replace")
    return str(torch._C._demangle(text)) if text.startswith("_Z") else text


def _name_at(address: int) -> str:
    return _demangle(ctypes.string_at(address)) if address else "unnamed"


@functools.lru_cache(maxsize=None)
def _copy_name(direction: int, source: int, target: int) -> str:
    ends = " -> ".join(_MEMORIES.get(kind, "Unknown") for kind in (source, target))
    return f"Memcpy {_DIRECTIONS.get(direction, 'other')} ({ends})"


class CuptiRecorder:
    always_on = True

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._buffers: dict[int, mmap.mmap] = {}
        self._free: list[int] = []
        self._filled: list[tuple[int, int]] = []
        self._kernel_bytes = 0  # of its record, which differs between releases; 0 until seen
        self._origin = 0  # subtracted from timestamps, which are too large for a float
        self._callbacks = (_Requested(self._give_buffer), _Completed(self._take_back))

    def enable(self) -> bool:
        library = self._library
        # Otherwise CUPTI clears each whole buffer; we clear only the part that it used.
        size, yes = ctypes.c_size_t(1), ctypes.c_uint8(1)
        library.cuptiActivitySetAttribute(
            _ATTRIBUTE_ZEROED_BUFFERS, ctypes.byref(size), ctypes.byref(yes)
        )
        return library.cuptiActivityRegisterCallbacks(*self._callbacks) == 0 and self.resume()

    def pause(self) -> None:
        for kind in _KINDS:
            self._library.cuptiActivityDisable(kind)

    def resume(self) -> bool:
        return all(self._library.cuptiActivityEnable(kind) == 0 for kind in _KINDS)

    def disable(self) -> None:
        self.pause()
        self._library.cuptiActivityFlushAll(_FLUSH_FORCED)

    def start(self) -> None:
        """It is recording already."""

    def stop(self) -> list[Launch]:
        # On an idle device every record is complete. Forcing would slow the next launch by 0.2 ms.
        status = self._library.cuptiActivityFlushAll(0)
        dropped = ctypes.c_size_t()
        self._library.cuptiActivityGetNumDroppedRecords(None, 0, ctypes.byref(dropped))
        launches: list[Launch] = []
        while self._filled:
            address, used = self._filled.pop()
            self._parse(address, used, launches)
            ctypes.memset(address, 0, used)
            self._free.append(address)
        if status != 0 or dropped.value:
            raise MeasurementError(f"CUPTI lost {dropped.value} records (status {status})")
        return launches

    def _give_buffer(self, address: Any, size: Any, max_records: Any) -> None:
        try:
            address[0] = self._free.pop()
        except IndexError:
            buffer = mmap.mmap(-1, _BUFFER_BYTES, flags=mmap.MAP_PRIVATE)
            address[0] = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
            self._buffers[address[0]] = buffer
        size[0] = _BUFFER_BYTES
        max_records[0] = 0

    def _take_back(self, _context: int, _stream: int, address: int, _size: int, used: int) -> None:
        self._filled.append((address, used))

    def _parse(self, address: int, used: int, launches: list[Launch]) -> None:
        buffer, record = self._buffers[address], ctypes.c_size_t()
        kinds = memoryview(buffer)[:used].cast("I")
        arguments = (ctypes.c_void_p(address), ctypes.c_size_t(used), ctypes.byref(record))
        last_kernel, transfers = None, []
        kernels: list[int] = []
        while used and self._library.cuptiActivityGetNextRecord(*arguments) == 0:
            offset = record.value - address
            if last_kernel is not None and not self._kernel_bytes:
                self._kernel_bytes = offset - last_kernel
            kind, last_kernel = kinds[offset // 4], None
            if kind == _KERNEL:
                offsets = self._kernel_run(kinds, offset)
                kernels += offsets
                last_kernel = offsets[-1]
                record.value = address + last_kernel
            elif kind in (_MEMCPY, _MEMSET, _PEER_MEMCPY):
                *copy, start, end, stream = _TRANSFER_RECORD.unpack_from(buffer, offset)
                name = "Memset (Device)" if kind == _MEMSET else _copy_name(*copy)
                transfers.append((start, end, name, stream))
        if kernels:
            launches += self._kernels(buffer, kernels)
        if transfers:
            starts, ends, *rest = zip(*transfers)
            launches += map(Launch, *self._times(starts, ends), *rest)

    def _kernel_run(self, kinds: memoryview, offset: int) -> range:
        """The offsets of the kernels from here to the next record of another kind."""
        size = self._kernel_bytes
        if not size:
            return range(offset, offset + 1)
        count = len(list(itertools.takewhile(_KERNEL.__eq__, kinds[offset // 4 :: size // 4])))
        return range(offset, offset + count * size, size)

    def _kernels(self, buffer: mmap.mmap, offsets: list[int]) -> Iterator[Launch]:
        """A column at a time: a loop in Python would cost a third as much as the launches did."""
        rows = map(_KERNEL_RECORD.unpack_from, itertools.repeat(buffer), offsets)
        registers, starts, ends, streams, *sizes, static, dynamic, addresses = zip(*rows)
        # An address names a kernel only while its module is loaded.
        names = {each: _name_at(each) for each in set(addresses)}
        fields = zip(
            *self._times(starts, ends),
            map(names.__getitem__, addresses),
            streams,
            zip(*sizes[:3]),
            zip(*sizes[3:]),
            registers,
            map(operator.add, static, dynamic),
        )
        return map(tuple.__new__, itertools.repeat(Launch), fields)

    def _times(self, starts: Sequence[int], ends: Sequence[int]) -> tuple[list[float], list[float]]:
        """Starts and durations, in microseconds."""
        durations = [(end - start) / 1e3 for start, end in zip(starts, ends)]
        if min(starts) <= 0 or min(durations) < 0:
            raise MeasurementError("CUPTI has no time for a launch")
        origin = self._origin = self._origin or starts[0]
        return [(start - origin) / 1e3 for start in starts], durations


_opened: list[CuptiRecorder] = []  # CUPTI cannot be made to forget their callbacks


def open_recorder() -> CuptiRecorder | None:
    """None unless PyTorch has loaded a CUPTI whose records are known."""
    library = libraries.open_loaded(r"libcupti[-.]")
    version = ctypes.c_uint32()
    if library is None or library.cuptiGetVersion(ctypes.byref(version)) != 0:
        return None
    if version.value not in _VERSIONS:
        return None
    recorder = CuptiRecorder(library)
    _opened.append(recorder)
    if recorder.enable():
        return recorder
    recorder.disable()
    return None
