"""Planted causes of waiting, and guests' ends, as record, top, stat and diff name them."""

import json
import signal
import time

import pytest

from support.xen import install
from support.xprof import wait_until

CHEAP = ("--guest-freq=30", "-F", 9)
METHODS = [pytest.param((), id="sampled"), pytest.param(("--xen-trace",), id="traced")]
SCHEDULERS = ["credit2", pytest.param("credit", marks=pytest.mark.xen_options("sched=credit"))]


def domain_of(document, guest):
    return next(each for each in document["domains"] if each["domain"] == guest.domid)


def blame(times):
    """The percentage of the waiting that each holder's name, or other cause, has."""
    causes = times["waited_for"]
    assert sum(cause["ns"] for cause in causes) == times["waiting_ns"]
    return {cause.get("domain_name", cause["cause"]): 100 * cause["ns"] / times["waiting_ns"]
            for cause in causes}


def vcpu_of(report, guest):
    (vcpu,) = domain_of(report.json, guest)["vcpus"]
    return vcpu


def waiting_share(vcpu):
    return vcpu["waiting_ns"] / (vcpu["running_ns"] + vcpu["waiting_ns"] + vcpu["blocked_ns"])


def findings(report):
    return {(each["kind"], each["domain_name"]): each["text"] for each in report.json["findings"]}


def record(dom0, guests, *options, seconds=3, rates=CHEAP):
    dom0.record(f"--passive-domains={guests}", *rates, *options, "--duration", f"{seconds}s")
    return dom0.report()


def assert_hog_is_blamed(report, victim):
    vcpu = vcpu_of(report, victim)
    assert waiting_share(vcpu) > 0.35
    assert blame(vcpu)["hog"] >= 85 and blame(vcpu).get("far", 0) < 3, vcpu
    assert "for CPU 0; hog held it" in findings(report)["starved", "victim"]


def assert_cap_is_blamed(report, guest):
    vcpu = vcpu_of(report, guest)
    assert waiting_share(vcpu) > 0.5 and blame(vcpu)["cap"] >= 85, vcpu
    assert "because of its cap of 25%" in findings(report)["capped", guest.name]
    assert ("starved", guest.name) not in findings(report)


def test_a_hog_and_a_cap_are_told_apart(lab, dom0):
    victim, _ = (lab.tiny_guest("other", name=name) for name in ("victim", "hog"))
    far = lab.tiny_guest("other", name="far", cpus=2, config="cap = 25")

    for options in ((), ("--xen-trace",)):
        report = record(dom0, "victim,far", *options, seconds=2)
        assert_hog_is_blamed(report, victim)
        assert_cap_is_blamed(report, far)
        assert [each["domain"] for each in report.json["domains"]] == [0, victim.domid, far.domid]
        (settings,) = domain_of(report.json, far)["scheduling"]
        assert [settings[key] for key in ("scheduler", "weight", "cap", "hard_affinity")] == [
            "credit2", 256, 25, ["2"]]
    rows = dom0.report("--sort=domain,cpu", "--event=cpu-clock", "--domain=victim,far").table.rows
    assert {(row["domain_name"], row["cpu"]) for row in rows if row["samples"]} == {
        ("victim", 0), ("far", 2)}


@pytest.mark.slow
@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_under_each_scheduler(lab, dom0, scheduler):
    # At the default rate: under credit, a guest that is polled more often gains on its neighbours.
    def each_way(guests):
        return (record(dom0, guests, *options, rates=()) for options in ((), ("--xen-trace",)))

    victim = lab.tiny_guest("other", name="victim")
    far = lab.tiny_guest("other", name="far", cpus=2)
    for report in each_way("all"):
        assert findings(report) == {}
        assert domain_of(report.json, victim)["scheduling"][0]["scheduler"] == scheduler

    lab.tiny_guest("other", name="hog")
    for report in each_way("victim,far"):
        assert_hog_is_blamed(report, victim)

    # The hog has the CPU while the victim is parked, and is not why it waits.
    lab.check(f"for guest in victim far; do xl sched-{scheduler} -d $guest -c 25; done")
    for report in each_way("victim,far"):
        assert_cap_is_blamed(report, far)
        assert blame(vcpu_of(report, victim))["cap"] > 50


@pytest.mark.slow
@pytest.mark.parametrize("options", METHODS)
def test_changes_of_settings_and_a_pause_that_is_not_the_caps_doing(lab, dom0, spinner, options):
    name = spinner.name
    result = dom0.shell(f"""xprof record --passive-domains=all {' '.join(options)} -F 9 -- sh -c '
        sleep 1; xl sched-credit2 -d {name} -w 512 -c 50; sleep 1.5; xl vcpu-pin {name} 0 2 0,2
        sleep 1.5; xl pause {name}; sleep 3; xl unpause {name}'
        xl sched-credit2 -d {name} -w 256 -c 0; xl vcpu-pin {name} 0 0 all""")
    assert result.status == 0, result.stderr

    report = dom0.report()
    assert [(each["weight"], each["cap"], each["hard_affinity"], each["soft_affinity"])
            for each in domain_of(report.json, spinner)["scheduling"]][-2:] == [
        (512, 50, ["0"], ["0-2"]), (512, 50, ["2"], ["0,2"])]
    assert domain_of(report.json, spinner)["scheduling"][0]["cap"] == 0
    assert vcpu_of(report, spinner)["blocked_ns"] > 2.5e9
    assert blame(vcpu_of(report, spinner))["cap"] > 70


