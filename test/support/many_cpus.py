"""Replays the perf rings of a machine with many CPUs: see test/programs/many_cpus.c."""

import os
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "programs/many_cpus.c"
PATHS, FIRST_TID, SAMPLES_IN_BURST = 1024, 5_000_000, 2


@dataclass
class Thread:
    process: str  # "collector" or "resolver"
    is_main: bool
    seconds: float  # of CPU, since the recording began
    status: dict[str, str]


def callees_of_walk(path: int) -> tuple[str, ...]:
    return (*(("zero", "one")[path >> depth % 10 & 1] for depth in range(10 + path % 31)), "leaf")


def threads_of(collector: int) -> dict[int, Thread]:
    (resolver,) = Path(f"/proc/{collector}/task/{collector}/children").read_text().split()
    threads = {}
    for process, pid in (("collector", collector), ("resolver", int(resolver))):
        for task in Path(f"/proc/{pid}/task").iterdir():
            try:
                status = dict(line.split(":\t", 1)
                              for line in (task / "status").read_text().splitlines())
                seconds = int((task / "schedstat").read_text().split()[0]) / 1e9
            except (FileNotFoundError, ProcessLookupError):
                continue
            if status["Name"] != "replay":
                threads[int(task.name)] = Thread(process, int(task.name) == pid, seconds, status)
    return threads


def replay(xprof: Path, folder: Path, cpus: int, bursts: int, pause_us: int) -> list[Thread]:
    """Leaves xprof.data in the folder."""
    library, lists = folder / "many_cpus.so", folder / "sys/devices/system/cpu"
    subprocess.run(["gcc", "-O1", "-D_GNU_SOURCE", "-pthread", "-shared", "-fPIC",
                    "-fno-optimize-sibling-calls", "-o", library, SOURCE], check=True)
    lists.mkdir(parents=True, exist_ok=True)
    for state in ("online", "present"):
        (lists / state).write_text(f"0-{cpus - 1}\n")
    for old in ("xprof.data", "replayed"):
        (folder / old).unlink(missing_ok=True)
    env = {**os.environ, "LD_PRELOAD": str(library), "SYSFS_PATH": str(folder / "sys"),
           "MANY_CPUS": f"{cpus} {bursts} {pause_us}",
           "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}

    with subprocess.Popen([xprof, "record", "-a", "-g", "-e", "cpu-clock"], cwd=folder, env=env,
                          stderr=subprocess.PIPE, text=True) as job:
        def threads_at(name: str) -> dict[int, Thread]:
            while not (folder / name).exists():
                if job.poll() is not None:
                    raise OSError(job.stderr.read())
                time.sleep(0.01)
            return threads_of(job.pid)

        try:
            before, after = threads_at("xprof.data"), threads_at("replayed")
        finally:
            job.send_signal(signal.SIGINT)
            job.communicate()
    for tid, thread in after.items():
        thread.seconds -= before[tid].seconds
    return list(after.values())
