"""The units as systemd-analyze judges them, and what the daemons say to a service manager."""

import os
import re
import socket
import subprocess

import pytest
from fleet_rig import stop
from rig import KFLEET, ROOT

DAEMONS = ["coordinator", "agent"]


def analyze(*argv):
    done = subprocess.run(["systemd-analyze", *argv], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("daemon, worst", [("coordinator", 2.0), ("agent", 3.0)])
def test_a_unit_is_valid_and_hardened(tmp_path, daemon, worst):
    unit = tmp_path / f"kfleet-{daemon}.service"
    text = (ROOT / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/usr/bin/kfleet", KFLEET))  # verify wants it to exist
    assert analyze("verify", "--recursive-errors=no", unit) == ""
    rating = re.search(r"exposure level .*: ([\d.]+)", analyze("security", "--offline=true", unit))
    assert float(rating[1]) <= worst


def command_for(fleet, daemon):
    fleet.configure()
    if daemon == "coordinator":
        return daemon, "--config", fleet.state / "fleet.yaml"
    fleet.start_coordinator()
    return daemon, "--config", fleet.key("n1", "agent"), "--cpu-slots", "1"


@pytest.mark.parametrize("daemon", DAEMONS)
@pytest.mark.parametrize("abstract", [False, True], ids=["path", "abstract"])
def test_a_daemon_says_when_it_is_ready_alive_and_stopping(fleet, daemon, abstract):
    name = f"@kfleet-test-{os.getpid()}" if abstract else str(fleet.folder / "n")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(name.replace("@", "\0", abstract))
        manager.settimeout(90)
        variables = {"NOTIFY_SOCKET": name, "WATCHDOG_USEC": 400000}
        process = fleet.start(*command_for(fleet, daemon), env=variables)
        assert manager.recv(99) == b"READY=1"
        assert [manager.recv(99) for _ in range(2)] == [b"WATCHDOG=1"] * 2
        if daemon == "agent":  # or a job could speak for the service
            (record,) = fleet.json("run", "--", "env")
            assert "NOTIFY_SOCKET" not in record["stdout"]
        process.terminate()
        while (message := manager.recv(99)) == b"WATCHDOG=1":
            pass
        assert message == b"STOPPING=1"
        assert process.wait(timeout=90) == 0


@pytest.mark.parametrize("daemon", DAEMONS)
def test_lines_for_the_journal_have_a_priority_and_no_time(fleet, daemon):
    journal, stream = socket.socketpair()
    with journal, stream:
        journal.settimeout(90)
        identity = os.fstat(stream.fileno())
        variables = {**fleet.env, "JOURNAL_STREAM": f"{identity.st_dev}:{identity.st_ino}"}
        command = [KFLEET, *command_for(fleet, daemon)]
        fleet.processes.append(subprocess.Popen(command, env=variables, stderr=stream))
        with journal.makefile() as lines:
            assert re.match(r"<[46]>[A-Za-z]", lines.readline())
        stop(fleet.processes[-1])
