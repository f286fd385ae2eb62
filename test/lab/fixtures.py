"""A pytest plugin with the `lab` fixture. Load it with pytest_plugins = ["lab.fixtures"]."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Iterator

import pytest

from .domains import Guest
from .errors import LabError
from .machine import FAMILIES, Lab

_TIME_LIMIT = 2400


class SharedLab:
    """Keeps one lab up for as long as tests want its family and leave it in working order."""

    def __init__(self, shares: list[Path]) -> None:
        self._shares = shares
        self._stack = ExitStack()
        self._lab: Lab | None = None
        self.spinner: Guest | None = None
        self._boot_errors: dict[int, str] = {}

    def get(self, family: int) -> Lab:
        if self._lab and self._lab.family == family:
            return self._lab
        self.stop()
        # One attempt only, or each test would wait for the same failure.
        if family not in self._boot_errors:
            try:
                self._lab = self._stack.enter_context(
                    Lab(family=family, time_limit=_TIME_LIMIT, shares=self._shares,
                        shares_change=False))
                return self._lab
            except LabError as error:
                self._boot_errors[family] = str(error)
        pytest.fail(f"the lab cannot run: {self._boot_errors[family]}", pytrace=False)

    def stop(self) -> None:
        self._lab = self.spinner = None
        self._stack.close()


def _family(item: pytest.Item) -> int:
    marker = item.get_closest_marker("lab_family")
    return marker.args[0] if marker else FAMILIES[0]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "lab_family(n): the CPU family of the lab, 16 or 25")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Run the host's tests first, then those of each family together, so each boots once."""
    items.sort(key=lambda item: _family(item) if "lab" in getattr(item, "fixturenames", ()) else 0)


@pytest.fixture(scope="session")
def shared_lab() -> Iterator[SharedLab]:
    build = os.environ.get("XPROF_BUILD")
    shared = SharedLab([Path(build)] if build else [])
    yield shared
    shared.stop()


@pytest.fixture
def lab(request: pytest.FixtureRequest, shared_lab: SharedLab) -> Iterator[Lab]:
    """A running lab with no guests. A test that leaves it broken fails, and the next boots anew."""
    running = shared_lab.get(_family(request.node))
    if shared_lab.spinner and "spinner" not in request.fixturenames:
        shared_lab.spinner = None
        running.reset()
    failures = request.session.testsfailed
    yield running
    if request.session.testsfailed != failures:
        shared_lab.spinner = None
    try:
        running.reset(spare=shared_lab.spinner)
    except LabError:
        shared_lab.stop()
        raise


@pytest.fixture
def spinner(lab: Lab, shared_lab: SharedLab) -> Guest:
    """A small guest in spin_other, which neighbouring tests share. Leave it running."""
    shared_lab.spinner = shared_lab.spinner or lab.tiny_guest("other")
    return shared_lab.spinner
