"""The perf source on this machine, against workloads whose profile is known."""

import os
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.xprof import needs_root, wait_until

SPLIT = {"spin_60": 60, "spin_30": 30, "spin_10": 10}
CLOCK = ("-e", "cpu-clock")


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def children(pid):
    listed = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return {Path(f"/proc/{child}/comm").read_text().strip(): int(child) for child in listed}


def test_a_known_split_is_within_three_points(xprof, programs):
    # With 8,000 samples the standard error is 0.55 points.
    xprof.record("-F", 4000, "--", programs.build("split"), 2)

    table = xprof.report().table
    table.assert_split(SPLIT, 3, domain=0, layer="user", image="split")
    assert table.share(image="split") > 90
    assert sum(row["percent"] for row in table.rows) == pytest.approx(100, abs=0.5)


@needs_root
def test_dd_shows_the_kernels_functions(xprof):
    xprof.record("--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=3000")

    table = xprof.report().table
    assert table.share(layer="kernel", image="vmlinux") > 80
    assert "chacha" in table.rows[0]["symbol"]
    assert not table.select(image="vmlinux", symbol=None)


def test_the_default_is_cycles_or_says_why_not(xprof, programs):
    said = xprof.record("--", programs.build("split"), 0.1).stderr

    table = xprof.report().table
    assert (table.event, table.unit) == (("cpu-clock", "ns") if "no PMU" in said
                                         else ("cycles", "cycles"))


@pytest.mark.parametrize("rate, period", [((), 1001001), (("-F", 250), 4000000),
                                          (("-c", 500000), 500000)])
def test_weights_add_up_to_the_time_used(xprof, programs, rate, period):
    xprof.record(*CLOCK, *rate, "--", programs.build("split"), 0.5)

    table = xprof.report().table
    assert table.total() == table.samples * period
    # The clock also runs while a hypervisor has taken the CPU away, and skips missed ticks.
    assert 0.35e9 < table.total() < 1e9


def test_unlike_events_get_tables_of_their_own(xprof, programs):
    xprof.record("-e", "page-faults,minor-faults", "-e", "major-faults", "-c", 10, "--",
                 programs.build("faults"), 20000)

    tables = xprof.report().tables
    assert set(tables) == {"page-faults", "minor-faults", "major-faults"}
    for event in ("page-faults", "minor-faults"):
        assert tables[event].unit == "events"
        assert tables[event].total(symbol="touch_pages") == pytest.approx(20000, abs=100)
    assert tables["major-faults"].total(symbol="touch_pages") == 0


@pytest.mark.parametrize("event", ["instructions", "L1-dcache-load-misses"])
def test_a_hardware_event_is_sampled_or_refused(xprof, programs, event):
    result = xprof.run("record", "-e", event, "--", programs.build("split"), 0.1)

    if result.status == 0:
        assert xprof.report().table.event == event
    else:
        assert result.status == 125 and f"cannot sample {event}" in result.stderr
        assert not list(xprof.folder.iterdir())


def test_threads_children_and_exec_keep_their_own_names(xprof, programs):
    # Both lie at one address, so a mapping applied out of order would give wrong names.
    xprof.record(*CLOCK, "--", programs.build("family", "-no-pie"), 0.3,
                 programs.build("split", "-no-pie"), 0.6)

    table = xprof.report("--sort", "comm,pid,tid,image,symbol").table
    (parent,), (thread,), (child,), (after,) = (
        table.select(symbol=name) for name in ("in_parent", "in_thread", "in_child", "spin_60"))
    assert [row["comm"] for row in (parent, thread, child, after)] == [
        "family", "worker", "family", "split"]
    assert parent["pid"] == parent["tid"] == thread["pid"] == after["pid"] != child["pid"]
    assert thread["tid"] != thread["pid"]
    assert not table.select(comm="split", image="family")
    assert not table.select(comm="family", image="split")
    assert min(row["samples"] for row in (parent, thread, child, after)) > 100


