"""Batches of several chunks, whose records are shown while the later chunks are sent."""

import json
import signal

import pytest
from fleet_rig import finish
from rig import kill, records_of, until
from wire import ScriptedAgent

CHUNK = 500
TO_FILE = ("sh", "-c", 'exec "$@" >out', "sh")


def failing(points):
    """The arguments of a sweep whose points, but for the first, end as soon as they are taken."""
    return ("A + 1", "--shape", "A=1-M*M", "--axis", f"M=1..{points}")


@pytest.fixture
def agent(fleet):
    fleet.up(lease_seconds=600, targets={"default": {"hosts": "a b", "stacks": {"plain": {}}}})
    with ScriptedAgent(fleet.key("a", "agent")) as scripted:
        yield scripted


@pytest.fixture
def held(fleet, agent):
    """A sweep that has shown a record, and whose second chunk waits for host b's probe."""
    entry = {"trace": "A + 1", "shapes": {"A": "1-M*M"}, "axes": {"M": f"1..{CHUNK}"}}
    jobs = [{**entry, "targets": "host=a"}, {**entry, "targets": "host=b"}]
    (fleet.folder / "sweep.yaml").write_text(json.dumps({"jobs": jobs}))
    with ScriptedAgent(fleet.key("b", "agent")) as prober:
        offer = {"stack": "plain", "kind": "trace", "method": 1, "probing": True, "slots": [0]}
        prober.update(state={"slots": [{"name": "0"}], "offers": [offer], "first_stack": "plain"})
        prober.call("ping")
        client = fleet.start("sweep", "sweep.yaml", "--json", prefix=TO_FILE)
        next(line for line in client.stderr if "waiting: hosts are still finding out" in line)
        (line,) = fleet.json("batches")
        assert len(shown(fleet)) == line["done"] == CHUNK - 1
        yield client, line["batch"], prober


def shown(fleet):
    return records_of((fleet.folder / "out").read_text())


def test_a_reader_that_waits_does_not_hold_up_the_batch(fleet, agent):
    points = 3 * CHUNK + 1
    client = fleet.start("trace", "--json", *failing(points))
    until(lambda: [line for line in fleet.json("batches") if line["done"] == points - 1])
    agent.serve(1)
    records, _ = finish(client, status=1)
    assert [record["position"] for record in records] == [*range(1, points), 0]


def test_ctrl_c_cancels_a_batch_that_is_partly_sent(fleet, held):
    client, batch, _ = held
    client.send_signal(signal.SIGINT)
    assert f"cancelled batch {batch}" in finish(client, status=130)[1]
    until(lambda: fleet.batch(batch)["state"] == "cancelled")


def test_a_cancel_counts_the_jobs_that_were_never_sent(fleet, held):
    client, batch, _ = held
    fleet("cancel", batch)  # the status is that of the points' own faults
    assert f"cancelled with {CHUNK + 1} jobs left" in finish(client, status=2)[1]


def test_a_later_chunk_that_is_refused_fails_and_cancels_the_batch(fleet, held):
    client, batch, prober = held
    offer = {"stack": "plain", "kind": "trace", "method": 1, "problem": "it has no PyTorch"}
    prober.update(state={"slots": [{"name": "0"}], "offers": [offer], "first_stack": "plain"})
    said = finish(client, status=2)[1]
    assert f"batch {batch} was refused after {CHUNK} of its {2 * CHUNK} jobs" in said
    assert "it has no PyTorch" in said
    until(lambda: fleet.batch(batch)["state"] == "cancelled")


def test_a_coordinator_that_is_killed_part_way_loses_and_repeats_nothing(fleet, held):
    client, batch, _ = held
    kill(fleet.coordinator)
    fleet.start_coordinator()
    with ScriptedAgent(fleet.key("b", "agent")):
        until(lambda: len((fleet.folder / "out").read_text().splitlines()) == 2 * CHUNK - 2)
        fleet("cancel", batch)
        assert "cancelled with 2 jobs left" in finish(client, status=2)[1]
    assert sorted(record["position"] for record in shown(fleet)) == list(range(2 * CHUNK))
