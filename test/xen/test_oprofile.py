"""The recipes of OProfile's users, as they typed them, in a real dom0. test/slow has more."""

import pytest

from support.oprofile import check_passive_domain, typist


@pytest.fixture
def typed(lab, dom0):
    with typist(lab, dom0) as run:
        yield run


@pytest.mark.slow
def test_a_passive_domain_under_xenoprof(typed, lab):
    with lab.inject_nmis(500):
        in_xen = check_passive_domain(typed, lab, "Counted CPU_CLK_UNHALTED events", by_nmis=True)

    assert {"do_xen_version", "pv_hypercall"} & in_xen


def test_the_vmlinux_of_another_build_is_refused(typed, lab):
    result = typed(f"opcontrol --setup --vmlinux={lab.images.guest.vmlinux_with_symbols()}",
                   check=False)

    assert result.status == 1 and "give the image of that build" in result.stderr
    assert "vmlinux file: none" in typed("opcontrol --status").stdout
