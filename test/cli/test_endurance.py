"""Many tasks, damage and stalls: whatever is lost is counted or told."""

import os
import random
import resource
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support.xprof import Report

VERSION_1 = Path(__file__).resolve().parents[1] / "recordings/version-1.data"


def test_five_thousand_short_processes(xprof, programs):
    xprof.record("-e", "page-faults:u", "-c", 1, "--", "sh", "-c",
                 f"for i in $(seq 5000); do {programs.build('faults', '-static')} 4; done")

    report = xprof.report("--sort", "pid,symbol")
    rows = report.table.select(symbol="touch_pages")
    counted = sum(row["samples"] for row in rows)
    assert counted == 20000 or (counted < 20000 and (report.table.lost or report.warns("mappings")))
    assert len(rows) > 2500


def test_a_thousand_threads_under_a_soft_limit_of_1024_files(xprof, programs):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard < 2100 * os.cpu_count():
        pytest.skip(f"the hard limit of {hard} files is too low for two a thread and CPU")
    # So few samples fit in one ring, even if xprof gets no CPU until the end.
    threads = xprof.spawn(programs.build("threads"), 1000, 4, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE)
    threads.stdout.readline()
    job = xprof.start_recording(
        "-e", "page-faults:u", "-c", 1, "-p", threads.pid,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard)))
    threads.communicate("go\n")

    assert job.wait(120) == 0
    table = xprof.report("--sort", "tid,symbol").table
    assert table.lost == 0
    assert [row["samples"] for row in table.select(symbol="touch_pages")] == [4] * 1000


def counts(report):
    return Counter({(table.event, row["domain"], row["image"], row["symbol"]): row["samples"]
                    for table in report.tables.values() for row in table.rows})


def test_500_truncations_and_flips_never_crash_or_pass_unnoticed(xprof):
    whole = VERSION_1.read_bytes()
    truth = counts(xprof.report("-i", VERSION_1))
    chance = random.Random(5)
    for attempt in range(500):
        damaged = bytearray(whole)
        if attempt % 2:
            del damaged[chance.randrange(len(whole)):]
        else:
            damaged[chance.randrange(len(whole))] ^= chance.randrange(1, 256)
        (xprof.folder / "xprof.data").write_bytes(damaged)

        result = xprof.run("report", "--format=json")
        if result.status:
            assert result.status == 1 and "cut short" in result.stderr and attempt % 2
            continue
        report = Report(result.stdout)
        assert report.warns("unfinished" if attempt % 2 else "damaged")
        assert not counts(report) - truth
        if attempt % 20 == 0:
            assert xprof.run("info", "--verify").status == 1


def test_a_version_1_recording_from_the_lab_still_opens_whole(xprof):
    assert not xprof.check("info", "--verify", VERSION_1).stderr
    expected = Report(VERSION_1.with_suffix(".json").read_text())
    report = xprof.report("-i", VERSION_1)

    def sampled(table, **fields):
        keys = ("domain", "layer", "image", "symbol", "samples", "weight")
        return [[row[key] for key in keys] for row in table.select(**fields) if row["samples"]]

    for event, table in expected.tables.items():
        now = report.tables[event]
        assert now.samples == table.samples
        assert now.total() - now.total(symbol="[unsampled]") == table.total()
        assert sampled(now, domain=1) == sampled(table, domain=1)
        assert sampled(now, image="vmlinux") == sampled(table, image="vmlinux")
    assert xprof.folded("-i", VERSION_1, "--event", "cpu-clock")[
        "domain1", "guest_entry", "guest_main", "run_round", "spin_60"]
