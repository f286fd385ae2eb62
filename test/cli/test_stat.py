"""xprof stat counts what perf stat counts, and never passes off a gap as a zero."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

import pretend
from counted import count_threads, start_threads
from support.xprof import assert_one_line, needs_root, wait_until

PAGES = 5000


def by_event(text):
    return {event["event"]: event for event in json.loads(text)["events"]}


def stat(xprof, *arguments, **options):
    return by_event(xprof.check("stat", "--format=json", *arguments, **options).stdout)


@needs_root
def test_it_agrees_with_perf_stat_on_one_run(xprof, programs):
    # perf's own share is all that lies between the two, and an empty run shows how much that is.
    def both(script):
        events = "page-faults,minor-faults,major-faults,context-switches,task-clock"
        ours = stat(xprof, "-e", events, "--", "perf", "stat", "-x,", "-o", "theirs", "-e", events,
                    "--", "sh", "-c", script)
        lines = (xprof.folder / "theirs").read_text().splitlines()[2:]
        return ours, {line.split(",")[2]: float(line.split(",")[0]) for line in lines}

    idle_ours, idle_theirs = both("true")
    ours, theirs = both(f"{programs.build('faults')} {PAGES}; {programs.build('split')} 0.4; "
                        "for i in $(seq 40); do sleep 0.001; done")

    assert theirs["page-faults"] > PAGES and theirs["context-switches"] > 80
    for name, scale, slack in [("page-faults", 1, 50), ("minor-faults", 1, 50),
                               ("context-switches", 1, 40), ("task-clock", 1e6, 60)]:
        overhead = idle_ours[name]["count"] / scale - idle_theirs[name]
        assert ours[name]["count"] / scale - overhead == pytest.approx(theirs[name], abs=slack)


def test_a_known_number_of_faults_in_a_child(xprof, programs):
    def faults(pages):
        script = f"{programs.build('faults')} {pages}; true"
        return stat(xprof, "-e", "faults:u", "--", "sh", "-c", script)["page-faults:u"]

    assert faults(1 + PAGES)["count"] - faults(1)["count"] == pytest.approx(PAGES, abs=20)


def test_a_running_process_is_counted_until_it_ends(xprof, programs):
    job = start_threads(xprof, programs, 8)
    said = count_threads(xprof, job, "stat", "--format=json", "-e", "faults:u", "-p", job.pid)

    assert 400 <= by_event(said)["page-faults:u"]["count"] < 500


@needs_root
def test_the_host_by_cpu_and_interval(xprof):
    said = xprof.check("stat", "-a", "--per-cpu", "-e", "cpu-clock", "-I", 50, "--format=json",
                       "--duration", "150ms").stdout
    intervals = [json.loads(line) for line in said.splitlines()]
    events = [event for interval in intervals for event in interval["events"]]

    assert 1 <= len(intervals) <= 3 and len(events) == len(intervals) * os.cpu_count()
    for event in events:
        assert event["count"] == pytest.approx(event["enabled_ns"], rel=0.05, abs=1e6)
    assert sum(event["count"] for event in events if event["cpu"] == 0) == pytest.approx(
        sum(interval["elapsed_ns"] for interval in intervals), rel=0.3)


def test_without_a_pmu_nothing_reads_as_zero(xprof, programs):
    env = pretend.pmu(xprof, programs, "none")
    text = xprof.check("stat", "true", env=env)
    events = stat(xprof, "-e", "cycles,instructions", "true", env=env)

    assert re.search(r"not supported +instructions", text.stdout) and "no PMU" in text.stderr
    assert re.search(r"[\d.]+ ms +task-clock +[\d.]+ CPUs", text.stdout)
    assert [(event["status"], event["count"]) for event in events.values()][:2] == [
        ("not supported", None)] * 2
    assert events["cpu-clock"]["count"] > 0
    assert_one_line(xprof.run("stat", "-e", "instructions", "touch", "ran", env=env), 1, "no PMU")
    assert not (xprof.folder / "ran").exists()


@needs_root
def test_an_ordinary_user_is_told_what_is_left_out(xprof):
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text() != "2\n":
        pytest.skip("kernel.perf_event_paranoid is not 2, which hides just the kernel")
    # By descriptor, as that user may have no way to the build folder.
    with open(xprof.path, "rb") as program:
        result = xprof.check("stat", "--format=json", "-e", "cs,faults", "true", user=65534,
                             executable=f"/proc/self/fd/{program.fileno()}",
                             pass_fds=[program.fileno()])
    events = by_event(result.stdout)

    assert events["context-switches"]["count"] is None and events["page-faults:u"]["count"] > 0
    assert "no permission to count the kernel" in result.stderr
    assert "user space only" in result.stderr


def test_shared_counters_are_scaled_and_say_so(xprof, programs):
    env = pretend.pmu(xprof, programs, "share", 40)
    events = stat(xprof, "-e", "cycles:u,task-clock", programs.build("split"), 0.05, env=env)
    cycles, truth = events["cycles:u"], events["task-clock"]["count"]

    assert (cycles["status"], cycles["percent_measured"]) == ("scaled", 40)
    assert (cycles["count"], cycles["raw_count"]) == pytest.approx((truth, 0.4 * truth), rel=0.02)
    assert "40.00%, scaled" in xprof.check("stat", "-e", "cycles:u", "true", env=env).stdout


def test_an_event_that_never_had_a_counter_has_no_value(xprof, programs):
    env = pretend.pmu(xprof, programs, "starve", 1)
    result = xprof.check("stat", "--format=json", "-e", "cycles:u,instructions:u", "true", env=env)
    events = by_event(result.stdout)

    assert events["cycles:u"]["status"] == "counted"
    assert (events["instructions:u"]["status"], events["instructions:u"]["count"]) == (
        "not counted", None)
    assert "instructions:u had no counter" in result.stderr


def test_two_kinds_of_core_are_added_and_not_scaled(xprof, programs):
    large, small = pretend.two_cpus()
    split = programs.build("split")
    events = stat(xprof, "-e", "cycles:u,cpu_core/cycles/u,cpu_atom/cycles/u,task-clock", "--",
                  "sh", "-c", f"taskset -c {large} {split} 0.05; taskset -c {small} {split} 0.05",
                  env=pretend.pmu(xprof, programs, "hybrid", large, small),
                  preexec_fn=lambda: os.sched_setaffinity(0, {large, small}))
    both, core, atom, truth = (event["count"] for event in events.values())

    assert [event["status"] for event in events.values()][1:3] == ["partial", "partial"]
    assert (both, core + atom) == pytest.approx((truth, truth), rel=0.02)
    assert min(core, atom) >= 0.04e9
    for name in ("cpu_core/cycles/u", "cpu_atom/cycles/u"):
        assert events[name]["percent_measured"] == pytest.approx(
            100 * events[name]["count"] / truth, abs=2)


@pytest.mark.parametrize("scope", [(), pytest.param(("-a",), marks=needs_root)])
def test_a_kind_of_core_that_comes_online_late_is_counted(xprof, programs, scope):
    large, small = pretend.two_cpus()
    env = pretend.pmu(xprof, programs, "hybrid", large, small)
    bring_online = pretend.take_small_cores_offline(env)
    job = xprof.spawn(xprof.path, "stat", *scope, "--format=json", "-e", "cycles:u", "--",
                      "sh", "-c", f"echo; read x; taskset -c {small} {programs.build('split')} 0.1",
                      env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                      preexec_fn=lambda: os.sched_setaffinity(0, {large}))

    def counters():
        return sum("perf_event" in os.path.realpath(fd)
                   for fd in Path(f"/proc/{job.pid}/fd").iterdir())

    job.stdout.readline()
    before = counters()
    bring_online()
    wait_until(lambda: counters() > before, "a counter for the new core")
    counts = json.loads(job.communicate("\n")[0])

    (event,) = counts["events"]
    assert event["status"] == "counted"
    assert event["count"] > 0.09e9 + (0.95 * counts["elapsed_ns"] if scope else 0)


def test_counts_never_replace_a_recording_or_a_program(xprof, programs):
    xprof.record("true")
    (xprof.folder / "program").write_bytes(programs.build("split").read_bytes())

    for name in ("xprof.data", "program"):
        before = (xprof.folder / name).read_bytes()
        assert_one_line(xprof.run("stat", "-e", "task-clock", "-o", name, "touch", "ran"), 1, name)
        assert (xprof.folder / name).read_bytes() == before
    assert not (xprof.folder / "ran").exists()


@pretend.needs_pmu
def test_a_real_pmu_agrees_with_perf_stat(xprof, programs):
    command = (programs.build("faults"), str(PAGES))
    theirs = subprocess.run(["perf", "stat", "-x,", "-e", "instructions:u", *command], check=True,
                            capture_output=True, text=True).stderr
    ours = stat(xprof, "-e", "instructions:u", *command)["instructions:u"]["count"]

    assert ours == pytest.approx(sum(map(int, re.findall(r"^(\d+),", theirs, re.M))), rel=0.05)


@pytest.mark.parametrize("arguments, status, phrase", [
    ([], 2, "nothing to count"),
    (["-e", "cylces", "true"], 2, "did you mean cycles?"),
    (["-a", "-p", "1"], 2, "give one of them"),
    (["--per-cpu", "true"], 2, "add -a"),
    (["-I", "1", "true"], 2, "under 10ms"),
    (["--format=xml", "true"], 2, "text or json"),
    (["-p", "4194304"], 1, "no process or thread 4194304"),
    (["-o", "no/folder", "true"], 1, "cannot create no/folder"),
    (["-o", "/dev/full", "true"], 1, "No space left"),
    (["missing"], 1, "cannot run missing"),
])
def test_bad_input_gets_one_line_and_destroys_nothing(xprof, arguments, status, phrase):
    (xprof.folder / "counts").write_text("precious")

    assert_one_line(xprof.run("stat", "-o", "counts", "-e", "faults:u", *arguments), status, phrase)
    assert (xprof.folder / "counts").read_text() == "precious"


def test_how_the_command_ends(xprof):
    failed = xprof.run("stat", "--", "sh", "-c", "exit 7")
    assert failed.status == 1 and "status 7" in failed.stderr and "task-clock" in failed.stdout
    assert "task-clock" in xprof.check("stat", "--duration", "10ms", "sleep", 1000).stdout

    job = xprof.spawn(xprof.path, "stat", "--", "sh", "-c", "echo; exec sleep 1000",
                      stdout=subprocess.PIPE)
    job.stdout.readline()
    job.send_signal(signal.SIGTERM)
    assert "task-clock" in job.stdout.read() and job.wait() == 1
