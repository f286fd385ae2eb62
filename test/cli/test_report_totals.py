"""Time without samples stays in the totals, and figures say what they rest on."""

import gzip
import json
import re

import pytest

from made_up import MS, Recording

UNSAMPLED = 4


@pytest.fixture
def recording(xprof):
    """The guest ran for 100 ms, of which 3 have samples. dom0 ran for 50, of which 30 have."""
    recording = Recording(xen="4.17", cpus=1, physical_cpus=4)
    vcpu = recording.source("vcpu")
    recording.add(["host_work"], count=30, cpu=0, comm="app")
    recording.add(["guest_work"], count=3, source=vcpu, guest=True)
    recording.lose(UNSAMPLED, source=vcpu, guest=True, ns=97 * MS)
    recording.lose(UNSAMPLED, ns=20 * MS, reason=5)
    recording.spend(running=50 * MS, waiting=10 * MS)
    recording.spend(guest=True, running=100 * MS)
    recording.write(xprof.folder)
    return recording


def test_each_domain_adds_up_to_its_running_time(xprof, recording):
    report = xprof.report()

    assert [(row["domain"], row["layer"], row["samples"], row["weight"])
            for row in report.table.select(symbol="[unsampled]")] == [
                (7, "unknown", 0, 97 * MS), (0, "unknown", 0, 20 * MS)]
    assert (report.table.samples, report.table.unsampled_weight) == (33, 117 * MS)
    assert [(domain["vcpu_times"], domain["vcpus"][0]["running_ns"])
            for domain in report.json["domains"]] == [("counted", 50 * MS), ("sampled", 100 * MS)]
    for keys in ("domain", "domain,comm", "domain,pid,srcline"):
        table = xprof.report("--sort", keys).table
        assert (table.total(domain=0), table.total(domain=7)) == (50 * MS, 100 * MS)
    assert xprof.report("--children").table.total() == 150 * MS


@pytest.mark.parametrize("option, ms", [
    ("--domain=web", 100), ("--comm=app", 30), ("--symbol=*", 33), ("--image=*", 33),
    ("--symbol=[unsampled]", 117), ("--since=2026-01-05T03:10:04.990Z", 20)])
def test_filters_keep_unsampled_time_only_by_what_is_known_of_it(xprof, recording, option, ms):
    assert xprof.report(option).table.total() == ms * MS


def test_the_text_has_the_row_and_marks_few_samples(xprof, recording):
    text = xprof.check("report").stdout

    assert re.search(r"7 \(web\) +- +- +- +2\.0% +64\.7% +66\.7% +~100 ms\n", text)
    assert re.search(r"64\.67% +0 +97\.0 ms .*\[unsampled\]\n", text)
    assert re.search(r" 3 +~3\.00 ms .*guest_work\n", text)
    assert re.search(r" 30 +30\.0 ms .*host_work\n", text)
    assert re.search(r"0 \(Domain-0\) +0 +50\.0 ms +83\.3% +10\.0 ms", text)
    assert "exact" not in text
    assert [row["symbol"] for row in xprof.report().table.rows if row.get("few_samples")] == [
        "guest_work"]


def test_exports_have_all_the_time(xprof, recording):
    def export(name):
        xprof.check("report", "--format", name, "-o", name)
        return (xprof.folder / name).read_bytes()

    page = json.loads(re.search(rb'application/json">(.*?)</script>', export("html"), re.S)[1])

    assert sum(page["cells"][3::4]) == 150 * MS
    assert page["accounts"][1]["vcpus"] == [[0, 50 * MS, 10 * MS, 0]]
    assert sum(json.loads(export("speedscope"))["profiles"][0]["weights"]) == 150 * MS
    assert sum(map(int, re.findall(rb": (\d+) cpu-clock:", export("script")))) == 150 * MS
    assert sum(xprof.folded().values()) == 150
    assert b"[unsampled]" in gzip.decompress(export("pprof"))
    assert b"[unsampled]" not in xprof.check("info").stdout.encode()


def test_a_diff_has_all_the_time(xprof, recording):
    diff = json.loads(xprof.check("diff", "--format=json", "xprof.data", "xprof.data").stdout)

    assert diff["before"]["weight"] == 150 * MS
    assert [(row["after"]["weight"], row["significant"]) for row in diff["rows"]
            if row["symbol"] == "[unsampled]"] == [(20 * MS, False), (97 * MS, False)]


@pytest.mark.parametrize("name", ["text", "json", "html", "pprof", "speedscope", "script",
                                  "folded", "flamegraph", "callgrind"])
def test_a_table_may_have_nothing_but_unsampled_time(xprof, name):
    recording = Recording()
    recording.lose(UNSAMPLED, ns=20 * MS)
    recording.write(xprof.folder)
    xprof.check("report", "--format", name, "-o", "out")
    output = (xprof.folder / "out").read_bytes()

    assert b"[unsampled]" in (gzip.decompress(output) if name == "pprof" else output)


def test_dom0s_vcpus_are_not_called_the_hosts_cpus(xprof, recording):
    (info,) = json.loads(xprof.check("info", "--format=json").stdout)["recordings"]
    by_cpu = xprof.check("report", "--cpu=0", "--sort=cpu")

    assert (info["host_cpus"], info["cpus"]) == (4, 1)
    assert "4 CPUs, dom0 has 1 vCPU\n" in by_cpu.stdout and "dom0-vCPU" in by_cpu.stdout
    assert "--cpu picks dom0's vCPUs" in by_cpu.stderr
    assert "--cpu leaves out 3 samples" in by_cpu.stderr
