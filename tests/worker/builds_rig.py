"""Runs a script in a process that has entered a workspace, on a CPU that says it is a GPU."""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest
from harness import PATIENCE_S, PYTHONS, SOURCE, VARIABLES

CUDA = Path(os.getenv("KFLEET_TEST_CUDA", Path.home() / ".cache/kfleet/cuda"))

PRELUDE = """
import json, os, shutil, sys, time, traceback, types
sys.argv[0] = os.environ["STATE"] + "/worker.zip"
import torch
from kfleet_worker.errors import failure_reply
from kfleet_worker.sources import builds, compilers, own_code, request
from kfleet_worker.sources.expression import compile_expression

compilers.target = lambda: compilers.Target(*os.environ["TARGET"].split())
device = types.SimpleNamespace(is_gpu=True, arch=compilers.target().arch)
tools = {name: shutil.which(name) for name in ("nvcc", "hipcc")}
own_code.enter({"folder": os.environ["WORKSPACE"], **tools})

def job(expression, shape=(64,), **defines):
    inputs = [{"name": "X", "shape": shape}]
    pairs = [{"name": name, "value": value} for name, value in defines.items()]
    return request.parse({"expression": expression, "inputs": inputs, "defines": pairs}, 0, False)

def evaluate(expression, **values):
    try:
        return compile_expression(expression, tuple(values)).function(*values.values())
    except Exception as error:
        traceback.print_exc()
        return own_code.explain(error, failure_reply(error))["error"]

def say(*values):
    print(json.dumps(values[0] if len(values) == 1 else values), flush=True)
"""


def needs(path: str | Path) -> None:
    if not os.path.exists(path):
        pytest.skip(f"{path} is absent; scripts/test installs it")


class Host:
    """One agent's state folder. Each script gets a new process and a new workspace."""

    def __init__(self, folder: Path, python: str = PYTHONS["old"], **variables: str) -> None:
        needs(python)
        self.folder, self.log = folder, ""
        self._python, self._count = python, 0
        self.variables = {
            **VARIABLES,
            "PYTHONPATH": str(SOURCE),
            "STATE": str(folder),
            "TARGET": "cuda sm_90",
            **variables,
        }

    def start(self, files: dict[str, str], script: str) -> subprocess.Popen[str]:
        self._count += 1
        workspace = self.folder / f"job-{self._count}"
        for name, text in files.items():
            (workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace / name).write_text(text)
        return subprocess.Popen(
            [self._python, "-c", PRELUDE + script],
            env={**self.variables, "WORKSPACE": str(workspace)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process: subprocess.Popen[str]) -> list[Any]:
        """What the script said."""
        output, self.log = process.communicate(timeout=3 * PATIENCE_S)
        assert process.returncode == 0, output + self.log
        return [json.loads(line) for line in output.splitlines()]

    def run(self, files: dict[str, str], script: str) -> list[Any]:
        return self.finish(self.start(files, script))

    def wrap(self, name: str, command: str) -> None:
        """Makes a program in bin/ that counts its calls."""
        path = self.folder / "bin" / name
        path.parent.mkdir(exist_ok=True)
        count = f'[ "$1" = --version ] || echo "$*" >>{self.folder}/calls'
        path.write_text(f'#!/bin/bash\n{count}\nexec {command} "$@"\n')
        path.chmod(0o755)
        self.variables["PATH"] = f"{path.parent}:{VARIABLES['PATH']}"

    def calls(self) -> int:
        """Since the last look."""
        path = self.folder / "calls"
        count = len(path.read_text().splitlines()) if path.exists() else 0
        path.write_text("")
        return count
