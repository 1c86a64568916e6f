"""A quick digest of the software that this Python would load. Needs no PyTorch.

The agent cannot see into a container, so it runs a stack's wrapper script now and then to get this.
Files count by their content: paths, inodes and times may differ each time an image is mounted.
"""

from __future__ import annotations

import contextlib
import glob
import hashlib
import os
import re
import sys

from ..channel import Json
from . import libraries, packages, tuning

_SAMPLE_BYTES = 8192  # a library's build id is at its start, and its section table at its end
_SYSTEM = (
    "/usr/lib64",
    "/usr/lib/*-gnu",
    "/usr/local/lib",
    "/usr/local/cuda/lib64",
    "/opt/rocm/lib",
)


def _sample(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if path.endswith(".py"):
            return file.read()
        ends = (0, max(0, size - _SAMPLE_BYTES))
        return b"%d " % size + b"".join(os.pread(file.fileno(), _SAMPLE_BYTES, at) for at in ends)
    return b""


def _matches(folder: str, pattern: str) -> list[str]:
    return sorted(glob.glob(f"{glob.escape(folder)}/{pattern}"))


def describe() -> Json:
    files = [sys.executable, *(path for paths in tuning.files().values() for path in paths)]
    folders = [*libraries.search_path(), f"{sys.base_prefix}/lib"]
    folders += [folder for pattern in _SYSTEM for folder in glob.glob(pattern)]
    for origin in filter(None, map(packages.find, packages.PYTORCH)):
        files += [f"{origin}/__init__.py", f"{origin}/version.py"]
        files += packages.files_in(origin, (".py",)) if packages.is_loose(origin) else ()
        folders += [f"{origin}/lib", *_matches(os.path.dirname(origin), "nvidia/*/lib")]
    computing = re.compile(libraries.computing())
    for folder in folders:
        with contextlib.suppress(OSError):
            files += [
                f"{folder}/{name}" for name in sorted(os.listdir(folder)) if computing.match(name)
            ]
    hasher = hashlib.sha256()
    for folder in packages.installed(packages.search_path()):
        files += _matches(folder, "*.pth")
        hasher.update(
            repr([os.path.basename(path) for path in _matches(folder, "*-info")]).encode()
        )
    for path in (each for named in files for each in packages.files_in(named)):
        hasher.update(_sample(path))
    variables = [f"{name}={value}" for name, value in os.environ.items()]
    return {"view": hasher.hexdigest(), "variables": variables}
