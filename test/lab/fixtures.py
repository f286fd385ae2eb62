"""A pytest plugin with the `lab` fixture. Load it with pytest_plugins = ["lab.fixtures"]."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Iterator, NamedTuple

import pytest

from .domains import Guest
from .errors import LabError
from .machine import FAMILIES, Lab

_TIME_LIMIT = 2400


class Boot(NamedTuple):
    family: int
    xen_options: str
    xen: str
    dom0: str
    store: str
    arm64: str


_MARKS = {"lab_family": (FAMILIES[0], "(n): the CPU family of the lab, 16 or 25"),
          "xen_options": ("", "(words): more boot options for the lab's Xen"),
          "lab_xen": ("", "(suite): the release of Debian whose Xen the lab boots"),
          "lab_dom0": ("", "(kernel): dom0's kernel, as [SUITE/]FLAVOUR"),
          "lab_store": ("xenstored", "(program): xenstored or oxenstored"),
          "lab_arm64": ("", "(system): the lab is arm64, with xen or with linux alone")}


class SharedLab:
    """Keeps one lab up for as long as tests want its kind and leave it in working order."""

    def __init__(self, shares: list[Path]) -> None:
        self._shares = shares
        self._stack = ExitStack()
        self._lab: Lab | None = None
        self._boot: Boot | None = None
        self.spinner: Guest | None = None
        self._boot_errors: dict[Boot, str] = {}

    def get(self, boot: Boot) -> Lab:
        if self._lab and self._boot == boot:
            return self._lab
        self.stop()
        # One attempt only, or each test would wait for the same failure.
        if boot not in self._boot_errors:
            try:
                self._lab = self._stack.enter_context(
                    Lab(**boot._asdict(), time_limit=_TIME_LIMIT, shares=self._shares,
                        shares_change=False))
                self._boot = boot
                return self._lab
            except LabError as error:
                self._boot_errors[boot] = str(error)
        pytest.fail(f"the lab cannot run: {self._boot_errors[boot]}", pytrace=False)

    def stop(self) -> None:
        self._lab = self.spinner = None
        self._stack.close()


def _boot(item: pytest.Item) -> Boot:
    return Boot(*(mark.args[0] if (mark := item.get_closest_marker(name)) else default
                  for name, (default, _) in _MARKS.items()))


def pytest_configure(config: pytest.Config) -> None:
    for name, (_, meaning) in _MARKS.items():
        config.addinivalue_line("markers", name + meaning)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Run the host's tests first, then those of each kind of lab together, so each boots once."""
    items.sort(
        key=lambda item: _boot(item) if "lab" in getattr(item, "fixturenames", ()) else ())


@pytest.fixture(scope="session")
def shared_lab() -> Iterator[SharedLab]:
    build = os.environ.get("XPROF_BUILD")
    shared = SharedLab([Path(build)] if build else [])
    yield shared
    shared.stop()


@pytest.fixture
def lab(request: pytest.FixtureRequest, shared_lab: SharedLab) -> Iterator[Lab]:
    """A running lab with no guests. A test that leaves it broken fails, and the next boots anew."""
    running = shared_lab.get(_boot(request.node))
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
