"""Runs each test of a real worker under an old and a new PyTorch."""

from __future__ import annotations

import os
import sys
from typing import Iterator

import pytest
from harness import PYTHONS, SOURCE, VARIABLES, Parent, Slot

sys.path.insert(0, str(SOURCE))


@pytest.fixture(scope="session", params=PYTHONS)
def release(request: pytest.FixtureRequest) -> str:
    """`old` is PyTorch 1.13, and `new` is 2.x."""
    name: str = request.param
    if not os.path.exists(PYTHONS[name]):
        pytest.skip(f"{PYTHONS[name]} is absent; set KFLEET_TEST_PYTHON_{name.upper()}")
    return name


@pytest.fixture(scope="session")
def parent(release: str) -> Iterator[Parent]:
    with Parent(PYTHONS[release], env=VARIABLES) as started:
        assert started.greeting == {"ready": True}
        yield started


@pytest.fixture(scope="session")
def shared_slot(parent: Parent) -> Iterator[Slot]:
    with Slot(parent) as started:
        yield started


@pytest.fixture
def slot(shared_slot: Slot) -> Slot:
    """Tests share a worker, as jobs do, so whatever one leaks may fail the next."""
    shared_slot.log()
    return shared_slot


@pytest.fixture
def gpu(monkeypatch):
    return pytest.importorskip("simulated_gpu").install(monkeypatch)
