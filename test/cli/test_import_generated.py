"""An import names generated code only by the files that its own processes wrote."""

import os
import socket
import time
from pathlib import Path

import pytest

from support.perf import perf_counts, perf_record
from support.xprof import wait_until

JIT = "[jit]"
LINE = "map=%lx %zx hot\n"


@pytest.fixture
def record(xprof, programs):
    """Gives the path of the perf map."""
    maps = []

    def run(*steps, options=()):
        said = perf_record(xprof, "-F", 2000, *options, "--", programs.build("jit"), *steps)
        maps.append(Path(said.decode().strip()))
        return maps[-1]

    yield run
    for path in maps:
        path.unlink(missing_ok=True)


def imported(xprof):
    xprof.check("import")
    return xprof.report()


def assert_all_in(report, name, image=JIT):
    assert [row["symbol"] for row in report.table.select(image=image)] == [name]
    assert report.table.total("samples", image=image) > 50


@pytest.mark.parametrize("options", [(), ("-k", "mono")], ids=["own-clock", "monotonic"])
@pytest.mark.parametrize("steps", [(LINE, "run=0.1"), ("run=0.1", LINE.strip())],
                         ids=["early", "late-and-unended"])
def test_a_perf_map_gives_perfs_count(xprof, record, steps, options):
    path = record(*steps, options=options)
    report = imported(xprof)

    # perf takes a line's last character for its newline.
    path.write_text(path.read_text().strip() + "\n")
    assert_all_in(report, "hot")
    assert report.table.total("samples", symbol="hot") == perf_counts(xprof, "symbol")["hot"]


@pytest.mark.parametrize("steps", [(LINE, "run=0.1", "map=%lx %zx other\n", "run=0.2"),
                                   ("dump=hot", "run=0.1", "dump=other", "run=0.2")],
                         ids=["map", "jitdump"])
def test_perfs_own_clock_cannot_say_which_of_two_it_was(xprof, record, steps):
    record(*steps)
    report = imported(xprof)

    assert_all_in(report, None)
    assert report.warns("several functions", "-k mono")


def test_a_jitdump_names_what_kept_its_address_by_any_clock(xprof, record):
    record("dump=hot", "run=0.05", "move", "run=0.05")

    assert_all_in(imported(xprof), "hot")


def test_a_jitdump_and_the_monotonic_clock_tell_replaced_code_apart(xprof, record):
    record(*["dump=old", "run=0.01", "dump=new", "run=0.03"] * 10, options=("-k", "mono"))
    table = imported(xprof).table

    table.assert_split({"old": 25, "new": 75}, 8, image=JIT)
    assert not table.select(image=JIT, symbol=None)


def test_an_earlier_processs_map_is_refused(xprof, record):
    os.utime(record(LINE, "run=0.1"), (0, 0))
    report = imported(xprof)

    assert_all_in(report, None)
    assert report.warns("older than the recording")


def test_a_later_processs_map_is_refused(xprof, record):
    path = record(LINE, "run=0.1")
    text = path.read_text()
    path.unlink()
    time.sleep(0.1)
    path.write_text(text)
    report = imported(xprof)

    assert_all_in(report, None)
    assert report.warns("after the recording")


def test_another_machines_process_gets_no_map_of_this_one(xprof, record):
    record(LINE, "run=0.1")
    data, host = xprof.folder / "perf.data", socket.gethostname().encode() + b"\0"
    before, _, after = data.read_bytes().rpartition((64).to_bytes(4, "little") + host)
    assert before
    data.write_bytes(before + (64).to_bytes(4, "little") + b"?" + host[1:] + after)
    report = imported(xprof)

    assert_all_in(report, None, image="[anonymous]")
    assert report.warns("import it there")


def test_a_process_that_still_runs_keeps_a_map_from_long_before(xprof, programs):
    job = xprof.spawn(programs.build("jit"), LINE, "shell=sleep 1.5; touch ready", "run=60")
    try:
        wait_until((xprof.folder / "ready").exists, "the map")
        perf_record(xprof, "-p", job.pid, "--", "sleep", 0.5)
        report = imported(xprof)
    finally:
        os.unlink(f"/tmp/perf-{job.pid}.map")

    assert report.table.symbols(image=JIT) == {"hot"}
