"""The mode that runs under a profiler, here on the CPU."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path

from harness import PYTHONS, SOURCE, VARIABLES, Json, request, tensor

# The real entry point, with a line printed where a GPU would get its marking kernel.
MARKED = """
from kfleet_worker.timing import one_call
from kfleet_worker.process import parent
one_call._mark = lambda device: print("mark")
parent.main()
"""


def profile(release: str, place: Path, trace: Json, **more: object) -> tuple[Json, list[str]]:
    question, answer = place / "question.json", place / "answer.json"
    question.write_text(json.dumps({"trace": trace, "device": "cpu", **more}))
    command = [PYTHONS[release], "-B", "-c", MARKED, "profile", str(question), str(answer)]
    printed = subprocess.check_output(command, env=VARIABLES, cwd=SOURCE, text=True)
    return json.loads(answer.read_text()), printed.split()


def test_one_warmed_call_on_restored_inputs_is_marked(release: str, tmp_path: Path) -> None:
    expression = "X.add_(1), torch.sys.stdout.write(str(X.item()) + ' ')"
    trace = request(expression, tensor("X", [], "int32", low=4, high=4), warmup=2, l2="warm")
    answer, printed = profile(release, tmp_path, trace)
    assert answer == {"status": "ok", "flush_bytes": 0}
    assert printed == ["5"] * 6 + ["mark", "5", "mark"]


def test_the_cache_that_the_agent_names_is_flushed(release: str, tmp_path: Path) -> None:
    trace = request("X + 1", tensor("X", [2]))
    usual = profile(release, tmp_path, trace)[0]["flush_bytes"]
    assert profile(release, tmp_path, trace, cache_bytes=usual)[0]["flush_bytes"] == 2 * usual


def test_bad_input_is_told_as_by_a_trace(release: str, tmp_path: Path) -> None:
    answer, printed = profile(release, tmp_path, request("torch.matmull(X, X)", tensor("X", [2])))
    assert answer["bad_input"] and "did you mean 'matmul'" in answer["error"] and not printed


def test_own_code_is_tuned_before_the_marked_call(release: str, tmp_path: Path) -> None:
    (tmp_path / "mine.py").write_text(
        "words = ['tune']\nf = lambda x: print(*words) or words.clear()"
    )
    trace = request("mine.f(X)", tensor("X", [2]), l2="warm")
    answer, printed = profile(release, tmp_path, trace, folder=str(tmp_path))
    assert answer["status"] == "ok" and printed == ["tune", "mark", "mark"]
