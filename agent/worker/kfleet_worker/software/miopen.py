"""Keeps one job's MIOpen tuning from later jobs."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

_VARIABLE = "MIOPEN_USER_DB_PATH"


def use_private_database() -> None:
    """MIOpen saves what cudnn_benchmark finds, and prefers it from then on in every process.

    So each process starts from an empty folder, or from a copy of the one that its stack names.
    The caller holds its GPU's lock, so no other process is using that GPU's folder.
    """
    gpu = os.environ.get("ROCR_VISIBLE_DEVICES", "gpu")
    folder = Path(sys.argv[0]).parent / "scratch" / f"miopen-{gpu}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if os.environ.get(_VARIABLE):
        for tuned in Path(os.environ[_VARIABLE]).expanduser().glob("*"):
            if tuned.is_file():
                shutil.copyfile(tuned, folder / tuned.name)
    os.environ[_VARIABLE] = str(folder)
