"""Long runs: segments, their limits and their hook, and the service."""

import os
import signal
import socket
import subprocess

import pytest

from support.xprof import assert_one_line, needs_root, wait_until

CLOCK = ("-e", "cpu-clock:u")
FINISHED = "xprof-*-*Z-*Z.data"


def segments(xprof, pattern="xprof-*.data"):
    return sorted((xprof.folder / "log").glob(pattern))


def start(xprof, *arguments, **options):
    job = xprof.spawn(xprof.path, *arguments, stderr=subprocess.PIPE, **options)
    wait_until(lambda: segments(xprof) or job.poll() is not None, "the first segment")
    return job


def test_no_sample_is_lost_between_segments_and_each_stands_alone(xprof, programs):
    faults = programs.build("faults")
    xprof.record("-e", "page-faults:u", "-c", 1, "--rotate", "100ms", "-o", "log", "--", "sh", "-c",
                 f"for i in $(seq 30); do {faults} 1000; sleep 0.04; done")

    tables = [xprof.report("-i", segment).table for segment in segments(xprof)]
    assert len(tables) > 3 and segments(xprof) == segments(xprof, FINISHED)
    assert sum(table.total("samples", symbol="touch_pages") for table in tables) == 30000
    assert sum(table.lost for table in tables) == 0
    for segment in segments(xprof):
        assert not xprof.check("info", "--verify", segment).stderr
        assert segment.stat().st_mode & 0o777 == 0o600


def test_sighup_rotates_and_does_not_reach_the_command(xprof):
    job = start(xprof, "record", *CLOCK, "--rotate", "1h", "-o", "log", "--", "sleep", 100)
    job.send_signal(signal.SIGHUP)
    wait_until(lambda: len(segments(xprof)) == 2, "a second segment")

    assert_one_line(xprof.run("record", *CLOCK, "--rotate", "1h", "-o", "log", "true"), 125,
                    "another xprof")
    job.terminate()
    assert job.wait(60) == 128 + signal.SIGTERM
    assert len(segments(xprof, FINISHED)) == 2


@pytest.mark.parametrize("limit", [("--keep-size", "16K"), ("--keep-time", "1.5h")])
def test_limits_delete_only_own_oldest_segments(xprof, programs, limit):
    log = xprof.folder / "log"
    log.mkdir()
    xprof.record(*CLOCK, "-F", 5000, "--", programs.build("split"), 0.1)
    for number in range(2, 30):
        (log / f"xprof-{number:06}-20200101T000000Z-20200101T001000Z.data").write_bytes(
            (xprof.folder / "xprof.data").read_bytes())
    strangers = {"xprof-000001-20200101T000000Z-20200101T001000Z.data": b"not a recording",
                 "xprof.data": (xprof.folder / "xprof.data").read_bytes(), "notes": b"x" * 99999}
    for name, content in strangers.items():
        (log / name).write_bytes(content)

    xprof.record(*CLOCK, *limit, "-o", "log", "--", "true")

    assert {name: (log / name).read_bytes() for name in strangers} == strangers
    own = segments(xprof)[1:]
    numbers = [int(path.name.split("-")[1]) for path in own]
    assert numbers == list(range(numbers[0], 31))
    if "--keep-size" in limit:
        assert 8 << 10 < sum(path.stat().st_size for path in own) <= 16 << 10
    else:
        assert numbers == [30]


def test_the_hook_gets_each_segment_and_holds_nothing_up(xprof):
    (xprof.folder / "ship").write_text(
        'while [ ! -e go ]; do sleep 0.02; done; echo "$1" >> shipped; [ -s "$1" ]\n')
    job = start(xprof, "record", *CLOCK, "--rotate", "100ms", "-o", "log", "--on-rotate",
                "sh ship", "--", "sleep", 100)
    wait_until(lambda: len(segments(xprof, FINISHED)) > 3, "segments while the hook is stuck")
    (xprof.folder / "go").touch()
    job.terminate()

    assert "on-rotate" not in job.communicate(timeout=60)[1]
    assert (xprof.folder / "shipped").read_text().split() == [
        f"log/{path.name}" for path in segments(xprof)]


def test_a_failing_hook_is_told_of(xprof):
    said = xprof.record(*CLOCK, "--on-rotate", "exit 3; :", "-o", "log", "--", "true").stderr

    assert "--on-rotate failed (status 3)" in said and len(segments(xprof)) == 1


