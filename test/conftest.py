"""Fixtures for all tests. XPROF_BUILD names the build folder whose xprof is tested."""

import os
import signal
from pathlib import Path

import pytest

# So that their assertions show their values too.
pytest.register_assert_rewrite("support")

from support.programs import Programs  # noqa: E402
from support.xprof import Dom0Xprof, HostXprof, static_twin  # noqa: E402

# A report asks these servers for what it cannot name. A test that wants one starts its own.
os.environ.pop("DEBUGINFOD_URLS", None)

# A shell's background job ignores Ctrl-C, and so would the programs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = ["lab.fixtures"]


@pytest.fixture(scope="session")
def xprof_path():
    return str(Path(os.environ["XPROF_BUILD"]).resolve() / "xprof")


@pytest.fixture
def xprof(xprof_path, tmp_path):
    """xprof on this machine, working in an empty folder."""
    host = HostXprof(xprof_path, tmp_path)
    yield host
    host.end_jobs()


@pytest.fixture
def static(xprof):
    """The same, but the static file."""
    xprof.path = static_twin(xprof.path)
    if not xprof.path:
        pytest.skip("this build has sanitizers or lacks an archive, so it has no static file")
    return xprof


@pytest.fixture
def dom0(xprof_path, lab, xprof):
    """xprof in the lab's dom0, working in an empty folder that this machine sees too."""
    return Dom0Xprof(xprof_path, lab, xprof)


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    return Programs(tmp_path_factory.mktemp("programs"))
