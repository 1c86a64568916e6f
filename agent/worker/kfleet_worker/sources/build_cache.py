"""Keeps builds on disk, for every process of the agent.

An *entry* is a folder named by a key. It holds a folder for each *attempt*, and one *receipt*.

1. An entry is read, built or removed only under its flock, which ends with its holder.
2. The receipt is written last, and names the attempt that finished. Nothing else is ever used,
   so neither a killed builder nor a compiler that outlives it can spoil an entry.
3. The receipt lists all that the compiler read. If any of that differs now, it is built again.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, Iterator

from . import build_inputs

LIMIT_BYTES = 2 << 30
_TRIM_EVERY_S = 60
_STATE = Path(os.path.abspath(sys.argv[0])).parent


def folder(workspace: Path) -> Path:
    """A container may see the agent's state folder and be unable to write there."""
    with contextlib.suppress(OSError):
        (_STATE / "builds").mkdir(exist_ok=True)
    writable = os.access(_STATE / "builds", os.W_OK)
    return _STATE / "builds" if writable else workspace / ".kfleet/builds"


@contextlib.contextmanager
def _locked(entry: Path, flags: int = 0) -> Iterator[None]:
    while True:
        with contextlib.ExitStack() as stack:
            entry.mkdir(parents=True, exist_ok=True)
            try:
                fd = os.open(entry, os.O_RDONLY)
                stack.callback(os.close, fd)
                fcntl.flock(fd, fcntl.LOCK_EX | flags)
                if not os.path.samestat(os.fstat(fd), entry.stat()):
                    continue
            except FileNotFoundError:  # It was trimmed while this process waited.
                continue
            yield
            return


def _finished(entry: Path, workspace: Path) -> Path | None:
    try:
        attempt, read, inputs, outputs = json.loads((entry / "receipt").read_text())
        # After a power cut, a receipt may be on disk without the files that it vouches for.
        whole = _outputs(entry / attempt) == outputs
    except (OSError, ValueError):
        return None
    current = whole and build_inputs.fingerprint(workspace, read) == inputs
    return entry / str(attempt) if current else None


def _outputs(attempt: Path) -> str:
    return build_inputs.digest(build_inputs.contents(attempt, build_inputs.files_of(attempt)))


@contextlib.contextmanager
def built(workspace: Path, key: str, build: Callable[[Path], list[str]]) -> Iterator[Path]:
    """Gives the folder that `build` has filled, now or earlier. `build` returns what it read."""
    root = folder(workspace)
    entry = root / "kernels" / key
    with _locked(entry):
        os.utime(entry)
        attempt = _finished(entry, workspace)
        if attempt is None:
            trim(root)
            for old in entry.glob("*/"):
                shutil.rmtree(old, ignore_errors=True)
            attempt = Path(tempfile.mkdtemp(dir=entry))
            read = build_inputs.as_read(workspace, attempt, build(attempt))
            inputs = build_inputs.fingerprint(workspace, read)
            receipt = [attempt.name, read, inputs, _outputs(attempt)]
            (entry / "receipt").write_text(json.dumps(receipt))
        yield attempt


def trim(root: Path) -> None:
    """Removes the entries that were used longest ago, Triton's among them."""
    clock = root / "trimmed"
    with contextlib.suppress(OSError):
        if clock.exists() and 0 <= time.time() - clock.stat().st_mtime < _TRIM_EVERY_S:
            return
        clock.touch()
        trash, kept = root / ".trash", 0
        shutil.rmtree(trash, ignore_errors=True)
        entries = [*root.glob("kernels/*"), *root.glob("triton/*")]
        for entry in sorted(entries, key=os.path.getmtime, reverse=True):
            with contextlib.suppress(OSError):
                kept += sum(max(path.lstat().st_size, 4096) for path in (entry, *entry.rglob("*")))
                if kept > LIMIT_BYTES:
                    with _locked(entry, fcntl.LOCK_NB):
                        entry.rename(trash)  # Triton fails on an entry that is half gone.
                    shutil.rmtree(trash)
