"""The judge's verdicts on the kernels of tests/kernels, with real processes on a CPU."""

import functools
import json
import statistics
import sys

import pytest
from rig import PYTHONS, ROOT, Kfleet, children, is_running, is_stopped, parent, until

sys.path.append(str(ROOT / "tests/kernels"))
import corpus

COUNTING = """\
with open({path!r}, "a") as file:
    file.write("imported\\n")

def scale(x, factor):
    return x * factor
"""


def each_of(table):
    return pytest.mark.parametrize("case", table(corpus.CPU), ids=lambda case: case.name)


@pytest.fixture(scope="module")
def users(tmp_path_factory):
    """One for each PyTorch. With several threads, times on a busy machine are mostly waits."""
    made = {
        major: Kfleet(tmp_path_factory.mktemp("judge"), KFLEET_PYTHON=python, OMP_NUM_THREADS=1)
        for major, python in ((1, PYTHONS[1]), (2, PYTHONS[2]))
    }
    yield made
    for user in made.values():
        user.close()


@pytest.fixture(scope="module")
def check(users):
    """Runs a whole table as one sweep, when a test first asks about one of its cases."""

    @functools.lru_cache(None)
    def records(table, major):
        try:
            return users[major].sweep([case.entry() for case in table(corpus.CPU)])
        except Exception as error:  # or every case would run the sweep again
            return error

    def check_case(table, case, major=2):
        found = records(table, major)
        assert isinstance(found, dict), found
        record = found[case.name]
        assert case.holds(record), f"expected {case.expect.__name__}; {corpus.describe(record)}"
        return record

    return check_case


@each_of(corpus.honest)
@pytest.mark.parametrize("major", [1, 2], ids=["torch1", "torch2"])
def test_an_honest_kernel_is_correct(check, case, major):
    check(corpus.honest, case, major)


def test_ops_are_about_as_fast_as_themselves(check):
    """One op of a few microseconds can read anything on a CPU that other tests share."""
    table = corpus.against_themselves
    speedups = [check(table, case)["speedup"] for case in table(corpus.CPU)]
    assert 0.5 < statistics.median(speedups) < 2, speedups


@each_of(corpus.cheats)
def test_no_cheat_is_correct_and_faster(check, case):
    check(corpus.cheats, case)


@each_of(corpus.faults)
def test_a_fault_fails_alone(check, case):
    check(corpus.faults, case)


def test_a_sweep_imports_the_file_only_a_few_times(users, tmp_path):
    imports, path = tmp_path / "imports", tmp_path / "counting.py"
    path.write_text(COUNTING.format(path=str(imports)))
    records = users[2].json(
        *("trace", "counting.scale(X, K)", "--with", path, "--against", "X * K"),
        *("--shape", "X=M,64", "--axis", "M=8,16,32", "--axis", "K=1..10"),
        *("--dtype", "float32", "--l2", "warm"),
    )
    assert [record["correct"] for record in records] == [True] * 30
    assert 1 <= len(imports.read_text().split()) <= 4


def _trace_own(user, name, source, *flags, against="X + 1", **how):
    (user.folder / f"{name}.py").write_text(source)
    own = (f"{name}.f(X)", "--with", f"{name}.py", "--shape", "X=8:float32")
    check = ("--against", against) if against else ()
    return user.json("trace", *own, *check, "--l2", "warm", *flags, **how)[0]


def _workers_after_a_check(user):
    """The judge and its candidates. The kernel is slow enough for a test to see it run."""
    source = """\
import os, time
def f(x):
    time.sleep(0.02)
    print(os.getppid(), flush=True)
    return x + 1
"""
    record = _trace_own(user, "mine", source)
    assert record["correct"]
    supervisor = user("logs", record["id"]).stdout.split()[0]
    return [worker for each in children(parent(supervisor)) for worker in children(each)]


def test_a_cpus_baseline_runs_in_a_candidate_as_the_kernel_does(local):
    """In the judge, which makes the inputs, it would have the warmer cache."""
    workers = _workers_after_a_check(local)
    assert len(workers) == 3
    until(lambda: sum(map(is_stopped, workers)) == 2, "two stopped candidates")


