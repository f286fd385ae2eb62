"""What polling costs guests and dom0, and what it must not give up for that."""

import re
import shutil
import signal

import pytest

from support import inside
from support.xen import WatchedRun, xen_tool


@pytest.mark.parametrize("viridian", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_without_a_pause_a_task_is_right_or_missing(lab, dom0, programs, viridian):
    program = inside.into_dom0(dom0, programs.build("ping_pong"))
    guest = lab.linux_guest("pvh", workload="ping_pong", files=[program])
    if viridian:
        lab.check(f"{xen_tool(lab, programs)} viridian {guest.domid}")
    run = WatchedRun(dom0, programs, "record --passive-domains=all -F 9 --guest-freq=300 "
                     f"--guest-root={guest.name}:{guest.dom0_root} --duration 3s {'-g' * viridian}")

    assert run.status == 0 and not run.pauses
    assert ("gives no stacks: it has Viridian time" in run.stderr) == viridian
    table = dom0.report("--domain", guest.name, "--sort", "comm,layer,symbol").table
    assert {(row["comm"], row["symbol"]) for row in table.rows
            if row["comm"] and (row["symbol"] or "").startswith("spin_")} == {
                ("ping", "spin_ping"), ("pong", "spin_pong")}
    # Tasks did change under many reads, so those above are not right by luck.
    with_task = table.total("samples", comm="ping") + table.total("samples", comm="pong")
    assert table.total("samples") - with_task > 10


def test_a_rate_that_dom0_cannot_keep_is_reported(dom0, spinner):
    dom0.record(f"--passive-domains={spinner.domid}", "--guest-freq=10000", "-g", "-F", 9,
                "--duration", "0.3s")

    assert dom0.report().warns("too slow for --guest-freq", f"domain {spinner.domid}")
    assert not dom0.report("--domain", "Domain-0").warns(spinner.name)


@pytest.mark.slow
def test_bursts_of_an_idle_guest_have_their_weight(lab, dom0, programs):
    shutil.copy(programs.build("bursts"), dom0.folder)
    guest = lab.linux_guest("pv", workload="bursts", files=[f"/share/{dom0.folder.name}/bursts"])
    said = dom0.record("--passive-domains=all", f"--guest-root={guest.name}:{guest.dom0_root}",
                       "-F", 9, "--duration", "25s").stderr

    table = dom0.report("--domain", guest.name).table
    ran = dict(re.findall(r"(spin_\w+) ran for (\d+) ns", guest.console()))
    assert set(ran) == {"spin_first", "spin_second"}, said
    for function, ns in ran.items():
        assert table.total(symbol=function) == pytest.approx(int(ns), rel=0.2)


def collectors_load(lab, dom0, seconds, whom):
    """The share of dom0's CPU that its main thread takes, as Linux counts it."""
    job = dom0.start_recording(whom, "-g", "-F", 1)
    collector = min(map(int, lab.check("pidof xprof").split()))
    read = f"echo $(cut -d' ' -f1 /proc/uptime /proc/{collector}/schedstat)"
    before, after = (map(float, line.split()) for line in
                     lab.check(f"sleep 3; {read}; sleep {seconds}; {read}").splitlines())
    elapsed, used = (new - old for old, new in zip(before, after))
    job.send_signal(signal.SIGINT)
    assert job.wait().status == 0
    return used / 1e9 / elapsed


@pytest.mark.slow
def test_thirty_guests_share_one_budget(lab, dom0):
    # On a CPU of its own, its pauses would wait for the machine to run a third thread of QEMU.
    heavy = lab.tiny_guest("other")
    idle = [lab.tiny_guest("idle") for _ in range(19)]
    crowded = [lab.tiny_guest("other") for _ in range(10)]
    lab.check(f"xl sched-credit2 -d {heavy.domid} -w 2560")
    # The same thread samples dom0, which is no part of the budget.
    for_dom0 = collectors_load(lab, dom0, 5, "-a")
    # The first and the last poll of each guest are the same for all, and must not count for much.
    used = collectors_load(lab, dom0, 100, "--passive-domains=all") - for_dom0

    report = dom0.report()
    running = {domain["domain"]: domain["vcpus"][0]["running_ns"]
               for domain in report.json["domains"]}

    def samples_per_cpu_second(*guests):
        return (sum(report.table.total("samples", domain=guest.domid) for guest in guests)
                / sum(running[guest.domid] for guest in guests) * 1e9)

    rates = samples_per_cpu_second(heavy), samples_per_cpu_second(*crowded)
    print(f"{used:.1%} of a CPU beside {for_dom0:.1%}; samples a second of CPU time: {rates}")
    assert used < 0.05
    assert running[heavy.domid] > 5 * running[crowded[0].domid]
    assert 0.4 < rates[0] / rates[1] < 2.5
    for guest in (heavy, *crowded):
        assert report.table.total(domain=guest.domid) == pytest.approx(running[guest.domid])
        assert report.table.share({"domain": guest.domid}, symbol="spin_other") > 75
    assert not any(running[guest.domid] for guest in idle)
