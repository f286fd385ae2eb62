"""How the report's cost grows: with samples, and with segments that are not asked for."""

import os
import shutil
import struct
import subprocess
import time
from pathlib import Path
from typing import Iterator

from .bench import Bench, Recording
from .meter import BenchError, median
from .reporting import xprof_report
from .table import Row, megabytes, seconds

SEGMENT_SECONDS = 600  # the service's
WEEK_SECONDS = 7 * 86400
WINDOW_SECONDS = 900
WEEK_TURNS = 41
ABOUT_THE_SAME = 0.8
PIPE_HEADER_BYTES = 16
FIRST_OF_PERFS_OWN_RECORDS = 64


def repeated(bench: Bench, times: int) -> Recording:
    """perf's million, imported with its records that many times over: no more distinct stacks."""
    million = bench.million("million.perf").path
    stream = subprocess.run(["perf", "inject", "--build-ids", "-i", million, "-o", "-"],
                            env=bench.meter.environment, capture_output=True).stdout
    start = PIPE_HEADER_BYTES
    while start < len(stream):
        kind, size = struct.unpack_from("<I2xH", stream, start)
        if kind < FIRST_OF_PERFS_OWN_RECORDS:
            break
        start += size

    path = bench.folder / f"{times}-million.xprof"
    with subprocess.Popen([bench.xprof, "import", "-", "-o", path], stdin=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as importer:
        assert importer.stdin
        importer.stdin.writelines([stream[:start], *[stream[start:]] * times])
    if importer.returncode:
        raise BenchError("xprof cannot import what perf inject writes")
    return bench.count(path.name)


def samples(bench: Bench) -> Iterator[Row]:
    small, large = repeated(bench, 1), repeated(bench, 10)
    for name, form in (("Flat report", "text"), ("Folded stacks", "folded")):
        one, ten = (bench.meter.typical(xprof_report(bench, recording, f"--format={form}"))
                    for recording in (small, large))
        linear = one.wall * large.samples / small.samples
        yield Row(f"{name}, 10M samples, against ten times xprof's 1M", seconds(linear),
                  seconds(ten.wall), linear / ten.wall, 1)
        yield Row("Its peak memory, against xprof's for 1M", megabytes(one.peak),
                  megabytes(ten.peak), one.peak / ten.peak, ABOUT_THE_SAME)


def stamp(when: float) -> str:
    return time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(when))


def make_folder(folder: Path, recording: Path, end: float, earlier: int) -> Path:
    """The recording is the last 15 minutes. Links to it stand for the segments before them."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    spans = [(end - WINDOW_SECONDS, end)]
    for _ in range(earlier):
        spans.append((spans[-1][0] - SEGMENT_SECONDS, spans[-1][0]))
    for number, (first, last) in enumerate(reversed(spans), 1):
        os.link(recording, folder / f"xprof-{number:06}-{stamp(first)}-{stamp(last)}.data")
    return folder


def week(bench: Bench) -> Iterator[Row]:
    """A million samples are about what a busy CPU gives in 15 minutes."""
    recording = bench.million("million.xprof").path
    end = recording.stat().st_mtime + 1
    since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(end - WINDOW_SECONDS + 1))
    count = WEEK_SECONDS // SEGMENT_SECONDS
    folders = [make_folder(bench.folder / name, recording, end, earlier)
               for name, earlier in (("alone", 0), ("week", count))]
    turns = [[bench.meter.run([bench.xprof, "report", "-i", folder, "--since", since])
              for folder in folders] for _ in range(WEEK_TURNS)]
    alone, among = (median(costs).wall for costs in zip(*turns))
    yield Row(f"15 minutes out of a week of {count:,} segments, against them alone", seconds(alone),
              seconds(among), alone / among, ABOUT_THE_SAME)
