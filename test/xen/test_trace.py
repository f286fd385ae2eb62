"""The times of vCPUs, sampled and traced, and the rest of what Xen's trace gives."""

import functools
import signal

import pytest

from support import xen
from support.xprof import Report, wait_until

VCPU = ("--xen-source=vcpu", "--guest-freq=50", "-F", 19)


@pytest.fixture
def trace_state(lab, programs):
    return functools.partial(xen.trace_state, lab, programs)


def times_of(report, guest):
    domain = next(each for each in report.json["domains"] if each["domain"] == guest.domid)
    (vcpu,) = domain["vcpus"]
    return {**vcpu, "traced": domain["vcpu_times"] == "traced"}


@pytest.mark.slow
def test_two_busy_guests_on_one_cpu_each_wait_half_the_time(lab, dom0):
    one, two, idle = (lab.tiny_guest(profile) for profile in ("other", "other", "idle"))
    (dom0.folder / "clocks").write_text("xl list | awk '/^other/ { print $NF }'")

    # test_profiles has the vcpu source's own figures.
    for options in ("--xen-source=xenoprof", "--xen-trace"):
        # Xen's clocks are read outside the recording and inside it, so they bound its figures.
        result = dom0.shell(f"""sh clocks
            xprof record --passive-domains=all {options} -F 19 --guest-freq=20 -- \\
                sh -c 'sh clocks; sleep 2; sh clocks' && sh clocks""")
        assert result.status == 0, result.stderr
        seconds = list(map(float, result.stdout.split()))

        report = dom0.report()
        for index, guest in enumerate((one, two)):
            before, begun, ending, after = seconds[index::2]
            vcpu = times_of(report, guest)
            assert vcpu["traced"] == (options == "--xen-trace")
            assert ending - begun - 0.15 < vcpu["running_ns"] / 1e9 < after - before + 0.15
            assert vcpu["waiting_ns"] == pytest.approx(vcpu["running_ns"], rel=0.25)
            assert vcpu["blocked_ns"] < 0.1 * vcpu["running_ns"]
            if options != "--xen-source=xenoprof":
                assert report.tables["cpu-clock"].total(domain=guest.domid) == pytest.approx(
                    vcpu["running_ns"], rel=0.05)
        assert times_of(report, idle)["blocked_ns"] > 1.9e9
        assert times_of(report, idle)["running_ns"] < 0.01e9


def test_exits_and_hypercalls_have_tables_of_their_own(lab, dom0):
    pv = lab.tiny_guest("hypercalls")
    job = dom0.start_recording("--passive-domains=all", "--xen-trace", *VCPU)

    def await_hypercalls(guest):
        def enough():
            result = dom0.run("report", "--format=json")
            table = not result.status and Report(result.stdout).tables.get("hypercalls")
            return table and table.total("samples", domain=guest.domid) > 10000

        wait_until(enough, f"{guest.name}'s hypercalls", interval=0.25)

    await_hypercalls(pv)
    # Its trace would leave dom0 little time to start the next.
    lab.check(f"xl pause {pv.domid}")
    pvh = lab.tiny_guest("hypercalls", variant="pvh")
    await_hypercalls(pvh)
    job.send_signal(signal.SIGINT)
    assert job.wait().status == 0

    report = dom0.report()
    exits, calls = report.tables["vm-exits"], report.tables["hypercalls"]
    assert (exits.unit, calls.unit, calls.sources) == ("ns", "events", ["trace"])
    dom0_is_pvh = "dom0=pvh" in lab.xen_options
    assert {row["domain"] for row in exits.rows} == {pvh.domid, *[0] * dom0_is_pvh}
    assert {row["domain"] for row in calls.rows} == {0, pv.domid, pvh.domid}
    assert all(row["samples"] == row["weight"] and row["layer"] == "xen" for row in calls.rows)
    for guest in (pv, pvh):
        assert calls.share({"domain": guest.domid}, symbol="xen_version") > 99

    for name in ("event_channel_op", "sysctl") if dom0_is_pvh else ("iret", "multicall"):
        assert calls.total(domain=0, symbol=name)

    # Each of a PVH guest's hypercalls is an exit, and Xen's time for them is part of the vCPU's.
    assert exits.total("samples", domain=pvh.domid, symbol="VMMCALL") == pytest.approx(
        calls.total("samples", domain=pvh.domid), rel=0.01)
    # Traced running time would not do: it leaves out what an overflow of the trace covered.
    running = report.tables["cpu-clock"].total(domain=pvh.domid)
    assert 0.02 < exits.total(domain=pvh.domid) / running < 1
    assert report.tables["cpu-clock"].sources == ["perf", "vcpu"]
    assert any("spin_60" in stack for stack in dom0.folded())


def test_xens_settings_are_put_back_and_losses_counted(lab, dom0, trace_state):
    guest = lab.tiny_guest("hypercalls")
    record = (f"--passive-domains={guest.domid}", "--xen-trace", *VCPU)

    def start():
        job = dom0.start_recording(*record)
        return job, lab.check("ls /run/xprof").split("recorder-")[1].split("-")[0]

    found = trace_state("0x1f000 1")
    job, collector = start()
    assert trace_state("mask") != found.split()[0]
    lab.check(f"kill -STOP {collector}")
    wait_until(lambda: trace_state("full") == "1", "a buffer to fill")
    lab.check(f"sleep 0.2; kill -CONT {collector}; kill -INT {collector}")
    assert job.wait().status == 0
    assert trace_state() == found == "0x1f000 1"
    assert dom0.report().tables["hypercalls"].lost > 0 and dom0.report().warns("overflowed")

    found = trace_state("0xffff000 0")
    job, collector = start()
    lab.check(f"kill -9 {collector}")
    job.wait()
    wait_until(lambda: "recorder-" not in lab.check("ls /run/xprof"), "the guardian to finish")
    assert trace_state() == found == "0xffff000 0"


def test_a_running_xentrace_is_left_alone(lab, dom0, trace_state):
    guest = lab.tiny_guest("other")
    xentrace = lab.start("exec xentrace -e 0x21000 -s 50 /tmp/trace")
    wait_until(lambda: lab.run("test -s /tmp/trace").status == 0, "xentrace to write")

    dom0.record(f"--passive-domains={guest.domid}", "--xen-trace", *VCPU, "--duration", "0.5s")
    size = lab.check("wc -c < /tmp/trace")
    wait_until(lambda: lab.check("wc -c < /tmp/trace") != size, "xentrace to write more")
    assert trace_state("mask") == "0x21000"
    xentrace.send_signal(signal.SIGINT)
    assert xentrace.wait().status == 0

    report = dom0.report()
    assert report.warns("xentrace", "left alone") and set(report.tables) == {"cpu-clock"}
    assert not times_of(report, guest)["traced"]
