"""Guests of Xen on arm64, under emulation. The recordings are reported on this machine."""

import re
import signal

import pytest

from support import arm64, inside, xen
from support.xprof import assert_one_line, wait_until

pytestmark = pytest.mark.lab_arm64("xen")
dom0, programs = arm64.dom0, arm64.programs

SPLIT = {"spin_60": 60, "spin_30": 30, "spin_10": 10}
# The standard error is then 0.9 points.
ENOUGH = 3200
DD = "/bin/dd if=/dev/urandom of=/dev/null bs=64k"


def record(dom0, guests, options, *wants):
    names = ",".join(guest.name for guest in guests)
    return inside.record_until(dom0, [f"--passive-domains={names}", "-F", 19, *options], *wants)


def is_whole(stack):
    return "[cut]" not in stack


def test_the_small_kernels_split_is_within_5_points(lab, dom0):
    guest = lab.tiny_guest("split", variant="pvh")
    record(dom0, [guest], [f"--passive-images={guest.image}", "--guest-freq=500"],
           (ENOUGH, "--symbol", "spin_*"))
    dom0.report().table.assert_split(SPLIT, 5, domain=guest.domid, image="tiny-pvh")


@pytest.mark.parametrize("variant", ["pvh", "pvh-16k", "pvh-64k", "pvh-no-cfi"])
def test_a_small_kernels_stacks_in_each_granule(lab, dom0, variant):
    guest = lab.tiny_guest("hypercalls", variant=variant)
    said = record(dom0, [guest], [f"--passive-images={guest.image}", "--guest-freq=200", "-g"],
                  (200, "--symbol", "spin_*"), (20, "--symbol", "xen_version*"))
    assert "could not be checked" not in said

    stacks = dom0.folded("--domain", guest.name)
    callers = {"hypercall": "make_hypercalls", **dict.fromkeys([*SPLIT, "make_hypercalls"],
                                                               "run_round")}
    for stack in stacks:
        for caller, callee in zip(stack, stack[1:]):
            assert callee not in callers or caller in (callers[callee], "[cut]"), stack
    for leaf in ("spin_*", "xen_version*"):
        assert inside.share_of(dom0.folded("--domain", guest.name, "--symbol", leaf),
                               lambda stack: is_whole(stack) and "guest_main" in stack) > 0.7


@pytest.mark.parametrize("kernel, cmdline", [("6.1", ""), ("6.1", "kpti=1"),
                                             ("trixie/arm64-16k", "")])
def test_linux_is_named_with_no_file_and_dds_stacks_reach_it(lab, dom0, kernel, cmdline):
    guest = lab.linux_guest("pvh", kernel=kernel, files=["/usr/bin/dd"], kallsyms=True, memory=384,
                            cmdline=cmdline, workload=f"dmesg | grep -i 'KASLR\\|isolation'; {DD}")
    assert "KASLR enabled" in guest.console()
    assert not cmdline or "isolation" in guest.console()
    mine = ("--domain", guest.name)
    said = record(dom0, [guest], ["--guest-freq=30", "-g"], (600, *mine, "--comm", "dd"))
    assert f"runs Linux {lab.images.linux(kernel).release}, " in said and "gives no" not in said

    table = dom0.report(*mine).table
    assert table.share({"layer": "kernel"}, symbol=None) <= 1 and not table.select(layer="module")
    assert bool(table.select(image="[kpti]")) == bool(cmdline)
    own = {line.split()[2] for line in guest.kallsyms().splitlines()}
    assert {re.split(r"@0x| \| ", name)[0] for name in table.symbols(image="vmlinux")} <= own

    stacks = dom0.folded(*mine, "--comm", "dd")
    # Stacks are cut in the entry code, which isolation makes very slow to emulate.
    if cmdline:
        stacks = {stack: count for stack, count in stacks.items()
                  if not re.match(r"\[entry|vectors|ret_to_user|el0t_64_(sync|irq)$", stack[-1])}
    assert inside.share_of(stacks, lambda stack: is_whole(stack)
                           and "__libc_start_main" in stack) >= 0.95, stacks
    # The innermost of these are leaves, whose callers are only in the link register.
    for stack in stacks:
        if stack[-1] == "chacha_permute" and is_whole(stack):
            assert stack[-2] in ("chacha_block_generic", "hchacha_block_generic"), stack

    record(dom0, [guest], ["--guest-freq=50"], (50, *mine, "--comm", "dd"))


def test_a_linux_guests_hypercalls_modules_and_waits(lab, dom0, programs):
    files = [xen.install(lab, programs, name) for name in ("notifier", "guest_sleeper")]
    guest = lab.linux_guest("pvh", files=files, modules=["xen-evtchn"], vcpus=2,
                            workload="taskset 2 notifier & taskset 1 guest_sleeper 0")
    mine = ("--domain", guest.name)
    sleeper = (*mine, "--event", "off-cpu", "--comm", "guest_sleeper")
    busy = (*mine, "--event", "cpu-clock", "--comm", "notifier")
    record(dom0, [guest], ["--guest-freq=15", "-g", "--off-cpu"],
           (30, *busy, "--symbol", "event_channel_op*"), (100, *sleeper))

    calls = dom0.folded(*busy, "--symbol", "event_channel_op*")
    assert inside.share_of(calls, lambda stack: "main" in stack and "evtchn_ioctl" in stack) > 0.6
    assert "evtchn_ioctl ([xen_evtchn" in dom0.run("script", *busy).stdout
    assert inside.share_of(dom0.folded(*sleeper), is_whole) > 0.8
    for function, wait in ("wait_for_timer", "timer"), ("wait_for_lock", "lock"):
        assert any(function in stack and "main" in stack for stack in dom0.folded(*sleeper))
        assert dom0.report(*sleeper, "--sort", "wait").tables["off-cpu"].total(wait=wait)


