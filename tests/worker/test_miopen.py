"""MIOpen's tuning, with a CPU that says it is an AMD GPU. No real MIOpen runs."""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path

from harness import PYTHONS, SOURCE, VARIABLES, request, tensor

DRESSED = """
import sys
from kfleet_worker.timing import one_call
from kfleet_worker.process import parent
class Dressed(one_call.Device):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.backend = "rocm"
one_call.Device = Dressed
sys.argv = sys.argv[1:]
parent.main()
"""
# It does with the folder what MIOpen's search does.
TUNER = """
import os, pathlib
folder = pathlib.Path(os.environ["MIOPEN_USER_DB_PATH"])
print(*sorted(path.name for path in folder.iterdir()))
(folder / "found.ufdb.txt").touch()
def f(x):
    return x + 1
"""


def found_by_a_job(place: Path, **variables: str) -> list[str]:
    (place / "code").mkdir(exist_ok=True)
    (place / "code/tuner.py").write_text(TUNER)
    trace = request("tuner.f(X)", tensor("X", [2]))
    question, answer = place / "question.json", place / "answer.json"
    question.write_text(json.dumps({"trace": trace, "device": "cpu", "folder": f"{place}/code"}))
    words = [f"{place}/worker.zip", "profile", str(question), str(answer)]
    command = [next(iter(PYTHONS.values())), "-B", "-c", DRESSED, *words]
    printed = subprocess.check_output(command, env={**VARIABLES, **variables}, cwd=SOURCE)
    assert json.loads(answer.read_text())["status"] == "ok"
    return printed.decode().splitlines()[0].split()


def test_a_job_sees_its_stacks_tuning_and_no_earlier_jobs(tmp_path: Path) -> None:
    tuned = tmp_path / "tuned"
    tuned.mkdir()
    (tuned / "ours.udb").touch()
    assert found_by_a_job(tmp_path, MIOPEN_USER_DB_PATH=str(tuned)) == ["ours.udb"]
    assert os.listdir(tuned) == ["ours.udb"]
    assert found_by_a_job(tmp_path) == []
