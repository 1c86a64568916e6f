"""Tells one compiler from another, and reads what they say."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import subprocess
from typing import NamedTuple

import torch

from ..errors import JobError

_STEERING = re.compile(
    r"(NVCC|HIPCC|HIP_CLANG|PTXAS|CUDNN|GCC)_\w+|C(XX|C|PATH)|\w*(_INCLUDE_PATH|FLAGS)"
    r"|(LIBRARY|COMPILER|HIP|ROCM)_PATH|PYTORCH_(NVCC|ROCM_ARCH)|TORCH_CUDA_ARCH_LIST"
)
_ERRORS = (
    r"^(?:ptxas )?(?P<file>\S[^:(\n]*)(?:\(|:|, line )(?P<line>\d+)(?:\)|:\d+)?[:;] "
    r"(?P<text>(?:fatal |catastrophic )?error\b.*)",
    r"^(?P<text>(?:\S+ +(?:fatal +|error +): |\S+: (?:fatal )?error: (?!ld returned)"
    r"|\S*\bld: (?!warning)|\S+: \d+: .*not found).*)",
)


class CompileError(JobError, RuntimeError):
    """The user's source does not build. PyTorch's callers expect a RuntimeError."""


class Target(NamedTuple):
    backend: str
    arch: str


class Complaint(NamedTuple):
    file: str  # empty if the compiler names none
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.text}" if self.file else self.text


@functools.lru_cache(maxsize=None)
def target() -> Target:
    if not torch.cuda.is_available():
        return Target("cpu", "cpu")
    found = torch.cuda.get_device_properties(0)
    if getattr(torch.version, "hip", None):
        return Target("rocm", found.gcnArchName.partition(":")[0])
    return Target("cuda", f"sm_{found.major}{found.minor}")


def stamp(path: str) -> str:
    """Changes whenever the file does."""
    try:
        found = os.stat(path)
    except OSError:
        return f"{path} is absent"
    return f"{path} {found.st_ino} {found.st_size} {found.st_mtime_ns}"


@functools.lru_cache(maxsize=None)
def _version(path: str, _stamp: str) -> str:
    with contextlib.suppress(OSError):
        return subprocess.run([path, "--version"], capture_output=True).stdout.decode("latin-1")
    return ""


def identity(*programs: str) -> str:
    """With the variables that steer them. The version tells what a wrapper script runs."""
    parts = [
        f"{name}={os.environ[name]}" for name in sorted(filter(_STEERING.fullmatch, os.environ))
    ]
    for path in filter(None, map(shutil.which, programs)):
        parts += [stamp(path), _version(path, stamp(path))]
        folder = os.path.dirname(os.path.realpath(path))
        parts += [stamp(f"{folder}/{stage}") for stage in ("ptxas", "../nvvm/bin/cicc")]
    return "\n".join(parts)


def first_complaint(output: str) -> Complaint:
    output = re.sub(r"\x1b\[[\d;]*[mK]", "", output)
    for pattern in _ERRORS:
        if match := re.search(pattern, output, re.MULTILINE):
            found = match.groupdict()
            text = " ".join(found["text"].split())
            return Complaint(found.get("file", ""), int(found.get("line", 0)), text)
    return Complaint("", 0, output.strip().rpartition("\n")[2] or "the compiler failed silently")


def demangle(name: str) -> str:
    # A plain name such as `f` would be read as a type.
    return str(torch._C._demangle(name)) if name.startswith("_Z") else name
