"""Running a command, and what it cost."""

import os
import signal
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

Command = Sequence[str | Path]
POLL_SECONDS = 0.1


class BenchError(Exception):
    pass


def say(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)


def compile_c(program: Path, *arguments: str | Path, compiler: str = "gcc") -> Path:
    if not program.exists() and subprocess.call([compiler, "-o", program, *arguments]):
        raise BenchError(f"cannot build {program.name}")
    return program


@dataclass
class Cost:
    wall: float
    cpu: float
    peak: float  # bytes
    was_stopped: bool = False  # at its time limit, so wall is a lower bound


def read_cost(path: Path) -> Cost:
    wall, cpu, peak = map(float, path.read_text().split())
    return Cost(wall, cpu, peak * 1024)


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(statistics.median(cost.wall for cost in costs),
                statistics.median(cost.cpu for cost in costs),
                statistics.median(cost.peak for cost in costs))


def note_peaks(pid: int, peaks: dict[int, int]) -> None:
    """Of a process's descendants, but for what runs under another meter: that is the workload."""
    with suppress(OSError, IndexError):
        for child in map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
            status = Path(f"/proc/{child}/status").read_text()
            if status.startswith("Name:\tmeter\n"):
                peaks.pop(child, None)
            else:
                peaks[child] = int(status.split("VmHWM:")[1].split()[0]) * 1024
                note_peaks(child, peaks)


class Meter:
    def __init__(self, folder: Path) -> None:
        self.program = compile_c(folder / "meter", "-O1", Path(__file__).with_name("meter.c"))
        self.folder = folder
        # perf's cache of binaries stays in the folder, and no tool asks a server for symbols.
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "LC_ALL": "C",
                            "DEBUGINFOD_URLS": ""}

    def run(self, command: Command, limit: float = 280, may_stop: bool = False) -> Cost:
        """Its output is thrown away. Its peak is the sum of the peaks of its processes."""
        figures, log = self.folder / "cost", self.folder / "log"
        peaks: dict[int, int] = {}
        end = time.monotonic() + limit
        with log.open("w") as errors:
            process = subprocess.Popen([self.program, figures, *command], env=self.environment,
                                       stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                                       stderr=errors, process_group=0)
        try:
            while process.returncode is None and time.monotonic() < end:
                try:
                    process.wait(POLL_SECONDS)
                except subprocess.TimeoutExpired:
                    note_peaks(process.pid, peaks)
        finally:
            if was_stopped := process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if was_stopped and may_stop:
            return Cost(limit, 0, 0, True)
        if process.returncode:
            raise BenchError(f"{' '.join(map(str, command))} failed:\n{log.read_text().strip()}")
        cost = read_cost(figures)
        # The kernel tells the greatest peak exactly. The others are as last seen.
        cost.peak += sum(sorted(peaks.values())[:-1])
        return cost

    def typical(self, command: Command, runs: int = 5) -> Cost:
        return median([self.run(command) for _ in range(runs)])

    def recorder(self, recorder: Command, workload: Command) -> tuple[Cost, Cost]:
        """What the recorder cost by itself, and what its workload did."""
        figures = self.folder / "workload-cost"
        own = self.run([*recorder, "--", self.program, figures, *workload])
        inner = read_cost(figures)
        own.cpu -= inner.cpu
        return own, inner

    def output(self, command: Command) -> str:
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        if done.returncode:
            raise BenchError(f"{' '.join(map(str, command))} failed:\n{done.stderr.strip()}")
        return done.stdout
