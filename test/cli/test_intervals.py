"""report --interval, and the times that --since accepts."""

import json
import os
import re
import shlex

import pytest

from made_up import Recording
from support.xprof import assert_one_line
from test_format import DATA, DEFINITIONS, END, MS, START_US, encode, fields, record, samples

UTC = {**os.environ, "TZ": "UTC"}
S = 1000 * MS
START = START_US * 1000


def write_minutes(path, minutes, first=0):
    """For each minute: dom0's samples, web's samples, the seconds that web waited, its losses."""
    made = Recording(xen="4.17")
    start = START + first * 60 * S
    made.defined[0] = record(1, fields("rack4", "6.1.0", "x86_64", "", "4.17", "", "", 2, start))
    made.add(["serve"])
    made.add(["work"], guest=True)
    contexts = [row[1:] for row in made.rows]
    accounts, rows, last_us = b"", [], 0
    for minute, (*counts, waited, lost) in enumerate(minutes, first):
        for count, context in zip(counts, contexts):
            rows += [(minute * 60 * 10**6 + 1000 + len(rows) % 1000, *context)] * count
        end = START + (minute + 1) * 60 * S
        accounts += record(34, fields(end, 2, 0, 0, waited * S, (60 - waited) * S, 0))
        if lost:
            accounts += record(33, fields(end - S, 1, 2, 1, lost, 0))
        last_us = end
    chunks = [(DEFINITIONS, b"".join(made.defined)), (DATA, accounts + samples(0, sorted(rows))),
              (END, record(64, fields(last_us, len(rows), 0)))]
    path.write_bytes(b"".join(encode(chunks, recording_id=first)))


def intervals(xprof, *options):
    return json.loads(xprof.check("report", "--format=json", *options).stdout)["intervals"]


def figures(interval):
    return {row["domain"]: (row["weight"], row["waiting_ns"], row["lost"])
            for row in interval["domains"]}


def test_each_interval_has_its_own_work_waiting_and_losses(xprof):
    write_minutes(xprof.folder / "xprof.data", [(3, 5, 0, 0), (0, 0, 0, 0), (2, 7, 30, 4)])
    found = intervals(xprof, "--interval", "1m")

    assert [(each["start_ns"], each["end_ns"], each["recorded_ns"]) for each in found] == [
        (START + i * 60 * S, START + (i + 1) * 60 * S, 60 * S) for i in range(3)]
    assert list(map(figures, found)) == [
        {0: (3 * MS, 0, 0), 7: (5 * MS, 0, 0)}, {}, {0: (2 * MS, 0, 0), 7: (7 * MS, 30 * S, 4)}]
    assert list(map(figures, intervals(xprof, "--interval=150s", "--domain=web"))) == [
        {7: (12 * MS, 15 * S, 0)}, {7: (0, 15 * S, 4)}]
    assert "intervals" not in json.loads(xprof.check("report", "--format=json").stdout)


def test_time_that_was_not_recorded_is_not_idle_time(xprof):
    write_minutes(xprof.folder / "a", [(0, 600, 0, 0), (0, 0, 0, 0)])
    write_minutes(xprof.folder / "b", [(0, 600, 0, 0)], first=4)
    options = "-ia", "-ib", "--interval=1m"

    assert [(each["start_ns"] - START) // (60 * S) for each in intervals(xprof, *options)] == [
        0, 1, 4]
    assert re.search(r"7 \(web\) +cpu-clock +0\.7% +1\.0%  █_  █\n",
                     xprof.check("report", *options).stdout)


@pytest.mark.parametrize("zone", ["UTC", "CET-1CEST,M3.5.0,M10.5.0/3", "<-03>3"])
def test_the_bad_minute_is_found_and_its_options_show_it(xprof, zone):
    minutes = [(100, 10, 1, 0)] * 500
    minutes[321] = (100, 40, 45, 0)
    write_minutes(xprof.folder / "xprof.data", minutes)
    env = {**os.environ, "TZ": zone}
    text = xprof.check("report", "--interval=1m", "--top=2", env=env).stdout
    waiting, work = re.findall(r"Worst intervals.*\n.*with (.*)\n\n.*\n((?:.+\n)+)", text)

    assert re.search(r"7 \(web\) +waiting +1\.8% +75\.0%  ▁{24}█▁{14}\n", text)
    assert "and 998 more" in text and waiting == work
    assert re.fullmatch(r".* 7 \(web\) +40\.0 ms +45\.0 s\n", waiting[1])
    report = json.loads(
        xprof.check("report", "--format=json", *shlex.split(waiting[0]), env=env).stdout)
    assert report["tables"][0]["samples"] == 140
    assert report["domains"][1]["vcpus"][0]["waiting_ns"] == 45 * S


def test_a_steady_host_has_no_worst_interval(xprof):
    write_minutes(xprof.folder / "xprof.data", [(100, 10, 1, 0), (105, 11, 1, 0)] * 3)
    assert "Worst" not in xprof.check("report", "--interval=1m").stdout


@pytest.mark.parametrize("options, status, words", [
    (["--interval=0"], 2, "--interval"), (["--interval=soon"], 2, "--interval"),
    (["--interval=1s", "--format=pprof"], 2, "text and json"),
    (["--interval=1ms"], 1, "more than 100,000 intervals"),
    (["--since=2026-01-05 03:10:00 PST"], 2, "PST is not this machine's time zone")])
def test_refusals(xprof, options, status, words):
    write_minutes(xprof.folder / "xprof.data", [(1, 1, 0, 0)] * 2)
    assert_one_line(xprof.run("report", *options, env=UTC), status, words)


def test_since_accepts_every_time_that_is_printed(xprof):
    write_minutes(xprof.folder / "xprof.data", [(1, 0, 0, 0), (2, 0, 0, 0)])
    script = xprof.check("report", "--format=script").stdout
    text = xprof.check("report", "--interval=1m", env=UTC).stdout
    times = [re.findall(r"\d+\.\d{6}:", script)[1], re.findall(r"^  (\S+ \S+ UTC)", text, re.M)[-1],
             str(intervals(xprof, "--interval=1m")[1]["start_ns"]), "20260105T031100Z",
             "about 2026-01-05 03:11:00 UTC"]

    for time in times:
        report = xprof.check("report", "--format=json", "--since", time).stdout
        assert json.loads(report)["tables"][0]["samples"] == 2, time
