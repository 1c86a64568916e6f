"""Mixed jobs and random kills for SOAK_MINUTES (default 20): nothing may grow."""

import contextlib
import os
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bench
import rig
from ck_rig import MM, Build

SECONDS = float(os.environ.get("SOAK_MINUTES", "20")) * 60


def family(pid):
    found = [pid]
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += [each for child in children.read_text().split() for each in family(int(child))]
    return found


class Soak:
    """A fleet in which only `victim` is killed, and whatever the steady agent has started."""

    def __init__(self, fleet, victim):
        self.fleet, self.victim = fleet, victim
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
        fleet.up(targets={"default": {"stacks": {"s": stack}}}, lease_seconds=5)
        for name in {"steady", victim} - {"coordinator"}:
            fleet.start_agent(name, slots=2)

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
            rig.kill(fleet.agents[self.victim])
            fleet.start_agent(self.victim, slots=2)
        self.tally["kills"] += 1

    def round(self, kills=True):
        commands = self.commands()
        batches = [self.fleet.detach(*command) for command in commands]
        if kills:
            self.fleet("cancel", self.random.choice(batches))
            time.sleep(self.random.random())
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
    with bench.temporary(rig.Fleet) as fleet:
        run = Soak(fleet, victim)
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
