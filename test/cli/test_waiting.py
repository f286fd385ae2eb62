"""Why vCPUs waited, their wake-ups and settings, and how guests ended, in every output."""

import json
import os
import random

import pytest

from made_up import XEN
from scheduled import (BATCH, CRASHED, DESTROYED, DOM0, MS, REBOOTED, S, START, STARTED, WEB, Host,
                       starved_host, web_of)

UTC = {"env": {**os.environ, "TZ": "UTC"}}
HALFWAY = "2026-01-05T03:10:05Z"


def held(holder, ns):
    return {"cause": "domain", "domain": holder[0], "domain_name": holder[1], "ns": ns}


def waited_for(report, vcpu=0):
    return web_of(report)["vcpus"][vcpu]["waited_for"]


def words(text):
    return [line.split() for line in text.splitlines()]


def test_causes_add_up_to_the_waiting_and_a_holder_need_not_be_recorded(xprof):
    starved_host().write(xprof.folder)

    assert waited_for(xprof.report()) == [
        held(BATCH, 4074 * MS), held(DOM0, 100 * MS), {"cause": "unknown", "ns": 26 * MS}]
    assert [domain["domain"] for domain in xprof.report().json["domains"]] == [0, 7]
    assert "7 (web) 4.20 s 42.0% batch 97%, Domain-0 2%".split() in words(
        xprof.check("report").stdout)


def test_causes_never_exceed_the_waiting(xprof):
    host = Host()
    host.times(5 * S, 3 * S + 1)
    host.times(0, 0, vcpu=1)
    for vcpu in range(3):
        host.wait(2**64 - 1, BATCH, vcpu=vcpu)
        host.wait(2**63, vcpu=vcpu)
    host.write(xprof.folder)

    by_domain, by_cap = waited_for(xprof.report())
    assert by_domain["ns"] + by_cap["ns"] == 3 * S + 1
    assert by_cap == {"cause": "cap", "ns": pytest.approx(S)}
    assert waited_for(xprof.report(), 1) == []


