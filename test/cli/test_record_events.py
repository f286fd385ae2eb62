"""Recording without a PMU, with too few counters, and on two kinds of core."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import pretend
from support.xprof import assert_one_line, needs_root, wait_until

PERIOD = 500000
TWO_GIGAHERTZ = {"devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq": 2000000}


def cpu_seconds(job):
    return int(Path(f"/proc/{job.pid}/stat").read_text().split()[13]) / os.sysconf("SC_CLK_TCK")


def assert_period(table, period):
    assert table.samples > 20 and table.total() == table.samples * period


@pytest.mark.parametrize("arguments, period", [
    (("-e", "CPU_CLK_UNHALTED:1000000:0:0:1"), 500000), (("-e", "cycles:u", "-c", 600000), 300000),
    (("-e", "cycles/period=800000/u"), 400000)])
def test_without_a_pmu_cycles_become_the_time_they_take(xprof, programs, arguments, period):
    env = pretend.pmu(xprof, programs, "none", files=TWO_GIGAHERTZ)
    said = xprof.record(*arguments, "--", programs.build("split"), 0.05, env=env).stderr

    assert f"every {period} ns" in said and "no PMU" in said
    assert_period(xprof.report().tables["cpu-clock:u"], period)


def test_without_a_pmu_other_events_are_refused(xprof, programs):
    env = pretend.pmu(xprof, programs, "none")

    for spec in ("INST_RETIRED:100000", "r01c2", "cpu/event=0xc0/", "LLC_MISSES:6000:0x41:1:1"):
        assert_one_line(xprof.run("record", "-e", spec, "true", env=env), 125, "has no PMU")
    xprof.record("-e", "default,cycles", "true", env=env)
    assert list(xprof.report().tables) == ["cpu-clock"]


def test_each_event_keeps_its_own_count_and_its_name(xprof, programs):
    specs = {"CPU_CLK_UNHALTED:400000:0:0:1": 400000, "instructions:u": PERIOD}
    xprof.record("-e", ",".join(specs), "-c", PERIOD, "--", programs.build("split"), 0.05,
                 env=pretend.pmu(xprof, programs, "share", 100))

    report = xprof.report()
    assert not report.warns("measured")
    for name, period in specs.items():
        assert_period(report.tables[name], period)


@pytest.mark.parametrize("scope", [(), pytest.param(("-a",), marks=needs_root)])
def test_weights_are_scaled_by_the_share_measured(xprof, programs, scope):
    xprof.record(*scope, "-e", "instructions:u", "-c", PERIOD, "--", programs.build("split"), 0.3,
                 env=pretend.pmu(xprof, programs, "share", 25))

    report = xprof.report()
    assert report.warns("instructions:u was measured for 25% of the time", "scaled")
    assert report.table.total() / report.table.samples == pytest.approx(4 * PERIOD, rel=0.1)


def test_short_lived_children_do_not_hide_the_sharing(xprof, programs):
    split = programs.build("split")
    script = "; ".join(f"taskset -c {cpu} {split} 0.02" for cpu in pretend.two_cpus() * 4)
    xprof.record("-e", "instructions:u", "-c", PERIOD, "--", "sh", "-c", script,
                 env=pretend.pmu(xprof, programs, "share", 50))

    assert xprof.report().warns("measured for 50% of the time")


@pytest.mark.parametrize("flag", ["-p", "-t"])
def test_a_running_task_is_scaled_too(xprof, programs, flag):
    job = xprof.spawn(programs.build("split"), 100)
    env = pretend.pmu(xprof, programs, "share", 50)
    recorder = xprof.start_recording(flag, job.pid, "-e", "instructions:u", "-c", PERIOD, env=env)
    begun = cpu_seconds(job)
    wait_until(lambda: cpu_seconds(job) > begun + 0.15, "the task to run")
    recorder.terminate()

    assert recorder.wait() == 0
    table = xprof.report().table
    assert table.total() / table.samples == pytest.approx(2 * PERIOD, rel=0.15)


def test_an_event_that_can_have_no_counter_is_refused(xprof, programs):
    result = xprof.run("record", "-e", "cycles:u,instructions:u", "--", "touch", "ran",
                       env=pretend.pmu(xprof, programs, "starve", 1))

    assert_one_line(result, 125, "no counter is free for instructions:u", "another profiler")
    assert not (xprof.folder / "ran").exists()


def test_both_kinds_of_core_are_sampled(xprof, programs):
    large, small = pretend.two_cpus()
    env = pretend.pmu(xprof, programs, "hybrid", large, small)
    split = programs.build("split")
    xprof.record("-e", "cycles:u,cpu_atom/event=0xc0/u", "-c", PERIOD, "--", "sh", "-c",
                 f"taskset -c {large} {split} 0.1; taskset -c {small} {split} 0.1", env=env,
                 preexec_fn=lambda: os.sched_setaffinity(0, {large, small}))

    report = xprof.report("--sort", "cpu")
    assert {row["cpu"] for row in report.tables["cycles:u"].rows} == {large, small}
    assert {row["cpu"] for row in report.tables["cpu_atom/event=0xc0/u"].rows} == {small}
    assert_period(report.tables["cpu_atom/event=0xc0/u"], PERIOD)
    assert report.warns("cpu_atom/event=0xc0/u", "only one kind of core")
    assert not report.warns("cycles:u", "measured")
    assert_one_line(xprof.run("record", "-e", "r01c2", "true", env=env), 125, "cpu_core/")


def test_arms_big_and_little_cores_are_sampled(xprof, programs):
    big, little = pretend.two_cpus()
    env = pretend.pmu(xprof, programs, "arm", big, little)
    split = programs.build("split")
    xprof.record("-e", "cycles:u,r8:u,armv8_cortex_a53/inst_retired/u", "-c", PERIOD, "--", "sh",
                 "-c", f"taskset -c {big} {split} 0.1; taskset -c {little} {split} 0.1", env=env,
                 preexec_fn=lambda: os.sched_setaffinity(0, {big, little}))

    tables = xprof.report("--sort", "cpu").tables
    assert {event: {row["cpu"] for row in table.rows} for event, table in tables.items()} == {
        "cycles:u": {big, little}, "r8:u": {big, little},
        "armv8_cortex_a53/inst_retired/u": {little}}
    # Each maker defines the codes from 0x40 on.
    assert_one_line(xprof.run("record", "-e", "rc2", "true", env=env), 125, "armv8_cortex_a53/")


@needs_root
def test_a_process_and_the_host_are_recorded_at_once(xprof, programs):
    host = xprof.start_recording("-a", "-F", 2000)
    xprof.record("-o", "process.data", "-F", 2000, "--", programs.build("split"), 0.1)
    host.terminate()

    assert host.wait() == 0
    for name in ("xprof.data", "process.data"):
        assert xprof.report("-i", name).table.total("samples", symbol="spin_60") > 20


@pretend.needs_pmu
def test_more_events_than_a_real_pmu_has_counters(xprof, programs):
    names = [f"instructions/name=copy{index}/u" for index in range(16)]
    xprof.record("-e", ",".join(names), "--", programs.build("split"), 1)

    report = xprof.report()
    totals = [table.total() for table in report.tables.values()]
    shares = re.findall(r"measured for (\d+)%", " ".join(report.warnings))
    assert len(shares) == 16 and min(totals) > 0.5 * max(totals)


def opened_on_an_old_kernel(xprof, programs, *arguments):
    """See test/programs/old_perf.c."""
    env = pretend.pmu(xprof, programs, "share", 100) | {
        "LD_PRELOAD": str(programs.build("old_perf", "-shared", "-fPIC")), "PERF_LOG": "log"}
    xprof.record(*arguments, env=env)
    return [json.loads(line) for line in (xprof.folder / "log").read_text().splitlines()]


def test_the_highest_precision_survives_an_old_kernel(xprof, programs):
    opened = opened_on_an_old_kernel(xprof, programs, "-e", "cycles:uP", "-c", PERIOD, "true")

    assert {each["precise"] for each in opened if each["hardware"] and each["period"]} == {2}


@needs_root
@pytest.mark.parametrize("scope", [(), ("-a",)])
def test_nothing_is_asked_for_that_leaks_into_others_records(xprof, programs, scope):
    opened = opened_on_an_old_kernel(xprof, programs, *scope, "-e", "cpu-clock", "true")

    assert not any(each["build_id"] for each in opened)
    assert {each["sample_id_all"] for each in opened if each["ksymbol"]} == {0}


@needs_root
def test_one_long_task_puts_no_timer_on_other_programs_cpus(xprof, programs):
    opened = opened_on_an_old_kernel(xprof, programs, "-e", "cpu-clock", "--",
                                     programs.build("split"), 0.1)

    assert min(each["task"] for each in opened if each["period"]) >= 0


@pytest.mark.parametrize("scope", [(), pytest.param(("-a",), marks=needs_root)])
def test_a_kind_of_core_that_comes_online_late_is_sampled(xprof, programs, scope):
    large, small = pretend.two_cpus()
    env = pretend.pmu(xprof, programs, "hybrid", large, small)
    bring_online = pretend.take_small_cores_offline(env)
    job = xprof.start_recording(*scope, "-e", "cycles:u", "-c", PERIOD, "--", "sh", "-c",
                                f"read x; taskset -c {small} {programs.build('split')} 0.1",
                                env=env, stdin=subprocess.PIPE,
                                preexec_fn=lambda: os.sched_setaffinity(0, {large}))
    bring_online()
    assert any("CPUs came" in line for line in job.stderr)
    job.communicate("\n")

    table = xprof.report("--sort", "cpu,symbol").table
    assert table.total("samples", cpu=small, symbol="spin_60") > 40


def record_with_tracefs(xprof, *arguments):
    mount = ("unshare", "-m", "sh", "-c", 'mount -t tracefs none /sys/kernel/tracing && exec "$@"',
             "-")
    if subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("tracefs cannot be mounted here")
    assert xprof.spawn(*mount, xprof.path, "record", *arguments).wait(60) == 0


@needs_root
def test_a_tracepoint_says_that_short_tasks_took_its_events(xprof):
    record_with_tracefs(xprof, "-e", "sched:sched_process_exec", "-c", 1000, "--", "sh", "-c",
                        "for i in $(seq 50); do /bin/true; done")

    assert xprof.report().warns("tasks ended before their next sample")


@needs_root
@pytest.mark.parametrize("rate", [(), ("-c", 1000), ("-c", 20000000), ("-F", 100)], ids=str)
def test_a_tracepoint_that_carries_time_weighs_that(xprof, programs, rate):
    record_with_tracefs(xprof, "-e", "sched:sched_stat_runtime", *rate, "--",
                        programs.build("split"), 0.3)

    table = xprof.report("--sort", "comm").table
    assert table.unit == "ns" and not table.lost
    assert table.total() == pytest.approx(0.3e9, rel=0.2)
