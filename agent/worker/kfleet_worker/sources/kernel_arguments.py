"""Turns Python's values into a kernel's arguments, by the C++ types of its parameters."""

from __future__ import annotations

import ctypes
import operator
import re
import struct
from typing import Any, Callable, Sequence

import torch

from ..errors import JobError

_Converter = Callable[[Any], Any]

_SLOT_BYTES = 8
_INTEGERS = {
    "bool": "B",
    "char": "b",
    "signed char": "b",
    "unsigned char": "B",
    "short": "h",
    "unsigned short": "H",
    "int": "i",
    "unsigned int": "I",
    "long": "q",
    "unsigned long": "Q",
    "long long": "q",
    "unsigned long long": "Q",
}
_REALS = {
    "double": torch.float64,
    "float": torch.float32,
    "__half": torch.float16,
    "half": torch.float16,
    "__nv_bfloat16": torch.bfloat16,
    "__hip_bfloat16": torch.bfloat16,
    "hip_bfloat16": torch.bfloat16,
}
_REAL_CODES = {torch.float64: "d", torch.float32: "f", torch.float16: "e"}


def _real(value: Any) -> float:
    if type(value) is not float and isinstance(value, (torch.Tensor, str)):
        raise TypeError
    return float(value)


def _bfloat16(value: Any) -> int:
    """The upper half of a float, rounded to the nearest even."""
    bits: int = struct.unpack("=I", struct.pack("=f", _real(value)))[0]
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16


def _integer(value: Any) -> int:
    if type(value) is not int and isinstance(value, torch.Tensor):
        raise TypeError
    return operator.index(value)


def _pointer_to(element: str) -> _Converter:
    """Other mixtures are let through: kernels read tensors as bytes, words and vectors."""
    refused = set(_REALS.values()) - {_REALS[element]} if element in _REALS else set()

    def address(value: Any) -> Any:
        if value is None:
            return 0
        if not value.is_cuda or value.dtype in refused:
            raise TypeError
        return value.data_ptr()

    return address


def _form(kind: str) -> tuple[str, _Converter] | None:
    if pointer := re.fullmatch(r"(.*?)( const| volatile)*\*|.*\(\*\).*", kind):
        return "Q", _pointer_to(pointer[1])
    if kind in _INTEGERS:
        return _INTEGERS[kind], (lambda value: _integer(value) != 0) if kind == "bool" else _integer
    if kind in _REALS:
        code = _REAL_CODES.get(_REALS[kind])
        return (code, _real) if code else ("H", _bfloat16)
    return None


def _describe(value: Any) -> str:
    if not isinstance(value, torch.Tensor):
        return repr(value)[:40]
    return f"a tensor of {str(value.dtype)[6:]}" if value.is_cuda else "a tensor on the CPU"


class Arguments:
    """The array of pointers that a launch takes, and the memory that they point to."""

    def __init__(self, kernel: str, types: list[str]) -> None:
        self._kernel, self._types = kernel, types
        self._codes: list[str] = []
        self._converters: list[_Converter] = []
        for kind in types:
            form = _form(kind)
            if form is None:
                raise JobError(f"{kernel} takes a {kind}; only numbers and pointers can be passed")
            self._codes.append(f"{form[0]}{_SLOT_BYTES - struct.calcsize(f'={form[0]}')}x")
            self._converters.append(form[1])
        self._pack = struct.Struct("=" + "".join(self._codes)).pack_into
        self._slots = (ctypes.c_uint64 * len(types))()
        start = ctypes.addressof(self._slots)
        addresses = range(start, start + _SLOT_BYTES * len(types), _SLOT_BYTES)
        self.pointers = (ctypes.c_void_p * len(types))(*addresses)

    def fill(self, values: Sequence[Any]) -> None:
        if len(values) != len(self._types):
            wanted = f"{len(self._types)} arguments ({', '.join(self._types)})"
            raise JobError(f"{self._kernel} takes {wanted}, not {len(values)}")
        try:
            self._pack(self._slots, 0, *[to(each) for to, each in zip(self._converters, values)])
        except Exception:
            for at, value in enumerate(values):
                self._check(at, value)
            raise

    def _check(self, at: int, value: Any) -> None:
        try:
            struct.pack(f"={self._codes[at]}", self._converters[at](value))
        except Exception:
            raise JobError(
                f"argument {at + 1} of {self._kernel} has the type {self._types[at]},"
                f" and cannot be {_describe(value)}"
            ) from None
