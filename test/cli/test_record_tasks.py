"""Which tasks a recording holds: short ones, and none that it was not asked for or cannot tell."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import pretend
from support.xprof import needs_root, wait_until
from test_names import needs_namespaces, nobody  # noqa: F401 (a fixture)

CLOCK = ("-e", "cpu-clock")
BY_TASK = ("--sort", "comm,pid,image,symbol")


def sampled(table):
    return sum(row["weight"] for row in table.rows if row["samples"])


def assert_holds_the_brood_alone(xprof, used):
    table = xprof.report(*BY_TASK).table
    # The clock also runs while a hypervisor has taken the CPU away.
    assert 0.8 * used < sampled(table) < 2 * used
    assert table.total(symbol="in_short_child") > 0.2 * used
    assert {row["comm"] for row in table.rows if row["samples"]} == {"brood"}
    assert not table.select(image="split")


@needs_root
@pytest.mark.parametrize("event", ["cpu-clock", "task-clock", "cycles"])
def test_children_that_run_for_less_than_a_period(xprof, programs, event):
    xprof.spawn(programs.build("split"), 100)
    # The period must not keep step with the scheduler's tick, at which children start under load.
    used = xprof.record("-e", event, "-c", 1013003, "--", programs.build("brood"), 2500, 400,
                        input="", env=pretend.pmu(xprof, programs, "share", 100)).stdout

    assert_holds_the_brood_alone(xprof, int(used))


@needs_root
def test_short_children_of_a_running_process(xprof, programs):
    xprof.spawn(programs.build("split"), 100)
    brood = xprof.spawn(programs.build("brood"), 2500, 400, stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE)
    job = xprof.start_recording(*CLOCK, "-p", brood.pid)
    used = int(brood.communicate("")[0])

    assert job.wait(60) == 0
    assert_holds_the_brood_alone(xprof, used)


@needs_root
def test_a_child_whose_fork_was_lost_is_found_again(xprof, programs):
    go = xprof.folder / "go"
    os.mkfifo(go)
    split = programs.build("split")
    script = (f"for i in $(seq 20); do {split} 0; done; : > ready; read x < go; "
              f"for i in $(seq 600); do {split} 0; done; "
              f"{programs.build('family')} 1 > done; true")
    job = xprof.start_recording(*CLOCK, "--", "taskset", "-c", max(os.sched_getaffinity(0)),
                                "sh", "-c", script)
    wait_until(lambda: Path(f"/proc/{job.pid}/maps").read_text().count("perf_event")
               > 2 * os.cpu_count() and (xprof.folder / "ready").exists(), "rings on whole CPUs")
    job.send_signal(signal.SIGSTOP)
    go.write_text("\n")
    wait_until((xprof.folder / "done").exists, "the flood of mappings")
    job.send_signal(signal.SIGCONT)

    assert job.wait(60) == 0
    report = xprof.report()
    assert report.warns("mappings") and report.table.total("samples", symbol="in_parent") > 100


def test_without_privileges_the_missing_time_is_a_row(nobody, programs):  # noqa: F811
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 1:
        pytest.skip("kernel.perf_event_paranoid lets anyone sample whole CPUs")
    shutil.copy(programs.build("brood"), nobody.folder)
    used = int(nobody.record(*CLOCK, "--", "./brood", 500, 400, input="", **nobody.identity).stdout)

    table = nobody.report().table
    assert 0.6 * used < table.total() < 2 * used
    assert table.total() - sampled(table) > 0.4 * used


@needs_root
@pytest.mark.parametrize("options", [(), ("-g",)], ids=["flat", "stacks"])
def test_tasks_outside_the_pid_namespace_get_no_names(xprof, programs, options):
    needs_namespaces()
    job = xprof.spawn("unshare", "-pf", "--mount-proc", xprof.path, "record", *CLOCK, "-a",
                      *options, "--", "sh", "-c", f"read x; {programs.build('split')} 0.1",
                      stdin=subprocess.PIPE)
    wait_until((xprof.folder / "xprof.data").exists, "the recording to begin")
    for command in ([programs.build("family", "-no-pie"), "0.2"],
                    ["dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=1500"]):
        subprocess.run(command, check=True, capture_output=True)
    job.communicate("\n")

    assert job.returncode == 0
    table = xprof.report("--sort", "comm,pid,layer,image,symbol").table
    assert table.total("samples", comm="split", symbol="spin_60") > 20
    assert not table.select(image="family") and not table.select(comm="family")
    assert table.total("samples", layer="user", pid=None, symbol=None) > 200
    random = [row for row in table.rows if "chacha" in (row["symbol"] or "")]
    assert random and "swapper" not in {row["comm"] for row in random}


@needs_root
def test_another_namespaces_proc_lends_no_names(xprof, programs):
    needs_namespaces()
    split = programs.build("split")
    said = subprocess.run(["unshare", "-pf", "sh", "-c", f"{split} 100 & {xprof.path} record -a "
                           "-e cpu-clock --duration 0.3"], cwd=xprof.folder, check=True,
                          capture_output=True, text=True).stderr

    assert "another pid namespace" in said
    table = xprof.report("--sort", "pid,comm").table
    assert table.total("samples", pid=2) > 20
    assert Path("/proc/2/comm").read_text().strip() not in {
        row["comm"] for row in table.select(pid=2)}


@needs_root
@pytest.mark.parametrize("offset", [-5, 5000])
def test_in_a_time_namespace(xprof, programs, offset):
    unshare = ("unshare", "-Tf", f"--monotonic={offset}")
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("time namespaces cannot be made here")
    subprocess.run([*unshare, xprof.path, "record", "-e", "page-faults:u", "-c", "1", "--",
                    programs.build("faults"), "1000"], cwd=xprof.folder, check=True)

    table = xprof.report().table
    assert table.total("samples", symbol="touch_pages") == 1000 and not table.lost
