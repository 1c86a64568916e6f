"""--with and --against, from the command line to the cache and the exit status."""

import contextlib
import csv
import io
import json

import pytest
from rig import MATMUL, PYTHONS, Kfleet
from sshd_rig import Network
from test_profile import Lab

MINE = """\
import torch

def softmax(x, rows=None):
    result = torch.empty_like(x)
    result[:rows] = torch.softmax(x[:rows], -1)
    return result

def fails(x):
    raise ValueError("no good")
"""
INPUT = ("--shape", "X=32,64", "--dtype", "float32", "--l2", "warm")
CHECKED = ("--with", "mine.py", "--against", "torch.softmax(X, -1)", *INPUT)


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "mine.py").write_text(MINE)
    (folder / "site/factor-1.0.dist-info").mkdir(parents=True)
    (folder / "site/factor-1.0.dist-info/METADATA").write_text("Name: factor\nVersion: 1.0\n")
    (folder / "site/factor.py").write_text("value = 2\n")
    made = Kfleet(folder, KFLEET_PYTHON=PYTHONS[1], PYTHONPATH=folder / "site")
    yield made
    made.close()


def test_a_right_kernel_has_a_speed_up_and_is_cached_by_content(user):
    (first,) = user.json("trace", "mine.softmax(X)", *CHECKED)
    assert (first["kind"], first["correct"], first["max_abs_error"]) == ("trace", True, 0)
    assert first["speedup"] == pytest.approx(first["baseline_us"] / first["duration_us"])
    (plain,) = user.json("trace", "torch.softmax(X, -1)", *INPUT)
    for count in ("flops", "bytes"):
        assert first["roofline"][count] == plain["roofline"][count] > 0
    text = user("lookup", "mine.softmax(X)", *CHECKED).stdout
    assert "correct" in text and "Speed-up" in text

    (user.folder / "moved/__pycache__").mkdir(parents=True)
    (user.folder / "moved/__pycache__/mine.pyc").write_text("left by a run of its own")
    (user.folder / "moved/mine.py").write_text(MINE)
    moved = ("mine.softmax(X)", "--with", "moved", *CHECKED[2:])
    assert user.json("trace", *moved)[0]["from_cache"]
    (user.folder / "moved/mine.py").write_text(MINE + "# edited\n")
    assert "workspace" in user("lookup", *moved, status=3).stderr


def test_flops_are_unknown_unless_given(user):
    argv = ("trace", "mine.softmax(X)", "--with", "mine.py", *INPUT)
    roofline = user.json(*argv)[0]["roofline"]
    assert (roofline["flops"], roofline["bytes"]) == (None, 2 * 32 * 64 * 4)
    assert user.json(*argv, "--flops", "7")[0]["roofline"]["flops"] == 7


def test_a_wrong_output_fails_however_it_is_asked_for(user):
    argv = ("mine.softmax(X, -1)", *CHECKED)
    for command, cached in (("trace", False), ("trace", True), ("lookup", True)):
        (record,) = user.json(command, *argv, status=1)
        assert (record["correct"], record["speedup"], record["from_cache"]) == (False, None, cached)
        assert record["roofline"]["tflops"] is None and "wrong_output" in record["flags"]
    done = user("trace", *argv, status=1)
    assert "WRONG" in done.stdout and "Speed-up" not in done.stdout and "[31, 0]" in done.stderr
    user("wait", user.detach("trace", *argv), status=1)


def test_a_sweep_finds_its_package_and_its_wrong_point(user):
    (user.folder / "work/kernels").mkdir(parents=True)
    (user.folder / "work/kernels/__init__.py").write_text("")
    (user.folder / "work/kernels/rows.py").write_text(MINE)
    (user.folder / "work/sweep.yaml").write_text(
        "jobs:\n- {trace: 'kernels.rows.softmax(X, R)', with: kernels, against: 'X.softmax(-1)',\n"
        "   rtol: 1e-3, shapes: {X: [8, 8]}, axes: {R: [7, 8]}, dtype: float32, weight: 2}\n"
    )
    done = user("sweep", "work/sweep.yaml", "--csv", status=1)
    wrong, right = csv.DictReader(io.StringIO(done.stdout))
    assert (wrong["correct"], wrong["speedup"], right["correct"]) == ("false", "", "true")
    assert float(right["speedup"]) > 0 and "R=7: wrong output" in done.stderr
    text = user("sweep", "work/sweep.yaml", status=1).stdout
    assert "1 failed" in text and "(incomplete)" in text


def test_a_failure_names_the_line(user):
    done = user("trace", "mine.fails(X)", *CHECKED, status=1)
    assert "mine.py:9: ValueError: no good" in done.stderr


def test_upgrading_a_package_outdates_only_own_code(user):
    (user.folder / "scaled.py").write_text("import factor\nf = lambda x: x * factor.value\n")
    argv = ("scaled.f(X)", "--with", "scaled.py", "--against", "X * 2", *INPUT)
    for setting in ([], ["--set", "tf32=on"]):
        user("trace", *MATMUL, *setting)
        user("trace", *argv, *setting)
    user("lookup", *argv)

    def paired():
        rows = user.json("compare", "local", "tf32=on", status=None)
        return {row["op"] for row in rows if row["ratio"]}

    assert paired() == {"A @ B", "scaled.f(X)"}
    newer = (user.folder / "site/factor-1.0.dist-info").rename(
        user.folder / "site/factor-2.0.dist-info"
    )
    (newer / "METADATA").write_text("Name: factor\nVersion: 2.0\n")
    (user.folder / "site/factor.py").write_text("value = 3.0\n")
    user("lookup", *argv, status=3)
    assert paired() == {"A @ B"}
    assert not user.json("trace", *argv, status=1)[0]["from_cache"]
    assert user.json("trace", *MATMUL)[0]["from_cache"]


def test_a_machine_over_ssh_gets_the_files(user):
    with Network(user.folder / "network") as network:
        network.add("box")
        argv = ("mine.softmax(X)", *CHECKED, "--ssh", "box", "--ssh-config", network.config)
        user("stop")  # the daemons must be where the network is
        (record,) = user.json("trace", *argv, prefix=network.prefix)
        assert (record["target"], record["correct"]) == ("box", True)
        user("stop")
        assert user.json("lookup", *argv)[0]["id"] == record["id"]


def test_a_fleet_and_its_profiler_get_the_files(tmp_path, nvml):
    with contextlib.closing(Lab(tmp_path, nvml)) as lab:
        lab.open(env=lab.gpu)
        (tmp_path / "mine.py").write_text(MINE)
        argv = ("mine.softmax(X)", "--with", "mine.py", "--shape", "X=8,4")
        record = lab.one("profile", *argv)
        assert record["kind"] == "profile" and len(record["kernels"]) == 3
        assert record["env"]["tool_version"].startswith("ncu 2025.3.1.0, packages ")
        assert "/job-" in json.loads((tmp_path / "profiled").read_text())["folder"]
        assert lab.one("profile", *argv)["from_cache"]
        assert lab.one("trace", *argv, "--ncu")["counters"]["kernels"]
        assert lab.one("lookup", *argv, "--ncu")["from_cache"]
        (tmp_path / "mine.py").write_text(MINE + "# edited\n")
        assert not lab.one("profile", *argv)["from_cache"]
