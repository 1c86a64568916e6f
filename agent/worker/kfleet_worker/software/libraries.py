"""The shared libraries that this process has loaded."""

from __future__ import annotations

import ctypes
import os
import re
from typing import Any

from ..linux import libc

_FOR_CPU = r"lib(c?blas|openblas\w*|blis|lapack|mkl_\w+|dnnl|sleef|[gi]?omp5?)[-.]"
_OTHERS = (
    r"lib(torch(_cpu|_cuda|_hip)?|cublas(Lt)?|cudnn\w*|cufft|cusolver|cusparse"
    r"|MIOpen|rocblas|hipblaslt|amdhip64)[-.]"
)


class _PhdrInfo(ctypes.Structure):
    _fields_ = (("address", ctypes.c_void_p), ("name", ctypes.c_char_p))


class _DlInfo(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


_Visitor = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.POINTER(_PhdrInfo), ctypes.c_size_t, ctypes.c_void_p
)


def computing() -> str:
    """A pattern for the names of the libraries that do an op's work, and of any preloaded ones."""
    preloaded = re.findall(r"[^ :]+", os.getenv("LD_PRELOAD", ""))
    return "|".join([_FOR_CPU, _OTHERS, *(re.escape(os.path.basename(p)) for p in preloaded)])


def is_for_cpu(path: str) -> bool:
    return bool(re.match(_FOR_CPU, os.path.basename(path)))


def search_path() -> list[str]:
    return [os.path.abspath(each) for each in os.getenv("LD_LIBRARY_PATH", "").split(":") if each]


def loaded(pattern: str) -> list[str]:
    """Paths whose file name starts with `pattern`, as the loader opened them: links unresolved."""
    paths: list[str] = []

    def visit(info: Any, _size: int, _data: int) -> int:
        paths.append(os.fsdecode(info.contents.name or b""))
        return 0

    libc.dl_iterate_phdr(_Visitor(visit), None)
    return [path for path in paths if re.match(pattern, os.path.basename(path))]


def open_loaded(pattern: str) -> ctypes.CDLL | None:
    paths = loaded(pattern)
    return ctypes.CDLL(paths[0]) if paths else None


def provider(symbol: str, user: ctypes.CDLL | None) -> str | None:
    """The path of the library in which `user` finds `symbol`. A preloaded one comes first."""
    function = getattr(libc, symbol, None) or getattr(user, symbol, None)
    info = _DlInfo()
    if function is None or not libc.dladdr(function, ctypes.byref(info)):
        return None
    return os.fsdecode(info.file)
