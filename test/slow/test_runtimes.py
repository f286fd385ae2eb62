"""Real Go, Java, Node and Python programs, whose stacks are known from their source."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.programs import SOURCES

STACKS = ("-e", "cpu-clock:u", "-g")
FROM_MAIN = "^work;runtime.goexit[^;]*;runtime.main;main.main;"
STRIPPED = "-ldflags=-s -w"
# Debian 12's Python is too old for -X perf. A version manager's stub may be in PATH and not run.
PYTHON = next((path for path in map(shutil.which, ("python3.13", "python3.12"))
               if path and not subprocess.run([path, "-V"], capture_output=True).returncode), None)


@pytest.fixture(scope="module")
def build_go(tmp_path_factory):
    cache = tmp_path_factory.mktemp("go")

    def build(folder, *flags, sources=("work.go",)):
        subprocess.run(["go", "build", "-o", folder / "work", *flags, *sources], check=True,
                       cwd=SOURCES / "go",
                       env={**os.environ, "GOCACHE": str(cache), "CGO_ENABLED": "1", "CC": "gcc"})
        return folder / "work"

    return build


def share(xprof, among, pattern):
    """The percentage of the stacks that match the first which match the second too."""
    stacks = {";".join(stack): count for stack, count in xprof.folded().items()}
    chosen = {stack: count for stack, count in stacks.items() if re.search(among, stack)}
    assert sum(chosen.values()) > 100
    return 100 * sum(count for stack, count in chosen.items()
                     if re.search(pattern, stack)) / sum(chosen.values())


def line_of(remark):
    lines = (SOURCES / "go/work.go").read_text().splitlines()
    return "work.go:%d" % next(number for number, line in enumerate(lines, 1) if remark in line)


@pytest.mark.parametrize("flags", [
    (STRIPPED,), (STRIPPED, "-buildmode=pie"),
    (f"{STRIPPED} -linkmode=external -extldflags=-fuse-ld=lld", "-buildmode=pie")], ids=" ".join)
def test_stripped_go(xprof, build_go, flags):
    program = build_go(xprof.folder, *flags)
    xprof.record(*STACKS, "--", program, "plain")
    (xprof.folder / "elsewhere").mkdir()
    program.rename(xprof.folder / "elsewhere/renamed")

    assert share(xprof, "", FROM_MAIN + "main.plain;main.grind$") > 90
    rows = xprof.report("--inline", "--children", "--sort=symbol,srcline", "--image-path",
                        "elsewhere").table.rows
    assert {(row["symbol"], row["srcline"]) for row in rows} >= {
        ("main.mix", line_of("the hot line")), ("main.grind", line_of("the inlined call"))}


@pytest.mark.parametrize("kind, among, callers", [
    ("system", "runtime.systemstack", r"main.asker;(runtime.Stack|\[cut\]);runtime.systemstack"),
    ("c", "c_leaf",
     r"main.callsC;main._Cfunc_c_outer[^;]*;(runtime.cgocall|\[cut\]);runtime.asmcgo"),
    ("deep", "main.grind", r"(main.descend;){60}main.grind"),
])
def test_gos_stacks_reach_their_goroutines_root(xprof, build_go, kind, among, callers):
    program = build_go(xprof.folder, sources=("work.go", "calls_c.go"))
    xprof.record(*STACKS, "--", program, kind)

    assert share(xprof, among, FROM_MAIN + ".*" + callers) > 90


def java(xprof, *options):
    (xprof.folder / "J.java").write_text("""public class J {
        static long sum;
        static void leaf() { for (int i = 0; i < 200000; i++) sum = sum * 31 + (sum >> 7); }
        static void middle() { leaf(); sum++; }
        public static void main(String[] args) {
            for (int i = 0; i < Integer.parseInt(args[0]); i++) {
                middle();
                if (i == 1000) System.out.println(ProcessHandle.current().pid());
            }
        } }""")
    subprocess.run(["javac", "J.java"], cwd=xprof.folder, check=True)
    return ("java", "-XX:-Inline", *options, "J")


@pytest.mark.parametrize("keeps", [True, False], ids=["with frame pointers", "without"])
def test_java_has_its_callers_or_says_that_they_are_missing(xprof, keeps):
    command = java(xprof, "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit",
                   f"-XX:{'+' if keeps else '-'}PreserveFramePointer")
    said = xprof.record(*STACKS, "--", *command, 8000)
    Path(f"/tmp/perf-{said.stdout.strip()}.map").unlink()

    caller = r"(J.middle|Interpreter)[^;]*;[^;]*J.leaf"
    assert share(xprof, "J.leaf", caller if keeps else caller + r"|\[cut\]") > 95
    assert (share(xprof, "J.leaf", r"\[cut\]") < 5) == keeps
    assert xprof.report().warns("-XX:+PreserveFramePointer") != keeps


def test_a_map_that_jcmd_writes_afterwards(xprof):
    job = xprof.spawn(*java(xprof), 10**9, stdout=subprocess.PIPE)
    job.stdout.readline()
    xprof.record("-e", "cpu-clock:u", "-p", job.pid, "--duration", 2)
    assert xprof.report().warns("jcmd PID Compiler.perfmap")

    subprocess.run(["jcmd", str(job.pid), "Compiler.perfmap"], check=True, capture_output=True)
    try:
        assert share(xprof, "", "J.leaf") > 90
    finally:
        os.unlink(f"/tmp/perf-{job.pid}.map")


def test_node_is_told_what_its_interpreter_needs(xprof):
    script = ("function leaf(x) { for (let i = 0; i < 9; i++) x = (x + i) % 7; return x; }"
              "for (let i = 0; i < 2e6; i++) leaf(i); console.log(process.pid)")
    for options in ((), ("--interpreted-frames-native-stack",)):
        said = xprof.record(*STACKS, "--", "node", "--perf-basic-prof", "--no-opt",
                            "--no-sparkplug", *options, "-e", script)
        os.unlink(f"/tmp/perf-{said.stdout.strip()}.map")
        assert xprof.report().warns("--interpreted-frames-native-stack") != bool(options)
    # The handlers of its bytecodes are jumped to, so they stand in its place for most of the time.
    assert share(xprof, "", "leaf") > 5


SCRIPT = """import os, time
def leaf(): return sum(i * i for i in range(20000))
def middle(): return leaf()
print(os.getpid())
while time.process_time() < 1: middle()"""


def test_python_is_told_its_option(xprof):
    xprof.record(*STACKS, "--", "/usr/bin/python3", "-c", SCRIPT)

    assert xprof.report().warns("Python functions", "-X perf")


@pytest.mark.skipif(not PYTHON, reason="-X perf takes Python 3.12 or later, which is not in PATH")
@pytest.mark.parametrize("option", ["perf", "perf_jit"])
def test_python_has_its_callers(xprof, option):
    if option == "perf_jit" and PYTHON.endswith("3.12"):
        pytest.skip("-X perf_jit takes Python 3.13")
    pid = xprof.record(*STACKS, "--", PYTHON, "-X", option, "-c", SCRIPT).stdout.strip()
    for name in (f"perf-{pid}.map", f"jit-{pid}.dump"):
        Path("/tmp", name).unlink(missing_ok=True)

    assert share(xprof, "", r"^[^;]*;_start;.*py::<module>.*py::middle.*py::leaf") > 85
    assert not xprof.report().warns("-X perf")
