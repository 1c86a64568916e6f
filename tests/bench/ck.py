"""How a ck sweep scales with slots, on a stand-in ckProfiler that takes half a second a shape."""

import bench
import rig
from ck_rig import MM, Build

SHAPES = range(1, 81)


def sweep_seconds(slots):
    with bench.temporary(rig.Fleet) as fleet:
        fleet.env["CUDA_VISIBLE_DEVICES"] = fleet.env["ROCR_VISIBLE_DEVICES"] = ""
        fleet.up("a", slots=slots)
        build = Build(fleet.folder / "build", seconds=0.5)
        taken = bench.seconds(fleet, "ck", *MM, *build.flags(SHAPES))
        assert len(build.calls()) == len(SHAPES)
        return taken


def four_slots():
    """80 ck shapes on four slots and on one"""
    one, four = sweep_seconds(1), sweep_seconds(4)
    text = f"{four:.1f} s on four, {one:.1f} s on one: {four / one:.3f} (at most 0.3)"
    bench.verdict(four <= 0.3 * one, text)


bench.main(four_slots)
