"""Whatever happens to xprof, Xen lives and the guests run."""

import random
import signal
import time

import pytest

from support.xprof import assert_one_line, wait_until

# At this rate, with stacks, the guest is paused most of the time: a kill is likely to land in one.
PAUSING = "--xen-source=vcpu -g --guest-freq=10000 -F 10"
SOURCES = {"xenoprof": "--xen-source=xenoprof -F 100", "vcpu": PAUSING}
PUT_BACK = "have been put back"


def is_paused(lab, guest):
    return "p" in lab.check(f"xl list {guest.domid}").split()[-2]


def assert_all_is_well(lab, guest):
    wait_until(lambda: not lab.counters_run(), "xenoprof to stop")
    wait_until(lambda: "recorder" not in lab.check("echo /run/xprof/*"),
               "the guardian to finish")
    assert not is_paused(lab, guest)  # It raises if Xen does not answer.


def assert_records(dom0, guest, source):
    result = dom0.record(f"--passive-domains={guest.domid}", f"--xen-source={source}",
                         "--duration", "0.7s")
    event = "cycles" if source == "xenoprof" else "cpu-clock"
    assert "spin_other" in dom0.report().tables[event].symbols(domain=guest.domid)
    return result.stderr


def start(dom0, guest, options):
    """The job, and the ids of the collector, the resolver and the guardian."""
    job = dom0.start_recording(f"--passive-domains={guest.domid}", *options.split())
    collector = dom0.lab.check("ls /run/xprof").split("recorder-")[1].split("-")[0]
    children = dom0.lab.check(f"cat /proc/{collector}/task/{collector}/children").split()
    return job, collector, *children


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("attempts", [4, pytest.param(20, marks=pytest.mark.slow)])
def test_kill_9_at_random_moments(lab, dom0, spinner, source, attempts):
    command = f"xprof record --passive-domains={spinner.domid} {SOURCES[source]}"
    chance = random.Random(f"{source} {attempts}")
    with lab.inject_nmis(300):
        began = time.monotonic()
        assert dom0.shell(f"{command} true").status == 0
        whole_run = time.monotonic() - began

        # Short runs are hit in their set-up and their teardown, long ones while they sample.
        for attempt in range(attempts):
            delay = whole_run * chance.uniform(0.3, 1.0 if attempt % 2 else 1.5)
            dom0.shell(f"{command} {'true' if attempt % 2 else ''} 2>/dev/null & "
                       f"sleep {delay:.3f}; kill -9 $!; wait")
            assert_all_is_well(lab, spinner)
        assert PUT_BACK not in assert_records(dom0, spinner, source)


def test_after_all_are_killed_the_next_start_stops_xenoprof(lab, dom0, spinner):
    with lab.inject_nmis(300):
        for next_start in ("on the host alone", "with xenoprof"):
            job, collector, resolver, guardian = start(dom0, spinner, SOURCES["xenoprof"])
            lab.check(f"kill -STOP {collector}; kill -9 {guardian} {resolver} {collector}")
            job.wait()
            assert lab.counters_run()

            if next_start == "with xenoprof":
                assert PUT_BACK in assert_records(dom0, spinner, "xenoprof")
            else:
                assert PUT_BACK in dom0.record("--", "true").stderr
            assert_all_is_well(lab, spinner)


@pytest.mark.slow
def test_a_session_that_xprof_has_no_note_of_is_not_its_own(lab, dom0, spinner):
    with lab.inject_nmis(300):
        job, collector, resolver, guardian = start(dom0, spinner, SOURCES["xenoprof"])
        lab.check(f"kill -STOP {collector}; kill -9 {guardian} {resolver} {collector}; "
                  "mv /run/xprof /run/aside")
        job.wait()

        assert_one_line(dom0.run("record", "--xen-source=xenoprof", "true"), 125,
                        "has a xenoprof session")
        assert lab.counters_run()
        lab.check("mv /run/aside/recorder-* /run/xprof; rm -r /run/aside")
        assert PUT_BACK in assert_records(dom0, spinner, "xenoprof")
    assert_all_is_well(lab, spinner)


def stop_within_a_pause(lab, guest, collector, guardian):
    """With the guardian stopped too, so that the pause can be seen."""
    lab.check(f"kill -STOP {guardian}")
    for _ in range(100):
        lab.check(f"kill -CONT {collector}; sleep 0.02; kill -STOP {collector}")
        if is_paused(lab, guest):
            return
    pytest.fail("the collector was never caught with the guest paused")


def test_after_all_are_killed_the_next_start_unpauses_the_guest(lab, dom0, spinner):
    job, collector, resolver, guardian = start(dom0, spinner, PAUSING)
    stop_within_a_pause(lab, spinner, collector, guardian)
    lab.check(f"kill -STOP {collector}; kill -9 {guardian} {resolver} {collector}")
    job.wait()
    assert is_paused(lab, spinner)

    assert PUT_BACK in assert_records(dom0, spinner, "vcpu")
    assert_all_is_well(lab, spinner)


