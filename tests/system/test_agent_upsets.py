"""Seeded mixes of work and upsets, after which every attempt must be accounted for."""

from __future__ import annotations

import random

import pytest
from scripted import Scripted

TRACES = [
    "print(self.version)",
    "import time; time.sleep(0.02); print(self.version)",
    "reply['retire'] = True; print(self.version)",
    "os._exit(1)",
    "os.kill(os.getppid(), 9); import time; time.sleep(9)",
]
SCRIPTS = ["true", "sleep 0.02", "touch left; sleep 9 &", "kill -9 $PPID; sleep 9"]


@pytest.mark.parametrize("seed", range(2))
def test_nothing_is_lost_or_mislabelled(agent: Scripted, seed: int) -> None:
    choose = random.Random(seed).choice
    agent.start("0,1")
    versions: dict[bytes, str | None] = {}
    for step in range(200):
        slot, act = choose("01"), choose(range(40))
        offer = agent.offers("trace")[slot]
        if act == 0:
            (agent.folder / "next").write_text(f"2.{step}")
            (agent.folder / "next").replace(agent.folder / "version")
        elif act == 1:
            (agent.machine / f"power.{slot}").write_text(choose(["300", "700"]))
        elif act < 4 and versions:
            agent.order(forget=[versions.popitem()[0]])
        elif act < 6:
            agent.order(recall=list(versions)[-3:])
        elif act < 10 or "env" not in offer:
            agent.until(lambda: all(t in agent.reports or t in agent.returned for t in versions))
            agent.sync()
        elif act < 20:
            versions[agent.shell(choose(SCRIPTS), slot, timeout_s=choose([0.005, 60.0]))] = None
        else:
            token = agent.trace(choose(TRACES), slot, timeout_s=choose([0.005, 60.0, 60.0]))
            versions[token] = offer["env"]["pytorch_version"]

    agent.sync()  # orders that cross the signal would be covered only by `leaving`
    agent.stop()
    agent.until(lambda: agent.left)
    assert all((token in agent.reports) != (token in agent.returned) for token in versions)
    traced = [t for t in versions if versions[t] and agent.reports.get(t, {}).get("status") == "ok"]
    assert traced
    for token in traced:
        assert agent.reports[token]["output"].decode().strip() == versions[token]