@pytest.mark.parametrize("archived", [False, True])
def test_a_window_has_its_own_causes_settings_and_events(xprof, archived):
    host = Host()
    host.settings(weight=128)
    host.settings(at=S, weight=512)
    host.settings(at=6 * S, weight=512, cap=25, hard="0 2-3,5")
    host.lifecycle(STARTED, 0)
    host.lifecycle(DESTROYED, 9 * S)
    host.times(2 * S, 4 * S, at=6 * S, length=6 * S)
    host.wait(3 * S, BATCH, at=6 * S, length=6 * S)
    host.times(S, 3 * S, length=4 * S)
    host.wait(3 * S, length=4 * S)
    host.work(WEB, ["serve"], 1)
    host.write(xprof.folder)

    if archived:
        xprof.check("archive", "--since", HALFWAY, "-o", "late")
    report = xprof.report(*(["-i", "late"] if archived else ["--since", HALFWAY]))
    web = web_of(report)
    assert waited_for(report) == [{"cause": "cap", "ns": 3 * S}, held(BATCH, S // 2),
                                  {"cause": "unknown", "ns": pytest.approx(S / 6)}]
    assert web["scheduling"][-2:] == [
        {"time_ns": START + S, "scheduler": "credit2", "weight": 512, "cap": 0,
         "hard_affinity": ["0"], "soft_affinity": ["0-3"]},
        {"time_ns": START + 6 * S, "scheduler": "credit2", "weight": 512, "cap": 25,
         "hard_affinity": ["0", "2-3,5"], "soft_affinity": ["0-3"]}]
    assert len(web["scheduling"]) == 2
    assert "started_ns" not in web
    assert (web["ending"], web["ended_ns"]) == ("destroyed", START + 9 * S)


def test_settings_that_each_part_repeats_are_no_change(xprof):
    starved_host().write(xprof.folder)
    starved_host().write(xprof.folder, "again")

    assert len(web_of(xprof.report("-i", "xprof.data", "-i", "again"))["scheduling"]) == 1
    assert "7 (web) credit2 256 - 0 0-3".split() in words(xprof.check("report").stdout)


def test_one_guests_report_or_archive_does_not_name_who_held_its_cpu(xprof):
    starved_host().write(xprof.folder)
    xprof.check("archive", "--domain", "web", "-o", "webs")

    for options in (["--domain", "web"], ["-i", "webs"]):
        assert waited_for(xprof.report(*options))[:2] == [
            held((None, None), 4074 * MS), held(DOM0, 100 * MS)]
        for name in ("text", "json", "html"):
            assert "batch" not in xprof.check("report", "--format", name, *options).stdout
    assert waited_for(xprof.report("--domain", "web,batch"))[0] == held(BATCH, 4074 * MS)


def test_a_holders_name_stays_text(xprof):
    host = Host()
    host.times(S, 5 * S)
    host.wait(5 * S, (3, 'a"\033[2J\n%s'))
    host.write(xprof.folder)

    assert waited_for(xprof.report())[0]["domain_name"] == 'a"\033[2J\n%s'
    assert xprof.check("report").stdout.count('a"\\x1b[2J\\x0a%s') == 2


def test_percentiles_of_wakeups_and_the_worst_with_their_times(xprof):
    rng = random.Random(1)
    host, latencies = Host(), []
    host.times(S, S, flags=1)
    for second in range(1, 11):
        some = sorted(int(rng.lognormvariate(12, 1.5)) for _ in range(100))
        latencies += [(ns, START + second * S - 7 * MS) for ns in some]
        host.wakeups(*((ns, 1, 7 * MS * (ns in some[-5:])) for ns in some), at=second * S)
    host.write(xprof.folder)
    latencies.sort()

    assert web_of(xprof.report())["vcpus"][0]["wakeups"] == {
        "count": 1000, "median_ns": pytest.approx(latencies[499][0], rel=0.032),
        "p99_ns": pytest.approx(latencies[989][0], rel=0.032),
        "worst": [{"time_ns": time, "ns": ns} for ns, time in latencies[:-6:-1]]}
    second = (latencies[-1][1] - START) // S
    assert f" 03:10:{second:02}.993\n" in xprof.check("report", **UTC).stdout


@pytest.mark.parametrize("what, name, phrase", [
    (REBOOTED, "rebooted", "rebooted"), (CRASHED, "crashed", "crashed"),
    (DESTROYED, "destroyed", "was destroyed"), (99, "unknown", "ended")])
def test_a_guests_start_and_end(xprof, what, name, phrase):
    host = Host()
    host.lifecycle(STARTED, 2 * S)
    host.lifecycle(what, 7 * S)
    host.write(xprof.folder)

    web, text = web_of(xprof.report()), words(xprof.check("report", **UTC).stdout)
    assert (web["started_ns"], web["ended_ns"], web["ending"]) == (
        START + 2 * S, START + 7 * S, name)
    assert "7 (web) started 2026-01-05 03:10:02 UTC".split() in text
    assert f"7 (web) {phrase} 2026-01-05 03:10:07 UTC".split() in text


def test_a_guests_physical_cpu_is_not_dom0s_vcpu(xprof):
    host = Host()
    host.add(["host_work"], count=30, cpu=2)
    host.work(WEB, ["serve"], 20, cpu=2)
    host.work(WEB, ["serve"], 10, cpu=3)
    host.write(xprof.folder)
    xprof.check("archive", "-o", "copy")

    rows = xprof.report("-i", "copy", "--sort=cpu").table.rows
    assert [(row["cpu"], row.get("cpu_is_physical"), row["samples"]) for row in rows] == [
        (2, None, 30), (2, True, 20), (3, True, 10)]
    assert "dom0-vCPU 2\n" in xprof.check("report", "--sort=cpu").stdout
    assert xprof.report("--cpu=3").table.samples == 10


def write_runs(xprof, *runs):
    """Each gives the seconds that web ran and waited. It has a sample for each 200 ms."""
    for name, (running, waiting) in zip("ab", runs):
        host = Host()
        host.times(int(running * S), waiting * S)
        host.wait(waiting * S, BATCH)
        host.times(10 * S, 0, DOM0)
        host.work(WEB, ["spin"], 50, int(running * S) // 50)
        host.work(DOM0, ["host_work"], 1000, 10 * MS)
        host.write(xprof.folder, name)


@pytest.mark.parametrize("options", [[], ["--absolute"]])
def test_diff_takes_xens_counts_for_exact(xprof, options):
    def diff(*more):
        return xprof.check("diff", *options, *more, "a", "b").stdout

    def is_marked():
        rows = json.loads(diff("--format=json"))["rows"]
        return next(row["significant"] for row in rows if row["symbol"] == "spin")

    write_runs(xprof, (10, 0), (6, 3))
    host, web = json.loads(diff("--format=json"))["domains"]
    assert host["domain_name"] is None and host["before"] == host["after"]
    assert web["after"] == {"running_ns": 6 * S, "waiting_ns": 3 * S, "blocked_ns": S,
                            "waited_for": [held(BATCH, 3 * S)]}
    assert ("-4.00 s exact 10.0 s 6.00 s web running" if options else
            "-40.00 exact 100.0% 60.0% web running").split() in words(diff())
    assert any(line[-3:] == ["waiting", "batch", "100%"] for line in words(diff()))
    assert is_marked()

    write_runs(xprof, (10, 0), (9.8, 0))
    assert not is_marked()


def test_diff_still_calls_a_sampled_split_noise_where_the_count_moved(xprof):
    """The small function takes 0.5 s in both runs, and the rest doubles."""
    rng, marked = random.Random(2), 0
    for _ in range(20):
        for name, running in ("a", 5), ("b", 10):
            host = Host()
            host.times(running * S, 0)
            small = sum(rng.random() < 0.5 / running for _ in range(400))
            host.work(WEB, ["small"], small, running * S // 400)
            host.work(WEB, ["rest"], 400 - small, running * S // 400)
            host.write(xprof.folder, name)
        rows = json.loads(xprof.check("diff", "--absolute", "--format=json", "a", "b").stdout)
        verdicts = {row["symbol"]: row["significant"] for row in rows["rows"]}
        assert verdicts["rest"]
        marked += verdicts["small"]
    assert marked <= 1


def test_the_callers_of_an_exit_are_the_guests_functions_with_their_operands(xprof):
    host = Host()
    ports = host.image("[ports]", "", XEN, flags=32)
    host.exits(WEB, {("poll", (ports, "port 0x64"), "IOIO"): 30,
                     ("poll", (ports, "port 0x60"), "IOIO"): 20,
                     ("tick", (ports, "port 0x64"), "IOIO"): 10, ("tick", "IOIO"): 5,
                     ((ports, "port 0x80"), "IOIO"): 1})
    host.write(xprof.folder)

    table = xprof.report("--event=vm-exits", "--callers=IOIO").table
    assert [(row["symbol"], row["samples"]) for row in table.rows] == [("IOIO", 66)]
    assert [(row["symbol"], row.get("operand"), row["samples"])
            for row in table.callers["rows"]] == [
        ("poll", "port 0x64", 30), ("poll", "port 0x60", 20), ("tick", "port 0x64", 10),
        ("tick", None, 5), ("port 0x80", None, 1)]
    assert "45.45% 30 30.0 ms port 0x64 7 (web) user app poll".split() in words(
        xprof.check("report", "--callers=IOIO").stdout)
