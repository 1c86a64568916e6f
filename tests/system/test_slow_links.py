"""Links that are slow, that stall and that break, and machines that were cloned."""

import os
import shutil
import signal
import time

from fleet_rig import Gate, await_log, finish, outcomes
from rig import kill, until
from slow_link import SlowLink
from wire import Peer

MIB = 1 << 20
# With KFLEET_TEST_TRUE_RATES the links have the rates of a bad one, and the tests take minutes.
SPEED_UP = 1 if os.environ.get("KFLEET_TEST_TRUE_RATES") else 10
LEASE = 30 / SPEED_UP
PRINT = ("--", "head", "-c", MIB, "/dev/urandom")


def test_an_agent_on_a_slow_link_sends_its_output_once_and_keeps_its_lease(fleet):
    fleet.up(lease_seconds=LEASE)
    with SlowLink(fleet, 20_000 * SPEED_UP) as link:
        link.key("a", "agent")
        fleet.start_agent("a")
        script = f"echo ran >>{fleet.folder}/ledger; seq 200000 | head -c {MIB}"
        (record,) = fleet.json("run", "--", "sh", "-c", script)
        print(f"sent {link.sent} on {link.connections} connections")
        assert link.sent["up"] < 1.25 * MIB
    assert record["stdout"] == "".join(f"{n}\n" for n in range(1, 200000))[:MIB]
    assert fleet("logs", record["id"]).stdout == record["stdout"]
    assert (fleet.folder / "ledger").read_text() == "ran\n"
    assert "offline" not in fleet.log.read_text()


def test_reports_go_on_where_a_broken_link_left_them(fleet):
    fleet.up()
    with SlowLink(fleet, 2_000_000) as link:
        link.key("a", "agent")
        fleet.start_agent("a", slots=2)
        link.break_every = 600_000
        assert outcomes(fleet.json("run", "--repeat", 2, *PRINT)) == [("ok", "a")] * 2
        assert link.connections > 3 and link.sent["up"] < 3 * MIB


def folder_with(fleet, size):
    (fleet.folder / "dir").mkdir()
    (fleet.folder / "dir/big").write_bytes(content := os.urandom(size))
    return content


def test_pushes_and_fetches_go_on_where_a_broken_link_left_them(fleet):
    fleet.up()
    content = folder_with(fleet, MIB)
    with SlowLink(fleet, 4_000_000) as near, SlowLink(fleet, 4_000_000) as far:
        far.key("a", "agent")
        fleet.start_agent("a")
        near.break_every = far.break_every = 600_000
        job = ("--dir", "dir", "--fetch", "back", "--", "sh", "-c", "tail -c+2 big >back")
        fleet("run", "--config", near.key("ann", "submit"), *job)
        for link in near, far:
            assert link.connections > 3 and max(link.sent.values()) < 1.5 * MIB
    assert (fleet.folder / "back").read_bytes() == content[1:]


def test_clients_on_slow_links_finish_and_so_does_one_that_was_suspended(fleet):
    """Each large message takes longer than the 8 s that a client waits in silence."""
    fleet.up("a", slots=4)
    content = folder_with(fleet, 2 * MIB if SPEED_UP == 1 else 500_000)
    copy = ("--fetch", "back", "--", "cp", fleet.folder / "dir/big", "back")
    results = 2000 if SPEED_UP == 1 else 100
    padded = ("--repeat", results, "--", "true", "x" * (1 if SPEED_UP == 1 else 5000))
    gate = Gate(fleet)
    with SlowLink(fleet, 50_000) as a, SlowLink(fleet, 50_000) as b, SlowLink(fleet, 50_000) as c:
        (fleet.folder / "other").mkdir()
        (fleet.folder / "other/big").write_bytes(content[::-1])
        batch = fleet.json("run", *padded)[0]["batch"]
        impatient = {"KFLEET_PATIENCE_SECONDS": 1}
        clients = [
            fleet.start(
                command, "--json", "--config", link.key(command, "submit"), *rest, env=impatient
            )
            for link, command, *rest in [
                (a, "push", "other"),
                (b, "run", *copy),
                (c, "results", batch),
            ]
        ]
        suspended = fleet.start("run", "--json", *gate.job(), env=impatient)
        gate.await_starts(1)
        suspended.send_signal(signal.SIGSTOP)
        time.sleep(9)
        pushed, fetched, listed = (finish(client)[0] for client in clients)
        assert [link.connections for link in (a, b, c)] == [1, 1, 1]
    assert pushed[0]["sent_bytes"] >= len(content) and len(listed) == results
    assert outcomes(fetched) == [("ok", "a")] and (fleet.folder / "back").read_bytes() == content
    suspended.send_signal(signal.SIGCONT)
    gate.open()
    records, said = finish(suspended)
    assert outcomes(records) == [("ok", "a")] and "does not answer" not in said


