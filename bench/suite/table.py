"""The results, as Markdown."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

from .bench import Bench

MB = 1e6


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.5 else f"{value:#.3g}".rstrip(".")


def seconds(value: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if value >= size:
            return f"{figure(value / size)} {unit}"
    return f"{figure(value * 1e6)} µs"


def megabytes(value: float) -> str:
    return f"{figure(value / MB)} MB"


@dataclass
class Row:
    """The ratio is the other's figure over xprof's, so more is better."""

    measure: str
    other: str
    xprof: str
    ratio: float | None
    must: float | None = None
    aim: float | None = None
    is_bound: bool = False

    @property
    def is_missed(self) -> bool:
        return self.must is not None and (self.ratio or 0) < self.must

    def goal(self, goal: float | None) -> str:
        if goal is None:
            return ""
        if self.ratio is None:
            return f"{goal:g}×: not measured"
        return f"{goal:g}×: {'met' if self.ratio >= goal else '**missed**'}"

    def __str__(self) -> str:
        ratio = "" if self.ratio is None else f"{'over ' * self.is_bound}{figure(self.ratio)}×"
        cells = [self.measure, self.other, self.xprof, ratio,
                 *map(self.goal, (self.must, self.aim))]
        return f"| {' | '.join(cells)} |"


def timed(measure: str, other: float, xprof: float, must: float | None = None,
          aim: float | None = None) -> Row:
    return Row(measure, seconds(other), seconds(xprof), other / xprof, must, aim)


def heading(bench: Bench) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    perf = bench.meter.output(["perf", "version"]).split()[-1]
    return (f"{len(os.sched_getaffinity(0))} CPUs ({model[1] if model else 'unknown'}), "
            f"Linux {platform.release().split('-')[0]}, perf {perf}.\n\n"
            "| Measure | perf, or as named | xprof | Ratio | Must reach | Aim |\n"
            "|---|---|---|---|---|---|")
