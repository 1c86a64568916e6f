"""`profile --import`, which needs no daemon, and no tool but for a .ncu-rep."""

import csv
import shutil

import pytest
from rig import ROOT

DATA = ROOT / "tests/data/ncu"
DETAILS = DATA / "three_kernels.details.txt"

REPLAYING_NCU = f"""#!/bin/sh
[ "$1" = --import ] && [ "$3 $4" = "--csv --page" ] || exit 2
if ! grep -q NVR "$2"; then
    echo "==ERROR== The file is not an Nsight Compute profiler report."
    exit 1
fi
cat "{DATA}/three_kernels.$5.csv"
"""


def test_json_has_each_launch_and_ranks_the_advice(local):
    [record] = local.json("profile", "--import", DETAILS)
    assert (record["kind"], record["status"], record["gpu"]) == ("profile", "ok", None)
    tiny, _, gemm = record["kernels"]
    assert (gemm["duration_us"], gemm["grid"], gemm["block"]) == (3170, [128, 128, 1], [16, 16, 1])
    assert tiny["metrics"]["Elapsed Cycles"] == {"value": 4101, "unit": "cycle"}
    best = record["advice"][0]
    assert (best["launch"], best["speedup_pct"]) == (2, 42.52)
    assert best["saves_us"] == pytest.approx(3170 * 0.4252)
    savings = [advice["saves_us"] or 0 for advice in record["advice"]]
    assert savings == sorted(savings, reverse=True)
    assert not local.home.exists() or not any(local.home.iterdir())


def test_text_markdown_and_csv(local):
    text = local("profile", "--import", DETAILS).stdout
    assert "3.170 ms" in text and "Advice, by the time it could save" in text
    assert "## Advice" in local("profile", "--import", DETAILS, "--markdown").stdout
    rows = csv.DictReader(local("profile", "--import", DETAILS, "--csv").stdout.splitlines())
    assert [row["duration_us"] for row in rows][::2] == ["2.11", "3170"]


def test_out_dir_keeps_the_report_and_never_overwrites_the_input(local):
    local("profile", "--import", DETAILS, "--out-dir", "kept")
    kept = {path.name for path in (local.folder / "kept").iterdir()}
    assert kept == {DETAILS.name, "report.txt", "report.md", "report.json", "report.csv"}
    shutil.copy(DETAILS, local.folder / "report.txt")
    local("profile", "--import", "report.txt", "--out-dir", ".")
    assert (local.folder / "report.txt").read_bytes() == DETAILS.read_bytes()


def test_a_binary_report_goes_through_ncu(local):
    ncu = local.folder / "ncu"
    ncu.write_text(REPLAYING_NCU)
    ncu.chmod(0o755)
    env = {"PATH": f"{local.folder}:/usr/bin:/bin"}
    (local.folder / "good.ncu-rep").write_bytes(b"NVR\0")
    [record] = local.json("profile", "--import", "good.ncu-rep", env=env)
    assert record["gpu"] == "NVIDIA H200"
    assert record["kernels"][1]["source"][0]["line"] == 5
    assert "k.cu:10" in local("profile", "--import", "good.ncu-rep", env=env).stdout
    (local.folder / "bad.ncu-rep").write_text("junk")
    refusal = local("profile", "--import", "bad.ncu-rep", env=env, status=2)
    assert "not an Nsight Compute" in refusal.stderr


@pytest.mark.parametrize(
    ("text", "advice"),
    [("==WARNING== No kernels were profiled.\n", "no kernels"), ("a,b\n1,2\n", "not a report")],
)
def test_a_file_without_launches_is_bad_input(local, text, advice):
    (local.folder / "log").write_text(text)
    assert advice in local("profile", "--import", "log", status=2).stderr


def test_a_long_pipe_reads_as_its_file_does(local):
    rows = "".join(f"{n},{'k' * 2000}{n % 7},{n}000,{n}{n % 900:03}\n" for n in range(1, 1500))
    path = local.folder / "trace.csv"
    path.write_text("Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n" + rows)
    [expected] = local.json("profile", "--import", path)
    assert len(expected["kernels"]) == 1499
    piped = {"prefix": ("sh", "-c", 'cat trace.csv | "$@"', "sh")}
    for folder in local.folder, "/no/such/folder":
        [record] = local.json("profile", "--import", "/dev/stdin", env={"TMPDIR": folder}, **piped)
        assert record["kernels"] == expected["kernels"]

    piped = {"prefix": ("sh", "-c", 'trap "" XFSZ; ulimit -f 8; cat trace.csv | "$@"', "sh")}
    done = local("profile", "--import", "/dev/stdin", status=None, **piped)
    assert done.returncode and "set TMPDIR" in done.stderr and not done.stdout
