"""A folder of segments is one input of report and info."""

import gzip
import json
import lzma
import os
import re
import shutil
import subprocess
import time

import pytest

from support.xprof import assert_one_line, wait_until
from test_format import (DATA, DEFINITIONS, END, MS, START_US, definitions, encode, fields, record,
                         samples)

UTC = {**os.environ, "TZ": "UTC"}
HOUR_US = 3600 * 10**6


def write_segment(folder, hour, host="rack4", length_us=HOUR_US, finished=True):
    """It begins that many hours after 03:10, and has one sample."""
    start = START_US + hour * HOUR_US
    machine = record(1, fields(host, "6.1.0", "x86_64", "A CPU", "4.17", "xprof record", "0.1.0", 2,
                               start * 1000))
    chunks = [(DEFINITIONS, b"".join([machine, *definitions()[1:]])),
              (DATA, samples(0, [(hour * HOUR_US + 1000, 1, 2, 0)])),
              (END, record(64, fields((start + length_us) * 1000, 1, 0)))]
    times = [time.strftime("-%Y%m%dT%H%M%SZ", time.gmtime(-(-us // 10**6)))
             for us in (start, start + length_us)]
    path = folder / f"xprof-{hour + 1:06}{times[0]}{times[1] if finished else ''}.data"
    folder.mkdir(exist_ok=True)
    path.write_bytes(b"".join(encode(chunks if finished else chunks[:-1], recording_id=hour)))
    return path


def strace(xprof, *arguments):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    result = subprocess.run(["strace", "-o", "calls", *map(str, arguments)], cwd=xprof.folder,
                            env={**UTC, "ASAN_OPTIONS": "detect_leaks=0"}, text=True,
                            capture_output=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result


def test_a_week_is_one_recording_and_only_what_is_needed_is_opened(xprof):
    for hour in range(168):
        write_segment(xprof.folder / "log", hour)
    text = xprof.check("report", "-i", "log").stdout
    info = json.loads(xprof.check("info", "--format=json", "log").stdout)

    assert text.count("Host  ") == text.count("a note from") == 1 and "168 read from log" in text
    assert (len(info["recordings"]), len(info["images"])) == (1, 2)
    assert xprof.folded("-i", "log") == {("domain0", "app", "main", "app::work"): 168}
    result = strace(xprof, "-e", "openat", xprof.path, "report", "-i", "log", "--format=json",
                    "--since", "12:00", "--until", "13:30")
    opened = re.findall(r"xprof-0*(\d+)-", (xprof.folder / "calls").read_text())
    assert set(opened) == {"153", "154", "155"}
    assert json.loads(result.stdout)["tables"][0]["samples"] == 2


@pytest.mark.parametrize("since", ["03:10", "05:10:00.2", "05:10:00.7", "05:10:01", "23:00"])
def test_a_time_of_day_means_what_it_would_of_all_the_files(xprof, since):
    log = xprof.folder / "log"
    files = [write_segment(log, 0), write_segment(log, 1), write_segment(log, 2, length_us=500_000)]
    texts = [xprof.check("report", "--since", since, *inputs, env=UTC).stdout
             for inputs in (["-ilog"], [f"-i{file}" for file in files])]
    assert len({re.search("Filter.*", text)[0] for text in texts}) == 1


def test_hosts_merge_by_name(xprof):
    for hour in range(3):
        write_segment(xprof.folder / "a", hour, "one")
        write_segment(xprof.folder / "b", hour, "two")
    (row,) = xprof.report("-i", "a", "-i", "b/").table.rows
    assert (row["symbol"], row["weight"]) == ("app::work", 6 * MS)
    assert xprof.report("-i", "a", "-i", "b", "-s", "host").table.total("samples", host="two") == 3


@pytest.mark.parametrize("inputs, count", [
    ("first ./first", 1), ("first link", 1), ("link log", 3), ("log first", 3), ("log log/", 3),
    ("log more", 4), ("first more", 2), ("packed.gz ./packed.gz", 1)])
def test_a_file_counts_once_however_it_is_given(xprof, inputs, count):
    first, *_ = [write_segment(xprof.folder / "log", hour) for hour in range(3)]
    write_segment(xprof.folder / "more", 3)
    os.link(first, xprof.folder / "more" / first.name)
    os.link(first, xprof.folder / "first")
    (xprof.folder / "link").symlink_to(first)
    (xprof.folder / "packed.gz").write_bytes(gzip.compress(first.read_bytes()))

    assert xprof.report(*(f"-i{name}" for name in inputs.split())).table.samples == count


def test_diff_leaves_out_the_time_in_which_nothing_recorded(xprof):
    for hour in range(2):
        write_segment(xprof.folder / "steady", hour)
        write_segment(xprof.folder / "stopped", 10 * hour)
    diff = json.loads(xprof.check("diff", "--format=json", "steady", "stopped").stdout)

    assert diff["before"]["elapsed_ns"] == diff["after"]["elapsed_ns"] == 2 * HOUR_US * 1000


def test_bad_segments_cost_only_themselves(xprof):
    log = xprof.folder / "log"
    log.mkdir()
    assert_one_line(xprof.run("report", "-i", "log"), 1, "log", "no segments")
    files = [write_segment(log, hour) for hour in range(4)]
    assert_one_line(xprof.run("report", "-i", "log", "--since", "2030-01-01", env=UTC), 1,
                    "no segment in that time", "2026-01-05 03:10:00", "07:10:00")
    write_segment(log, 4, finished=False)
    files[0].write_bytes(b"")
    assert not xprof.check("report", "-i", "log").stderr
    assert xprof.report("-i", "log").warns("newest segment", "still open")
    files[1].write_bytes(b"something else" * 20)
    report = xprof.report("-i", "log")
    assert report.table.samples == 3 and report.warns("left out", files[1].name)
    assert xprof.run("info", "--verify", "log").status == 1


def test_segments_that_were_compressed_count_once_each(xprof):
    files = [write_segment(xprof.folder / "log", hour) for hour in range(4)]
    for file, suffix, packer in ((files[0], "gz", gzip), (files[1], "xz", lzma),
                                 (files[1], "gz", gzip), (files[2], "gz", gzip)):
        file.with_suffix(f".data.{suffix}").write_bytes(packer.compress(file.read_bytes()))
    files[0].unlink()
    files[1].unlink()
    xprof.check("archive", "-i", "log")

    assert xprof.report("-i", "log").table.samples == 4
    assert xprof.report("-i", "xprof.archive").table.samples == 4
    assert xprof.report("-i", "log", "--until", "2026-01-05T04:00Z").table.samples == 1
    files[0].with_suffix(".data.gz").write_bytes(gzip.compress(bytes(1000))[:-12])
    assert xprof.report("-i", "log").warns("left out", f"{files[0].name}.gz")


@pytest.mark.parametrize("finished, count", [(False, 2), (True, 1)])
def test_a_segment_that_vanishes_is_found_again_or_told_of(xprof, finished, count):
    write_segment(xprof.folder / "log", 0)
    last = write_segment(xprof.folder / "log", 1, finished=finished)
    result = strace(xprof, "-P", f"log/{last.name}", "-e", "inject=openat:error=ENOENT:when=1",
                    xprof.path, "report", "-i", "log", "--format=json")
    assert "INJECTED" in (xprof.folder / "calls").read_text()
    assert json.loads(result.stdout)["tables"][0]["samples"] == count
    assert ("1 segment to deletion" in result.stderr) == finished


def test_while_recording_goes_on(xprof, programs):
    log = xprof.folder / "log"
    job = xprof.spawn(xprof.path, "record", "-e", "cpu-clock:u", "--rotate", "100ms", "-o", "log",
                      "--", programs.build("split"), 1000)
    wait_until(lambda: len(list(log.glob("*Z-*Z.data"))) > 2, "segments")
    counts = [xprof.report("-i", "log").table.samples for _ in range(10)]
    job.terminate()
    job.wait(60)
    total = xprof.report(*(f"-i{file}" for file in log.iterdir())).table.samples
    assert counts == sorted(counts) and counts[-1] <= total
    assert xprof.report("-i", "log").table.samples == total > 0
