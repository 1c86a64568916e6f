"""Time and memory to import a large profiler trace, beside Python's json.load."""

import gzip
import json
import os
import subprocess
import sys

import bench
import rig

SAMPLE = rig.ROOT / "tests/data/traces/llama3_8b_2layers_prefill.json.gz"
STEPS = 1000


def write_trace(path):
    """Repeats the sample's step, later and under new ids."""
    events = json.loads(gzip.decompress(SAMPLE.read_bytes()))["traceEvents"]
    with path.open("w") as trace:
        for step in range(STEPS):
            trace.write(",\n" if step else '{"traceEvents": [')
            trace.write(json.dumps(events)[1:-1])
            for event in events:
                event["ts"] += 100_000
                for key in event.get("args", {}).keys() & {"External id", "correlation"}:
                    event["args"][key] += 100_000
        trace.write("]}")


def cost(*command):
    """CPU seconds and peak megabytes."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def large_trace():
    """Importing takes less time, and under a quarter of the memory, than json.load alone."""
    with bench.temporary(rig.Kfleet) as user:
        trace, sweep = user.folder / "trace.json", user.folder / "model.yaml"
        write_trace(trace)
        ours = cost(user.executable, "import", trace, "-o", sweep)
        theirs = cost(sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", trace)
        assert f"weight: {STEPS}\n" in sweep.read_text()
        bench.verdict(
            ours[0] < theirs[0] and ours[1] < theirs[1] / 4,
            f"{trace.stat().st_size / 1e6:.0f} MB: {ours[0]:.1f} s and {ours[1]:.0f} MB,"
            f" against {theirs[0]:.1f} s and {theirs[1]:.0f} MB",
        )


if __name__ == "__main__":
    bench.main(large_trace)
