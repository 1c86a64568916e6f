"""Probes, fingerprints and workers, against a stand-in for PyTorch."""

from __future__ import annotations

import sys

from scripted import Scripted

PID = "print(os.getpid())"


def version(agent: Scripted) -> str:
    return str(agent.offers("trace")["cpu0"]["env"]["pytorch_version"])


def test_a_restart_imports_nothing_unless_files_changed(agent: Scripted) -> None:
    agent.start().stop()
    (agent.folder / "imports").unlink()
    assert version(agent.start()) == "2.1" and not (agent.folder / "imports").exists()
    agent.stop()
    (agent.folder / "version").write_text("2.2")
    assert version(agent.start()) == "2.2"


def test_a_result_measured_across_an_upgrade_is_not_reported(agent: Scripted) -> None:
    agent.start()
    tokens = [agent.trace("(FOLDER / 'version').write_text('2.2')"), agent.trace(), agent.trace()]
    for token in tokens:
        agent.await_return(token)
    agent.settle()
    assert version(agent) == "2.2"
    assert agent.report(agent.trace("print(self.version)"))["output"] == b"2.2\n"
    (agent.folder / "version").write_text("2.3")
    agent.sync()
    assert version(agent) == "2.3"


def test_an_upgrade_during_the_import_is_noticed(agent: Scripted) -> None:
    (agent.folder / "upgrade_during_import").write_text("2.2")
    assert version(agent.start()) == "2.2"


def test_a_problem_is_explained_and_clears(agent: Scripted) -> None:
    (agent.folder / "version").unlink()
    agent.start()
    assert "cannot load PyTorch" in agent.offers("trace")["cpu0"]["problem"]
    assert agent.report(agent.shell("true"))["status"] == "ok"
    (agent.folder / "version").write_text("2.1")
    agent.sync()
    assert version(agent) == "2.1"


def test_a_python_that_cannot_serve_is_named(agent: Scripted) -> None:
    bare = agent.folder / "bare"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o700)
    problems = {
        str(bare): "has no PyTorch; install it",
        "/bin/false": "/bin/false ended before it had imported PyTorch",
        "/no/python": "cannot run /no/python",
    }
    agent.welcome["stacks"] = [{"name": path, "python": path} for path in problems]
    offers = [offer for offer in agent.start().state["offers"] if offer["kind"] == "trace"]
    assert [offer["stack"] for offer in offers] == list(problems)
    for offer in offers:
        assert problems[offer["stack"]] in offer["problem"]


def test_the_environment_names_the_variables_that_matter(agent: Scripted) -> None:
    agent.variables.update(NVIDIA_TF32_OVERRIDE="0", TRITON_CACHE_DIR="/c")
    agent.stack["variables"].append("HF_TOKEN=hidden")
    variables = agent.start().offers("trace")["cpu0"]["env"]["variables"]
    assert variables == ["NVIDIA_TF32_OVERRIDE=0", f"STAND_IN_TORCH={agent.folder}"]
    assert agent.report(agent.trace("print(os.environ['HF_TOKEN'])"))["output"] == b"hidden\n"


def test_a_reloaded_stack_replaces_the_old(agent: Scripted) -> None:
    agent.start()
    running = agent.trace("(FOLDER / 'began').touch(); import time; time.sleep(60)")
    agent.await_file("began")
    agent.stack["variables"].append("OMP_NUM_THREADS=1")
    agent.send("reset", {})
    agent.await_return(running)
    agent.settle()
    assert agent.report(agent.trace("print(os.environ['OMP_NUM_THREADS'])"))["output"] == b"1\n"


def test_lent_stacks_are_bounded(agent: Scripted) -> None:
    agent.start()
    for number in range(20):
        stack = {"name": f"lent{number}", "callers": True}
        agent.order(checks=[{"id": number + 1, "stack": stack, "kinds": ["run"]}])
        agent.until(lambda: len(agent.checked) > number)  # noqa: B023
    lent = [offer["stack"] for offer in agent.state["offers"] if offer["stack"] != "s"]
    assert lent == [f"lent{number}" for number in range(4, 20)]


def test_a_worker_is_kept_until_it_is_unfit(agent: Scripted) -> None:
    agent.start()
    pids = [agent.report(agent.trace(PID))["output"]]
    assert agent.report(agent.trace(PID))["output"] == pids[0]
    endings = [
        ("reply['retire'] = True", "ok", ""),
        ("print('last words', flush=True); os.abort()", "crashed", "SIGABRT (Aborted): last words"),
        ("import time; time.sleep(60)", "timeout", "--timeout"),
        ("reply['status'] = 'nonsense'", "crashed", "the worker's answer"),
    ]
    for expression, status, error in endings:
        report = agent.report(
            agent.trace(expression, timeout_s=0.5 if status == "timeout" else 60.0)
        )
        assert report["status"] == status and error in report.get("error", "")
        pids.append(agent.report(agent.trace(PID))["output"])
    assert len(set(pids)) == len(pids)


def test_an_oversized_result_loses_only_its_calls(agent: Scripted) -> None:
    agent.start()
    report = agent.report(agent.trace("reply['result']['calls'] = [{'name': 'x' * 999}] * 3000"))
    assert report["status"] == "ok" and report["calls_incomplete"] and "calls" not in report


def test_a_ceiling_is_measured_once_for_an_environment(agent: Scripted) -> None:
    tensor = {"dtype": "float32", "shape": [8], "strides": [1]}
    made = [{**tensor, "storage": 1}]
    call = {"name": "aten::clone", "args": [{"name": "self", "tensors": [tensor]}], "outputs": made}
    result = {"inputs": [tensor], "outputs": made, "calls": [call]}
    copy = f"reply['result'].update({result}); reply['retire'] = True"
    measured = []
    for pytorch in ("2.1", None, "2.2"):
        if pytorch:
            (agent.folder / "version").write_text(pytorch)
        agent.start()
        for _ in range(2):
            report = agent.report(agent.trace(copy))
            assert report["ceilings"] == [{"unit": "memory", "value": 1.5}]
            measured.append(report.get("output") == b"ceiling memory\n")
        agent.stop()
    assert measured == [True, False, False, False, True, False]
