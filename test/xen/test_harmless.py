"""Under default settings xprof leaves alone what it could harm."""

import re
import subprocess
from pathlib import Path

import pytest

from support.xen import (XENOPROF_GET_IBS_CAPS, XENOPROF_INIT, XENOPROF_SHUTDOWN, WatchedRun,
                         trace_state, xen_tool)
from support.xprof import assert_one_line

QUICK = "-F 19 --duration 0.5s"


def test_xenoprof_runs_only_on_request(lab, dom0, programs, spinner):
    record = f"record --passive-domains={spinner.domid} {QUICK}"
    with lab.inject_nmis(300):
        plain = WatchedRun(dom0, programs, record)
        assert plain.status == 0 and plain.only_asked_about_xenoprof
        assert plain.stderr.count("--xen-source=xenoprof") == 1
        assert dom0.report().table.sources == ["perf", "vcpu"]

        for request in ("-e cycles -F 99", f"--xen={lab.images.xen.syms} -F 99"):
            assert WatchedRun(dom0, programs, f"{record} {request}").status == 0
            assert dom0.report().tables["cycles"].sources == ["xenoprof"]


def test_list_and_doctor_only_ask_about_xenoprof(dom0, programs, spinner):
    listing, doctor = (WatchedRun(dom0, programs, words) for words in ("list xenoprof", "doctor"))

    assert "xenoprof (x86-64/family10, 4 counters)" in listing.stdout
    assert re.search(r"^yes +xenoprof source", doctor.stdout, re.M)
    assert re.search(rf"^yes +domain {spinner.domid} ", doctor.stdout, re.M)
    assert listing.only_asked_about_xenoprof and doctor.only_asked_about_xenoprof
    assert not listing.pauses and not doctor.pauses


def assert_is_refused(dom0, programs, cause):
    record = f"record --passive-domains=all {QUICK}"
    forced = WatchedRun(dom0, programs, f"{record} --xen-source=xenoprof")
    assert_one_line(forced, 125, cause, "--xen-source=vcpu")
    implied = WatchedRun(dom0, programs, "list xenoprof")
    assert cause in implied.stdout
    assert forced.only_asked_about_xenoprof and implied.only_asked_about_xenoprof


def test_another_profilers_session_is_left_alone(lab, dom0, programs, spinner):
    xenoprof = f"{xen_tool(lab, programs)} xenoprof"
    lab.check(f"{xenoprof} {XENOPROF_INIT}")
    try:
        assert_is_refused(dom0, programs, "another profiler")
        said = dom0.record(f"--passive-domains={spinner.domid}", "-e", "cycles", "true").stderr
        assert "using the vcpu source" in said and "another profiler" in said
    finally:
        lab.check(f"{xenoprof} {XENOPROF_GET_IBS_CAPS} {XENOPROF_SHUTDOWN}")


@pytest.mark.xen_options("watchdog")
def test_xenoprof_is_refused_beside_the_watchdog_or_an_offline_cpu(lab, dom0, programs):
    assert_is_refused(dom0, programs, "watchdog")

    lab.check("echo 0 > /sys/devices/system/xen_cpu/xen_cpu2/online")
    assert_is_refused(dom0, programs, "CPU 2")


@pytest.mark.xen_options("watchdog")
def test_the_first_trace_of_a_boot_leaves_tracing_off(lab, dom0, programs):
    assert trace_state(lab, programs, "allocated") == "0"
    dom0.record("--passive-domains=all", "--xen-trace", *QUICK.split())

    assert trace_state(lab, programs, "allocated") == "1"
    assert trace_state(lab, programs) == "0xffff000 0"  # Xen's own default: all classes, and off


def test_only_a_guest_that_gains_by_it_and_keeps_its_time_is_paused(lab, dom0, programs):
    windows = lab.tiny_guest("split", variant="pvh")
    lab.check(f"{xen_tool(lab, programs)} viridian {windows.domid}")
    known = lab.tiny_guest("other")
    subprocess.run(["strip", "-o", lab.share / "stripped", known.image], check=True)
    unknown, unwalkable = (lab.tiny_guest(profile, image=Path("/share/stripped"))
                           for profile in ("other", "untouched"))
    # All are polled alike, so the others have had their chance by the time that one is paused.
    wait = f"until grep -qx 'pause {unknown.domid}' /tmp/calls; do sleep 0.3; done; sleep 1"
    run = WatchedRun(dom0, programs, "record --passive-domains=all -g -F 19 --guest-freq=20 "
                     f'--duration 60s -- sh -c "{wait}"')

    assert run.status == 0 and set(run.pauses) == {known.domid, unknown.domid}
    report = dom0.report()
    assert "spin_60" in report.table.symbols(domain=windows.domid)
    assert report.table.total("samples", domain=unwalkable.domid) > 5
    assert report.warns(f"domain {windows.domid}", "Viridian")


def test_a_guest_with_pages_paged_out_is_not_read(lab, dom0, programs):
    guest = lab.tiny_guest("other", variant="pvh")
    record = f"record --passive-domains=all -g --guest-freq=20 {QUICK}"
    assert WatchedRun(dom0, programs, record).mappings[guest.domid]

    run = WatchedRun(dom0, programs, record, pretends="paging")
    assert run.status == 0 and "paged out" in run.stderr
    assert not run.mappings[guest.domid] and not run.pauses
    assert dom0.report().table.total("samples", domain=guest.domid)


def test_an_nmi_storm_ends_xenoprof(lab, dom0, programs):
    run = WatchedRun(dom0, programs, "record --xen-source=xenoprof -F 99 --duration 1h",
                     pretends="storm")

    assert run.status == 125 and "NMIs a second on one vCPU would harm the host" in run.stderr
    assert XENOPROF_SHUTDOWN in run.xenoprof_ops and not lab.counters_run()
    assert dom0.report().warns("cut short", "NMIs a second")


@pytest.mark.slow
def test_a_viridian_hvm_guest_is_sampled_and_never_paused(lab, dom0, programs):
    guest = lab.linux_guest("hvm", config="viridian = 1")
    run = WatchedRun(dom0, programs, "record --passive-domains=all -g -F 19 --duration 3s")

    assert run.status == 0 and not run.pauses and "Viridian" in run.stderr
    assert any("chacha" in name for name in dom0.report().table.symbols(domain=guest.domid))
