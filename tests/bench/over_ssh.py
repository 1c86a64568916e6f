"""How much a warm --ssh saves over logging in and starting Python for each trace."""

import statistics
import subprocess

from bench import main, rig, seconds, temporary, verdict
from sshd_rig import Network

ROUNDS = 7
SCRIPT = """
import statistics, sys, time, torch
A, B = torch.randn(int(sys.argv[1]), 64), torch.randn(64, 64)
times = []
with torch.profiler.profile(record_shapes=True) as profile:
    for _ in range(12):
        start = time.perf_counter()
        A @ B
        times.append(time.perf_counter() - start)
print(statistics.median(times[2:]), profile.key_averages().table())
"""


def warm_trace():
    """A trace of a new shape on a real sshd, beside `ssh DEST python3 script.py`."""
    with temporary(rig.Kfleet) as user, Network(user.folder / "network") as network:
        (network.add("box").home / "script.py").write_text(SCRIPT)

        def ours(rows):
            shapes = ("--shape", f"A={rows},64", "--shape", "B=64,64", "--dtype", "float32")
            where = ("--ssh", "box", "--ssh-config", network.config)
            return seconds(user, "trace", "A @ B", *shapes, *where, prefix=network.prefix)

        def theirs(rows):
            command = network.ssh("box", "python3", "script.py", str(rows))
            return seconds(subprocess.run, command, check=True, capture_output=True)

        theirs(63)
        print(f"the first trace, which uploads and starts everything: {ours(63):.2f} s")
        pairs = [(ours(rows), theirs(rows)) for rows in range(64, 64 + ROUNDS)]
        user("stop")
    (second, peer), ratio = pairs[0], statistics.median(a / b for a, b in pairs)
    verdict(
        max(ratio, second / peer) <= 0.2,
        f"the second {second:.3f} s against {peer:.2f} s: {second / peer:.3f} (at most 0.2);"
        f" the median of {ROUNDS} is {ratio:.3f}",
    )


if __name__ == "__main__":
    main(warm_trace)