def test_parts_that_make_no_sense_are_lost_and_one_key_holds_only_so_many(fleet):
    fleet.up()
    part = {"name": bytes(16), "size": 4 * MIB, "data": b"x"}
    with Peer(fleet.key("ann", "read")) as ann, Peer(fleet.key("bob", "read")) as bob:
        for bad in {"offset": 1}, {"offset": -1}, {"size": -1}, {"size": 5 * MIB}, {"size": 0}:
            assert ann.ask("part_put", {**part, **bad})[1]["lost"], bad
        assert ann.ask("part_get", {"serial": 1, "offset": -1, "length": -1})[1]["lost"]
        taken = [ann.ask("part_put", {**part, "name": os.urandom(16)})[1] for _ in range(10)]
        assert ["lost" in answer for answer in taken] == [False] * 8 + [True] * 2
        assert bob.ask("part_put", part)[1]["offset"] == 1
        assert bob.ask("part_put", {**part, "offset": 2})[1]["lost"]
        bob.ask("part_put", {**part, "size": 8192, "data": bytes(8192), "head": b"\xc1"})
        assert bob.receive()[1]["code"] == "invalid"


def start_agent_in(fleet, key, state, *flags):
    argv = ("agent", "--config", key, "--state", state, "--cpu-slots", 2, *flags)
    return fleet.start(*argv, log=fleet.folder / f"{state}.log")


def test_a_clone_does_not_take_the_name_of_an_agent_whose_link_stalls(fleet):
    fleet.up(lease_seconds=9)
    gate = Gate(fleet)
    shutil.copy(fleet.key("a", "agent"), fleet.folder / "clone.yaml")
    with SlowLink(fleet, 1_000_000) as link:
        original = start_agent_in(fleet, link.key("a", "agent"), "original")
        batch = fleet.detach("run", "--repeat", 2, *gate.job())
        gate.await_starts(2)
        shutil.copytree(fleet.folder / "original", fleet.folder / "clone")
        link.stalled = True
        clone = start_agent_in(fleet, "clone.yaml", "clone")
        await_log(fleet.folder / "original.log", "does not answer")
        await_log(fleet.folder / "clone.log", "keeps the name until its lease ends")
        time.sleep(0.7)  # the clone tries again while the original has no connection
        link.stalled = False
        await_log(fleet.folder / "original.log", "joined target", 2)
        gate.open()
        assert outcomes(fleet.json("wait", batch)) == [("ok", "a")] * 2
        assert len(gate.starts()) == 2 and original.poll() is None
    assert "joined target" not in (fleet.folder / "clone.log").read_text()
    kill(clone)


def test_a_successor_waits_for_the_lease_only_if_it_is_elsewhere(fleet):
    fleet.up(lease_seconds=2)
    for state, times in ("first", 1), ("first", 2), ("second", 1):
        agent = start_agent_in(fleet, fleet.key("a", "agent"), state)
        await_log(fleet.folder / f"{state}.log", "joined target", times)
        kill(agent)
    assert "until its lease ends" not in (fleet.folder / "first.log").read_text()
    assert "offline" in fleet.log.read_text()


def test_nodes_from_an_image_that_holds_a_joined_key_get_keys_of_their_own(fleet):
    fleet.up()
    key = fleet.key("pods", "join")
    start_agent_in(fleet, key, "n1", "--name", "n1")
    await_log(fleet.folder / "n1.log", "joined target")
    shutil.copytree(fleet.folder / "n1", fleet.folder / "n2")
    second = start_agent_in(fleet, key, "n2", "--name", "n2")
    until(lambda: second.poll() or "joined target" in (fleet.folder / "n2.log").read_text())
    for name in "pods@n1", "pods@n2":
        assert outcomes(fleet.json("run", "--on", name, "--", "true")) == [("ok", name)]
    keys = {(fleet.folder / name / "joined.key").read_text() for name in ("n1", "n2")}
    assert len(keys) == 2