def test_short_processes_on_all_cpus_are_named(xprof, programs):
    split = programs.build("split")
    xprof.record(*CLOCK, "-F", 4000, "--", "sh", "-c",
                 f"for i in $(seq 100); do {split} 0.003 & {split} 0.003; wait; done")

    table = xprof.report("--comm", "split", "--sort", "layer,image,symbol").table
    assert table.total("samples", image="split") > 500
    assert table.share({"layer": "user"}, image="[unknown]") < 0.5


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_replaced_program_never_gets_the_new_ones_names(xprof, programs, build_id):
    flags = ("-no-pie", f"-Wl,--build-id={build_id}")
    shutil.copy(programs.build("split", *flags), xprof.folder / "w")
    shutil.copy(programs.build("family", *flags), xprof.folder / "other")
    xprof.record(*CLOCK, "--", "sh", "-c", "./w 0.5; mv other w")

    assert xprof.report().table.symbols(image="w") - {"main", "run_round"} >= set(SPLIT)
    assert not any(name.startswith("in_") for name in xprof.report().table.symbols(image="w"))


def test_frame_pointer_stacks(xprof, programs):
    xprof.record(*CLOCK, "--call-graph=fp", "--", programs.build("split"), 0.5)

    stacks = {stack: count for stack, count in xprof.folded().items() if stack[-1] == "spin_60"}
    whole = sum(count for stack, count in stacks.items()
                if stack[0] == "split" and stack[-3:] == ("main", "run_round", "spin_60"))
    assert whole > 150 and whole > 0.97 * sum(stacks.values())


@needs_root
def test_stacks_cross_into_the_kernel(xprof, programs):
    xprof.record(*CLOCK, "--call-graph=fp", "--", programs.build("faults"), 100000)

    faulting = [stack for stack in xprof.folded() if "handle_mm_fault" in stack]
    assert any(stack.index("touch_pages") < stack.index("handle_mm_fault")
               for stack in faulting if "touch_pages" in stack)


def test_a_running_process_and_one_of_its_threads(xprof, programs):
    family = xprof.spawn(programs.build("family"), 100, stdout=subprocess.PIPE)
    thread = int(family.stdout.readline())

    xprof.record(*CLOCK, "-p", family.pid, "--duration", "0.7s")
    assert xprof.report().table.symbols(image="family") & {
        "in_parent", "in_thread", "in_child"} == {"in_parent", "in_thread"}

    xprof.record(*CLOCK, "-t", thread, "--", "sleep", 0.5)
    table = xprof.report("--sort", "tid,comm,symbol").table
    assert table.share(tid=thread, comm="worker") == 100
    assert table.rows[0]["symbol"] == "in_thread"


def test_recording_a_process_ends_with_it(xprof, programs):
    split = xprof.spawn(programs.build("split"), 100)
    job = xprof.start_recording(*CLOCK, "-p", split.pid)
    used = cpu_seconds(split.pid)
    wait_until(lambda: cpu_seconds(split.pid) > used + 0.2, "some samples")
    split.kill()

    assert job.wait(60) == 0
    assert "spin_60" in xprof.report().table.symbols()


@needs_root
def test_the_whole_host_and_chosen_cpus(xprof, programs):
    cpu = max(os.sched_getaffinity(0))
    split = xprof.spawn("taskset", "-c", cpu, programs.build("split"), 100)

    xprof.record(*CLOCK, "-a", "--duration", "500ms")
    table = xprof.report("--sort", "pid,cpu,symbol").table
    assert table.total("samples", pid=split.pid, cpu=cpu, symbol="spin_60") > 50

    xprof.record(*CLOCK, "-C", cpu, "--duration", "300ms")
    assert [row["cpu"] for row in xprof.report("--sort", "cpu").table.rows] == [cpu]


def test_samples_lost_in_the_kernel_are_counted(xprof, programs):
    go = xprof.folder / "go"
    os.mkfifo(go)
    job = xprof.start_recording("-e", "page-faults:u", "-c", 1, "--", "sh", "-c",
                                f"read x < go; {programs.build('faults')} 300000; : > done")
    job.send_signal(signal.SIGSTOP)
    go.write_text("\n")
    wait_until((xprof.folder / "done").exists, "the faults")
    job.send_signal(signal.SIGCONT)

    assert job.wait(60) == 0
    report = xprof.report()
    assert report.table.lost > 100000 and report.warns("lost")
    assert report.table.samples + report.table.lost == pytest.approx(300000, abs=1000)


