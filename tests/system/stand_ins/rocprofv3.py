"""Stands in for rocprofv3: checks its arguments, and traces the launches that are named, one a
line, in the file `launches` of the folder STAND_IN_TOOLS. The Nth takes N microseconds."""

import argparse
import csv
import os
import subprocess
import sys
from pathlib import Path

parser = argparse.ArgumentParser(prog="rocprofv3", allow_abbrev=False)
parser.add_argument("--version", action="version", version="rocprofv3 version: 1.0.0")
parser.add_argument("--kernel-trace", action="store_true", required=True)
parser.add_argument("--output-format", choices=["csv"], required=True)
parser.add_argument("-d", type=Path, required=True)
parser.add_argument("-o", required=True)
parser.add_argument("command", nargs="+")
options = parser.parse_args()
assert "--" in sys.argv and os.environ["ROCR_VISIBLE_DEVICES"]

status = subprocess.run(options.command).returncode
rows = [
    {
        "Kind": "KERNEL_DISPATCH",
        "Agent_Id": "Agent 1",
        "Dispatch_Id": number,
        "Kernel_Name": name,
        "Correlation_Id": number,
        "Start_Timestamp": number * 10**6,
        "End_Timestamp": number * (10**6 + 1000),
        "VGPR_Count": 8,
        **{f"Workgroup_Size_{axis}": size for axis, size in zip("XYZ", (64, 1, 1))},
        **{f"Grid_Size_{axis}": size for axis, size in zip("XYZ", (1024, 2, 1))},
    }
    for number, name in enumerate(
        Path(os.environ["STAND_IN_TOOLS"], "launches").read_text().splitlines(), 1
    )
]
if rows:
    with (options.d / f"{options.o}_kernel_trace.csv").open("w") as file:
        writer = csv.DictWriter(file, rows[0], quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writeheader()
        writer.writerows(reversed(rows))  # the real one does not sort by time either
sys.exit(status)
