import contextlib
import itertools
import signal

import pytest
from browser_rig import Browser
from rig import PYTHONS, Fleet, Kfleet
from scripted import Scripted, build_nvml

# A shell's background job ignores SIGINT, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", params=sorted(PYTHONS), ids=["torch1", "torch2"])
def kf(request, tmp_path_factory):
    """Embedded daemons with each real PyTorch. They are shared, so that it is imported once."""
    user = Kfleet(tmp_path_factory.mktemp("kf"), KFLEET_PYTHON=PYTHONS[request.param])
    user.torch_major = request.param
    yield user
    user.close()


@pytest.fixture
def local(tmp_path):
    """A user who has never run kfleet."""
    user = Kfleet(tmp_path, KFLEET_PYTHON=PYTHONS[1])
    yield user
    user.close()


@pytest.fixture
def fleet(tmp_path):
    """A fleet that has been made but not started; see Fleet.up."""
    made = Fleet(tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="session")
def nvml(tmp_path_factory):
    """A folder with a stand-in for NVML, for LD_LIBRARY_PATH."""
    return build_nvml(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def new_agent(nvml, tmp_path):
    """Makes agents of one machine, not yet started, whose coordinator is the test."""
    folders = (tmp_path / f"agent{number}" for number in itertools.count())
    with contextlib.ExitStack() as made:
        yield lambda: made.enter_context(
            contextlib.closing(Scripted(nvml, next(folders), tmp_path))
        )


@pytest.fixture
def agent(new_agent):
    return new_agent()


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    made = Browser(tmp_path_factory.mktemp("chromium"))
    yield made
    made.close()


@pytest.fixture
def browser(chromium):
    chromium.look()
    yield chromium
    assert chromium.problems == [] and chromium.each("img") == []
