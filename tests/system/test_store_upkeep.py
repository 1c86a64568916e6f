"""Prunes on a full disk, backups under kills, a reader in the way, and the cost of an import."""

import contextlib
import os
import signal
import sqlite3
import subprocess

import msgpack
import pytest
from fleet_rig import Namespace, await_log, await_state, stop
from http_rig import Site
from rig import MATMUL, kill, until
from scripted import STAND_INS
from store_rig import sql
from test_backup import pieces_of
from wire import Peer, ScriptedAgent

MIB = 1 << 20


def preload(fleet, name):
    library, source = fleet.folder / f"{name}.so", STAND_INS / f"{name}.c"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True)
    return fleet.preloading(library)


def store_outputs(fleet, count):
    """Each job prints a MiB, which its result holds too, as a real agent's does."""
    result = msgpack.packb({"exit_code": 0, "stdout": b"o" * (MIB - 1), "stderr": b"e"})
    with ScriptedAgent(fleet.key("a", "agent")) as agent:
        fleet.detach("run", "--repeat", count, "--", "true")
        while count:
            for each in agent.assignments():
                output = b"o" * (MIB - 1) + b"e"
                agent.update(reports=[agent.report(each, result=result, output=output)])
                count -= 1
        agent.serve(0)
        agent.update(leaving=True)
        await_state(fleet, "a", "offline")


def test_output_is_stored_once_and_a_prune_goes_in_slices_of_few_bytes(fleet):
    fleet.up(lease_seconds=600)
    store_outputs(fleet, 12)
    assert fleet("logs", 1).stdout == "o" * (MIB - 1) + "e"
    stop(fleet.coordinator)
    store, log = fleet.state / "cache.db", fleet.state / "cache.db-wal"
    assert 12 * MIB < store.stat().st_size < 13 * MIB
    fleet.start_coordinator()
    with Peer(fleet.state / "admin.yaml") as admin:
        tally, count = {"more": True}, 0
        while tally.get("more"):
            tally = admin.call("cache_prune", {"cursor": tally.get("cursor", 0)})
            count += tally.get("count", 0)
            assert log.stat().st_size < 3 * MIB
    assert count == 12 and store.stat().st_size < MIB


@pytest.mark.parametrize("restart", [False, True])
def test_a_prune_makes_room_on_a_full_disk(fleet, restart):
    fleet.configure(lease_seconds=600)
    state = fleet.state
    with Namespace("mount") as inside:
        inside.sh(f"cp -a {state} {state}.kept; mount -t tmpfs -o size=64m disk {state}")
        inside.sh(f"cp -a {state}.kept/. {state}")
        fleet.prefix = inside.prefix
        fleet.start_coordinator()
        store_outputs(fleet, 16)
        seen = f"/proc/{inside.pid}/root{state}"
        until(lambda: os.path.getsize(f"{seen}/cache.db-reserve") > 12 * MIB, "the reserve")
        if restart:
            stop(fleet.coordinator)
        inside.sh(f"cat /dev/zero >{state}/filler 2>/dev/null || true")
        if restart:
            fleet.start_coordinator()
            inside.sh(f"cat /dev/zero >>{state}/filler 2>/dev/null || true")
        large = ("run", "--detach", "--repeat", 90, "--", "echo", "x" * 100_000)
        assert "is full" in fleet(*large, status=1).stderr
        await_log(fleet.log, "is full")

        assert "pruned 16 results" in fleet("cache", "prune", "--older-than", "0s").stdout
        disk = os.statvfs(seen)
        assert disk.f_bavail * disk.f_frsize > 8 * MIB
        fleet.detach("run", "--", "true")


def test_a_backup_goes_on_however_often_its_coordinator_is_killed(fleet):
    """It writes to a pipe, so it waits for the test, and it could not start over."""
    fleet.up()
    (work := fleet.folder / "w").mkdir()
    (work / "in").write_bytes(content := os.urandom(6 * MIB))
    fleet("push", work)
    os.mkfifo(pipe := fleet.folder / "pipe")
    backup = fleet.start("backup", pipe)
    with open(pipe, "rb") as reader:
        data = reader.read(MIB // 2)
        for _ in range(5):
            kill(fleet.coordinator)
            fleet.start_coordinator()
            fleet.coordinator.send_signal(signal.SIGHUP)
            data += reader.read(MIB)
        data += reader.read()
    assert backup.wait() == 0, backup.stderr.read()
    pieces = pieces_of(data)
    assert b"".join(piece["data"] for piece in pieces if piece.get("size") == 6 * MIB) == content
    (fleet.folder / "b").write_bytes(data)
    fleet("restore", "b", "new")
    assert not (fleet.state / "snapshot").exists()


def test_a_long_read_without_a_write_ahead_log_holds_up_nobody(fleet):
    site, store = Site(), fleet.state / "cache.db"
    fleet.configure(http=site.address)
    fleet.start_coordinator(env=preload(fleet, "network_disk"))
    fleet.start_agent("a")
    fleet("run", "--", "true")
    assert not store.with_name("cache.db-wal").exists()
    store.chmod(0o640)
    with contextlib.closing(sqlite3.connect(f"file:{store}?mode=ro", uri=True)) as reader:
        reader.execute("BEGIN")
        before = reader.execute("SELECT * FROM records").fetchall()
        assert fleet("run", "--", "echo", "on").stdout == "on\n"
        assert site.request("/healthz")[0] == 200
        assert reader.execute("SELECT * FROM records").fetchall() == before
    assert "a reader holds the store" in fleet.log.read_text()
    kill(fleet.coordinator)
    assert sql(store, "SELECT status FROM records") == [("ok",)] * 2
    assert sql(store, "PRAGMA integrity_check") == [("ok",)]
    assert store.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("tick_ms", [0, 1])
def test_an_import_of_one_requests_history_is_linear(fleet, tick_ms):
    tally = fleet.folder / "steps"
    fleet.configure(lease_seconds=600)
    fleet.start_coordinator(env={**preload(fleet, "sqlite_steps"), "SQLITE_STEPS": tally})
    with ScriptedAgent(fleet.key("a", "agent")) as agent, Peer(fleet.state / "admin.yaml") as admin:
        fleet.detach("trace", *MATMUL)
        agent.serve(1)
        (model,) = admin.call("results")["records"]
        steps = []
        for start in range(0, 2000, 500):
            records = [
                {
                    **model,
                    "env": {"device": device},
                    "measured_at": 1000 + number * tick_ms,
                    "result": msgpack.packb({"duration_us": 1.0 + number, "runs": 10}),
                }
                for number in range(start, start + 500)
                for device in ("one", "other")
            ]
            before = tally.stat().st_size
            assert admin.call("cache_import", {"records": records, "id": 1})["count"] == 1000
            steps.append(tally.stat().st_size - before)
    assert 0 < steps[-1] < 1.1 * steps[0], steps
