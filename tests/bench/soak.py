"""Mixed jobs, random kills and other faults for SOAK_MINUTES (default 20): nothing may grow."""

import contextlib
import os
import random
import re
import select
import signal
import socket
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bench
import rig
from ck_rig import MM, Build
from fleet_rig import Namespace
from scripted import STAND_INS, build_nvml

SECONDS = float(os.environ.get("SOAK_MINUTES", "20")) * 60


def family(pid):
    found = [pid]
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += [each for child in children.read_text().split() for each in family(int(child))]
    return found


class SlowLink:
    """Carries an agent's connections to the coordinator, at 50 KB/s while `slow` is set."""

    def __init__(self, address):
        self.slow = False
        self.port = int(address.rpartition(":")[2])
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        while True:
            threading.Thread(
                target=self.carry, args=self.listener.accept()[:1], daemon=True
            ).start()

    def carry(self, near):
        with contextlib.suppress(OSError), near:
            with socket.create_connection(("127.0.0.1", self.port)) as far:
                while True:
                    for end in select.select([near, far], [], [])[0]:
                        if not (data := end.recv(5000 if self.slow else 1 << 16)):
                            return
                        (far if end is near else near).sendall(data)
                        time.sleep(len(data) / 50_000 * self.slow)


class Soak:
    """A fleet in which only `victim` is killed, and whatever the steady agent has started.

    The steady agent also suffers a full disk, GPUs that are not ready and a slow link.
    """

    def __init__(self, fleet, victim, inside):
        self.fleet, self.victim, self.inside = fleet, victim, inside
        self.random = random.Random(victim)
        self.tally, self.files = Counter(), set()
        self.temporary = fleet.folder / "tmp"
        self.temporary.mkdir()
        fleet.env.update(TMPDIR=str(self.temporary), CUDA_VISIBLE_DEVICES="")
        fleet.env["KFLEET_LOCK_DIR"] = str(fleet.folder)
        self.build = Build(fleet.folder / "ck")
        self.work = fleet.folder / "work"
        self.work.mkdir()
        (self.work / "in.txt").write_text("text\n" * 1000)
        (self.work / "add.cl").write_text("kernel void add(global float *x) { x[0] += 1; }\n")
        (self.work / "mine.py").write_text("def twice(x):\n    return x + x\n")
        stack = {"python": rig.PYTHONS[1], "ck_build_dir": str(self.build.folder)}
        # The stand-in GPU serves only the stack that asks for it.
        on_gpu = dict.fromkeys(("python", "nvcc", "hipcc"), "/bin/false")
        stack["env"] = {"CUDA_VISIBLE_DEVICES": "-1"}
        fleet.up(targets={"default": {"stacks": {"s": stack, "gpu": on_gpu}}}, lease_seconds=5)
        self.start_steady()
        if victim != "coordinator":
            fleet.start_agent(victim, slots=2)

    def start_steady(self):
        fleet = self.fleet
        self.disk, self.unready = fleet.folder / "disk", fleet.folder / "unready"
        self.disk.mkdir()
        self.inside.sh(f"mount -t tmpfs -o size=128m disk {self.disk}")
        build_nvml(fleet.folder)
        cuda = ("-o", fleet.folder / "libcuda.so.1", STAND_INS / "cuda_driver.c")
        subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", *cuda], check=True)
        self.link = SlowLink(fleet.address)
        key = fleet.key("steady", "agent")
        key.write_text(key.read_text().replace(fleet.address, self.link.address))
        gpu = dict.fromkeys(("LD_LIBRARY_PATH", "STAND_IN_GPUS"), fleet.folder)
        how = {"prefix": self.inside.prefix, "env": {**gpu, "CUDA_VISIBLE_DEVICES": "0"}}
        fleet.start_agent("steady", "--state", self.disk / "steady", slots=2, **how)

    def commands(self):
        first = self.random.randrange(1, 200)
        rows = ("--shape", "X=M,16", "--dtype", "float32", "--runs", "3")
        rows += ("--axis", f"M={first}..{first + 5}")
        shapes = self.build.shapes(range(first, first + 4))
        return [
            ("trace", "X @ X.T", *rows),
            ("trace", "X.softmax(-1)", *rows, "--fresh"),
            ("trace", "X @ X.no_such_thing", *rows),
            ("trace", "mine.twice(X)", "--with", self.work / "mine.py", "--against", "X * 2")
            + ("--shape", "X=8", "--dtype", "float32", "--fresh"),
            ("run", "--repeat", 40, "--", "true"),
            ("run", "--repeat", 4, "--", "sh", "-c", "setsid sleep 999 & yes | head -c 3000000"),
            ("run", "--timeout", 0.2, "--", "sleep", 999),
            ("run", "--dir", self.work, "--fetch", "out", "--", "cp", "in.txt", "out"),
            ("run", "--on", "host=steady,stack=gpu", "--repeat", 4, "--", "sh", "-c")
            + (f"sleep 0.3; test ! -e {self.unready} || ! echo Error 802",),
            ("ck", *MM, "--shapes_csv", shapes, "--fresh"),
            ("compile", self.work / "add.cl", "--arch", "gfx90a", "--fresh"),
        ]

    def kill_one(self):
        fleet = self.fleet
        if self.random.random() < 0.5:
            with contextlib.suppress(IndexError, ProcessLookupError):
                os.kill(self.random.choice(family(fleet.agents["steady"].pid)[1:]), signal.SIGKILL)
        elif self.victim == "coordinator":
            rig.kill(fleet.coordinator)
            fleet.start_coordinator()
        else:
            rig.kill(fleet.agents[self.victim])  # which loses the jobs of both its slots together
            self.damage_spool()
            fleet.start_agent(self.victim, slots=2)
        self.tally["kills"] += 1

    def damage_spool(self):
        (spool,) = self.fleet.home.glob("agents/*/spool")
        if content := bytearray(spool.read_bytes()):
            content[self.random.randrange(len(content))] ^= 1 << self.random.randrange(8)
            spool.write_bytes(content)
            self.tally["damaged spools"] += 1

    def trouble_steady(self):
        """One fault at a time, in turn, for a few seconds."""
        fault = ("full disks", "unready GPUs", "slow links")[self.tally["kills"] % 3]
        self.tally[fault] += 1
        self.link.slow = fault == "slow links"
        if fault == "full disks":
            self.inside.sh(f"cat /dev/zero >{self.disk}/filler 2>/dev/null || true")
        elif fault == "unready GPUs":
            self.unready.touch()
        time.sleep(2 + 3 * self.random.random())
        self.inside.sh(f"rm -f {self.disk}/filler {self.unready}")
        self.link.slow = False

    def round(self, kills=True):
        commands = self.commands()
        batches = [self.fleet.detach(*command) for command in commands]
        if kills:
            self.fleet("cancel", self.random.choice(batches))
            self.trouble_steady()
            self.kill_one()
        for batch in batches:
            records = self.fleet.json("wait", batch, status=None, timeout=600)
            ids = sorted(record["id"] for record in records)
            assert len(set(ids)) == len(ids) == self.fleet.batch(batch)["jobs"]
            self.tally.update(record["status"] for record in records)

    def at_rest(self):
        """After a calm round, which starts again whatever was killed."""
        self.round(kills=False)
        time.sleep(3)
        daemons = {"agent": self.fleet.agents["steady"].pid}
        if self.victim != "coordinator":
            daemons["coordinator"] = self.fleet.coordinator.pid
        figures = {}
        for name, pid in daemons.items():
            figures[f"{name} MB"] = round(bench.megabytes(pid, "RssAnon"), 1)
            figures[f"{name} descriptors"] = len(os.listdir(f"/proc/{pid}/fd"))
        figures["processes"] = sum(map(self.is_ours, Path("/proc").glob("[0-9]*")))
        folders = (self.temporary, self.fleet.home, self.fleet.state)
        files = {str(path.relative_to(self.fleet.folder)) for f in folders for path in f.rglob("*")}
        disk = Path(f"/proc/{self.inside.pid}/root{self.disk}")
        files |= {str(path.relative_to(disk)) for path in disk.rglob("*")}
        # A warm candidate comes and goes as a worker does, so its workspace counts as one file.
        files = {re.sub("(scratch/job-[^/]+).*", r"\1", path) for path in files}
        self.new_files, self.files = sorted(files - self.files), files
        figures["files"] = len(files)
        return figures

    def is_ours(self, process):
        """By its variables, so that an orphan counts too."""
        with contextlib.suppress(OSError):
            return os.fsencode(self.fleet.folder) in (process / "environ").read_bytes()
        return False

    def run_for(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.round()
        return self.at_rest()


def soak(victim):
    with bench.temporary(rig.Fleet) as fleet, Namespace("mount") as inside:
        run = Soak(fleet, victim, inside)
        early, late = run.run_for(SECONDS / 4), run.run_for(SECONDS * 3 / 4)
        return run, early, late


def nothing_grows():
    """Two fleets side by side, at rest after a quarter of the time and at the end"""
    victims = ("other", "coordinator")
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(soak, victims))
    for victim, (run, early, late) in zip(victims, outcomes):
        print(f"Killing {'a second agent' if victim == 'other' else 'the coordinator'}: ", end="")
        print(dict(run.tally), "\nNew files:", run.new_files)
        for name, before in early.items():
            # A slot's idle worker, with its supervisor and their pipes, comes and goes.
            slack = 1 if name.endswith("MB") else 4
            bench.verdict(late[name] <= before + slack, f"{name}: {before} then {late[name]}")


bench.main(nothing_grows)
