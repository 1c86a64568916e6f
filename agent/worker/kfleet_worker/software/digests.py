"""Hashes of the software that no version names. A PyTorch as it was installed has none."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from pathlib import Path

from . import installers, libraries, packages, tuning

# An environment has no version of these, or only a file's name.
_NAMELESS = ("libblas.", "libcblas.", "libhipblaslt")


def _digest(paths: list[str]) -> str:
    hasher = hashlib.sha256()
    for path in paths:
        with contextlib.suppress(OSError):
            hasher.update(installers.hash_file(path))
    return hasher.hexdigest()[:12]


def _is_named_by_version(path: str) -> bool:
    name = os.path.basename(path)
    if not os.path.isfile(path):  # it is being replaced, which the agent will see
        return True
    if name.startswith("libhipblaslt") and Path(path).parts[-3:-1] != ("torch", "lib"):
        return False  # it has a package of its own
    intact = installers.is_intact(path)
    if intact is None:
        return installers.is_their_place(path) and not name.startswith(_NAMELESS)
    return intact


def _loose_modules() -> dict[str, str]:
    """Where PyTorch and what it imported are, if that is a source tree or on PYTHONPATH."""
    # PyTorch generates modules, in folders that it adds to the path.
    added = set(packages.search_path()) - set(packages.FIRST_PATH)
    origins = {name: packages.find(name) for name in {*packages.PYTORCH, *sys.modules}}
    return {
        name: origin
        for name, origin in sorted(origins.items())
        if origin and os.path.dirname(origin) not in added and packages.is_loose(origin)
    }


class Digests:
    """Made once PyTorch is imported. The agent replaces this Python if any of `watch` changes."""

    def __init__(self) -> None:
        self.watch: list[str] = []
        self._entries: list[str] = []
        self._cpu_entries: list[str] = []
        for name, origin in _loose_modules().items():
            self._entries.append(f"{name} {_digest(packages.files_in(origin, ('.py', '.so')))}")
            self.watch.append(f"{origin}/**/*.[ps][yo]" if os.path.isdir(origin) else origin)
        for name, paths in tuning.files().items():
            self._entries.append(
                f"{name} {_digest([f for path in paths for f in packages.files_in(path)])}"
            )
            self.watch += [f"{path}/**/*" if os.path.isdir(path) else path for path in paths]
        for path in libraries.loaded(libraries.computing()):
            real = os.path.realpath(path)
            if not _is_named_by_version(real):
                entries = self._cpu_entries if libraries.is_for_cpu(path) else self._entries
                entries.append(f"{os.path.basename(path)} {_digest([real])}")

    def entries(self, on_gpu: bool) -> list[str]:
        return sorted(self._entries + ([] if on_gpu else self._cpu_entries))
