"""Delivery when the network, the disk or a clock fails."""

import datetime
import glob
import os

import pytest
from fleet_rig import (
    SHORT_LEASE,
    Gate,
    Namespace,
    await_log,
    await_state,
    fill_disk,
    finish,
    outcomes,
    start_on_small_disk,
    stop,
)
from rig import kill, until


def test_a_partition_longer_than_the_lease_delivers_once(fleet):
    with Namespace("net") as here, Namespace("net", here) as there:
        here.sh(
            f"ip link set lo up; ip link add name near type veth peer name far netns {there.pid};"
            "ip address add 10.0.0.1/24 dev near; ip link set near up"
        )
        there.sh("ip address add 10.0.0.2/24 dev far; ip link set far up")
        admin = fleet.state / "admin.yaml"
        admin.write_text(admin.read_text().replace("127.0.0.1", "10.0.0.1"))
        fleet.address = fleet.address.replace("127.0.0.1", "10.0.0.1")
        fleet.prefix = here.prefix
        fleet.up(lease_seconds=SHORT_LEASE)
        fleet.start_agent("a", prefix=there.prefix)
        gate = Gate(fleet)
        client = fleet.start("run", "--json", *gate.job())
        gate.await_starts(1)

        there.sh("ip link set far down")
        await_state(fleet, "a", "offline")
        assert "no agent that can run it is connected" in fleet.status("waiting")[0]["reason"]
        gate.open()
        await_log(fleet.folder / "a.log", "trying again")
        there.sh("ip link set far up")
        assert outcomes(finish(client)[0]) == [("ok", "a")]
        assert gate.starts() == ["job"]


def test_a_full_disk_loses_nothing_and_mends_when_space_returns(fleet):
    fleet.configure(lease_seconds=SHORT_LEASE)
    with Namespace("mount") as inside:
        start_on_small_disk(fleet, inside)
        fleet.start_agent("a", slots=2)
        gate = Gate(fleet)
        client = fleet.start("run", "--json", "--repeat", 2, *gate.job("{repeat}"))
        gate.await_starts(2)

        fill_disk(fleet, inside)
        gate.open()
        await_log(fleet.log, "is full")
        for command in ("status",), ("run", "--", "true"):
            assert "is full; free some space" in fleet(*command, status=1).stderr
        assert "is full" in str(fleet.json("doctor", status=1))
        assert [batch["state"] for batch in fleet.json("batches")] == ["running"]

        inside.sh(f"rm {fleet.state}/filler")
        assert outcomes(finish(client)[0]) == [("ok", "a")] * 2
        assert sorted(gate.starts()) == ["1", "2"] and len(fleet.json("batches")) == 1
        assert fleet.coordinator.poll() is None


def cut(path):
    os.truncate(path, path.stat().st_size * 2 // 3)


def zero(path):
    size = path.stat().st_size
    cut(path)
    os.truncate(path, size)


def refusal(fleet):
    return fleet("coordinator", "--config", fleet.state / "fleet.yaml", status=1).stderr


@pytest.mark.parametrize("damage", [cut, zero])
def test_a_damaged_store_is_refused_untouched(fleet, damage):
    fleet.up()
    fleet.detach("run", "--repeat", 2000, "--", "true")
    stop(fleet.coordinator)
    (store,) = fleet.state.glob("*.db")
    damage(store)
    before = store.read_bytes()
    assert f"{store} is damaged" in refusal(fleet)
    assert store.read_bytes() == before


def test_an_emptied_store_is_refused_until_an_admin_is_enrolled(fleet):
    (store,) = fleet.state.glob("*.db")
    os.truncate(store, 0)
    assert "holds no keys" in refusal(fleet)
    fleet("enrol", "admin", "--role", "admin", "-o", fleet.state / "admin.yaml")
    fleet.start_coordinator()
    assert [key["name"] for key in fleet.json("keys")] == ["admin"]


@pytest.mark.parametrize("damage", [cut, zero])
def test_a_damaged_log_gives_back_whole_batches(fleet, damage):
    fleet.key("a", "agent")
    fleet.up()
    sent = [fleet.detach("run", "--repeat", 3, "--", "true") for _ in range(6)]
    kill(fleet.coordinator)
    damage(*fleet.state.glob("*.db-wal"))
    fleet.start_coordinator()
    fleet.start_agent("a")
    kept = [line["batch"] for line in fleet.json("batches")]
    assert 0 < len(kept) < len(sent) and kept == sent[: len(kept)]
    assert outcomes(fleet.json("wait", kept[-1])) == [("ok", "a")] * 3


def test_an_agents_clock_decides_nothing(fleet):
    fleet.up()
    offset = fleet.folder / "offset"
    offset.write_text("+1d")
    (library,) = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")
    fake = {
        **fleet.preloading(library),
        "FAKETIME_TIMESTAMP_FILE": offset,
        "FAKETIME_NO_CACHE": 1,
        "FAKETIME_DONT_FAKE_MONOTONIC": 1,
        "NO_FAKE_STAT": 1,
    }
    began = stamp()
    fleet.start_agent("a", env=fake)
    gate = Gate(fleet)
    client = fleet.start("run", "--json", "--timeout", 600, *gate.job())
    gate.await_starts(1)
    for step in "-2d", "+3d":
        offset.write_text(step)
        assert until(fleet.running)[0]["host"] == "a"
    gate.open()
    (record,) = finish(client)[0]
    assert began <= record["measured_at"] <= stamp() and gate.starts() == ["job"]
    assert (fleet.folder / "a.log").read_text()[:10] > began[:10], "its clock was not out"


def stamp():
    return datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