@pytest.mark.slow
def test_dom0_and_a_guest_on_one_cpu_blame_each_other(lab, dom0, spinner):
    spin = ("--", "sh", "-c", "timeout 3 sh -c 'while :; do :; done'; true")
    lab.check("xl vcpu-pin 0 all 0")
    reports = []
    for options in (["-a"], ["--passive-domains=all"], ["--passive-domains=all", "--xen-trace"]):
        dom0.record(*options, *CHEAP[1:], *spin)
        reports.append(dom0.report())
    lab.check("xl vcpu-pin 0 all 1")

    for report in reports:
        assert blame(report.json["domains"][0]["vcpus"][0])[spinner.name] >= 85
    for report in reports[1:]:
        assert blame(vcpu_of(report, spinner))["Domain-0"] >= 85


@pytest.mark.slow
@pytest.mark.parametrize("options", METHODS)
def test_guests_that_move_between_cpus_blame_each_other(lab, dom0, options):
    guests = [lab.tiny_guest("other", name=name, cpus="0,2") for name in ("a", "b", "c")]
    report = record(dom0, "all", *options, seconds=6)

    worst = max((vcpu_of(report, guest) for guest in guests), key=waiting_share)
    assert waiting_share(worst) > 0.25
    assert sum(blame(worst).get(guest.name, 0) for guest in guests) >= 85, worst


@pytest.mark.slow
def test_wakeups_wait_for_as_long_as_the_hog_may_keep_the_cpu(lab, dom0):
    napper = lab.linux_guest("pv", workload="while :; do usleep 2000; done")
    alone = vcpu_of(record(dom0, napper.name, "--xen-trace"), napper)["wakeups"]
    lab.tiny_guest("other", name="hog")
    lab.check("xl sched-credit2 -s -r 40000")
    began = int(lab.check("date +%s")) * 10**9
    try:
        behind = vcpu_of(record(dom0, napper.name, "--xen-trace"), napper)["wakeups"]
    finally:
        lab.check("xl sched-credit2 -s -r 1000")

    assert alone["count"] > 20 and alone["median_ns"] < 10e6
    assert 30e6 < behind["median_ns"] < 60e6
    assert behind["median_ns"] <= behind["p99_ns"] <= behind["worst"][0]["ns"]
    assert all(began < case["time_ns"] < began + 60e9 for case in behind["worst"])


@pytest.mark.slow
def test_top_stat_and_diff_name_the_hog(lab, dom0):
    victim = lab.tiny_guest("other", name="victim")
    dom0.record("--passive-domains=victim", *CHEAP, "-o", "a", "--duration", "2s")
    lab.tiny_guest("other", name="hog")
    lab.tiny_guest("other", name="far", cpus=2, config="cap = 25")
    dom0.record("--passive-domains=victim", *CHEAP, "-o", "b", "--duration", "2s")

    changes = json.loads(dom0.check("diff", "--format=json", "a", "b").stdout)["domains"]
    change = next(each for each in changes if each["domain_name"] == "victim")
    assert waiting_share(change["before"]) < 0.2 and blame(change["after"])["hog"] >= 85

    counts = json.loads(dom0.shell("xprof stat -a --format=json --duration 3s").stdout)
    by_name = {each["domain_name"]: each for each in counts["domains"]}
    assert by_name["victim"]["waiting_ns"] == pytest.approx(counts["elapsed_ns"] / 2, rel=0.25)
    assert blame(by_name["victim"])["hog"] >= 85 and blame(by_name["far"])["cap"] >= 85
    assert by_name["Domain-0"]["waiting_ns"] < 0.2 * counts["elapsed_ns"]

    views = dom0.shell("xprof top --passive-domains=all --guest-freq=30 -F 9 -- sleep 5").stdout
    screen = views.split("Host ")[2].splitlines()[:23]
    assert any(f"{victim.domid} (victim)" in line and " hog " in line[:80] for line in screen)
    assert any("(far)" in line and " its cap " in line[:80] for line in screen)


@pytest.mark.slow
def test_how_guests_end(lab, dom0, programs):
    shut_down = install(lab, programs, "reboot_domain", "-lxenctrl")
    old = lab.tiny_guest("idle", name="old")
    job = dom0.start_recording("--passive-domains=all", *CHEAP)
    times = {}
    for name, reason in {"powered_off": 0, "rebooted": 1, "crashed": 3, "destroyed": None}.items():
        began = int(lab.check("date +%s"))
        guest = lab.tiny_guest("other", name=name)
        time.sleep(0.3)
        lab.check(f"xl destroy {name}" if reason is None else f"{shut_down} {guest.domid} {reason}")
        wait_until(lambda: lab.run(f"xl domid {name}").status != 0, "the guest to go")
        times[name] = began, int(lab.check("date +%s")) + 1
    job.send_signal(signal.SIGINT)
    assert job.wait().status == 0

    report = dom0.report()
    domains = {each["domain_name"]: each for each in report.json["domains"]}
    for name, (began, ended) in times.items():
        assert domains[name]["ending"] == name
        assert began < domains[name]["started_ns"] / 1e9 < domains[name]["ended_ns"] / 1e9 < ended
    assert not {"started_ns", "ending"} & set(domains[old.name])
    assert list(findings(report)) == [("crashed", "crashed")]