def test_what_the_hook_failed_for_outlasts_keep_time_and_is_shipped_after_a_restart(xprof):
    options = (*CLOCK, "--rotate=100ms", "--keep-time=100ms", "-o", "log")
    xprof.record(*options, "--on-rotate=false", "--", "sleep", 1.3)
    failed = segments(xprof)
    xprof.record(*options, "--", "true")
    assert set(failed) < set(segments(xprof))

    shipped = xprof.record(*options, "--on-rotate=echo", "--", "true").stdout.split()
    assert shipped[:-1] == [f"log/{path.name}" for path in failed]
    assert not list((xprof.folder / "log").glob(".*"))


def test_a_failed_segment_is_tried_again_once_the_hook_works(xprof):
    (xprof.folder / "ship").write_text('[ -e up ] && echo "$1" || { touch up; false; }\n')
    shipped = xprof.record(*CLOCK, "--rotate=100ms", "-o", "log", "--on-rotate=sh ship", "--", "sh",
                           "-c", "until [ -e up ]; do sleep 0.02; done").stdout.split()

    assert sorted(shipped) == [f"log/{path.name}" for path in segments(xprof)]


def test_a_segment_that_is_always_refused_is_soon_left_in_peace(xprof):
    xprof.record(*CLOCK, "--on-rotate=false", "-o", "log", "--", "true")
    (xprof.folder / "ship").write_text(
        'case $1 in *-000001-*) echo >> refused; false;; *) echo >> shipped;; esac\n')
    (xprof.folder / "shipped").touch()
    xprof.record(*CLOCK, "--rotate=100ms", "-o", "log", "--on-rotate=sh ship", "--", "sh", "-c",
                 "until [ $(wc -l < shipped) -ge 6 ]; do sleep 0.02; done")
    refused, shipped = (len((xprof.folder / name).read_text()) for name in ("refused", "shipped"))

    assert 2 <= refused <= 3 + (shipped + 2) // 32
    assert len(list((xprof.folder / "log").glob(".*-000001-*.unshipped"))) == 1


def test_keep_size_takes_shipped_segments_first_and_names_the_others(xprof):
    def add(hook):
        said = xprof.record(*CLOCK, "--keep-size=8K", f"--on-rotate={hook}", "-o", "log", "--",
                            "true").stderr
        return said, {path.name for path in segments(xprof)}

    (first,) = add("false")[1]
    before = {first}
    for _ in range(15):
        before = add(f"test log/{first} !=")[1]
    assert first in before and len(before) < 16

    owed = {first}
    for _ in range(15):
        said, now = add("false")
        assert all(f"{name} is deleted" in said for name in owed - now)
        owed, before = owed & now | now - before, now
    assert first not in now and sum(path.stat().st_size for path in segments(xprof)) <= 8 << 10


def test_a_killed_recorders_segment_is_finished_and_shipped_by_the_next(xprof, programs):
    job = start(xprof, "record", *CLOCK, "--rotate", "1h", "-o", "log", "--",
                programs.build("split"), 100)
    wait_until(lambda: "spin_60" in xprof.run("report", "-i", segments(xprof)[0]).stdout, "samples")
    os.killpg(job.pid, signal.SIGKILL)
    job.wait()

    shipped = xprof.record(*CLOCK, "--on-rotate", "echo", "-o", "log", "--", "true").stdout.split()
    assert shipped == [f"log/{path.name}" for path in segments(xprof, FINISHED)]
    report = xprof.report("-i", shipped[0])
    assert len(shipped) == 2 and "spin_60" in report.table.symbols() and report.warns("unfinished")


def test_the_folder_is_not_a_link_or_a_file(xprof):
    (xprof.folder / "victim").mkdir()
    (xprof.folder / "link").symlink_to("victim")
    (xprof.folder / "file").touch()

    for name in ("link", "link/", "file"):
        assert_one_line(xprof.run("record", *CLOCK, "--rotate=1s", "-o", name, "true"), 125,
                        "needs a folder")
    assert not list((xprof.folder / "victim").iterdir())


@needs_root
def test_the_service_tells_its_manager_that_it_lives(xprof):
    (xprof.folder / "conf").write_text("output = log\n")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0xprof-test-{os.getpid()}")
        manager.settimeout(60)
        job = start(xprof, "service", "--config", "conf",
                    env={"NOTIFY_SOCKET": f"@xprof-test-{os.getpid()}", "WATCHDOG_USEC": "400000"})
        assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        job.terminate()
        assert job.wait(60) == 0

    xprof.check("info", "--verify", *segments(xprof, FINISHED))
