"""The coordinator under many agents of 8 slots: scale.py [--agents N] [JOBS...]"""

import argparse
import contextlib
import os
import subprocess
import time

import yaml
import zmq
from bench import BUILD, cpu_seconds, main, megabytes, rig, seconds, temporary, verdict
from wire import Peer

SLOTS = 8
AGENTS_A_PROCESS = 1000  # each takes four descriptors


def enrol(fleet, count):
    """Gives their key files. One connection asks for all, which is quicker than a command each."""
    admin = fleet.state / "admin.yaml"
    like = yaml.safe_load(admin.read_text())
    paths = [fleet.folder / f"host{number}.yaml" for number in range(count)]
    with Peer(admin) as peer:
        for path in paths:
            public, secret = (half.decode() for half in zmq.curve_keypair())
            key = {"name": path.stem, "role": "agent"}
            peer.call("enrol", {**key, "public_key": public})
            path.touch(0o600)
            path.write_text(yaml.safe_dump({**like, **key, "secret_key": secret}))
    return paths


@contextlib.contextmanager
def simulated(fleet, keys):
    """They all connect at once. One whose session breaks ends its process."""
    start = time.monotonic()
    # Any fleet past 1,000 agents ends 8,000 jobs a second.
    job_ms = os.environ.get("JOB_MS", max(1000, len(keys)))
    with contextlib.ExitStack() as stack:
        command = [BUILD / "tests/simulated_agents", str(SLOTS), str(job_ms)]
        processes = [
            stack.enter_context(
                subprocess.Popen(command + keys[at : at + AGENTS_A_PROCESS], stdin=subprocess.PIPE)
            )
            for at in range(0, len(keys), AGENTS_A_PROCESS)
        ]

        def all_online():
            assert all(process.poll() is None for process in processes), "a session broke"
            lines = fleet.json("status", status=None)  # its handshake queues behind theirs
            return sum(line.get("state") == "online" for line in lines) == len(keys)

        rig.until(lambda: time.sleep(1) or all_online(), "the agents", seconds=300)
        print(f"{len(keys):9,} agents online in {time.monotonic() - start:5.1f} s", flush=True)
        yield
        assert all_online()


def run_batch(fleet, jobs):
    """The coordinator's CPU microseconds a job, and how long each `status` took meanwhile."""
    before, start = cpu_seconds(fleet.coordinator.pid), time.monotonic()
    client = fleet.start("run", "--repeat", jobs, "--json", "-o", os.devnull, "--", "true")
    waits = []
    while client.poll() is None:
        waits.append(seconds(fleet, "status") * 1e3)
        time.sleep(0.5)
    assert client.returncode == 0, client.stderr.read()
    assert fleet.json("batches")[-1]["done"] == jobs
    cpu_us = (cpu_seconds(fleet.coordinator.pid) - before) / jobs * 1e6
    waits.sort()
    print(
        f"{jobs:9,} jobs in {time.monotonic() - start:5.1f} s, {cpu_us:5.1f} us of CPU each;"
        f" {len(waits)} x status: median {waits[len(waits) // 2]:.0f} ms, worst {waits[-1]:.0f} ms",
        flush=True,
    )
    return cpu_us, waits


def scale():
    """Simulated agents of 8 slots on real sockets; `status` is timed as a whole process."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--agents", type=int, default=1000)
    parser.add_argument("jobs", type=int, nargs="*", default=[100_000, 1_000_000])
    arguments = parser.parse_args()
    with temporary(rig.Fleet) as fleet:
        fleet.up()
        with simulated(fleet, enrol(fleet, arguments.agents)):
            batches = [run_batch(fleet, jobs) for jobs in arguments.jobs]
            peak = megabytes(fleet.coordinator.pid, "VmHWM")
    worst, growth = max(waits[-1] for _, waits in batches), batches[-1][0] / batches[0][0]
    most_mb, most_ms = (500, 100) if arguments.agents <= 1000 else (1000, 1000)
    verdict(peak < most_mb, f"the coordinator's peak was {peak:.0f} MB (under {most_mb})")
    verdict(worst <= most_ms, f"the slowest status took {worst:.0f} ms (at most {most_ms})")
    if len(batches) > 1:
        text = f"a job costs {growth:.2f} x the CPU of one in the first batch (at most 1.5)"
        verdict(growth <= 1.5, text)


if __name__ == "__main__":
    main(scale)
