"""The two profilers, and the recordings that the parts share."""

import json
import os
import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from . import workloads
from .meter import BenchError, Command, Cost, Meter

THREADS = min(2, len(os.sched_getaffinity(0)))
# Much faster, and a virtual machine's timer misses ticks.
FAST_HZ = 16_000
MILLION = 1_000_000


@dataclass
class Recording:
    path: Path
    samples: int
    lost: int

    @property
    def bytes_a_sample(self) -> float:
        return self.path.stat().st_size / self.samples


class Bench:
    def __init__(self, xprof: Path, folder: Path) -> None:
        if not os.access(xprof, os.X_OK):
            raise BenchError(f"{xprof} is missing; run scripts/build, or give --xprof")
        if not shutil.which("perf"):
            raise BenchError("perf is not installed; run scripts/deps")
        folder.mkdir(parents=True, exist_ok=True)
        self.xprof = xprof.resolve()
        self.folder = folder.resolve()

    @cached_property
    def meter(self) -> Meter:
        return Meter(self.folder)

    def paths(self, samples: int, hz: int, frame_pointers: bool = True) -> Command:
        """The generated program, for as long as gives that many samples."""
        return [workloads.generated(self.folder, frame_pointers), str(THREADS), "seconds",
                str(samples / hz / THREADS)]

    def recorder(self, name: str, *options: str) -> Command:
        """The name, of a file in the folder, ends in .xprof or .perf to say who records it."""
        path = self.folder / name
        for old in (path, path.with_name(name + ".old")):
            old.unlink(missing_ok=True)
        tool: Command = ([self.xprof, "record"] if path.suffix == ".xprof"
                         else ["perf", "record", "--no-bpf-event"])
        return [*tool, "-e", "cpu-clock", "-o", path, *options]

    def record(self, name: str, hz: int, workload: Command, *options: str) -> Cost:
        return self.meter.recorder(self.recorder(name, "-F", str(hz), *options), workload)[0]

    def recorded(self, name: str, hz: int, workload: Command, *options: str) -> Recording:
        if not (self.folder / name).exists():
            self.record(name, hz, workload, *options)
        return self.count(name)

    def record_million(self, name: str, *options: str) -> Cost:
        return self.record(name, FAST_HZ, self.paths(MILLION, FAST_HZ), "--call-graph=fp", *options)

    def million(self, name: str) -> Recording:
        if not (self.folder / name).exists():
            self.record_million(name)
        return self.count(name)

    def count(self, name: str) -> Recording:
        """By the tool that wrote it."""
        path = self.folder / name
        if path.suffix != ".perf":
            report = self.meter.output([self.xprof, "report", "-i", path, "--format=json"])
            table = json.loads(report)["tables"][0]
            if not table["rows"][0]["symbol"]:
                raise BenchError(f"{path} lacks its names, so its reports would be too quick")
            return Recording(path, table["samples"], table["lost"])
        report = self.meter.output(["perf", "report", "-i", path, "--stats"])
        samples, lost = (re.search(rf"cpu-clock stats:.* {kind} events: +(\d+)", report, re.DOTALL)
                         for kind in ("SAMPLE", "LOST_SAMPLES"))
        if not samples:
            raise BenchError(f"perf recorded no samples in {path}")
        return Recording(path, int(samples[1]), int(lost[1]) if lost else 0)
