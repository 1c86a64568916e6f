"""Software can change while a target's agents are away."""

from datetime import datetime, timezone

from fleet_rig import await_state, stop
from rig import MATMUL, records_of
from scripted import STAND_INS
from store_rig import set_times
from test_slurm import site, slurm  # noqa: F401
from wire import ScriptedAgent


def let_days_pass(fleet, days):
    stop(fleet.coordinator)
    set_times(fleet, "hosts", f"seen_at - {days * 86_400_000}")
    fleet.start_coordinator()


def days_since_seen(record):
    seen = datetime.strptime(record["env_seen_at"], "%Y-%m-%dT%H:%M:%S%z")
    return (datetime.now(timezone.utc) - seen).days


def test_a_result_of_an_absent_host_says_when_its_environment_was_last_seen(fleet):
    fleet.up(lease_seconds=600)
    with ScriptedAgent(fleet.key("a", "agent")) as agent:
        fleet.detach("trace", *MATMUL)
        agent.serve(1)
        assert fleet.json("lookup", *MATMUL)[0]["env_seen_at"] is None
        agent.update(leaving=True)
        await_state(fleet, "a", "offline")
    let_days_pass(fleet, 30)
    for command in "lookup", "trace":
        done = fleet(command, *MATMUL, "--json")
        (record,) = records_of(done.stdout)
        assert record["from_cache"] and days_since_seen(record) == 30
        assert f"last seen at {record['env_seen_at']}" in done.stderr


def test_slurm_is_asked_for_an_agent_when_the_last_was_seen_long_ago(site, fleet):  # noqa: F811
    python, version = fleet.folder / "python", fleet.folder / "version"
    python.write_text(f'#!/bin/sh\nexec /usr/bin/python3 "{STAND_INS}/python.py" "$@"\n')
    python.chmod(0o700)
    version.write_text("2.9")
    stack = {"python": str(python), "env": {"STAND_IN_TORCH": str(fleet.folder)}}
    settings = {"poll_seconds": 1, "idle_seconds": 1, "logs": str(fleet.folder)}
    fleet.up(targets={"cluster": {"slurm": settings, "stacks": {"s": stack}}})

    def trace(allocations):
        (record,) = fleet.json("trace", *MATMUL, "--timeout", 60)
        site.await_states(*["COMPLETED"] * allocations)
        return record["env"]["pytorch_version"], record["from_cache"]

    assert trace(1) == ("2.9", False)
    assert trace(1) == ("2.9", True)
    let_days_pass(fleet, 1)
    assert trace(2) == ("2.9", True)
    version.write_text("2.10")
    let_days_pass(fleet, 2)
    assert days_since_seen(fleet.json("lookup", *MATMUL)[0]) == 2
    assert trace(3) == ("2.10", False)
