"""What the benchmarks share: the Release executable, timing, and verdicts."""

import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "system"))
import rig  # noqa: E402

BUILD = rig.ROOT / "build/bench"
_missed = []


@contextlib.contextmanager
def temporary(make, **variables):
    """A rig.Kfleet or rig.Fleet. Its folder is under the build, so that syncs reach a real disk."""
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        made = make(folder, str(BUILD / "kfleet"), **variables)
        try:
            yield made
        finally:
            made.close()


def seconds(action, *arguments, **named):
    start = time.perf_counter()
    action(*arguments, **named)
    return time.perf_counter() - start


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes(pid, field):
    """`field` is VmRSS for the present size, or VmHWM for the peak."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def verdict(passed, text):
    print(f"{'PASS' if passed else 'MISS'}  {text}", flush=True)
    if not passed:
        _missed.append(text)


def main(*benchmarks):
    for benchmark in benchmarks:
        print(f"\n{benchmark.__doc__}", flush=True)
        benchmark()
    sys.exit(1 if _missed else 0)
