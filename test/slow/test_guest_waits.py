"""--off-cpu in guests: what their threads wait for, against the times that a program measured."""

import re
import time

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


def waits_of(guest, comm):
    return "--domain", guest.name, "--event", "off-cpu", "--comm", comm


def options_for(guest):
    return f"--passive-domains={guest.name}", "--off-cpu", "-F", 19


@pytest.mark.parametrize("kind, kernel, rate", [("pv", "6.1", []),
                                                ("pvh", "6.12", ["--guest-freq=60"])])
def test_a_known_split_of_sleeping(lab, dom0, programs, kind, kernel, rate):
    guest = start_sleeper(lab, dom0, programs, kind, 100, kernel=kernel, memory=384)
    mine = waits_of(guest, "guest_sleeper")
    # Of 300 samples the standard error is under 3 points.
    inside.record_until(dom0, [*options_for(guest), "-g", *rate], (300, *mine))

    report = dom0.report(*mine, "--sort", "tid,wait")
    table = report.tables["off-cpu"]
    assert len({row["tid"] for row in table.rows} - {None}) == 1
    assert {wait: table.share(wait=wait) for wait in WAITS.values()} == pytest.approx(
        measured_split(guest), abs=10)
    assert report.warns(f"domain {guest.domid} has 10", "slept for the whole recording")

    stacks = dom0.folded(*mine)
    assert {wait: 100 * inside.share_of(stacks, lambda stack: "main" in stack and function in stack)
            for function, wait in WAITS.items()} == pytest.approx(measured_split(guest), abs=10)


def collectors_share(lab, wait):
    """Of a CPU, by dom0's scheduler, while that function runs."""
    def clocks():
        times = lab.check(f"cat /proc/uptime /proc/{first}/schedstat").split()
        return float(times[0]), int(times[2]) / 1e9

    first = min(map(int, lab.check("pidof xprof").split()))
    before = clocks()
    wait()
    elapsed, used = (now - then for now, then in zip(clocks(), before))
    return used / elapsed


def test_one_thread_among_ten_thousand_is_found_within_the_budget(lab, dom0, programs):
    guest = start_sleeper(lab, dom0, programs, "pvh", 10000, memory=640,
                          before="echo 20000 >/proc/sys/kernel/threads-max;")
    # The collector also takes dom0's own samples, which are no part of that budget.
    job = dom0.start_recording("-a", "--off-cpu", "-F", 19)
    time.sleep(3)
    for_dom0 = collectors_share(lab, lambda: time.sleep(8))
    inside.finish_when(dom0, job)

    job = dom0.start_recording(*options_for(guest))
    inside.await_samples(dom0, (1, *waits_of(guest, "guest_sleeper")))
    share = collectors_share(
        lab, lambda: inside.await_samples(dom0, (5, *waits_of(guest, "waker")), timeout=600))
    inside.finish_when(dom0, job)

    assert share - for_dom0 < 0.05
    table = dom0.report(*waits_of(guest, "guest_sleeper,waker"), "--sort", "tid").tables["off-cpu"]
    assert len({row["tid"] for row in table.rows} - {None}) == 2


def test_a_contended_lock_is_found_beside_idle_threads_but_not_in_a_pause(lab, dom0, programs):
    guest = lab.linux_guest(files=[inside.into_dom0(dom0, programs.build("guest_waiter"))],
                            workload="guest_waiter idle & guest_waiter lock")
    mine = waits_of(guest, "guest_waiter")
    job = dom0.start_recording(*options_for(guest), "-g")
    inside.await_samples(dom0, (100, *mine))
    paused_at = lab.check(f"xl pause {guest.name}; sleep 2; date -u +%FT%TZ; sleep 4").strip()
    inside.finish_when(dom0, job)

    report = dom0.report(*mine)
    (finding,) = report.json["findings"]
    assert finding["kind"] == "lock_waits" and "guest_waiter, in update_ledger" in finding["text"]
    # Each of its nine threads would have waited for those 4 s.
    assert dom0.report(*mine, "--since", paused_at).tables["off-cpu"].total() < 9 * 2e9


def test_threads_that_share_a_vcpu_are_runnable_and_nothing_is_paused(lab, dom0, programs):
    guest = start_sleeper(lab, dom0, programs, "pv", 0, SPINNERS)
    run = WatchedRun(dom0, programs, f"record --passive-domains={guest.name} --xen-source=xenoprof "
                                     "--off-cpu --guest-freq=30 -F 19 --duration 8s")
    assert run.status == 0 and not run.pauses, run.stderr

    table = dom0.report("--domain", guest.name, "--sort", "comm,wait").tables["off-cpu"]
    assert table.share({"comm": "dd"}, wait="runnable") > 95
    # At any moment one of the two waits.
    assert table.total(comm="dd") == pytest.approx(8e9, rel=0.3)
