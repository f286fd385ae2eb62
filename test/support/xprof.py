"""Runs xprof as a user would, on this machine or in the lab's dom0, and reads its reports."""

import json
import os
import shlex
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

needs_root = pytest.mark.skipif(os.geteuid() != 0,
                                reason="only root may sample the kernel and whole CPUs")


def static_twin(path):
    """The static file that the build linked from the same objects, if it could."""
    twin = Path(path).parent / "static/xprof"
    return str(twin) if twin.exists() else None


def wait_until(condition, what, timeout=60, interval=0.01):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(interval)


def assert_one_line(result, status, *phrases):
    """The whole answer is one line on stderr that has the phrases."""
    assert result.status == status, result.stderr
    assert not result.stdout
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert result.stderr.startswith("xprof: ")
    for phrase in phrases:
        assert phrase in result.stderr


def self_test_results(output):
    """pass, fail or skip, by check."""
    return {line[6:23].strip(): line[:4] for line in output.splitlines()
            if line[:6] in ("pass  ", "fail  ", "skip  ")}


class Table:
    def __init__(self, table):
        self.__dict__.update(table)

    def select(self, **fields):
        return [row for row in self.rows if all(row[key] == fields[key] for key in fields)]

    def total(self, of="weight", **fields):
        return sum(row[of] for row in self.select(**fields))

    def symbols(self, **fields):
        return {row["symbol"] for row in self.select(**fields)} - {None, "[unsampled]"}

    def share(self, among=None, **fields):
        """The weight of some rows, as a percentage of the rows that match `among`."""
        among = among or {}
        return 100 * self.total(**{**among, **fields}) / self.total(**among)

    def assert_split(self, truth, points, **fields):
        """The functions' shares of their own total are the known ones."""
        weights = {name: self.total(symbol=name, **fields) for name in truth}
        shares = {name: 100 * weights[name] / max(sum(weights.values()), 1) for name in truth}
        assert shares == pytest.approx(truth, abs=points), shares


class Report:
    def __init__(self, text):
        self.json = json.loads(text)
        self.tables = {table["event"]: Table(table) for table in self.json["tables"]}
        self.warnings = self.json["warnings"]

    @property
    def table(self):
        (only,) = self.tables.values()
        return only

    def warns(self, *phrases):
        return any(all(phrase in warning for phrase in phrases) for warning in self.warnings)


class Xprof:
    def check(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.status == 0, result.stderr
        return result

    def record(self, *arguments, **options):
        return self.check("record", *arguments, **options)

    def report(self, *arguments):
        return Report(self.check("report", "--format=json", *arguments).stdout)

    def folded(self, *arguments):
        """Counts by stack, each a tuple with the root first."""
        lines = self.check("report", "--format=folded", *arguments).stdout.splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines)
        return {tuple(stack.split(";")): int(count) for stack, count in pairs}


class HostXprof(Xprof):
    def __init__(self, path, folder):
        self.path = path
        self.folder = folder
        self._jobs = []

    def run(self, *arguments, **options):
        result = subprocess.run([self.path, *map(str, arguments)], cwd=self.folder, timeout=300,
                                capture_output=True, text=True, errors="replace", **options)
        result.status = result.returncode
        return result

    def spawn(self, *command, **options):
        """Starts any program, in a process group that is killed when the test ends."""
        self._jobs.append(subprocess.Popen(list(map(str, command)), cwd=self.folder, text=True,
                                           start_new_session=True, **options))
        return self._jobs[-1]

    def start_recording(self, *arguments, **options):
        """Returns once the recording has begun."""
        job = self.spawn(self.path, "record", *arguments, stderr=subprocess.PIPE, **options)
        wait_until(lambda: (self.folder / "xprof.data").exists() or job.poll() is not None,
                   "the recording to begin")
        return job

    def end_jobs(self):
        for job in self._jobs:
            try:
                os.killpg(job.pid, signal.SIGKILL)
            except ProcessLookupError:
                pass
            job.wait()


class Dom0Xprof(Xprof):
    """Records in dom0. Reports are made on this machine, which is many times quicker."""

    def __init__(self, path, lab, host):
        self.path = path
        self.lab = lab
        self.host = host
        self.folder = host.folder = Path(tempfile.mkdtemp(dir=lab.share))
        self.enter = self._enter(static_twin(path) or path)

    def _enter(self, program):
        return f"cd /share/{self.folder.name} && PATH={Path(program).parent}:$PATH"

    def shell(self, script, timeout=300):
        """A script that has xprof on its path: the static one, unless it preloads a library."""
        enter = self._enter(self.path) if "LD_PRELOAD" in script else self.enter
        return self.lab.run(f"{enter}\n{script}", timeout)

    def run_in_dom0(self, *arguments):
        return self.shell(shlex.join(["xprof", *map(str, arguments)]))

    def run(self, *arguments):
        return (self.run_in_dom0 if arguments[0] == "record" else self.host.run)(*arguments)

    def start_recording(self, *arguments):
        """Returns once the recording has begun."""
        (self.folder / "xprof.data").unlink(missing_ok=True)
        job = self.lab.start(f"{self.enter}\nexec xprof record {shlex.join(map(str, arguments))}")
        wait_until((self.folder / "xprof.data").exists, "the recording to begin")
        return job
