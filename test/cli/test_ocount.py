"""ocount takes OProfile's flags, and writes its layouts."""

import os
import re
import time

import pytest

import pretend
from counted import count_threads, start_threads
from support.xprof import HostXprof, assert_one_line, needs_root


@pytest.fixture
def ocount(xprof):
    (xprof.folder / "ocount").symlink_to(xprof.path)
    return HostXprof(xprof.folder / "ocount", xprof.folder)


def test_an_event_that_never_had_a_counter_has_no_value(xprof, ocount, programs):
    env = pretend.pmu(xprof, programs, "starve", 1)

    assert ocount.check("-b", "-e", "INST_RETIRED:0:0:1", "true", env=env).stdout == (
        "\nINST_RETIRED:0:0:1,,Event not counted\n")


def test_ocounts_layout(xprof, ocount, programs):
    env = pretend.pmu(xprof, programs, "share", 50)
    (xprof.folder / "out").write_text("an earlier and longer run\n" * 100)
    result = ocount.check("-V", "--events", "CPU_CLK_UNHALTED:0:0:1", "-f", "out", "true", env=env)

    assert not result.stdout and "type 0, config 0" in result.stderr
    assert re.fullmatch(r"\nEvents were actively counted for .*seconds\.\n"
                        r"Event counts \(scaled\) for true:\n"
                        r"\tEvent {26}Count {20}% time counted\n"
                        r"\tCPU_CLK_UNHALTED:0:0:1 {9}[\d, ]{25}50\.00\n",
                        (xprof.folder / "out").read_text())
    brief = ocount.check("-b", "true", env=env).stdout
    assert re.match(r"\nCPU_CLK_UNHALTED(:u)?,\d+,50\.00\n", brief)
    for flag in ("-h", "--usage", "-v"):
        assert "ocount" in ocount.check(flag).stdout
    assert_one_line(ocount.run("-c", "true"), 2, "add -s or -C")


@pytest.mark.parametrize("flag", ["--process-list", "--thread-list"])
def test_ocount_by_thread(xprof, programs, flag):
    job = start_threads(xprof, programs, 3)
    threads = sorted(set(os.listdir(f"/proc/{job.pid}/task")) - {str(job.pid)})
    said = count_threads(xprof, job, "ocount", "-tb", "-e", "page-faults:0:0:1", flag,
                         job.pid if flag == "--process-list" else ",".join(threads[:2]))
    counts = {line.split(",")[0]: int(line.split(",")[2]) for line in said.split()}

    counts.pop(str(job.pid), None)
    assert sorted(counts) == threads[:3 if flag == "--process-list" else 2]
    assert all(50 <= count < 100 for count in counts.values())


@needs_root
def test_ocount_by_cpu_and_interval(ocount):
    blocks = ocount.check("-C", 0, "-c", "-b", "-i", "90:2", "-e", "cpu-clock").stdout
    stamps = re.findall(r"\ntimestamp,(\d+\.\d)\n0,cpu-clock,\d+,100\.00\n", blocks)

    assert 1 <= len(stamps) <= 2 and float(stamps[0]) == pytest.approx(time.time(), abs=60)
    assert "Event counts (actual) for the whole system:" in ocount.check(
        "--system-wide", "-i", "100:1", "-e", "cs").stdout
