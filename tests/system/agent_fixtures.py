"""pytest fixtures around agent_rig."""

from __future__ import annotations

import contextlib
import itertools
import os
from pathlib import Path
from typing import Callable, Iterator

import pytest
from agent_rig import Rig, build_nvml


@pytest.fixture(scope="session")
def nvml(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return build_nvml(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def new_rig(nvml: Path, tmp_path: Path) -> Iterator[Callable[[], Rig]]:
    numbers = itertools.count()
    with contextlib.ExitStack() as rigs:

        def make() -> Rig:
            rig = Rig(os.environ["KFLEET"], nvml, tmp_path / f"rig{next(numbers)}", tmp_path)
            return rigs.enter_context(contextlib.closing(rig))

        yield make


@pytest.fixture
def rig(new_rig: Callable[[], Rig]) -> Rig:
    return new_rig()
