"""Delivery from the agent's side: sessions, the spool, and leaving."""

from __future__ import annotations

import resource
import subprocess

import pytest
from agent_rig import Rig


def test_urgent_first_and_recall_spares_what_has_started(rig: Rig) -> None:
    rig.start()
    running = rig.gated("gate")
    rig.await_file("gate.began")
    plain, recalled, urgent = rig.shell(":"), rig.shell(":"), rig.shell(":", urgent=True)
    rig.order(recall=[running, recalled])
    rig.await_return(recalled)
    (rig.folder / "gate").touch()
    rig.report(plain)
    assert rig.started == [running, urgent, plain]
    for wrong in ({"env": b"x" * 16}, {"stack": "other"}):
        rig.await_return(rig.shell(":", **wrong))


@pytest.mark.parametrize("trouble", ["gap", "reset"])
def test_a_new_session_restates_everything(rig: Rig, trouble: str) -> None:
    rig.forgets = False
    rig.start()
    done, running, queued = rig.shell(":"), rig.gated("gate"), rig.shell(":")
    rig.report(done)
    rig.until(lambda: running in rig.started)
    rig.state, rig.reports, rig.started = {}, {}, []
    if trouble == "gap":
        rig.send("orders", {"seq": rig.seq + 2, "forget": [running]})
    else:
        rig.send("reset", {})
    rig.report(done)
    assert sorted(rig.hellos[-1]["held"]) == sorted([done, running, queued])
    assert rig.state and rig.started == [running]

    rig.send("orders", {"session": 1, "seq": rig.seq + 1, "forget": [running]})
    rig.sync()
    (rig.folder / "gate").touch()
    assert rig.report(running)["stdout"] == b"gate\n"
    rig.kill()


def test_it_works_through_a_silence_and_reconnects(rig: Rig) -> None:
    rig.welcome["heartbeat_ms"] = 100
    rig.start()
    first = rig.shell("sleep 1")
    second = rig.gated("gate")
    (rig.folder / "gate").touch()
    rig.ignore_until((rig.folder / "gate.began").exists)
    assert {rig.report(token)["status"] for token in (first, second)} == {"ok"}
    assert rig.hellos[-1]["session"] > 1


def test_a_restart_reports_what_was_finished_and_what_was_running(rig: Rig) -> None:
    rig.forgets = False
    rig.start()
    done, running, _ = rig.shell("echo kept"), rig.gated("gate"), rig.shell(":")
    rig.report(done)
    rig.await_file("gate.began")
    rig.kill()
    rig.reports, rig.forgets = {}, True
    rig.start()
    assert sorted(rig.hellos[-1]["held"]) == sorted([done, running])
    assert rig.report(done)["stdout"] == b"kept\n"
    assert rig.report(running)["status"] == "crashed" and rig.report(running)["interrupted"]
    rig.stop()
    assert "held" not in rig.start().hellos[-1]


def test_sigterm_gives_jobs_back(rig: Rig) -> None:
    rig.start()
    tokens = [rig.gated("gate"), rig.shell(":")]
    rig.await_file("gate.began")
    rig.stop()
    rig.until(lambda: rig.left)
    assert rig.returned == tokens and not rig.reports


def test_a_full_disk_loses_nothing(rig: Rig) -> None:
    rig.start()
    usual = resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, (10, usual[1]))
    assert rig.report(rig.shell("echo delivered"))["stdout"] == b"delivered\n"
    assert "results wait in memory" in rig.state["problem"]
    rig.forgets = False
    token = rig.shell("echo kept")
    rig.report(token)

    resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, usual)
    rig.until(lambda: "problem" not in rig.state)
    rig.kill()
    rig.reports, rig.forgets = {}, True
    assert rig.start().report(token)["stdout"] == b"kept\n"


def test_unacknowledged_results_are_sent_within_a_window(rig: Rig) -> None:
    rig.forgets = False
    rig.start()
    tokens = [rig.shell("head -c 2000000 /dev/zero") for _ in range(8)]
    rig.until(lambda: tokens[-1] in rig.started)
    rig.sync()
    assert 1 < len(rig.reports) < 6
    rig.forgets = True
    rig.order(forget=list(rig.reports))
    assert all(rig.report(token)["status"] == "ok" for token in tokens)


@pytest.mark.parametrize("code", ["forbidden", "version", "busy"])
def test_a_refusal_ends_it_with_the_reason(rig: Rig, code: str) -> None:
    rig.welcome["heartbeat_ms"] = 200
    rig.start()
    rig.refusal = {"code": code, "text": "the reason"}
    rig.send("reset", {})
    assert rig.stop(status=4).count("the reason") == (2 if code == "busy" else 1)
    assert (len(rig.hellos) > 2) == (code == "busy")


def test_a_passing_refusal_is_retried(rig: Rig) -> None:
    rig.refusal = {"code": "limit", "text": "too many agents"}
    rig.launch().until(lambda: len(rig.hellos) > 2)
    rig.refusal = None
    rig.settle()
    assert rig.stop().count("too many agents") == 1


def test_one_agent_to_a_folder(rig: Rig) -> None:
    rig.start()
    second = subprocess.run(
        rig.process.args, env=rig.variables, capture_output=True, text=True, timeout=30
    )
    assert second.returncode != 0 and "another agent is using" in second.stderr
