"""Both Xen sources recover known profiles on a real Xen."""

import re
import shutil
import signal

import pytest

from support.xprof import wait_until

SPLIT = {"spin_60": 60, "spin_30": 30, "spin_10": 10}
# With 1,600 samples among the three functions the standard error is 1.2 points: a quarter of 5.
ENOUGH = 1600
VCPU = ("--xen-source=vcpu", "--guest-freq=500", "-F", 99)


def domains(*guests):
    return "--passive-domains=" + ",".join(str(guest.domid) for guest in guests)


def record_until(dom0, arguments, event, wanted, count):
    """Stops by the number of samples, not by the clock, so a slow machine changes nothing."""
    def enough():
        result = dom0.run("report", "--event", event, "--format=json", *wanted)
        return sum(map(int, re.findall(r'"samples": (\d+), "lost"', result.stdout))) >= count

    job = dom0.start_recording(*arguments)
    wait_until(enough, f"{count} samples", timeout=120, interval=0.25)
    job.send_signal(signal.SIGINT)
    result = job.wait()
    assert result.status == 0, result.stderr
    return result


def test_xenoprof_names_the_guest_xen_and_dom0_in_one_report(lab, dom0):
    guest = lab.tiny_guest("hypercalls")
    with lab.inject_nmis(500):
        said = record_until(dom0, [domains(guest), "-e", "cycles"], "cycles",
                            ["--symbol", "spin_*"], ENOUGH).stderr

    report = dom0.report()
    cycles, clock = report.tables["cycles"], report.tables["cpu-clock"]
    assert "vcpu source" not in said
    assert (cycles.sources, cycles.unit, cycles.lost) == (["xenoprof"], "cycles", 0)
    cycles.assert_split(SPLIT, 5, domain=guest.domid, layer="kernel", image="tiny-pv")
    assert {"do_xen_version", "pv_hypercall"} <= cycles.symbols(domain=guest.domid, layer="xen")
    assert len(clock.symbols(domain=0, image="vmlinux")) > 5
    assert clock.symbols(domain=0, image="xprof")

    # The recording needs nothing of the machine that it was made on.
    for form in ("text", "json", "folded"):
        arguments = ("report", f"--format={form}")
        on_host = dom0.host.check(*arguments, env={"TZ": "UTC"})
        assert dom0.run_in_dom0(*arguments).stdout == on_host.stdout

    # Xen's own table and xen-syms give each address the same function.
    twice = dom0.report(f"--xen={lab.images.xen.syms}").tables["cycles"]
    assert twice.select(layer="xen") == cycles.select(layer="xen")


def test_xenoprof_drains_dom0s_own_ring(lab, dom0):
    guest = lab.tiny_guest("idle")
    lab.check("xl vcpu-pin 0 all 0")
    with lab.inject_nmis(200):
        dom0.record(domains(guest), f"--xen={lab.images.xen.syms}", "-e", "cycles,instructions",
                    "--", "timeout", "--preserve-status", 2, "sh", "-c",
                    "trap 'exit 0' TERM; dd if=/dev/urandom of=/dev/null bs=64k")

    tables = dom0.report().tables
    for event in ("cycles", "instructions"):
        assert any("chacha" in name for name in tables[event].symbols(domain=0, image="vmlinux"))
        assert tables[event].symbols(domain=0, layer="xen")
        assert tables[event].share(domain=guest.domid) < 1


@pytest.mark.parametrize("variant", ["pv", pytest.param("pvh", marks=pytest.mark.slow)])
def test_vcpu_recovers_the_split_with_stacks(lab, dom0, variant):
    guest = lab.tiny_guest("split", variant=variant)
    # Polls give uneven weights, which takes more samples for the same error.
    record_until(dom0, [domains(guest), *VCPU, "-g"], "cpu-clock", ["--symbol", "spin_*"],
                 2 * ENOUGH)

    table = dom0.report().table
    assert table.sources == ["perf", "vcpu"]
    table.assert_split(SPLIT, 5, domain=guest.domid, domain_name=guest.name, layer="kernel")
    assert table.symbols(domain=0, image="vmlinux")

    stacks = dom0.folded("--domain", guest.name, "--symbol", "spin_*")
    whole = sum(count for stack, count in stacks.items()
                if stack[0] == f"domain{guest.domid}" and "[cut]" not in stack
                and stack[-3:-1] == ("guest_main", "run_round"))
    assert whole > 0.98 * sum(stacks.values())


@pytest.mark.parametrize("source, event", [
    pytest.param("xenoprof", "cycles", marks=pytest.mark.slow), ("vcpu", "cpu-clock")])
def test_guests_and_vcpus_are_told_apart(lab, dom0, source, event):
    smp, other, idle = (lab.tiny_guest(profile) for profile in ("smp", "other", "idle"))
    with lab.inject_nmis(300):
        record_until(dom0, [f"--passive-domains={smp.name}, {other.domid},{idle.name},",
                            f"--xen-source={source}", "--guest-freq=50", "-F", 99],
                     event, ["--symbol", "spin_*"], 400)

    report = dom0.report("--sort", "domain,vcpu,layer,symbol")
    table = report.tables[event]
    spinning = {(row["domain"], row["vcpu"], row["symbol"]) for row in table.rows
                if (row["symbol"] or "").startswith("spin_") and row["domain"]}
    assert spinning == {(smp.domid, 0, "spin_vcpu0"), (smp.domid, 1, "spin_vcpu1"),
                        (other.domid, 0, "spin_other")}
    assert table.total(domain=idle.domid) < 0.01 * table.total(domain=other.domid)

    # The scheduler shares one CPU equally between domains, or between vCPUs.
    assert 25 < 100 * table.total(domain=other.domid) / (
        table.total(domain=other.domid) + table.total(domain=smp.domid)) < 62