def test_the_guardian_unpauses_for_a_killed_collector(lab, dom0, spinner):
    job, collector, _, guardian = start(dom0, spinner, PAUSING)
    stop_within_a_pause(lab, spinner, collector, guardian)
    lab.check(f"kill -9 {collector}; kill -CONT {guardian}")
    job.wait()

    assert_all_is_well(lab, spinner)
    assert dom0.report().warns("unfinished")


def test_a_stopped_collector_holds_no_guest_and_respects_a_later_pause(lab, dom0, spinner):
    job, collector, _, guardian = start(dom0, spinner, PAUSING)
    stop_within_a_pause(lab, spinner, collector, guardian)
    lab.check(f"kill -CONT {guardian}")
    wait_until(lambda: not is_paused(lab, spinner), "the guardian to let the guest go")

    lab.check(f"kill -CONT {collector}; sleep 0.5; xl pause {spinner.domid}; sleep 1")
    job.send_signal(signal.SIGINT)
    assert job.wait().status == 0
    assert is_paused(lab, spinner)
    lab.check(f"xl unpause {spinner.domid}")
    assert_all_is_well(lab, spinner)


def test_ctrl_z_never_lands_in_a_pause(lab, dom0, spinner):
    # SIGTSTP stops only a process group that has a parent in its session, as a shell's job does.
    job = lab.start(f"""{dom0.enter}
        bash -c 'set -m; xprof record --passive-domains={spinner.domid} {PAUSING} & echo $! > pid
                 wait -f $!'""")
    wait_until((dom0.folder / "xprof.data").exists, "the recording to begin")
    collector = int((dom0.folder / "pid").read_text())
    guardian = lab.check(f"cat /proc/{collector}/task/{collector}/children").split()[-1]

    lab.check(f"kill -STOP {guardian}")
    for _ in range(5):
        lab.check(f"kill -TSTP -{collector}")
        wait_until(lambda: ") T " in lab.check(f"cat /proc/{collector}/stat"), "the stop")
        assert not is_paused(lab, spinner)
        lab.check(f"kill -CONT -{collector}; sleep 0.1")
    lab.check(f"kill -CONT {guardian}; kill -INT {collector}")
    job.wait()
    assert_all_is_well(lab, spinner)
    assert "spin_other" in dom0.report().table.symbols(domain=spinner.domid)


def test_without_its_guardian_the_collector_stops(lab, dom0, spinner):
    job, _, _, guardian = start(dom0, spinner, PAUSING)
    lab.check(f"kill -9 {guardian}")

    result = job.wait()
    assert result.status == 125 and "guardian process has died" in result.stderr
    assert_all_is_well(lab, spinner)


@pytest.mark.slow
def test_a_second_xenoprof_recorder_is_refused(lab, dom0, spinner):
    second = ("record", "-o", "second", f"--passive-domains={spinner.domid}")
    with lab.inject_nmis(200):
        job, *_ = start(dom0, spinner, SOURCES["xenoprof"])
        assert_one_line(dom0.run(*second, "--xen-source=xenoprof", "true"), 125, "another xprof")
        assert "using the vcpu source: another xprof" in dom0.check(
            *second, "-e", "cycles", "true").stderr
        assert lab.counters_run()
        job.send_signal(signal.SIGINT)
        assert job.wait().status == 0

    assert "spin_other" in dom0.report().tables["cycles"].symbols()
    assert_all_is_well(lab, spinner)


def test_a_populate_on_demand_guest_is_not_read(lab, dom0):
    guest = lab.tiny_guest("untouched", variant="pvh")

    def pod_state():
        log = lab.check("xl dmesg -c > /dev/null; xl debug-keys q; xl dmesg")
        return log.split(f"for domain {guest.domid}:", 1)[1].split("PoD ")[1].splitlines()[0]

    before = pod_state()
    said = dom0.record(f"--passive-domains={guest.domid}", f"--passive-images={guest.image}",
                       *PAUSING.split(), "--duration", "1s").stderr

    assert pod_state() == before
    assert "populated on demand" in said and "is used unchecked" in said
    assert dom0.report().table.symbols(domain=guest.domid) == {"spin_untouched"}
    assert_all_is_well(lab, guest)


@pytest.mark.parametrize("source", ["vcpu", pytest.param("xenoprof", marks=pytest.mark.slow)])
def test_a_destroyed_guest_leaves_no_zombie_and_the_rest_go_on(lab, dom0, source):
    doomed, survivor = lab.tiny_guest("split"), lab.tiny_guest("other")
    event = "cycles" if source == "xenoprof" else "cpu-clock"
    with lab.inject_nmis(200):
        job = dom0.start_recording(f"--passive-domains={doomed.domid},{survivor.domid}",
                                   f"--xen-source={source}", "--call-graph=fp", "-F", 19,
                                   "--guest-freq=20")
        doomed.destroy()
        wait_until(lambda: "(null)" not in lab.check("xl list"), "the zombie to go")

        def survivors_samples():
            return dom0.report().tables[event].total("samples", domain=survivor.domid)

        wait_until(lambda: "ended during" in dom0.run("report").stdout, "the news of it")
        so_far = survivors_samples()
        wait_until(lambda: survivors_samples() > so_far + 5, "more samples", interval=0.25)
        job.send_signal(signal.SIGINT)
        assert job.wait().status == 0
    assert_all_is_well(lab, survivor)