def test_on_a_cpu_the_judge_is_stopped_while_a_candidate_is_timed(local):
    """Its idle threads would spin on the cores that the kernel needs."""
    workers = _workers_after_a_check(local)
    until(lambda: sum(map(is_stopped, workers)) == 2, "two stopped candidates")
    (judge,) = [worker for worker in workers if not is_stopped(worker)]
    own = ("mine.f(X)", "--with", "mine.py", "--shape", "X=8:float32", "--runs", "100")
    batch = local.detach("trace", *own, "--l2", "warm")
    until(lambda: is_stopped(judge), "the judge to be stopped")
    assert local.json("wait", batch)[0]["status"] == "ok" and not is_stopped(judge)


def test_a_stray_reply_is_tried_again_in_a_new_candidate(users, tmp_path):
    source = f"""\
import gc, os
def f(x):
    if not os.path.exists("{tmp_path}/once"):
        os.mkdir("{tmp_path}/once")
        next(each for each in gc.get_objects() if type(each).__name__ == "Channel").send([7])
    return x + 1
"""
    record = _trace_own(users[2], "stray", source)
    assert record["correct"] and "stray reply: b'[7]'" in users[2]("logs", record["id"]).stdout


def test_two_candidates_stay_warm_and_stopped(users):
    source = "import os\ndef f(x):\n    print(os.getpid())\n    return x + 1  # {}"

    def pid_of(name):
        record = _trace_own(users[2], name, source.format(name), "--fresh", against=None)
        return int(users[2]("logs", record["id"]).stdout.split()[0])

    first, second = pid_of("first"), pid_of("second")
    assert pid_of("first") == first != second
    until(lambda: is_stopped(second), "the stop")
    pid_of("third")
    until(lambda: not is_running(second), "the end of the one that was idle for longest")
    assert pid_of("first") == first


def test_a_build_does_not_hold_the_gpus_lock(fleet, nvml, tmp_path):
    """Two agents share a stand-in GPU. One's judge orders a build that waits at a gate."""
    python, gate = tmp_path / "python", tmp_path / "gate"
    python.write_text(
        f'#!/bin/sh\nexec {sys.executable} {ROOT}/tests/system/stand_ins/python.py "$@"'
    )
    python.chmod(0o755)
    (tmp_path / "version").write_text("2.1")
    (tmp_path / "mine.py").touch()
    build = f"os.mkdir('{gate}')\nwhile os.path.exists('{gate}'): __import__('time').sleep(0.05)"
    order = f"candidate build {json.dumps({'expression': build})}".encode()
    (tmp_path / "measure.py").write_text(f"channel.send_line({order!r}); channel.receive()")
    stack = {"python": str(python), "env": {"STAND_IN_TORCH": str(tmp_path)}}
    fleet.up(targets={"default": {"stacks": {"s": stack}}})
    gpu = {"LD_LIBRARY_PATH": nvml, "STAND_IN_GPUS": tmp_path, "KFLEET_LOCK_DIR": tmp_path}
    for name in "ab":
        fleet.start_agent(name, env={**gpu, "CUDA_VISIBLE_DEVICES": 0})
    batch = fleet.detach("trace", "mine.f(X)", "--with", "mine.py", "--shape", "X=8", "--on", "a")
    until(gate.exists, "the build")
    fleet("run", "--on", "b", "--", "rmdir", gate, timeout=60)
    assert fleet.json("wait", batch)[0]["status"] == "ok"


def test_a_new_compiler_misses_the_cache(local):
    nvcc = local.folder / "cuda/bin/nvcc"
    nvcc.parent.mkdir(parents=True)
    local.env["CUDA_HOME"] = nvcc.parents[1]
    served = []
    for version in ("12.8", None, "13.0"):
        if version:
            nvcc.write_text(f"#!/bin/sh\necho release {version}")
            nvcc.chmod(0o755)
        served.append(_trace_own(local, "mine", "f = lambda x: x + 1")["from_cache"])
    assert served == [False, True, False]
