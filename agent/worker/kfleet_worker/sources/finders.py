"""Additions to Python's import system."""

from __future__ import annotations

import importlib.abc
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Sequence

from ..errors import BadInput
from . import compilers, kernel_files


def module_name(stem: str) -> str:
    name = "".join(each if f"_{each}".isidentifier() else "_" for each in stem)
    return name if name.isidentifier() else f"_{name}"


def file_for(name: str, folder: Path) -> Path | None:
    """Python comes first, so that k.py may build k.cu as an extension."""
    named = [path for path in folder.glob("*.*") if module_name(path.stem) == name]
    found = {path.suffix for path in named}
    order = [".py", ".cu", ".hip"]
    if {".cu", ".hip"} <= found and compilers.target().backend == "rocm":
        order.remove(".cu")
    for suffix in order:
        paths = sorted(path for path in named if path.suffix == suffix)
        if len(paths) > 1:
            raise BadInput(f"{paths[0].name} and {paths[1].name} are both {name}; rename one")
        if paths:
            return paths[0]
    return None


class WorkspaceFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """For kernel files, and for names that are no identifiers. It comes after Python's own."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for folder in sys.path if path is None else path:
            if f"{folder}/".startswith(f"{self._workspace}/"):
                if file := file_for(fullname.rpartition(".")[2], Path(folder)):
                    loader = None if file.suffix == ".py" else self
                    return importlib.util.spec_from_file_location(fullname, file, loader=loader)
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return kernel_files.module_of(self._workspace, Path(str(spec.origin)))

    def exec_module(self, module: ModuleType) -> None:
        """Nothing is compiled before a launch."""


class _Watcher(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, action: Callable[[Any], None]) -> None:
        self._name, self._action = name, action

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path) if fullname == self._name else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                self._action(module)

            vars(spec.loader)["exec_module"] = execute_and_act
        return spec


def after_import(name: str, action: Callable[[Any], None]) -> None:
    """Spares code that never uses the module the time that it takes to import."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, action))
