"""The rest of the recipes of OProfile's users, in a real dom0."""

import pytest

from support.oprofile import check_kernel_range, check_passive_domain, symbol_rows, typist
from support.xprof import wait_until


@pytest.fixture
def typed(lab, dom0):
    with typist(lab, dom0) as run:
        yield run


@pytest.mark.lab_family(25)
def test_a_passive_domain_without_xenoprof(typed, lab):
    check_passive_domain(typed, lab, "Profiling through timer interrupt", by_nmis=False)


def test_an_active_domain_is_profiled_passively(typed, spinner):
    said = typed(f"opcontrol --start --no-vmlinux --active-domains=0,{spinner.domid}").stderr
    wait_until(lambda: "spin_other" in typed("opreport -l", check=False).stdout, "its samples")

    assert "passively" in said


def test_xen_without_guests(typed, lab):
    lab.check("xl vcpu-pin 0 all 0")
    with lab.inject_nmis(200):
        typed("opcontrol --start --xen=$LAB_XEN_SYMS; dd if=/dev/urandom of=/dev/null bs=64k "
              "count=200; opcontrol --shutdown")

    rows = symbol_rows(typed("opreport -l").stdout, "app name")
    assert {"xen", "vmlinux"} <= {app for _, app, symbol in rows if symbol != "(no symbols)"}
    assert "timer interrupt" in typed("opreport event:cpu-clock image:vmlinux").stdout


def test_a_report_while_it_runs(typed):
    text = typed("opcontrol --init;  opcontrol --reset;  "
                 "opcontrol --setup --vmlinux=$VMLINUX;  opcontrol --start >/dev/null\n"
                 "dd if=/dev/urandom of=/dev/null bs=64k count=300; sleep 1;  opreport -l").stdout

    assert any(app == "vmlinux" and "chacha" in symbol
               for _, app, symbol in symbol_rows(text, "app name"))
    assert typed("opcontrol --status").stdout.startswith("Daemon running: pid ")


def test_too_wide_a_kernel_range_swallows_no_module(typed, lab, dom0, programs):
    check_kernel_range(typed, lab, dom0, programs, "--vmlinux=$VMLINUX")

    assert " /share/vmlinux\n" in typed("opreport -f").stdout


def test_without_a_vmlinux_the_kernel_and_modules_are_named(typed, lab, dom0, programs):
    check_kernel_range(typed, lab, dom0, programs, "--no-vmlinux")


def test_an_applications_kernel_samples_and_archives(typed):
    typed("opcontrol --separate=kernel --vmlinux=$VMLINUX;  opcontrol --start;  "
          "dd if=/dev/urandom of=/dev/null bs=64k count=300;  opcontrol --stop")
    before = typed("opreport -l").stdout
    typed("oparchive -o /var/lib/oprofile/samples/current/")
    rows = symbol_rows(typed("opreport -l image:/bin/dd").stdout, "image name")

    assert rows[0][1] == "vmlinux" and "chacha" in rows[0][2]
    assert typed("opreport -l").stdout == before
    assert typed("oparchive -o DIR;  opreport archive:DIR -l").stdout == before


def test_a_reset_frees_a_full_disk_while_it_runs(typed):
    typed("mkdir -p /var/lib/oprofile; mount -t tmpfs -o size=256k none /var/lib/oprofile")
    try:
        typed("opcontrol --start; dd if=/dev/urandom of=/dev/null bs=64k count=100; "
              "opcontrol --dump; cat /dev/zero >/var/lib/oprofile/filler || true")
        typed("opcontrol --dump")
        typed("opcontrol --reset")
        wait_until(lambda: "vmlinux" in typed("opreport", check=False).stdout, "more samples")
    finally:
        typed("opcontrol --shutdown; umount -l /var/lib/oprofile")