def xl_cpu_seconds(lab, guest):
    return float(lab.check(f"xl list {guest.domid}").split()[-1])


def test_vcpu_weights_are_the_cpu_time_that_xen_counts(lab, dom0):
    one, two = lab.tiny_guest("other"), lab.tiny_guest("other")
    before = xl_cpu_seconds(lab, one)
    dom0.record(domains(one, two), *VCPU, "--duration", "3s")
    at_most = xl_cpu_seconds(lab, one) - before + 0.1

    report = dom0.report()
    vcpus = {each["domain"]: each["vcpus"] for each in report.json["domains"]}
    (vcpu,), (rival,) = vcpus[one.domid], vcpus[two.domid]
    assert report.table.total(domain=one.domid) == pytest.approx(vcpu["running_ns"], rel=0.05)
    assert 0.5 < vcpu["running_ns"] / 1e9 < at_most
    # Pauses upset the scheduler's even shares, but one waits whenever the other runs.
    assert vcpu["waiting_ns"] == pytest.approx(rival["running_ns"], rel=0.15)
    assert vcpu["blocked_ns"] == 0
    assert not report.warns("clock went backwards")


def test_a_clock_that_goes_backwards_is_reported(lab, dom0, programs, spinner):
    shutil.copy(programs.build("skewed_clock", "-shared", "-fPIC"), lab.share / "skewed.so")
    result = dom0.shell(f"LD_PRELOAD=/share/skewed.so xprof record {domains(spinner)} "
                        "--xen-source=vcpu -F 99 --duration 0.5s")

    assert result.status == 0
    assert sum("clock went backwards" in warning for warning in dom0.report().warnings) == 1
    assert "exact" not in dom0.check("report").stdout


@pytest.mark.parametrize("kind", ["pv", "pvh"])
@pytest.mark.slow
def test_a_linux_guest_is_named_from_its_image(lab, dom0, kind):
    guest = lab.linux_guest(kind)
    image = lab.images.guest.vmlinux_with_symbols()
    wanted = ["--domain", str(guest.domid)]

    def assert_named(report):
        table = report.tables.get("cycles") or report.table
        kernel = {"domain": guest.domid, "layer": "kernel"}
        assert "chacha" in table.select(**kernel)[0]["symbol"]
        assert table.share(kernel, image="vmlinux") > 99 and table.share(kernel, symbol=None) < 1

    # On this AMD, xenoprof would be wrong about a PVH guest, and auto must know that.
    with lab.inject_nmis(200):
        said = record_until(dom0, [domains(guest), f"--passive-images={image}", "-F", 99,
                                   "--guest-freq=200", "-e", "cycles"],
                            "cycles" if kind == "pv" else "cpu-clock", wanted, 300).stderr
    assert ("wrong addresses" in said) == (kind == "pvh")
    assert_named(dom0.report())

    record_until(dom0, [domains(guest), *VCPU], "cpu-clock", wanted, 300)
    assert_named(dom0.report(f"--passive-images={guest.name}:{image}"))
    refused = dom0.run("report", f"--passive-images={lab.images.tiny('pv')}")
    assert refused.status == 1 and "has build id" in refused.stderr


def test_xenoprof_names_nothing_from_stale_addresses(lab, dom0):
    # With dom0 on the same CPU, no other can upset QEMU's SVM there (docs/lab.md).
    lab.check("xl vcpu-pin 0 all 0")
    guest = lab.tiny_guest("split", variant="pvh", cpus=0)
    with lab.inject_nmis(200):
        dom0.record(domains(guest), "--xen-source=xenoprof", "--duration", "1s")

    report = dom0.report()
    assert report.tables["cycles"].total("samples", domain=guest.domid, layer="kernel") > 20
    assert not report.tables["cycles"].symbols(domain=guest.domid, layer="kernel")
    assert report.warns("--xen-source=vcpu")


def test_both_sources_at_once_are_not_added(lab, dom0, spinner):
    with lab.inject_nmis(200):
        dom0.record(domains(spinner), "--xen-source=xenoprof,vcpu", "--duration", "1s")

    tables = dom0.report().tables
    assert {(table.unit, *table.sources) for table in tables.values()} == {
        ("cycles", "xenoprof"), ("ns", "perf", "vcpu")}
    assert all("spin_other" in table.symbols(domain=spinner.domid) for table in tables.values())


def test_a_silent_xenoprof_is_passed_over(lab, dom0, spinner):
    said = dom0.record(domains(spinner), "-e", "cycles", "--", "sleep", 1).stderr

    assert "gives no samples" in said
    assert "spin_other" in dom0.report().table.symbols(domain=spinner.domid)
    assert not lab.counters_run()


@pytest.mark.lab_family(25)
@pytest.mark.slow
def test_the_plain_commands_work_without_xenoprof(lab, dom0):
    guest = lab.tiny_guest("split")
    said = dom0.record(domains(guest), "--", "sleep", 8).stderr
    text = dom0.run_in_dom0("report").stdout

    assert "xenoprof" not in said
    assert re.search(rf"{guest.name}\) +kernel +tiny-pv +spin_60", text)
    assert re.search(r"Domain-0\) +kernel +vmlinux +\w+", text)
    rate, cost = re.search(r"polled at (\d+) Hz.*paused for ([\d.]+)%", said).groups()
    assert 1 <= int(rate) <= 199 and 0 < float(cost) < 2

    forced = dom0.run("record", domains(guest), "--xen-source=xenoprof", "--", "true")
    assert (forced.status, forced.stderr) == (
        125, "xprof: xenoprof does not support this CPU; use --xen-source=vcpu\n")
