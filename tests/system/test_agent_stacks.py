"""Probes, fingerprints and workers, against a stand-in for PyTorch."""

from __future__ import annotations

import sys

from agent_rig import Rig

PID = "print(os.getpid())"


def version(rig: Rig) -> str:
    return str(rig.offers("trace")["cpu0"]["env"]["pytorch_version"])


def test_a_restart_imports_nothing_unless_files_changed(rig: Rig) -> None:
    rig.start().stop()
    (rig.folder / "imports").unlink()
    assert version(rig.start()) == "2.1" and not (rig.folder / "imports").exists()
    rig.stop()
    (rig.folder / "version").write_text("2.2")
    assert version(rig.start()) == "2.2"


def test_a_result_measured_across_an_upgrade_is_not_reported(rig: Rig) -> None:
    rig.start()
    tokens = [rig.trace("(FOLDER / 'version').write_text('2.2')"), rig.trace(), rig.trace()]
    for token in tokens:
        rig.await_return(token)
    rig.settle()
    assert version(rig) == "2.2"
    assert rig.report(rig.trace("print(self.version)"))["output"] == b"2.2\n"
    (rig.folder / "version").write_text("2.3")
    rig.sync()
    assert version(rig) == "2.3"


def test_an_upgrade_during_the_import_is_noticed(rig: Rig) -> None:
    (rig.folder / "upgrade_during_import").write_text("2.2")
    assert version(rig.start()) == "2.2"


def test_a_problem_is_explained_and_clears(rig: Rig) -> None:
    (rig.folder / "version").unlink()
    rig.start()
    assert "cannot load PyTorch" in rig.offers("trace")["cpu0"]["problem"]
    assert rig.report(rig.shell("true"))["status"] == "ok"
    (rig.folder / "version").write_text("2.1")
    rig.sync()
    assert version(rig) == "2.1"


def test_a_python_that_cannot_serve_is_named(rig: Rig) -> None:
    bare = rig.folder / "bare"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o700)
    problems = {
        str(bare): "has no PyTorch; install it",
        "/bin/false": "/bin/false ended before it had imported PyTorch",
        "/no/python": "cannot run /no/python",
    }
    rig.welcome["stacks"] = [{"name": path, "python": path} for path in problems]
    offers = [offer for offer in rig.start().state["offers"] if offer["kind"] == "trace"]
    assert [offer["stack"] for offer in offers] == list(problems)
    for offer in offers:
        assert problems[offer["stack"]] in offer["problem"]


def test_the_environment_names_the_variables_that_matter(rig: Rig) -> None:
    rig.variables.update(NVIDIA_TF32_OVERRIDE="0", TRITON_CACHE_DIR="/c")
    rig.stack["variables"].append("HF_TOKEN=hidden")
    variables = rig.start().offers("trace")["cpu0"]["env"]["variables"]
    assert variables == ["NVIDIA_TF32_OVERRIDE=0", f"STAND_IN_TORCH={rig.folder}"]
    assert rig.report(rig.trace("print(os.environ['HF_TOKEN'])"))["output"] == b"hidden\n"


def test_a_reloaded_stack_replaces_the_old(rig: Rig) -> None:
    rig.start()
    running = rig.trace("(FOLDER / 'began').touch(); import time; time.sleep(60)")
    rig.await_file("began")
    rig.stack["variables"].append("OMP_NUM_THREADS=1")
    rig.send("reset", {})
    rig.await_return(running)
    rig.settle()
    assert rig.report(rig.trace("print(os.environ['OMP_NUM_THREADS'])"))["output"] == b"1\n"


def test_lent_stacks_are_bounded(rig: Rig) -> None:
    rig.start()
    for number in range(20):
        stack = {"name": f"lent{number}", "callers": True}
        rig.order(checks=[{"id": number + 1, "stack": stack, "kinds": ["run"]}])
        rig.until(lambda: len(rig.checked) > number)  # noqa: B023
    lent = [offer["stack"] for offer in rig.state["offers"] if offer["stack"] != "s"]
    assert lent == [f"lent{number}" for number in range(4, 20)]


def test_a_worker_is_kept_until_it_is_unfit(rig: Rig) -> None:
    rig.start()
    pids = [rig.report(rig.trace(PID))["output"]]
    assert rig.report(rig.trace(PID))["output"] == pids[0]
    endings = [
        ("reply['retire'] = True", "ok", ""),
        ("print('last words', flush=True); os.abort()", "crashed", "SIGABRT (Aborted): last words"),
        ("import time; time.sleep(60)", "timeout", "--timeout"),
        ("reply['status'] = 'nonsense'", "crashed", "the worker's answer"),
    ]
    for expression, status, error in endings:
        report = rig.report(rig.trace(expression, timeout_s=0.5 if status == "timeout" else 60.0))
        assert report["status"] == status and error in report.get("error", "")
        pids.append(rig.report(rig.trace(PID))["output"])
    assert len(set(pids)) == len(pids)


def test_an_oversized_result_loses_only_its_calls(rig: Rig) -> None:
    rig.start()
    report = rig.report(rig.trace("reply['result']['calls'] = [{'name': 'x' * 999}] * 3000"))
    assert report["status"] == "ok" and report["calls_incomplete"] and "calls" not in report


def test_a_ceiling_is_measured_once_for_an_environment(rig: Rig) -> None:
    tensor = {"dtype": "float32", "shape": [8], "strides": [1]}
    made = [{**tensor, "storage": 1}]
    call = {"name": "aten::clone", "args": [{"name": "self", "tensors": [tensor]}], "outputs": made}
    result = {"inputs": [tensor], "outputs": made, "calls": [call]}
    copy = f"reply['result'].update({result}); reply['retire'] = True"
    measured = []
    for pytorch in ("2.1", None, "2.2"):
        if pytorch:
            (rig.folder / "version").write_text(pytorch)
        rig.start()
        for _ in range(2):
            report = rig.report(rig.trace(copy))
            assert report["ceilings"] == [{"unit": "memory", "value": 1.5}]
            measured.append(report.get("output") == b"ceiling memory\n")
        rig.stop()
    assert measured == [True, False, False, False, True, False]
