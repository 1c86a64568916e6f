"""What a warm point costs in an image, beside the same Python on the host."""

import statistics
import tempfile

from bench import main, rig, seconds, temporary, verdict
from image_rig import Runtime

ROUNDS, POINTS = 7, 200


def _compare(name):
    with tempfile.TemporaryDirectory() as run, temporary(rig.Fleet) as fleet:
        runtime = Runtime(name, fleet.folder / "runtime", run)
        runtime.build("one")
        same = {"python": rig.PYTHONS[1], "env": {"OMP_NUM_THREADS": "1"}}
        stacks = {"host": same, "image": runtime.stack(**same)}
        fleet.up(targets={"default": {"stacks": stacks}}).start_agent("a", env=runtime.variables)

        def sweep(stack, points=POINTS):
            flags = (
                "--axis",
                f"N=1..{points}",
                "--l2",
                "warm",
                "--fresh",
                "--on",
                f"stack={stack}",
            )
            return seconds(fleet, "trace", "X + 1", "--shape", "X=N:float32", *flags, "--json")

        def warm(stack):
            sweep(stack, 2)
            return sweep(stack)

        rig.until(lambda: not any(line["probing"] for line in fleet.status("environment")))
        pairs = [(warm("image"), warm("host")) for _ in range(ROUNDS)]
    ratio = statistics.median(inside / outside for inside, outside in pairs)
    each_ms = statistics.median(inside for inside, _ in pairs) / POINTS * 1e3
    verdict(
        ratio <= 1.2, f"{name}: {each_ms:.2f} ms a point, {ratio:.2f} of the host's (at most 1.2)"
    )


def warm_points():
    """200 light points on the CPU, from the command to its last record; the median of 7 pairs."""
    _compare("podman")
    _compare("apptainer")


if __name__ == "__main__":
    main(warm_points)
