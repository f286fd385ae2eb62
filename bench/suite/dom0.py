"""Runs a profiler in the lab's dom0, and measures all of dom0 meanwhile."""

import re
import shutil
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

from lab import Lab

SOURCES = Path(__file__).resolve().parent
COLUMNS = ("ns", "cpu_ns", "hypercalls", "contexts", "pauses", "mappings", "system calls", "ioctls")
TRACEPOINTS = ("raw_syscalls/sys_enter", "syscalls/sys_enter_ioctl")
SETTLING_SECONDS = 2


@dataclass
class Measurement:
    seconds: list[dict[str, int]]
    said: str

    @property
    def load(self) -> float:
        """The share of its CPU that dom0 used. The median leaves out what the host disturbed."""
        return statistics.median(second["cpu_ns"] / second["ns"] for second in self.seconds)

    def total(self, column: str) -> int:
        return sum(second[column] for second in self.seconds)

    def per_sample(self, column: str) -> float:
        return self.total(column) / self.total("contexts")


def polling_rate(said: str) -> float:
    """The mean for the guests, from what record says at its end."""
    return statistics.mean(map(float, re.findall(r"polled at (\d+) Hz", said)))


class Dom0:
    def __init__(self, lab: Lab, seconds: int) -> None:
        self.lab = lab
        self.seconds = seconds
        for name, *flags in (("bare_poller", "-lxenctrl", "-lxencall"), ("dom0_meter", "-lxenctrl"),
                             ("xen_counter", "-shared", "-fPIC")):
            subprocess.run(["gcc", "-O2", "-D_GNU_SOURCE", "-o", lab.share / name,
                            SOURCES / f"{name}.c", *flags], check=True)
        lab.check("cp /share/bare_poller /share/dom0_meter /share/xen_counter /tmp; "
                  "mount -t tracefs tracefs /sys/kernel/tracing")

    def install(self, xprof: Path, name: str) -> str:
        shutil.copy(xprof, self.lab.share / name)
        self.lab.check(f"cp /share/{name} /tmp")
        return f"/tmp/{name}"

    def measure(self, command: str = "sleep 1000", counts: bool = False) -> Measurement:
        """Once it has started. Counting takes time, so ask for the load or for counts."""
        ids = " ".join(f"$(cat /sys/kernel/tracing/events/{name}/id)" for name in TRACEPOINTS)
        started = "[ -e xprof.data ] || ! kill -0 $!" if " record " in command else "true"
        result = self.lab.run(f"""
            rm -f xprof.data
            {"LD_PRELOAD=/tmp/xen_counter" * counts} {command} &
            until {started}; do sleep 0.3; done
            ./dom0_meter {SETTLING_SECONDS + self.seconds} {ids * counts} && kill $! && wait""")
        if result.status:
            raise RuntimeError(f"{command} could not be measured:\n{result.stderr}")
        # The meter's own start is work for a profiler of dom0, so it lies in the seconds left out.
        lines = [[int(word) for word in line.split()]
                 for line in result.stdout.splitlines()[SETTLING_SECONDS:]]
        return Measurement([{name: new - old for name, old, new in zip(COLUMNS, before, after)}
                            for before, after in zip(lines, lines[1:])], result.stderr)
