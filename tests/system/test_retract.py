"""A retraction holds, whichever way its results come back; and an export keeps its order."""

import contextlib

import msgpack
import pytest
from fleet_rig import stop
from rig import Kfleet
from store_rig import set_times
from wire import ScriptedAgent


def relu(sizes):
    return ("torch.relu(X)", "--shape", "X=N", "--axis", f"N={sizes}")


def measure(fleet, agent, size, *flags, us=5.0):
    batch = fleet.detach("trace", *relu(size), "--on", f"host={agent.name}", *flags)
    agent.serve(1, result=msgpack.packb({"duration_us": us, "runs": 10}))
    return batch


def served(user):
    return [record["inputs"][0]["shape"][0] for record in user.json("results")]


@pytest.fixture
def agent(fleet):
    fleet.up(lease_seconds=600)
    with ScriptedAgent(fleet.key("a", "agent")) as made:
        yield made


@pytest.mark.parametrize("what", [("--gpu", "a:0"), ("--host", "a"), ("--since", "1h")])
def test_a_job_in_flight_is_retracted_and_a_later_one_is_not(fleet, agent, what):
    batch = fleet.detach("trace", *relu(1))
    (assignment,) = agent.assignments()
    agent.update(started=[assignment["token"]])
    agent.call("ping")
    fleet("drain", "a:0")
    assert "retracted 0 results" in fleet("cache", "retract", *what).stdout
    agent.update(reports=[agent.report(assignment)])
    assert fleet.json("wait", batch)[0]["flags"] == ["retracted"]
    fleet("lookup", *relu(1), status=3)
    fleet("resume", "a:0")
    measure(fleet, agent, 1, us=7.0)
    assert fleet.json("lookup", *relu(1))[0]["duration_us"] == 7


def test_an_earlier_export_does_not_bring_a_retracted_result_back(fleet, agent):
    measure(fleet, agent, 1)
    set_times(fleet, "results", "measured_at + 3600000")
    fleet("cache", "export", "e")
    assert "retracted 1 result" in fleet("cache", "retract", "--gpu", "GPU-a-0").stdout
    assert "imported 0 results" in fleet("cache", "import", "e").stdout
    set_times(fleet, "results", "1")
    assert "pruned 1 result" in fleet("cache", "prune", "--older-than", "0s").stdout
    assert "1 of them will not be served" in fleet("cache", "import", "e").stderr
    assert served(fleet) == []


def test_it_retracts_by_host_batch_and_time_and_refuses_a_slip(fleet, agent):
    batches = [measure(fleet, agent, size) for size in range(1, 5)]
    with ScriptedAgent(fleet.key("b", "agent")) as other:
        measure(fleet, other, 5)
    day = "strftime('%s', '2026-01-0' || id || ' 12:00') * 1000"
    set_times(fleet, "results", f"{day}")
    for flags, said in [
        (("--gpu", "GPU-typo"), "there is no GPU 'GPU-typo'"),
        (("--gpu", "a"), "use --host"),
        (("--gpu", "GPU-a-0", "--host", "b"), "on that host"),
        (("--host", "c"), "there is no host 'c'"),
        (("--batch", "nosuch"), "there is no batch"),
        (("--host", "a", "--since", ""), "--since is empty"),
        (("--since", "26-01-02"), "such as 2026-01-31"),
        (("--since", "1h", "--until", "2h"), "later than --until"),
        ((), "say what to retract"),
    ]:
        assert said in fleet("cache", "retract", *flags, status=2).stderr
    assert served(fleet) == [1, 2, 3, 4, 5]
    fleet("cache", "retract", "--since", "2026-01-02T12:00:00Z", "--until", "2026-01-02")
    assert served(fleet) == [1, 3, 4, 5]
    fleet("cache", "retract", "--batch", batches[2][:8])
    assert served(fleet) == [1, 4, 5]
    fleet("cache", "retract", "--host", "a", "--since", "2026-01-04")
    assert served(fleet) == [1, 5]

    command = fleet("revoke", "b").stdout.splitlines()[-1].split()
    assert "retracted 1 result" in fleet(*command[1:]).stdout
    assert served(fleet) == [1]


def test_a_restore_keeps_later_retractions_and_drains(fleet, agent):
    measure(fleet, agent, 1)
    fleet("backup", "b")
    fleet("drain", "a:0", "--reason", "slow")
    fleet("cache", "retract", "--gpu", "a:0")
    stop(fleet.coordinator)
    fleet.state.rename(fleet.folder / "aside")
    assert "a:0 stays drained" in fleet("restore", "b", fleet.state).stdout
    fleet.start_coordinator()
    assert served(fleet) == []
    assert fleet.host("a")["slots"][0]["reason"] == "slow, by admin"


def test_an_import_serves_the_last_result_although_the_clock_stepped_back(fleet, agent):
    measure(fleet, agent, 1, us=5.0)
    set_times(fleet, "results", "measured_at + 3600000")
    fleet("cache", "export", "early")
    measure(fleet, agent, 1, "--fresh", us=7.0)
    fleet("cache", "export", "late")
    for files in ["late", "late", "early"], ["early", "late"]:
        other = Kfleet(fleet.folder / files[0].upper())
        with contextlib.closing(other):
            for name in files:
                other("cache", "import", fleet.folder / name)
            assert [record["duration_us"] for record in other.json("results")] == [7]
            assert len(other.json("results", "--history")) == 2
