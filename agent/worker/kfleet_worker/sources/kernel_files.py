"""A .cu or .hip file as a module. It is compiled at its first launch with each set of macros."""

from __future__ import annotations

import ctypes
import functools
import operator
import re
import types
from pathlib import Path
from typing import Any, Callable

from ..errors import JobError, suggestion
from . import kernel_build, kernel_driver
from .kernel_build import Binary, Defines

defines: Defines = ()
tools: dict[str, str] = {}
files: dict[Path, KernelFile] = {}
launched: set[str] = set()


class KernelFile:
    def __init__(self, workspace: Path, path: Path) -> None:
        self._workspace, self._path = workspace, path
        self._loaded: dict[Defines, ctypes.c_void_p] = {}
        self.variants: dict[Defines, Binary | JobError] = {}
        self.module = types.ModuleType(path.stem)
        vars(self.module).update(__file__=str(path), __getattr__=self._kernel)

    def _kernel(self, name: str) -> Kernel:
        """Any name will do for now, since the macros decide which kernels there are."""
        if name.startswith("__"):
            raise AttributeError(name)
        kernel = vars(self.module)[name] = Kernel(self, name)
        return kernel

    def build(self, macros: Defines) -> Binary | JobError:
        if macros not in self.variants:
            try:
                found = kernel_build.build(self._workspace, self._path, macros, tools)
            except JobError as error:
                self.variants[macros] = error
            else:
                self.variants[macros] = found
        return self.variants[macros]

    def function(self, name: str) -> kernel_driver.Function:
        binary, file = self.build(defines), self._path.name
        if isinstance(binary, JobError):
            raise binary.with_traceback(None)
        if name not in binary.kernels:
            if any(re.search(rf"\b{name}[(<]", other) for other in binary.others):
                raise JobError(f'{file}: declare {name} as extern "C" __global__, with no template')
            listed = f"; it has {', '.join(binary.kernels) or 'none'}"
            hint = suggestion(name, binary.kernels) or listed
            raise JobError(f"{file} has no kernel '{name}'{hint}")
        if defines not in self._loaded:
            self._loaded[defines] = kernel_driver.load(binary.image, file)
        launched.add(name)
        return kernel_driver.Function(self._loaded[defines], name, binary.kernels[name])


def module_of(workspace: Path, path: Path) -> types.ModuleType:
    if path not in files:
        files[path] = KernelFile(workspace, path)
    return files[path].module


@functools.lru_cache(maxsize=1024)
def _sizes(grid: Any, block: Any, shared_bytes: Any = 0) -> tuple[int, ...]:
    sizes: list[Any] = []
    for part in (grid, block):
        given = part if isinstance(part, tuple) else (part,)
        if not 1 <= len(given) <= 3:
            raise TypeError
        sizes += (*given, 1, 1)[:3]
    whole = tuple(map(operator.index, (*sizes, shared_bytes)))
    if min(whole) < 0 or max(whole) >= 1 << 31:  # ctypes would drop the upper bits.
        raise TypeError
    return whole


class Kernel:
    def __init__(self, file: KernelFile, name: str) -> None:
        self._file, self._name = file, name
        self._functions: dict[Defines, kernel_driver.Function] = {}

    def __getitem__(self, shape: Any) -> Callable[..., None]:
        try:
            return functools.partial(self._launch, _sizes(*shape))
        except TypeError:
            raise JobError(
                f"{self._name} takes [grid, block] or [grid, block, shared_bytes], in whole numbers"
                f" or tuples of up to three, not {repr(shape)[:80]}"
            ) from None

    def __call__(self, *_: Any) -> None:
        raise JobError(f"a kernel needs its grid and block: {self._name}[grid, block](...)")

    def _launch(self, sizes: tuple[int, ...], *values: Any) -> None:
        function = self._functions.get(defines)
        if function is None:
            function = self._functions[defines] = self._file.function(self._name)
        function.launch(sizes, values)