def test_kill_9_leaves_no_guest_paused(lab, dom0):
    guest = lab.tiny_guest("other", variant="pvh")

    def is_paused():
        return "p" in lab.check(f"xl list {guest.domid}").split()[-2]

    # Stopping it first shows that the kill lands in a pause.
    def stop_in_a_pause():
        lab.check(f"kill -STOP {collector}")
        paused = is_paused()
        if not paused:
            lab.check(f"kill -CONT {collector}")
        return paused

    for _ in range(3):
        job = dom0.start_recording(f"--passive-domains={guest.name}", "-g", "--guest-freq=10000",
                                   "-F", 10, f"--passive-images={guest.image}")
        collector = lab.check("ls /run/xprof").split("recorder-")[1].split("-")[0]
        _, guardian = lab.check(f"cat /proc/{collector}/task/{collector}/children").split()
        inside.await_samples(dom0, (5, "--symbol", "spin_other"))
        lab.check(f"kill -STOP {guardian}")
        wait_until(stop_in_a_pause, "a pause")
        lab.check(f"kill -9 {collector}; kill -CONT {guardian}")
        assert job.wait().status == 128 + signal.SIGKILL
        wait_until(lambda: "recorder" not in lab.check("echo /run/xprof/*"), "the guardian")
        assert not is_paused()


def test_what_xen_lacks_on_arm_gets_one_line(lab, dom0):
    guest = lab.tiny_guest("other", variant="pvh")
    assert_one_line(dom0.run("record", f"--passive-domains={guest.name}", "--xen-source=xenoprof",
                             "true"), 125, "no xenoprof on Arm")
    said = dom0.record(f"--passive-domains={guest.name}", "--xen-trace", "--duration", "1s").stderr
    assert said.count("Xen on Arm") == said.count("traces no VM exits") == 1
    assert list(dom0.report().tables) == ["cpu-clock"]


def test_a_hog_and_a_cap_are_told_apart(lab, dom0):
    victim, _ = (lab.tiny_guest("other", variant="pvh", name=name, cpus=0)
                 for name in ("victim", "hog"))
    capped = lab.tiny_guest("other", variant="pvh", name="capped", cpus=2, config="cap = 25")

    for options in ((), ("--xen-trace",)):
        dom0.record("--passive-domains=victim,capped", "--guest-freq=30", "-F", 9, *options,
                    "--duration", "4s")
        vcpus = {each["domain"]: each["vcpus"] for each in dom0.report().json["domains"]}
        for guest, cause, least in (victim, "hog", 0.35), (capped, "cap", 0.5):
            (vcpu,) = vcpus[guest.domid]
            blamed = {each.get("domain_name", each["cause"]): each["ns"]
                      for each in vcpu["waited_for"]}
            assert vcpu["waiting_ns"] > least * (vcpu["waiting_ns"] + vcpu["running_ns"]), vcpu
            assert blamed[cause] >= 0.85 * vcpu["waiting_ns"], vcpu


def test_dom0_is_not_charged_while_xen_runs_a_guest_in_its_place(lab, dom0):
    guest = lab.tiny_guest("other", variant="pvh", cpus=0)
    lab.check("xl vcpu-pin 0 all 0")
    work = "xl list 0; timeout 8 sh -c 'while :; do :; done'; xl list 0"
    listed = dom0.record(f"--passive-domains={guest.name}", "--xen-trace", "-F", 49, "--", "sh",
                         "-c", work).stdout
    before, after = (1e9 * float(time) for time in re.findall(r" ([\d.]+)$", listed, re.M))

    report = dom0.report()
    (vcpu,) = report.json["domains"][0]["vcpus"]
    assert after - before - 1e8 < vcpu["running_ns"] and vcpu["waiting_ns"] > 2e9
    assert report.table.total(domain=0) == pytest.approx(vcpu["running_ns"], rel=0.05)


@pytest.mark.xen_options("vwfi=native")
def test_a_guest_that_keeps_its_cpu_while_idle_is_idle(lab, dom0):
    guest = lab.linux_guest("pvh", workload="sleep 1000")
    dom0.record(f"--passive-domains={guest.name}", "--guest-freq=50", "-F", 9, "--duration", "8s")
    report = dom0.report("--domain", guest.name)
    (times,) = next(each["vcpus"] for each in report.json["domains"]
                    if each["domain"] == guest.domid)
    assert times["running_ns"] > 4e9
    assert report.table.total() < 0.2 * times["running_ns"] < report.table.idle_weight