def test_a_stalled_resolver_costs_counted_samples_and_stalls_nothing(xprof, programs):
    go = xprof.folder / "go"
    os.mkfifo(go)
    # The limit leaves the ring between the two at its least size, whatever the machine.
    job = xprof.start_recording(
        "-e", "page-faults:u", "-c", 1, "--", "sh", "-c",
        f"read x < go; {programs.build('faults')} 300000; : > done",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9 << 20, 9 << 20)))
    resolver = children(job.pid)["xprof-resolver"]
    os.kill(resolver, signal.SIGSTOP)
    go.write_text("\n")
    wait_until((xprof.folder / "done").exists, "the faults")
    os.kill(resolver, signal.SIGCONT)

    assert job.wait(60) == 0
    table = xprof.report().table
    assert table.lost > 100000
    assert table.samples + table.lost == pytest.approx(300000, abs=1000)


def test_lost_mappings_give_no_names_rather_than_wrong_ones(xprof, programs):
    go = xprof.folder / "go"
    os.mkfifo(go)
    split, family = programs.build("split", "-no-pie"), programs.build("family", "-no-pie")
    cpu = max(os.sched_getaffinity(0))
    script = (f"read x < go; for i in $(seq 1000); do {split} 0; done; : > done; "
              f"exec {family} 1.5 > /dev/null")
    job = xprof.start_recording(*CLOCK, "--", "taskset", "-c", cpu, "sh", "-c", script)
    job.send_signal(signal.SIGSTOP)
    go.write_text("\n")
    wait_until((xprof.folder / "done").exists, "the flood of mappings")
    time.sleep(0.2)
    job.send_signal(signal.SIGCONT)

    assert job.wait(120) == 0
    report = xprof.report("--sort", "comm,image,symbol")
    assert report.warns("mappings")
    assert not report.table.select(comm="sh", image="family")
    assert report.table.total("samples", comm="family", symbol="in_parent") > 100


def test_ctrl_c_ends_with_a_good_recording(xprof, programs):
    job = xprof.start_recording(*CLOCK, "--", programs.build("split"), 100)
    split = children(job.pid)["split"]
    wait_until(lambda: cpu_seconds(split) > 0.3, "some samples")
    os.killpg(job.pid, signal.SIGINT)

    assert job.wait(60) == 128 + signal.SIGINT
    report = xprof.report()
    assert report.table.total("samples", symbol="spin_60") > 100
    assert not report.warns("unfinished")


def test_a_killed_recorder_leaves_what_it_had(xprof, programs):
    job = xprof.start_recording(*CLOCK, "--", programs.build("split"), 100)
    wait_until(lambda: "spin_60" in xprof.run("report").stdout, "the first chunks")
    os.killpg(job.pid, signal.SIGKILL)
    job.wait()

    report = xprof.report()
    assert "spin_60" in report.table.symbols() and report.warns("unfinished")


def test_a_dead_resolver_is_a_clear_failure_and_the_command_runs_on(xprof):
    job = xprof.start_recording(*CLOCK, "--", "sh", "-c", "sleep 0.5; : > done")
    os.kill(children(job.pid)["xprof-resolver"], signal.SIGKILL)

    assert job.wait(60) == 125
    assert "resolver process died" in job.stderr.read()
    assert (xprof.folder / "done").exists()


def test_top_shows_the_first_rows_and_sums_the_rest(xprof, programs):
    xprof.record(*CLOCK, "--", programs.build("split"), 0.3)
    rows = xprof.report().table.rows

    text = xprof.check("report", "--top", 1).stdout
    rest = re.search(rf"([\d.]+)% in {len(rows) - 1} more", text)
    assert "spin_60" in text and "spin_30" not in text
    assert float(rest[1]) == pytest.approx(100 - rows[0]["percent"], abs=0.1)
