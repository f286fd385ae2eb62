"""Each domain's total is the time that Xen counted for it, dom0's too."""

import pytest

from support.xen import xen_tool

SPIN = "timeout 4 sh -c 'while :; do :; done'"
BURSTS = "while :; do dd if=/dev/urandom bs=16k count=1 | wc -c; usleep 20000; done"


def record_and_count(lab, dom0, programs, options, work):
    """How long the work took, and the CPU time that Xen counted meanwhile for each domain."""
    times = f"{xen_tool(lab, programs)} times"
    output = dom0.record(*options, "--", "sh", "-c", f"{times}; {work}; {times}").stdout
    (began, *first), (ended, *last) = (map(int, line.split()) for line in output.splitlines())
    return ended - began, {domid: after - before
                           for domid, before, after in zip(first[::2], first[1::2], last[1::2])}


def record_and_check(lab, dom0, programs, options, work):
    """Xen's counts are read inside the recording. What lies outside them is the only leeway."""
    elapsed, counted = record_and_count(lab, dom0, programs, options, work)
    report = dom0.report()
    for domain in report.json["domains"]:
        (vcpu,) = domain["vcpus"]
        outside = vcpu["running_ns"] + vcpu["waiting_ns"] + vcpu["blocked_ns"] - elapsed
        least = counted[domain["domain"]]
        total = report.table.total(domain=domain["domain"])
        assert 0.97 * least < total < 1.03 * (least + outside)
        assert total == pytest.approx(vcpu["running_ns"], rel=0.01)
    return report


def sampled_share(report, domid):
    rows = report.table.select(domain=domid)
    return sum(row["weight"] for row in rows if row["samples"]) / report.table.total(domain=domid)


def test_a_saturated_dom0_and_a_guest_that_never_rests(lab, dom0, programs, spinner):
    report = record_and_check(lab, dom0, programs, [f"--passive-domains={spinner.domid}"], SPIN)

    assert sampled_share(report, spinner.domid) > 0.8 and sampled_share(report, 0) > 0.8
    assert report.table.idle_weight < 0.1 * report.table.total(domain=0)


def test_by_xens_count_stacks_cost_a_guest_under_two_percent(lab, dom0, programs, spinner):
    # It has a CPU to itself, so it runs whenever it is not paused.
    elapsed, counted = record_and_count(
        lab, dom0, programs, [f"--passive-domains={spinner.domid}", "-g", "-F", 19], "sleep 6")

    assert dom0.folded("--domain", spinner.domid)[
        f"domain{spinner.domid}", "guest_entry", "guest_main", "spin_other"]
    assert counted[spinner.domid] > 0.98 * elapsed


def test_dom0_is_not_charged_while_xen_runs_a_guest_in_its_place(lab, dom0, programs, spinner):
    lab.check("xl vcpu-pin 0 all 0")
    report = record_and_check(lab, dom0, programs, ["-a"], SPIN)
    lab.check("xl vcpu-pin 0 all 1")

    (vcpu,) = report.json["domains"][0]["vcpus"]
    assert vcpu["waiting_ns"] > 0.25 * vcpu["running_ns"]


def test_an_idle_dom0_and_a_guest_that_works_in_bursts(lab, dom0, programs):
    lab.linux_guest("pv", workload=BURSTS)

    record_and_check(lab, dom0, programs, ["--passive-domains=all", "-g", "-F", 99], "sleep 4")


@pytest.mark.slow
def test_a_guest_that_is_found_just_woken_keeps_its_time(lab, dom0, programs):
    guest = lab.linux_guest("pv", workload="while :; do usleep 2000; done")
    hog = lab.tiny_guest("other")
    # Then it waits for the hog whenever it wakes.
    lab.check(f"xl sched-credit2 -s -r 100000; xl sched-credit2 -d {hog.domid} -w 2048")
    try:
        record_and_check(lab, dom0, programs,
                         [f"--passive-domains={guest.domid}", "--guest-freq=49", "-F", 99],
                         "sleep 6")
    finally:
        lab.check("xl sched-credit2 -s -r 1000")


@pytest.mark.slow
def test_a_guest_that_spins_for_lack_of_work_is_idle(lab, dom0):
    guest = lab.linux_guest("pvh", workload="sleep 1000", cmdline="idle=poll")
    dom0.record(f"--passive-domains={guest.domid}", "--guest-freq=49", "--", "sleep", 8)
    table = dom0.report("--domain", guest.domid).table

    assert table.idle_weight > table.total(domain=guest.domid)
