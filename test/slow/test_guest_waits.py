"""--off-cpu in guests: what their threads wait for, against the times that a program measured."""

import re

import pytest

from support import inside
from support.xen import WatchedRun
from support.xprof import wait_until

WAITS = {"wait_for_timer": "timer", "wait_for_lock": "lock", "wait_for_socket": "network"}
SPINNERS = "for i in 1 2; do dd if=/dev/urandom of=/dev/null bs=64k & done;"


def start_sleeper(lab, dom0, programs, kind, idlers, before="", **options):
    guest = lab.linux_guest(kind, files=[inside.into_dom0(dom0, programs.build("guest_sleeper"))],
                            workload=f"{before} guest_sleeper {idlers}", **options)
    wait_until(lambda: "slept " in guest.console(), "its threads to start", timeout=200, interval=1)
    return guest


def measured_split(guest):
    times = list(map(int, re.findall(r"slept (\d+) (\d+) (\d+)\n", guest.console())[-1]))
    return {wait: 100 * time / sum(times) for wait, time in zip(WAITS.values(), times)}


def record(dom0, guest, samples, *options):
    return inside.record_until(
        dom0, [f"--passive-domains={guest.name}", "--xen-source=vcpu", "-g", "--off-cpu", "-F", 19,
               f"--guest-root={guest.name}:{guest.dom0_root}", *options],
        (samples, "--domain", guest.name, "--event", "off-cpu", "--comm", "guest_sleeper"))


@pytest.mark.parametrize("kind, kernel", [("pv", "6.1"), ("pvh", "sid/cloud-amd64")])
def test_a_known_split_of_sleeping(lab, dom0, programs, kind, kernel):
    guest = start_sleeper(lab, dom0, programs, kind, 100, kernel=kernel, memory=384)
    # 400 samples are of 130 rounds or more, and the standard error is under 2.5 points.
    record(dom0, guest, 400, "--guest-freq=60")

    mine = ("--domain", guest.name, "--event", "off-cpu", "--comm", "guest_sleeper")
    report = dom0.report(*mine, "--sort", "tid,wait")
    table = report.tables["off-cpu"]
    assert len({row["tid"] for row in table.rows} - {None}) == 1
    assert {wait: table.share(wait=wait) for wait in WAITS.values()} == pytest.approx(
        measured_split(guest), abs=10)
    # Under emulation, the budget may not let all of them be found in this time.
    assert (report.warns(f"domain {guest.domid} has 10", "slept for the whole recording")
            or report.warns(f"reading all threads of domain {guest.domid}"))

    stacks = dom0.folded(*mine)
    assert {wait: 100 * inside.share_of(stacks, lambda stack: "main" in stack and function in stack)
            for function, wait in WAITS.items()} == pytest.approx(measured_split(guest), abs=10)


def test_threads_that_share_a_vcpu_are_runnable_and_nothing_is_paused(lab, dom0, programs):
    guest = start_sleeper(lab, dom0, programs, "pv", 0, SPINNERS)
    run = WatchedRun(dom0, programs, f"record --passive-domains={guest.name} --xen-source=xenoprof "
                                     "--off-cpu -F 19 --duration 8s")
    assert run.status == 0 and not run.pauses, run.stderr

    table = dom0.report("--domain", guest.name, "--sort", "comm,wait").tables["off-cpu"]
    assert table.share({"comm": "dd"}, wait="runnable") > 95
    # At any moment one of the two waits.
    assert table.total(comm="dd") == pytest.approx(8e9, rel=0.3)
