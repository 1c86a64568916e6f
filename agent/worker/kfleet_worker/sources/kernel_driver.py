"""Loads and launches compiled kernels, through CUDA's driver or HIP's runtime."""

from __future__ import annotations

import ctypes
import functools
import threading
from typing import Any, Sequence

import torch

from ..errors import JobError
from ..software import libraries
from . import compilers
from .kernel_arguments import Arguments

_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
_INVALID_CONTEXT = 201


class _Driver:
    def __init__(self) -> None:
        self.is_hip = compilers.target().backend == "rocm"
        library: Any = (
            libraries.open_loaded(r"libamdhip64[-.]")
            if self.is_hip
            else ctypes.CDLL("libcuda.so.1")
        )
        prefix = "hip" if self.is_hip else "cu"
        self.library = library
        self.load = library[f"{prefix}ModuleLoadData"]
        self.find = library[f"{prefix}ModuleGetFunction"]
        self.launch = library["hipModuleLaunchKernel" if self.is_hip else "cuLaunchKernel"]

    def check(self, status: int, action: str) -> None:
        if not status:
            return
        text = ctypes.c_char_p()
        if self.is_hip:
            self.library.hipGetErrorString.restype = ctypes.c_char_p
            text.value = self.library.hipGetErrorString(status)
        else:
            self.library.cuGetErrorString(status, ctypes.byref(text))
        raise JobError(f"cannot {action}: {text.value.decode() if text.value else status}")


_driver = functools.lru_cache(maxsize=None)(_Driver)


def _bind_context() -> None:
    """The driver uses the thread's context, which any call of the runtime's sets."""
    torch.cuda.current_stream().query()


def load(image: bytes, file: str) -> ctypes.c_void_p:
    _bind_context()
    module = ctypes.c_void_p()
    _driver().check(_driver().load(ctypes.byref(module), image), f"load {file}")
    return module


class Function:
    def __init__(self, module: ctypes.c_void_p, name: str, types: list[str]) -> None:
        self._name, self._driver = name, _driver()
        self._arguments = Arguments(name, types)
        self._lock = threading.Lock()
        self._shared_limit = 0
        self._handle = ctypes.c_void_p()
        status = self._driver.find(ctypes.byref(self._handle), module, name.encode())
        self._driver.check(status, f"load {name}")

    def _allow_shared(self, size: int) -> None:
        """Past 48 KiB, static and dynamic together, CUDA wants to be asked. HIP does not."""
        if not self._driver.is_hip:
            _bind_context()
            allow = self._driver.library.cuFuncSetAttribute
            status = allow(self._handle, _MAX_DYNAMIC_SHARED_SIZE_BYTES, size)
            self._driver.check(status, f"give {self._name} {size:,} bytes of shared memory")
        self._shared_limit = size

    def launch(self, sizes: tuple[int, ...], values: Sequence[Any]) -> None:
        """`sizes` are the grid's three, the block's three, and the bytes of shared memory."""
        if sizes[6] > self._shared_limit:
            self._allow_shared(sizes[6])
        stream = ctypes.c_void_p(torch._C._cuda_getCurrentRawStream(0))
        arguments, launch = self._arguments, self._driver.launch
        with self._lock:
            arguments.fill(values)
            status = launch(self._handle, *sizes, stream, arguments.pointers, None)
            if status == _INVALID_CONTEXT:  # A new thread, such as autograd's, has none yet.
                _bind_context()
                status = launch(self._handle, *sizes, stream, arguments.pointers, None)
        if status:
            shape = f"a grid of {sizes[:3]} and blocks of {sizes[3:6]}"
            self._driver.check(status, f"launch {self._name} with {shape}")
