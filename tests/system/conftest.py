import pytest
from rig import PYTHONS, Fleet, Kfleet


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
