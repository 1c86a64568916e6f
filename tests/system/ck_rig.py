"""A build of Composable Kernel whose ckProfiler is a stand-in."""

import json
import sys

from rig import ROOT

MM = ("--op_name", "gemm_multiply_multiply", "--layout", "rcr")


class Build:
    def __init__(self, folder, **script):
        self.folder = folder
        self.profiler = folder / "bin/ckProfiler"
        self.profiler.parent.mkdir(parents=True, exist_ok=True)
        source = (ROOT / "tests/system/stand_ins/ck_profiler.py").read_text()
        self.profiler.write_text(f"#!{sys.executable} -IS\n{source}")
        self.profiler.chmod(0o755)
        (folder / "calls").touch()
        self.behave(**script)

    def behave(self, **script):
        script["samples"] = str(ROOT / "tests/data/ck")
        (self.folder / "script.json").write_text(json.dumps(script))

    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    def shapes(self, values_of_m):
        path = self.folder / "shapes.csv"
        path.write_text("M,N,K\n" + "".join(f"{m},1536,7168\n" for m in values_of_m))
        return path

    def flags(self, values_of_m):
        return ("--build_dir", self.folder, "--shapes_csv", self.shapes(values_of_m))
