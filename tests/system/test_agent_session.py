"""Delivery from the agent's side: sessions, the spool, and leaving."""

from __future__ import annotations

import resource
import subprocess

import pytest
from scripted import Scripted


def test_urgent_first_and_recall_spares_what_has_started(agent: Scripted) -> None:
    agent.start()
    running = agent.gated("gate")
    agent.await_file("gate.began")
    plain, recalled, urgent = agent.shell(":"), agent.shell(":"), agent.shell(":", urgent=True)
    agent.order(recall=[running, recalled])
    agent.await_return(recalled)
    (agent.folder / "gate").touch()
    agent.report(plain)
    assert agent.started == [running, urgent, plain]
    for wrong in ({"env": b"x" * 16}, {"stack": "other"}):
        agent.await_return(agent.shell(":", **wrong))


@pytest.mark.parametrize("trouble", ["gap", "reset"])
def test_a_new_session_restates_everything(agent: Scripted, trouble: str) -> None:
    agent.forgets = False
    agent.start()
    done, running, queued = agent.shell(":"), agent.gated("gate"), agent.shell(":")
    agent.report(done)
    agent.until(lambda: running in agent.started)
    agent.state, agent.reports, agent.started = {}, {}, []
    if trouble == "gap":
        agent.send("orders", {"seq": agent.seq + 2, "forget": [running]})
    else:
        agent.send("reset", {})
    agent.report(done)
    assert sorted(agent.hellos[-1]["held"]) == sorted([done, running, queued])
    assert agent.state and agent.started == [running]

    agent.send("orders", {"session": 1, "seq": agent.seq + 1, "forget": [running]})
    agent.sync()
    (agent.folder / "gate").touch()
    assert agent.report(running)["stdout"] == b"gate\n"
    agent.kill()


def test_it_works_through_a_silence_and_reconnects(agent: Scripted) -> None:
    agent.welcome["heartbeat_ms"] = 400
    agent.start()
    first = agent.shell("sleep 1.5")
    second = agent.gated("gate")
    (agent.folder / "gate").touch()
    agent.ignore_until((agent.folder / "gate.began").exists)
    assert {agent.report(token)["status"] for token in (first, second)} == {"ok"}
    assert agent.hellos[-1]["session"] > 1


def test_a_restart_reports_what_was_finished_and_what_was_running(agent: Scripted) -> None:
    agent.forgets = False
    agent.start()
    done, running, _ = agent.shell("echo kept"), agent.gated("gate"), agent.shell(":")
    agent.report(done)
    agent.await_file("gate.began")
    agent.kill()
    agent.reports, agent.forgets = {}, True
    agent.start()
    assert sorted(agent.hellos[-1]["held"]) == sorted([done, running])
    assert agent.report(done)["stdout"] == b"kept\n"
    assert agent.report(running)["status"] == "crashed" and agent.report(running)["interrupted"]
    agent.stop()
    assert "held" not in agent.start().hellos[-1]


def test_sigterm_gives_jobs_back(agent: Scripted) -> None:
    agent.start()
    tokens = [agent.gated("gate"), agent.shell(":")]
    agent.await_file("gate.began")
    agent.stop()
    agent.until(lambda: agent.left)
    assert agent.returned == tokens and not agent.reports


def test_a_full_disk_loses_nothing(agent: Scripted) -> None:
    agent.start()
    usual = resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (10, usual[1]))
    assert agent.report(agent.shell("echo delivered"))["stdout"] == b"delivered\n"
    assert "results wait in memory" in agent.state["problem"]
    agent.forgets = False
    token = agent.shell("echo kept")
    agent.report(token)

    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, usual)
    agent.until(lambda: "problem" not in agent.state)
    agent.kill()
    agent.reports, agent.forgets = {}, True
    assert agent.start().report(token)["stdout"] == b"kept\n"


def test_unacknowledged_results_are_sent_within_a_window(agent: Scripted) -> None:
    agent.forgets = False
    agent.start()
    tokens = [agent.shell("head -c 2000000 /dev/zero") for _ in range(8)]
    agent.until(lambda: tokens[-1] in agent.started)
    agent.sync()
    assert 1 < len(agent.reports) < 6
    agent.forgets = True
    agent.order(forget=list(agent.reports))
    assert all(agent.report(token)["status"] == "ok" for token in tokens)


@pytest.mark.parametrize("code", ["forbidden", "version", "busy"])
def test_a_refusal_ends_it_with_the_reason(agent: Scripted, code: str) -> None:
    agent.welcome["heartbeat_ms"] = 200
    agent.start()
    agent.refusal = {"code": code, "text": "the reason"}
    agent.send("reset", {})
    assert agent.stop(status=4).count("the reason") == (2 if code == "busy" else 1)
    assert (len(agent.hellos) > 2) == (code == "busy")


def test_a_passing_refusal_is_retried(agent: Scripted) -> None:
    agent.refusal = {"code": "limit", "text": "too many agents"}
    agent.launch().until(lambda: len(agent.hellos) > 2)
    agent.refusal = None
    agent.settle()
    assert agent.stop().count("too many agents") == 1


def test_one_agent_to_a_folder(agent: Scripted) -> None:
    agent.start()
    second = subprocess.run(
        agent.process.args, env=agent.variables, capture_output=True, text=True, timeout=30
    )
    assert second.returncode != 0 and "another agent is using" in second.stderr
