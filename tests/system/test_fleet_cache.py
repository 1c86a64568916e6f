"""Tending a fleet's cache, and the cost of a store that has grown."""

import subprocess

import pytest
from rig import Fleet
from scripted import STAND_INS
from wire import Peer, ScriptedAgent, run_item, submission

SWEEP = ("torch.relu(X)", "--shape", "X=N", "--axis", "N=1..6")


@pytest.fixture
def filled(fleet):
    """Six results, from two GPUs."""
    fleet.up(lease_seconds=600)
    with ScriptedAgent(fleet.key("a", "agent"), gpus=2) as agent:
        batch = fleet.detach("trace", *SWEEP)
        agent.serve(6)
        fleet.records = fleet.json("wait", batch)
        yield fleet


def servable(fleet):
    return sum(line["servable"] for line in fleet.json("cache stats"))


def test_an_export_carries_results_to_another_fleet(filled, tmp_path):
    assert "6 results and 1 batch" in filled("cache", "stats").stdout
    file = tmp_path / "results.kfleet"
    assert "exported 6" in filled("cache", "export", file).stderr
    whole = file.read_bytes()
    other = Fleet(tmp_path / "other")
    try:
        other.up(lease_seconds=600)
        for damaged in whole[:-1], whole[:99] + b"?" + whole[100:], whole + b"x", b"":
            file.write_bytes(damaged)
            assert str(file) in other("cache", "import", file, status=2).stderr
        assert servable(other) == 0
        file.write_bytes(whole)
        assert "imported 6 results; 0 already" in other("cache", "import", file).stdout
        assert "imported 0 results; 6 already" in other("cache", "import", file).stdout
        with ScriptedAgent(other.key("z", "agent")):
            found = other.json("trace", *SWEEP)
        assert [(record["from_cache"], record["host"]) for record in found] == [(True, "a")] * 6
    finally:
        other.close()


def test_retract_stops_serving_one_gpus_results(filled):
    faulty = sum(record["gpu_id"] == "GPU-a-1" for record in filled.records)
    assert 0 < faulty < 6
    assert f"retracted {faulty} result" in filled("cache", "retract", "--gpu", "a:1").stdout
    assert "retracted 0" in filled("cache", "retract", "--gpu", "GPU-a-1").stdout
    assert {record["gpu_id"] for record in filled.json("results")} == {"GPU-a-0"}
    assert filled.json("trace", *SWEEP, "--dry-run")[0]["new"] == faulty
    assert "no GPU a:7" in filled("cache", "retract", "--gpu", "a:7", status=2).stderr


def test_prune_removes_the_old_and_spares_unfinished_batches(filled):
    assert "pruned 0" in filled("cache", "prune", "--older-than", "90d").stdout
    assert "unit" in filled("cache", "prune", "--older-than", "90", status=2).stderr
    unfinished = filled.detach("trace", *SWEEP[:-1], "N=6,7")
    assert "pruned 6" in filled("cache", "prune", "--older-than", "0s").stdout
    assert servable(filled) == 0
    assert [line["batch"] for line in filled.json("batches")] == [unfinished]
    assert [record["duration_us"] for record in filled.json("results", unfinished)] == [5.0]
    filled("lookup", *SWEEP, status=3)


def test_the_twentieth_batch_of_5000_costs_the_store_what_the_first_did(fleet):
    counter, tally = fleet.folder / "steps.so", fleet.folder / "steps"
    source = STAND_INS / "sqlite_steps.c"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", counter, source], check=True)
    fleet.configure(lease_seconds=600)
    fleet.start_coordinator(env={**fleet.preloading(counter), "SQLITE_STEPS": tally})
    items, steps = [run_item("true")] * 1000, []
    with ScriptedAgent(fleet.key("a", "agent"), gpus=64) as agent:
        with Peer(fleet.state / "admin.yaml") as client:
            for _ in range(20):
                before = tally.stat().st_size
                batch = submission(items, total=5000)
                for offset in range(0, 5000, 1000):
                    client.call("submit", {**batch, "offset": offset})
                agent.serve(5000)
                assert client.call("watch", {"batch": batch["batch"]})["info"]["done"] == 5000
                steps.append(tally.stat().st_size - before)
    assert 0 < steps[-1] < 1.1 * steps[0], steps
