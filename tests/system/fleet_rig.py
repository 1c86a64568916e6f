"""Jobs that a test can hold and count, and namespaces in which it can break things."""

import subprocess
from pathlib import Path

from rig import records_of, until

SHORT_LEASE = 2


class Gate:
    """Jobs that write a line to a ledger when they start, and end when the test lets them."""

    def __init__(self, fleet, name="gate"):
        self.folder = fleet.folder / name
        self.folder.mkdir()
        self.ledger = self.folder / "ledger"
        self.ledger.touch()

    def job(self, name="job"):
        script = (
            f"cd {self.folder}; echo $0 >>ledger; "
            "until [ -e all -o -e $0 ]; do sleep 0.05; done; echo $0"
        )
        return ("--", "sh", "-c", script, name)

    def starts(self):
        return self.ledger.read_text().split()

    def await_starts(self, count):
        until(lambda: len(self.starts()) >= count, f"{count} jobs to start")

    def open(self, name="all"):
        (self.folder / str(name)).touch()


class Namespace:
    """Lives as long as a pipe from the test does. `prefix` runs a command inside it."""

    def __init__(self, kind, parent=None, also=()):
        kinds = [f"--{each}" for each in (kind, *also)]
        outside = [*parent.prefix, "unshare"] if parent else ["unshare", "--map-root-user"]
        self.holder = subprocess.Popen(
            [*outside, *kinds, "sh", "-c", "echo ready; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline() == b"ready\n", "user namespaces are not allowed here"
        self.pid = self.holder.pid
        self.prefix = ("nsenter", f"-t{self.pid}", "--user", "--preserve-credentials", *kinds)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.holder.communicate()

    def sh(self, script):
        subprocess.run([*self.prefix, "sh", "-ec", "PATH=$PATH:/sbin; " + script], check=True)


def start_on_small_disk(fleet, inside):
    """Moves the fleet's folder to a disk of 8 MB in a mount namespace, where commands then run."""
    state = fleet.state
    inside.sh(f"cp -a {state} {state}.kept; mount -t tmpfs -o size=8m disk {state}")
    inside.sh(f"cp -a {state}.kept/. {state}")
    fleet.prefix = inside.prefix
    fleet.start_coordinator()


def fill_disk(fleet, inside):
    inside.sh(f"head -c 8M /dev/zero >{fleet.state}/filler 2>/dev/null || true")


def finish(process, status=0):
    """Waits for a command that was started with --json, and gives its records and its errors."""
    out, err = process.communicate(timeout=180)
    assert process.returncode == status, err
    return records_of(out), err


def outcomes(records):
    return [(record["status"], record["host"]) for record in records]


def await_log(path, text, times=1):
    until(lambda: Path(path).read_text().count(text) >= times, f"'{text}' in {path}")


def await_state(fleet, host, state):
    until(lambda: fleet.host(host)["state"] == state, f"{host} to be {state}")


def stop(process):
    process.terminate()
    assert process.wait(timeout=90) == 0
