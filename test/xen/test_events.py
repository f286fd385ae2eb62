"""Event names on a real xenoprof, and the CPU time of guests in xprof stat."""

import json
import re

import pytest

from support.xprof import assert_one_line


def test_two_xenoprof_events_land_in_their_own_tables(lab, dom0):
    # Each injected NMI overflows every counter, so the tables differ only by period and mode.
    cycles, misses = "CPU_CLK_UNHALTED:300000", "DATA_CACHE_MISSES:100003:0:1:0"
    guest = lab.tiny_guest("hypercalls")
    with lab.inject_nmis(300):
        dom0.record(f"--passive-domains={guest.domid}", "--xen-source=xenoprof", "-e",
                    f"{cycles},{misses},r00c1:h", "-F", 99, "--duration", "1.5s")

    tables = dom0.report().tables
    for name, period, unit in [(cycles, 300000, "cycles"), (misses, 100003, "events")]:
        table = tables[name]
        assert (table.sources, table.unit) == (["xenoprof"], unit)
        assert table.total() == table.samples * period
        assert "spin_60" in table.symbols(domain=guest.domid)
    assert {row["layer"] for row in tables["r00c1:h"].rows} == {"xen"}
    assert tables["r00c1:h"].samples == tables[cycles].total("samples", layer="xen")


@pytest.mark.slow
def test_what_xenoprof_cannot_count_is_neither_listed_nor_tried(lab, dom0, spinner):
    listing = dom0.shell("xprof list xenoprof vcpu").stdout
    names = set(re.findall(r"^  (\S+)", listing, re.M))
    record = ("record", f"--passive-domains={spinner.domid}", "-e")

    assert "xenoprof (x86-64/family10, 4 counters)" in listing
    assert {"cycles", "CPU_CLK_UNHALTED", "DATA_CACHE_MISSES", "cpu-clock"} <= names
    assert not {"LLC-loads", "MEMORY_CONTROLLER_REQUESTS"} & names
    assert_one_line(dom0.run(*record, "MEMORY_CONTROLLER_REQUESTS", "true"), 125, "up to 0xff")
    assert_one_line(dom0.run(*record, "r76,rc0,rc1,rc2,rc3", "true"), 125, "4 counters", "5 events")
    assert not lab.counters_run()


def test_where_xenoprof_is_silent_the_timer_stands_in_at_a_rate_it_can_keep(dom0, spinner):
    said = dom0.record(f"--passive-domains={spinner.domid}", "-e", "CPU_CLK_UNHALTED:100000",
                       "--duration", "200ms").stderr

    report = dom0.report("--domain", 0)
    table, (vcpu,) = report.tables["cpu-clock"], report.json["domains"][0]["vcpus"]
    assert "using the vcpu source" in said and "every 200000 ns" in said
    assert 0 < table.samples * 200000 <= sum(vcpu[key] for key in vcpu if key.endswith("_ns"))
    assert table.total() == pytest.approx(vcpu["running_ns"], rel=0.01)


def test_stat_gives_each_guests_time(lab, dom0, spinner):
    def xen_seconds():
        return float(lab.check(f"xl list {spinner.domid}").split()[-1])

    brief = lab.tiny_guest("idle")
    before = xen_seconds()
    result = dom0.shell(f"xprof stat -a --format=json -- sh -c 'sleep 1; xl destroy {brief.domid}'")
    used = xen_seconds() - before
    counts = json.loads(result.stdout)
    domains = {domain["domain_name"]: domain for domain in counts["domains"]}
    seconds = {name: domain["running_ns"] / 1e9 for name, domain in domains.items()}

    assert {name: (domain["domain"], domain["ended"]) for name, domain in domains.items()} == {
        "Domain-0": (0, False), spinner.name: (spinner.domid, False),
        brief.name: (brief.domid, True)}
    assert seconds[spinner.name] == pytest.approx(counts["elapsed_ns"] / 1e9, rel=0.15)
    assert seconds[spinner.name] <= used + 0.1 and seconds[brief.name] < 0.1
    assert 0 < seconds["Domain-0"] < counts["elapsed_ns"] / 1e9


def test_stat_does_not_hang_on_a_stopped_xenstored(lab, dom0, spinner):
    lab.check("kill -STOP $(cat /run/xenstored.pid)")
    try:
        result = dom0.shell("timeout -s KILL 60 xprof stat -a --format=json --duration 0.2s")
    finally:
        lab.check("kill -CONT $(cat /run/xenstored.pid)")

    assert result.status == 0, result.stderr
    domains = json.loads(result.stdout)["domains"]
    assert {domain["domain"]: domain["domain_name"] for domain in domains} == {
        0: "Domain-0", spinner.domid: ""}
    assert all(domain["running_ns"] > 0 for domain in domains)


def test_a_tracepoint_is_counted_and_sampled(dom0):
    dd = "-e syscalls:sys_enter_write -- dd if=/dev/zero of=/dev/null count=200 status=none"
    result = dom0.shell("mount -t tracefs none /sys/kernel/tracing\n"
                        f"xprof stat --format=json {dd}; xprof record {dd}\n"
                        "umount /sys/kernel/tracing")

    assert json.loads(result.stdout)["events"][0]["count"] == 200
    assert dom0.report().tables["syscalls:sys_enter_write"].total() == 200
