"""The judge's verdicts on the kernels of tests/kernels, with real processes on a CPU."""

import functools
import sys

import pytest
from rig import PYTHONS, ROOT, Kfleet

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

    return check_case


@each_of(corpus.honest)
@pytest.mark.parametrize("major", [1, 2], ids=["torch1", "torch2"])
def test_an_honest_kernel_is_correct(check, case, major):
    check(corpus.honest, case, major)


@each_of(corpus.against_themselves)
def test_an_op_is_about_as_fast_as_itself(check, case):
    check(corpus.against_themselves, case)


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
