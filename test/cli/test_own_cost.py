"""The recorder's own processes are one row of the text report, and cause no notes."""

import shutil
import signal
from pathlib import Path
from subprocess import DEVNULL

import pytest

from support.xprof import HostXprof, needs_root

pytestmark = needs_root


@pytest.fixture(scope="module")
def recorded(xprof_path, programs, tmp_path_factory):
    """A recorder under another name and without symbols, beside a workload called xprof."""
    xprof = HostXprof(xprof_path, tmp_path_factory.mktemp("own"))
    xprof.spawn("strip", "-o", "watcher", xprof_path).wait()
    shutil.copy(programs.build("brood"), xprof.folder / "xprof")
    recorder = HostXprof(xprof.folder / "watcher", xprof.folder)
    job = recorder.start_recording("-a", "-g", "-e", "cpu-clock", "-F", 10000)
    children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    xprof.own_pids = {job.pid, *map(int, children)}
    workload = xprof.spawn("./xprof", 500, 400, stdin=DEVNULL, stdout=DEVNULL)
    xprof.workload_pid = workload.pid
    workload.wait()
    job.send_signal(signal.SIGINT)
    assert job.wait() == 0
    return xprof


def rows_with(name, text):
    return [line.split() for line in text.splitlines() if name in line.split()[4:]]


def test_the_row_holds_the_recorders_processes_and_no_others(recorded):
    table = recorded.report("--sort", "pid,comm,image").table
    samples = sum(table.total("samples", pid=pid) for pid in recorded.own_pids)
    text = recorded.check("report", "--sort", "pid,comm").stdout

    assert table.xprof_samples == samples > 0
    assert table.xprof_weight == sum(table.total(pid=pid) for pid in recorded.own_pids)
    assert [row[1] for row in rows_with("[xprof]", text)] == [f"{samples:,}"]
    assert not any(rows_with(str(pid), text) for pid in recorded.own_pids)
    assert "xprof" in rows_with(str(recorded.workload_pid), text)[0]


@pytest.mark.parametrize("asking", [["--show-xprof"], ["--comm", "watcher,xprof-resolver"]])
def test_the_row_opens_when_asked_for(recorded, asking):
    text = recorded.check("report", "--sort", "comm,image", *asking).stdout

    assert "[xprof]" not in text
    assert rows_with("watcher", text)


def test_its_missing_names_cause_a_note_only_when_asked_for(recorded):
    assert not recorded.report().warns("unnamed in watcher")
    assert recorded.report("--comm", "xprof-resolver").warns("unnamed in watcher")
