"""Connections that would use up the coordinator's memory or its descriptors, and closed pipes."""

import contextlib
import re
import socket
from pathlib import Path

import pytest
import zmq
from fleet_rig import Gate, await_log, outcomes
from wire import Peer

MIB = 1 << 20
FEW_FILES = ("prlimit", "--nofile=128:128")


def peak_memory(process):
    return (
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) << 10
    )


def test_a_message_of_many_frames_is_refused_before_it_is_whole(fleet):
    fleet.configure()
    # The sanitizer would otherwise hold on to 256 MiB that has been freed.
    options = fleet.env["ASAN_OPTIONS"] + ":quarantine_size_mb=1"
    fleet.start_coordinator(env={"ASAN_OPTIONS": options})
    before = peak_memory(fleet.coordinator)
    with Peer(fleet.key("mal", "read")) as peer:
        with peer.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as events:
            peer.socket.send_multipart([zmq.Frame(bytes(MIB))] * 150, copy=False)
            assert events.poll(30_000)
            peer.socket.disable_monitor()
    print(f"it grew by {(peak_memory(fleet.coordinator) - before) / MIB:.0f} MiB")
    assert peak_memory(fleet.coordinator) - before < 100 * MIB
    await_log(fleet.log, "its frames are past the limit of 4 MiB")

    with Peer(fleet.key("ann", "read")) as peer:  # as much, in messages that are allowed
        for _ in range(12):
            peer.send("ping", {"padding": bytes(4 * MIB - 100)})
        assert [peer.receive()[0] for _ in range(12)] == ["reply"] * 12


def test_idle_connections_without_a_key_do_not_keep_others_out(fleet):
    fleet.configure()
    fleet.start_coordinator(prefix=FEW_FILES)
    fleet.start_agent("a")
    (fleet.folder / "dir").mkdir()
    (fleet.folder / "dir/file").write_text("served")
    address = ("127.0.0.1", int(fleet.address.split(":")[2]))
    with contextlib.ExitStack() as held:
        for number in range(200):
            held.enter_context(socket.create_connection(address)).send(b"\xff" * (number % 2))
        assert fleet("run", "--dir", "dir", "--", "cat", "file").stdout == "served"
    assert "limit of 128 open files" in fleet.log.read_text()
    assert "trying again" not in (fleet.folder / "a.log").read_text()


def test_connections_past_the_limit_are_told_so(fleet):
    fleet.configure()
    fleet.start_coordinator(prefix=FEW_FILES)
    key = fleet.key("ann", "read")
    with contextlib.ExitStack() as held:
        peers = [held.enter_context(Peer(key))]
        while (answer := peers[-1].ask("ping"))[0] == "reply":
            peers.append(held.enter_context(Peer(key)))
        assert len(peers) > 40 and answer[1]["code"] == "limit"
        assert "limit of 128 open files" in fleet("status", status=4).stderr
        assert peers[0].call("ping")["name"] == "ann"
    assert fleet.log.read_text().count("too many connections") == 1


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_closed_pipe_cancels_no_job_in_any_format(fleet, flags):
    fleet.up("a", slots=2)
    gate = Gate(fleet)
    client = fleet.start("run", *flags, "--axis", "N=1,2,3", *gate.job("{N}"))
    client.stdout.close()
    gate.await_starts(2)
    gate.open(1)
    gate.await_starts(3)
    if flags == ("--json",):
        assert "still waiting for the batch's last 2 jobs" in client.stderr.readline()
    gate.open()
    assert client.wait(timeout=90) == 0
    assert outcomes(fleet.json("wait", fleet.json("batches")[0]["batch"])) == [("ok", "a")] * 3
