"""How soon a recording answers. Each tool reads its own recording of the same work."""

import shutil
from typing import Iterator

from . import workloads
from .bench import Bench, Recording
from .meter import Command, say
from .table import Row, megabytes, seconds, timed

CALLERS_MUST, CALLERS_AIM = 100, 300
LINES_HZ, LINES_SAMPLES = 10_000, 13_000
INLINES_SAMPLES, INLINES_PATIENCE = 8_000, 60
UNWIND_HZ, UNWIND_SAMPLES = 10_000, 100_000


def perf_report(recording: Recording, *options: str) -> Command:
    return ["perf", "report", "-i", recording.path, "--stdio", *options]


def xprof_report(bench: Bench, recording: Recording, *options: str) -> Command:
    return [bench.xprof, "report", "-i", recording.path, *options]


def reports(bench: Bench) -> Iterator[Row]:
    meter = bench.meter
    theirs, ours = bench.million("million.perf"), bench.million("million.xprof")
    # Times are for equal numbers of samples, even if one of the two lost some.
    scale = ours.samples / theirs.samples

    perf = meter.typical(perf_report(theirs, "--no-children", "-g", "none"), 3)
    own = meter.typical(xprof_report(bench, ours))
    yield timed("Flat report, 1M samples", perf.wall * scale, own.wall, 10, 40)
    yield Row("Its peak memory", megabytes(perf.peak), megabytes(own.peak), perf.peak / own.peak, 4)

    perf = meter.run(["perf", "script", "-i", theirs.path])
    own = meter.typical(xprof_report(bench, ours, "--format=folded"))
    yield timed("Folded stacks, against `perf script` alone", perf.wall * scale, own.wall, 30, 100)

    # perf may take many minutes, so it is stopped once it is slower than the aim.
    own = meter.typical(xprof_report(bench, ours, "--children", "--callers", "function_*"))
    perf = meter.run(perf_report(theirs, "--children", "-g", "caller"),
                     min(1.01 * CALLERS_AIM * own.wall / scale, 120), may_stop=True)
    yield Row("Report with children and callers",
              f"{'stopped at ' * perf.was_stopped}{seconds(perf.wall * scale)}", seconds(own.wall),
              perf.wall * scale / own.wall, CALLERS_MUST, CALLERS_AIM, perf.was_stopped)


def lines(bench: Bench) -> Iterator[Row]:
    theirs, ours = (bench.recorded(name, LINES_HZ, bench.paths(LINES_SAMPLES, LINES_HZ))
                    for name in ("lines.perf", "lines.xprof"))
    yield timed(f"`--sort srcline`, {LINES_SAMPLES:,} samples",
                bench.meter.run(perf_report(theirs, "--sort", "srcline")).wall,
                bench.meter.typical(xprof_report(bench, ours, "--sort", "srcline")).wall, 10, 30)


def inlines(bench: Bench) -> Iterator[Row]:
    workload = workloads.templates(bench.folder, INLINES_SAMPLES / LINES_HZ)
    theirs, ours = (bench.recorded(name, LINES_HZ, workload, "--call-graph=dwarf")
                    for name in ("inlines.perf", "inlines.xprof"))
    perf = bench.meter.run(["perf", "script", "--inline", "-i", theirs.path], INLINES_PATIENCE,
                           may_stop=True)
    own = bench.meter.typical(xprof_report(bench, ours, "--inline", "--format=script"))
    yield Row(f"Stacks with inlines, {INLINES_SAMPLES:,} samples of C++",
              f"{'stopped at ' * perf.was_stopped}{seconds(perf.wall)}", seconds(own.wall),
              perf.wall / own.wall, is_bound=perf.was_stopped)


def unwinding(bench: Bench) -> Iterator[Row]:
    """All three read one perf.data."""
    meter = bench.meter
    samply = shutil.which("samply")
    if not samply:
        say("samply is not on PATH, so its rows count as missed; conda-forge has it")

    for name, workload in (("generated", bench.paths(UNWIND_SAMPLES, UNWIND_HZ, False)),
                           ("gcc", workloads.gcc(bench.folder)),
                           ("python3", workloads.python(UNWIND_SAMPLES / UNWIND_HZ))):
        theirs = bench.recorded(f"{name}.perf", UNWIND_HZ, workload, "--call-graph=dwarf",
                                "-m", "16M")
        ours = Recording(bench.folder / "imported.xprof", theirs.samples, theirs.lost)
        own = (meter.typical([bench.xprof, "import", theirs.path, "-o", ours.path]).wall
               + meter.typical(xprof_report(bench, ours, "--format=folded")).wall) / theirs.samples
        perf = meter.run(["perf", "script", "--no-inline", "-i", theirs.path]).wall / theirs.samples
        yield timed(f"DWARF unwinding a sample, {name} ({theirs.samples:,} samples)", perf, own,
                    20, 100)

        measure = "The same, against samply"
        if not samply:
            yield Row(measure, "not installed", seconds(own), None, 1)
            continue
        other = meter.typical([samply, "import", "--save-only", "-o", bench.folder / "samply.json",
                               theirs.path], 3)
        yield timed(measure, other.wall / theirs.samples, own, 1)
