"""The coordinator under 1,000 agents of 8 slots and a million jobs."""

import os
import subprocess
import sys
import time

from bench import BUILD, cpu_seconds, main, megabytes, rig, seconds, temporary, verdict

AGENTS, SLOTS = 1000, 8
JOB_MS = int(os.environ.get("JOB_MS", 1000))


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
    """1,000 simulated agents of 8 slots on real sockets; `status` is timed as a whole process."""
    sizes = [int(word) for word in sys.argv[1:]] or [100_000, 1_000_000]
    with temporary(rig.Fleet) as fleet:
        fleet.up()
        keys = [fleet.key(f"host{number}", "agent") for number in range(AGENTS)]
        command = [BUILD / "tests/simulated_agents", str(SLOTS), str(JOB_MS), *keys]
        with subprocess.Popen(command, stdin=subprocess.PIPE):
            rig.until(lambda: {host["state"] for host in fleet.status("host")} == {"online"})
            (small_us, small_waits), (large_us, large_waits) = (run_batch(fleet, n) for n in sizes)
            peak = megabytes(fleet.coordinator.pid, "VmHWM")
    worst, growth = max(small_waits + large_waits), large_us / small_us
    verdict(peak < 500, f"the coordinator's peak was {peak:.0f} MB (under 500)")
    verdict(worst <= 100, f"the slowest status took {worst:.0f} ms (at most 100)")
    verdict(
        growth <= 1.5, f"a job costs {growth:.2f} x the CPU of one in the small batch (at most 1.5)"
    )


if __name__ == "__main__":
    main(scale)
