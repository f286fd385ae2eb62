"""What recording costs: at the start, for each sample, on the disk, and to the workload."""

import os
import statistics
from dataclasses import replace
from typing import Iterator

from . import workloads
from .bench import Bench
from .table import MB, Row, figure, megabytes, timed

STARTS = 40
DWARF_HZ = 10_000
DWARF_SAMPLES = 50_000
DEFAULT_HZ = 999
DEFAULT_TURNS = 15
SLOWDOWN_HZ = 10_000
SLOWDOWN_ROUNDS = 400
SLOWDOWN_TURNS = 81  # with 21, chance alone moves the ratio by more than SAME_TIME allows
LONG_ROUNDS, LONG_TURNS = 10 * SLOWDOWN_ROUNDS, 15
# Two runs of one recorder differ by about this much.
SAME_SIZE, SAME_TIME = 0.95, 0.98


def start(bench: Bench) -> Iterator[Row]:
    """The mean, because a run that samples the kernel must read its symbols, and others not."""
    def mean(name: str, runs: int) -> float:
        return statistics.mean(bench.meter.run([*bench.recorder(name), "--", "true"]).wall
                               for _ in range(runs))

    mean("true.perf", 1)  # fills perf's cache of binaries
    yield timed("`record -- true`, mean wall time", mean("true.perf", 5),
                mean("true.xprof", STARTS), 5, 20)


def cost(bench: Bench) -> Iterator[Row]:
    plain_cost = bench.record_million("million.perf")
    packed_cost = bench.record_million("packed.perf", "-z")
    own_cost = bench.record_million("million.xprof")
    plain, packed, own = map(bench.count, ("million.perf", "packed.perf", "million.xprof"))

    yield Row("Bytes a sample, 1M samples with fp stacks",
              f"{figure(plain.bytes_a_sample)} ({figure(packed.bytes_a_sample)} with `-z`)",
              figure(own.bytes_a_sample), plain.bytes_a_sample / own.bytes_a_sample, 25, 50)
    yield timed("Recorder's CPU a sample, against `perf record -z`",
                packed_cost.cpu / packed.samples, own_cost.cpu / own.samples, 1, 3)
    yield Row("Recorder's peak memory, against a limit of 64 MB",
              f"64 MB (perf: {megabytes(plain_cost.peak)})", megabytes(own_cost.peak),
              64 * MB / own_cost.peak, 1, 2)
    yield Row("Samples lost meanwhile", f"{plain.lost:,}", f"{own.lost:,}", None)


def dwarf_size(bench: Bench) -> Iterator[Row]:
    def size(name: str, samples: int, graph: str, *options: str) -> float:
        bench.record(name, DWARF_HZ, bench.paths(samples, DWARF_HZ, graph == "fp"),
                     f"--call-graph={graph}", *options)
        return bench.count(name).bytes_a_sample

    by_pointers, unwound = (size("size.xprof", DWARF_SAMPLES, graph) for graph in ("fp", "dwarf"))
    plain = size("size.perf", DWARF_SAMPLES, "dwarf")
    packed = size("size.perf", DWARF_SAMPLES, "dwarf", "-z")
    yield Row(f"Bytes a sample, {DWARF_SAMPLES:,} with DWARF stacks, against xprof's fp stacks",
              f"{figure(by_pointers)} (perf: {figure(plain)}; {figure(packed)} with `-z`)",
              figure(unwound), by_pointers / unwound, SAME_SIZE)


def slowdown_row(bench: Bench, threads: int, graph: str, rounds: int = SLOWDOWN_ROUNDS,
                 turn_count: int = SLOWDOWN_TURNS, hz: int = SLOWDOWN_HZ) -> Row:
    """A virtual machine's speed drifts, so each run is compared only with its neighbours."""
    workload = [str(workloads.generated(bench.folder, graph == "fp")), str(threads), "rounds",
                str(rounds)]

    def wall(name: str) -> float:
        recorder = bench.recorder(name, "-F", str(hz), f"--call-graph={graph}")
        return bench.meter.recorder(recorder, workload)[1].wall

    def turn(number: int) -> tuple[float, float]:
        alone = bench.meter.run(workload).wall
        walls = {name: wall(name) for name in sorted(("slow.perf", "slow.xprof"),
                                                     reverse=number % 2 == 1)}
        return walls["slow.perf"] / alone, walls["slow.perf"] / walls["slow.xprof"]

    turns = [turn(number) for number in range(turn_count)]
    perf, ratio = (statistics.median(each[i] for each in turns) for i in range(2))
    busy = "one thread" if threads == 1 else "every CPU busy"
    return Row(f"Workload's added time at {hz:,} Hz, `{graph}` stacks, {busy}",
               f"{perf - 1:+.1%}", f"{perf / ratio - 1:+.1%}", ratio)


def slowdown(bench: Bench) -> Iterator[Row]:
    for graph in ("fp", "dwarf,8192"):
        yield replace(slowdown_row(bench, 1, graph), must=SAME_TIME)
    # By default xprof has the kernel copy four times as much of each stack as perf does.
    yield replace(slowdown_row(bench, 1, "dwarf"), aim=SAME_TIME)
    # Without a spare CPU, the workload also waits for the naming that perf leaves to its report.
    for graph in ("fp", "dwarf"):
        yield replace(slowdown_row(bench, len(os.sched_getaffinity(0)), graph), aim=SAME_TIME)


def default_slowdown(bench: Bench) -> Iterator[Row]:
    """A plain -g, and perf at the same rate, which is a quarter of its own default."""
    for threads in (1, len(os.sched_getaffinity(0))):
        yield replace(slowdown_row(bench, threads, "dwarf", turn_count=DEFAULT_TURNS,
                                   hz=DEFAULT_HZ), must=SAME_TIME)


def long_slowdown(bench: Bench) -> Iterator[Row]:
    """Reading symbols costs the same however long the run is."""
    row = slowdown_row(bench, len(os.sched_getaffinity(0)), "fp", LONG_ROUNDS, LONG_TURNS)
    yield replace(row, measure=f"{row.measure}, ten times as long", aim=SAME_TIME)
