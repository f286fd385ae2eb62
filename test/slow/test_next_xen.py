"""The same source, built in a Debian 13 root, on that release's Xen."""

import importlib.util
import os
from pathlib import Path

import pytest

from lab import Lab, debian, next_debian
from support.xprof import Dom0Xprof, assert_one_line

SOURCE = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot need root")


def borrow(file, *names):
    """Runs tests of test/xen here too, where the fixtures below stand in for theirs."""
    spec = importlib.util.spec_from_file_location(f"next_{file}", SOURCE / f"test/xen/{file}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    globals().update({name: getattr(module, name) for name in names})


borrow("test_profiles", "test_vcpu_recovers_the_split_with_stacks",
       "test_vcpu_weights_are_the_cpu_time_that_xen_counts")
borrow("test_safety", "test_the_guardian_unpauses_for_a_killed_collector")
borrow("test_lifecycle", "test_all_follows_guests_and_holds_nothing_of_those_that_have_gone")
borrow("test_trace", "test_exits_and_hypercalls_have_tables_of_their_own")


@pytest.fixture(scope="module")
def build():
    return next_debian.build(SOURCE)


@pytest.fixture(scope="module")
def next_lab(build, shared_lab, xprof_path):
    shared_lab.stop()
    with Lab(on_next_debian=True, shares=[Path(xprof_path).parent]) as lab:
        yield lab


@pytest.fixture
def lab(next_lab):
    yield next_lab
    next_lab.reset()


@pytest.fixture
def spinner(lab):
    return lab.tiny_guest("other")


@pytest.fixture
def dom0(build, lab, xprof):
    return Dom0Xprof(str(build / "xprof"), lab, xprof)


def test_auto_takes_vcpu_as_this_xen_has_no_xenoprof(lab, dom0):
    guest = lab.tiny_guest("other")
    said = dom0.record(f"--passive-domains={guest.name}", "-e", "cycles",
                       "--duration", "1s").stderr

    assert lab.check("cat /sys/hypervisor/version/minor") == "20\n"
    assert "using the vcpu source" in said and "xenoprof" in said
    assert dom0.report().table.symbols(domain=guest.domid) == {"spin_other"}


def test_the_older_libxenctrl_is_refused(lab, xprof_path):
    folders = ":".join({str(library.parent) for library in debian.xen().libraries
                        if library.name.startswith("libxen")})
    result = lab.run(f"LD_LIBRARY_PATH={folders} {xprof_path} record --passive-domains=all true")

    assert_one_line(result, 125, "libxenctrl does not match the running Xen 4.20")
