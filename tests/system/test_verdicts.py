"""--min-speedup, --define, and which verdicts are served. A scripted agent gives the times."""

import msgpack
import pytest
from wire import ScriptedAgent

CHECKED = ("X + X", "--against", "X * 2", "--shape", "X=N", "--axis", "N=1..12")
SWEEP = "jobs: [{trace: X + X, against: X * 2, shapes: {X: [N]}, axes: {N: 1..12}}]"


def result(duration_us=10.0, **baseline):
    verdict = {"correct": True, "duration_us": 8.0, **baseline}
    return msgpack.packb({"duration_us": duration_us, "span_us": 10.0, "baseline": verdict})


@pytest.fixture
def scripted(fleet):
    fleet.up(lease_seconds=600)
    with ScriptedAgent(fleet.key("a", "agent")) as agent:
        yield agent


def test_each_slow_point_is_told_and_fails_the_command(fleet, scripted):
    running = fleet.start("trace", *CHECKED, "--min-speedup", 0.9)
    scripted.serve(12, result=result(checked_runs=2))
    assert running.communicate(timeout=60)[1].count("0.8 is below --min-speedup 0.9") == 12
    assert running.returncode == 1

    (fleet.folder / "s.yaml").write_text(SWEEP)
    batch = fleet.detach("trace", *CHECKED)
    for command in (
        ("trace", *CHECKED, "--json"),
        ("lookup", *CHECKED, "--csv"),
        ("sweep", "s.yaml", "--markdown"),
        ("wait", batch),
    ):
        slow = fleet(*command, "--min-speedup", 0.81, status=1)
        assert slow.stdout and slow.stderr.count("too slow") == 12 and "N=12:" in slow.stderr
        assert "too slow" not in fleet(*command, "--min-speedup", 0.8).stderr


def test_a_speed_up_that_is_not_known_does_not_pass(fleet, scripted):
    batch = fleet.detach("trace", *CHECKED)
    scripted.serve(12, result=result(0.0, checked_runs=2))
    assert "no time to compare" in fleet("wait", batch, "--min-speedup", 1, status=1).stderr


def test_a_gate_that_could_never_apply_is_refused(fleet, scripted):
    plain = ("X + X", "--shape", "X=4")
    (fleet.folder / "s.yaml").write_text("jobs: [{trace: X + X, shapes: {X: [4]}}]")
    batch = fleet.detach("trace", *plain)
    scripted.serve(1)
    for command in (("trace", *plain), ("lookup", *plain), ("sweep", "s.yaml"), ("wait", batch)):
        assert "has a baseline" in fleet(*command, "--min-speedup", 1, status=2).stderr
    assert "wait" in fleet("trace", *CHECKED, "--min-speedup", 1, "--detach", status=2).stderr
    assert "above 0" in fleet("trace", *CHECKED, "--min-speedup", "fast", status=2).stderr


def test_defines_reach_the_request_from_flags_and_sweep_files(fleet):
    fleet.up()
    (fleet.folder / "k.cu").write_text("")
    (fleet.folder / "s.yaml").write_text(
        "jobs: [{trace: k.f, with: k.cu, define: {T: float, TILE: B*2}, axes: {B: 4}}]"
    )
    flags = ("k.f", "--with", "k.cu", "--define", "TILE=8", "--define", "T=float")
    for command in (("sweep", "s.yaml"), ("trace", *flags), ("profile", *flags)):
        batch = fleet.detach(*command)
        fleet("cancel", batch)
        assert "define T=float define TILE=8" in fleet("wait", batch, "--csv", status=1).stdout
