"""Bytes that a judge makes, and that one other process may open."""

from __future__ import annotations

import ctypes
import weakref
from typing import Any

import torch

from ..device import Device
from ..linux import libc
from ..software import libraries

ROUND_BYTES = {True: 1 << 30, False: 1 << 27}  # on a GPU, and on a CPU
_ALIGNMENT = 512
_IPC_RMID = 0
_LAZY_PEER_ACCESS = 1
# To allocate, free, export, open and close. The two vendors' take the same arguments.
_CUDA = "cuMemAlloc_v2 cuMemFree_v2 cuIpcGetMemHandle cuIpcOpenMemHandle_v2 cuIpcCloseMemHandle"
_HIP = "hipMalloc hipFree hipIpcGetMemHandle hipIpcOpenMemHandle hipIpcCloseMemHandle"

libc.shmat.restype = ctypes.c_void_p


class NoIpc(Exception):
    """This GPU's memory cannot be shared here."""


class _Handle(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 64)]


class _OnDevice:
    def __init__(self, address: int | None, size: int) -> None:
        layout = {"shape": (size,), "typestr": "|u1", "version": 2}
        self.__cuda_array_interface__ = {**layout, "data": (address, False)}


def aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def _on_gpu(device: Device, size: int, name: str | None) -> tuple[Any, str]:
    """An allocation of its own, since a handle opens all of one and PyTorch's hold many tensors."""
    library = libraries.open_loaded(r"libcuda\." if device.backend == "cuda" else r"libamdhip64")
    names = (_CUDA if device.backend == "cuda" else _HIP).split()
    allocate, free, export, open_, close = (getattr(library, each) for each in names)
    address, handle = ctypes.c_void_p(), _Handle.from_buffer_copy(bytes.fromhex(name or "00" * 64))
    if name and open_(ctypes.byref(address), handle, _LAZY_PEER_ACCESS):
        raise NoIpc
    if not name and allocate(ctypes.byref(address), ctypes.c_size_t(size)):
        raise MemoryError
    owner = _OnDevice(address.value, size)  # The tensor keeps it.
    weakref.finalize(owner, close if name else free, address)
    if not name and export(ctypes.byref(handle), address):
        raise NoIpc
    return torch.as_tensor(owner, device=device.torch), bytes(handle).hex()


def _on_host(size: int, name: int | None) -> tuple[Any, int]:
    """Linux lets a segment be opened after its removal, so none can be left behind."""
    number = libc.shmget(0, ctypes.c_size_t(size), 0o600) if name is None else name
    address = libc.shmat(number, None, 0)
    libc.shmctl(number, _IPC_RMID, None)
    if address == ctypes.c_void_p(-1).value:
        raise MemoryError
    owner = (ctypes.c_ubyte * size).from_address(address)
    weakref.finalize(owner, libc.shmdt, ctypes.c_void_p(address))
    return torch.frombuffer(owner, dtype=torch.uint8), number


class SharedMemory:
    """`bytes` is on the device. The two processes take turns: `take`, work on it, and `give`."""

    use_ipc = True  # Without it, the bytes cross by way of the host's memory.

    def __init__(self, device: Device, size: int, name: str | int | None = None) -> None:
        self._device, self.size = device, size
        self._host: Any = None
        self.name: str | int
        if isinstance(name, str) or (name is None and device.is_gpu and self.use_ipc):
            self.bytes, self.name = _on_gpu(device, size, name)
        else:
            self.bytes, self.name = _on_host(size, name)
        if self.bytes.device != device.torch:
            self._host, self.bytes = self.bytes, torch.empty_like(self.bytes, device=device.torch)

    @property
    def is_staged(self) -> bool:
        return self._host is not None

    @property
    def is_worth_keeping(self) -> bool:
        """Making and opening one takes longer than a light job."""
        return self.size <= 2 * ROUND_BYTES[self._device.is_gpu]

    def take(self) -> None:
        if self.is_staged:
            self.bytes.copy_(self._host)

    def give(self) -> None:
        if self.is_staged:
            self._host.copy_(self.bytes)
        self._device.synchronize()


class Room:
    """The judge's memory for one side. It serves one workspace, since a candidate keeps it open."""

    def __init__(self, device: Device) -> None:
        self._device, self._workspace = device, None
        self.memory: SharedMemory | None = None

    def serve(self, workspace: Any) -> None:
        if workspace != self._workspace:
            self._workspace, self.memory = workspace, None

    def at_least(self, size: int) -> SharedMemory:
        if self.memory is None or self.memory.size < size:
            self.memory, most = None, ROUND_BYTES[self._device.is_gpu]
            size = max(size, min(max(2 * size, most // 8), most))
            try:
                self.memory = SharedMemory(self._device, size)
            except NoIpc:
                SharedMemory.use_ipc = False
                self.memory = SharedMemory(self._device, size)
            except MemoryError:
                self._device.release_free_memory()
                self.memory = SharedMemory(self._device, size)
        return self.memory

    def tidy(self) -> None:
        if self.memory and not self.memory.is_worth_keeping:
            self.memory = None
