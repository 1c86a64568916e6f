"""A target's first agent may leave before it has found out all that it has."""

from fleet_rig import Gate
from test_slurm import site, slurm  # noqa: F401


def test_its_job_gets_another_allocation(site, fleet, slurm):  # noqa: F811
    python = fleet.folder / "python"
    python.write_text("#!/bin/sh\nexec sleep 100\n")
    python.chmod(0o700)
    target = {"slurm": {"poll_seconds": 1}, "stacks": {"slow": {"python": str(python)}}}
    fleet.up(targets={"cluster": target})
    gate = Gate(fleet)
    batch = fleet.detach("run", *gate.job())
    gate.await_starts(1)
    slurm.run("scancel", *slurm.jobs("R"))
    gate.await_starts(2)
    gate.open()
    assert fleet.json("wait", batch)[0]["status"] == "ok"
