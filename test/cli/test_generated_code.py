"""Code made at run time is named by its perf map or jitdump, as it was when it was sampled."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from support.xprof import needs_root, wait_until

QUICK = ("-e", "cpu-clock", "-F", 2000)
JIT = "[jit]"


@pytest.fixture
def run(xprof, programs):
    def record(*steps, prefix=()):
        said = xprof.record(*QUICK, "--", *prefix, programs.build("jit"), *steps)
        if not prefix:
            Path(said.stdout.strip()).unlink(missing_ok=True)
        return xprof.report()

    return record


def line(name):
    return f"map=%lx %zx {name}\n"


def assert_all_in(report, name):
    assert [row["symbol"] for row in report.table.select(image=JIT)] == [name]
    assert report.table.total("samples", image=JIT) > 50


@pytest.mark.parametrize("text", [
    "%lx %zx a name; with (spaces)\n",
    "\ufeff0X%lX 0x%zX a name; with (spaces)\r\n",
    "\r\n\n# remark\n10\n-1 -1 no\n0 0 empty\n  %016lx\t%zx  a name; with (spaces)  \r\n\n",
    "%lx %zx a name; with (spaces)",
], ids=["plain", "windows", "untidy", "unended"])
def test_a_perf_map_as_programs_write_it(run, text):
    assert_all_in(run(f"map={text}", "run=0.1"), "a name; with (spaces)")


@pytest.mark.parametrize("bad",
                         ["10 5 %070000d\n", "10 5 %0200000d\n", "%070000d\n", "10 5 a%cb\n"],
                         ids=["long", "longer", "no name", "odd byte"])
def test_a_bad_line_costs_only_itself(run, bad):
    assert_all_in(run(f"map={bad}", line("good"), f"map={bad}", "run=0.05"), "good")


@pytest.mark.parametrize("step", [line("n" * 70000), "dump=" + "n" * 70000], ids=["map", "jitdump"])
def test_a_name_that_is_too_long_is_cut(run, step):
    (name,) = run(step, "run=0.05").table.symbols(image=JIT)

    assert name.endswith("n" * 4000 + "...")


@pytest.mark.parametrize("step", [line("inherited"), "dump=inherited"], ids=["map", "jitdump"])
def test_forked_children_keep_their_names(run, step):
    assert_all_in(run(step, "fork", "run=0.05", "fork", "run=0.05"), "inherited")


@pytest.mark.parametrize("steps", [(line("own"), "run=0.05"), ("run=0.05", line("own"))],
                         ids=["at once", "from a buffer"])
def test_a_childs_own_name_comes_before_its_parents(xprof, run, steps):
    report = run(line("parents"), "fork", *steps, "shell=echo $PPID >child")
    os.unlink(f"/tmp/perf-{int((xprof.folder / 'child').read_text())}.map")

    assert "parents" not in report.table.symbols(image=JIT)
    assert report.table.total("samples", image=JIT) > 50


@pytest.mark.parametrize("steps", [("bridge=odd", "dump=stub"), ("bridge=bare", line("py::f")),
                                   ("bridge=framed", line("py::f")),
                                   ("bridge=bare", "dump=", "hold=py::f")],
                         ids=["record", "python's", "python's with a frame", "python's, buffered"])
def test_stacks_lead_through_code_that_is_described(xprof, programs, steps):
    shutil.copy(programs.build("jit", "-fomit-frame-pointer"), xprof.folder / "python3.13")
    said = xprof.record(*QUICK, "-g", "--", "./python3.13", *steps, "run=0.1", "flush", "pause")
    Path(said.stdout.strip()).unlink(missing_ok=True)

    (stack,) = (stack for stack in xprof.folded() if stack[-1] == "callee")
    assert stack[1] == "_start" and stack[-4:-2] == ("main", "run")
    assert stack[-2] in ("stub", "py::f")


@pytest.mark.parametrize("spoil, name", [("true", "late"), ("touch -d '+1 hour' $MAP", None),
                                         ("mv $MAP real; ln -s $PWD/real $MAP", None),
                                         pytest.param("chown 65534 $MAP", None, marks=needs_root)])
def test_a_perf_map_written_after_the_recording(xprof, programs, spoil, name):
    said = xprof.record(*QUICK, "--", programs.build("jit"), "run=0.05",
                        "shell=cp /proc/$PPID/maps .")
    (start,) = (text.split("-")[0] for text in (xprof.folder / "maps").read_text().splitlines()
                if " rwxp " in text)
    path = Path(said.stdout.strip())
    path.write_text(f"{start} 6 late\n")
    try:
        subprocess.run(spoil, shell=True, check=True, cwd=xprof.folder, env={"MAP": path})
        report = xprof.report()
    finally:
        path.unlink()

    assert_all_in(report, name)
    assert report.warns(str(path), "after the recording") == bool(name)


def test_a_perf_map_written_at_the_end(run):
    assert_all_in(run("run=0.3", "pause", line("late")), "late")


def test_a_perf_map_that_is_deleted_at_the_end(run):
    assert_all_in(run(line("gone"), "run=0.5", "shell=rm $MAP"), "gone")


@pytest.mark.parametrize("between", [(), ("shell=: >$MAP",), ("shell=rm $MAP",)],
                         ids=["appended", "rewritten", "replaced"])
def test_a_perf_map_gives_an_address_to_another_function(run, between):
    # The line between shows that the runtime's buffer did not yet hold the new one.
    table = run(line("old"), "run=0.2", "shell=sleep 0.1", "map=10 1 other\n", "pause", *between,
                line("new"), "run=0.6").table

    table.assert_split({"old": 25, "new": 75}, 8, image=JIT)


@pytest.mark.parametrize("steps", [
    (line("old"), "run=0.1", line("new")),
    (line("old"), "map=%lx %zx n", "run=0.1", "map=ew\n"),
    ("run=0.1", "pause", line("old"), "pause", line("new")),
    ("dump=old", "hold=new", "run=0.1", "flush"),
], ids=["buffered", "split", "two writes", "jitdump"])
def test_a_name_is_withdrawn_if_the_next_may_have_been_in_a_buffer(run, steps):
    report = run(*steps)

    assert "old" not in report.table.symbols(image=JIT)
    assert report.table.total("samples", image=JIT) > 50


def test_a_perf_map_names_nothing_of_the_program_after_an_exec(xprof, programs):
    said = xprof.record(*QUICK, "--", "setarch", "-R", programs.build("jit"), line("old"),
                        "run=0.1", "exec", "run=0.3")
    Path(said.stdout.split()[0]).unlink()

    xprof.report().table.assert_split({"old": 25, None: 75}, 8, image=JIT)


def test_a_name_that_the_end_of_a_buffer_cut_is_marked(run):
    assert_all_in(run("map=%0497lx %zx half_of_name", "run=0.1"), "half_of_name...")


def test_a_late_perf_map_cannot_say_which_of_two_it_was(run):
    assert_all_in(run("run=0.2", "pause", "map=%1$lx %2$zx old\n%1$lx %2$zx new\n"), None)


def test_a_jitdump_tells_replaced_and_moved_code_apart(run):
    table = run(*["dump=old", "run=0.01", "dump=new", "run=0.02"] * 10, "move", "run=0.1").table

    table.assert_split({"old": 25, "new": 75}, 8, image=JIT)
    assert not table.select(image=JIT, symbol=None)


@pytest.mark.parametrize("spoil, reason", [
    ("touch -d yesterday new", "older than the process"),
    ("mv new real; ln -s $PWD/real new", "not a regular file"),
    ("rm new; mkfifo new", "not a regular file"),
    pytest.param("chown 65534 new", "another user", marks=needs_root),
])
def test_a_perf_map_that_is_not_the_processs_is_refused(xprof, run, spoil, reason):
    (xprof.folder / "new").write_text("".join(
        f"{start:x} 40000000 wrong\n" for start in range(0x7fc000000000, 1 << 47, 1 << 32)))
    report = run(f"shell={spoil}; cp -a new $MAP.new; mv $MAP.new $MAP", "run=0.1")

    assert_all_in(report, None)
    assert report.warns(reason)


def test_without_a_map_the_report_says_how_to_get_one(run):
    report = run("run=0.1")

    assert_all_in(report, None)
    assert report.warns("perf-PID.map", "--perf-basic-prof")


def test_a_known_runtime_is_told_its_own_options(xprof, programs):
    shutil.copy(programs.build("jit"), xprof.folder / "node")
    xprof.record(*QUICK, "--", "./node", "run=0.05")

    assert xprof.report().warns("--perf-basic-prof --interpreted-frames-native-stack")
    assert not xprof.report().warns("java")


def test_script_names_the_map_as_perf_does(xprof, run):
    run(line("made"), "run=0.05")

    assert re.search(r" made \(/tmp/perf-\d+\.map\)\n", xprof.check("script").stdout)


def test_a_container_has_its_own_pids_and_tmp(xprof, programs):
    if subprocess.run(["unshare", "-mpf", "true"], capture_output=True).returncode:
        pytest.skip("namespaces cannot be made here")
    steps = shlex.join(["run=0.5", line("inside")])
    with open(programs.build("jit")) as program:
        said = xprof.record(*QUICK, "--", "unshare", "-mpf", "sh", "-ec",
                            f"mount -t tmpfs none /tmp; cat >/tmp/jit; chmod +x /tmp/jit; "
                            f"exec /tmp/jit {steps}", stdin=program)

    assert said.stdout == "/tmp/perf-1.map\n"
    assert_all_in(xprof.report(), "inside")


def test_a_process_that_was_running_has_its_last_names(xprof, programs):
    job = xprof.spawn(programs.build("jit"), line("old"), line("new"), "pause", "shell=touch ready",
                      "run=60")
    try:
        wait_until((xprof.folder / "ready").exists, "the map")
        xprof.record(*QUICK, "-p", job.pid, "--duration", 0.5)
    finally:
        os.unlink(f"/tmp/perf-{job.pid}.map")

    assert xprof.report().table.symbols(image=JIT) == {"new"}
