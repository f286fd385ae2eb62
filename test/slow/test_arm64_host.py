"""Profiling an arm64 Linux, under emulation. The recordings are reported on this machine."""

import os
import re
import shutil
import subprocess

import pytest

from support import arm64
from support.programs import SOURCES
from support.xprof import self_test_results

pytestmark = pytest.mark.lab_arm64("linux")
dom0, programs = arm64.dom0, arm64.programs

BARE = "-fomit-frame-pointer"
SIGNED = "-mbranch-protection=standard"
NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
USER = ("-e", "cpu-clock:u")
OWN = {"_start", "main", "spin", "leaf", "descend", "compare", "handler", "interrupted", "[cut]",
       "realigned", "thread_main", "undescribed", "coroutine", "bare", "calls_bare", "bare_leaf",
       "busy_link", "calls_leaves"}
SPIN = ("spin", "leaf")
MAIN = ("_start", "main")
WHOLE = {"libc": {(*MAIN, "compare", *SPIN)},
         "signal": {(*MAIN, "interrupted", "handler", *SPIN)},
         "realigned": {(*MAIN, "realigned", *SPIN)},
         "deep20": {(*MAIN, *["descend"] * 20, *SPIN)},
         "thread": {("thread_main", *SPIN)},
         "coroutine": {("coroutine", *SPIN)}}
# These need their callers' frame pointers.
CHAINED = {"undescribed": {(*MAIN, "undescribed", *SPIN)},
           "leaves": {(*MAIN, "calls_leaves", "bare_leaf"), (*MAIN, "calls_leaves", "busy_link")}}


def run_kinds(dom0, program, kinds):
    shutil.copy(program, dom0.folder)
    return "sh", "-c", f"for kind in {' '.join(kinds)}; do ./stacks $kind 0.08; done"


def own_stacks(dom0):
    """The program's own frames in the stacks that end in a leaf."""
    stacks = ([frame.partition(".")[0] for frame in stack] for stack in dom0.folded())
    return {tuple(frame for frame in stack if frame in OWN) for stack in stacks
            if stack[-1] in ("leaf", "bare_leaf", "busy_link")}


@pytest.mark.parametrize("flags", [
    (BARE,), (BARE, "-static"), (BARE, SIGNED), (BARE, "-mbranch-protection=pac-ret+leaf+b-key"),
    (BARE, SIGNED, *NO_TABLES), (), (SIGNED, "-O2"), (SIGNED, "-g0", *NO_TABLES)], ids=" ".join)
def test_awkward_stacks_are_whole(dom0, programs, flags):
    """Without -g0, what lacks .eh_frame has .debug_frame. A coroutine's root needs a table."""
    truth = WHOLE if BARE in flags else WHOLE | CHAINED
    if "-g0" in flags:
        truth["coroutine"] = {("[cut]", "coroutine", *SPIN)}
    dom0.record(*USER, "-g", "--", *run_kinds(dom0, programs.build("stacks", *flags), truth))

    assert own_stacks(dom0) == set().union(*truth.values())


def test_the_cpu_signs_return_addresses(dom0):
    assert re.search(r"\bpaca\b", dom0.shell("cat /proc/cpuinfo").stdout)


@pytest.mark.parametrize("flags", [(), (SIGNED,)], ids=" ".join)
def test_a_chain_of_frame_pointers_gets_the_caller_of_a_leaf(dom0, programs, flags):
    truth = {kind: (WHOLE | CHAINED)[kind] for kind in ("libc", "deep20", *CHAINED)}
    dom0.record(*USER, "--call-graph=fp", "--",
                *run_kinds(dom0, programs.build("stacks", *flags), truth))

    assert own_stacks(dom0) == set().union(*truth.values())


def test_frame_pointers_lead_beyond_the_copy_and_gaps_are_marked(dom0, programs):
    dom0.record(*USER, "-g", "--",
                *run_kinds(dom0, programs.build("stacks", SIGNED), ["deep100", "bare"]))

    assert own_stacks(dom0) == {(*MAIN, *["descend"] * 100, *SPIN),
                                (*MAIN, "[cut]", "bare", *SPIN)}


def test_perfs_recordings_are_unwound_here(dom0, programs):
    command = run_kinds(dom0, programs.build("stacks", SIGNED), WHOLE | CHAINED)
    result = dom0.shell("perf record -q -N --no-bpf-event -e cpu-clock:u -F 200 "
                        f"--call-graph dwarf,32768 -o /tmp/perf.data sh -c '{command[2]}' && "
                        "cp /tmp/perf.data . && chmod 644 perf.data && mkdir lib && "
                        "cp -L /lib/*/libc.so.6 /lib/ld-linux-aarch64.so.1 lib")
    assert result.status == 0, result.stderr
    dom0.check("import", "--image-path", dom0.folder, "perf.data")

    assert own_stacks(dom0) >= set().union(*(WHOLE | CHAINED).values()) - WHOLE["signal"]


def test_stubs_and_the_vdso(dom0, programs):
    variants = {"lazy": (), "fixed": ("-no-pie", "-Wl,-z,now"), "static": ("-static",)}
    for name, flags in variants.items():
        shutil.copy(programs.build("stubs", "-fno-builtin", BARE, *flags), dom0.folder / name)
    dom0.record("-e", "page-faults:u", "-c", 1, "--", "sh", "-c",
                "cp lazy fixed static /tmp; cd /tmp; ./lazy labs; ./fixed labs; "
                "./static indirect; ./lazy indirect")
    rows = dom0.report("--sort", "image,symbol").table.rows

    assert {(row["image"], row["symbol"]): row["samples"] for row in rows
            if row["image"] in variants and "@plt" in row["symbol"] and row["samples"] > 50} == {
        ("lazy", "labs@plt"): 100, ("fixed", "labs@plt"): 100, ("static", "indirect@plt"): 100,
        ("lazy", "indirect@plt"): 100}

    dom0.record(*USER, "-g", "--", "./lazy", "clock", 0.5)
    stacks = dom0.folded("--image", "[[]vdso]")
    assert "__kernel_clock_gettime" in dom0.report().table.symbols(image="[vdso]")
    assert all(stack[1] == "_start" and "main" in stack for stack in stacks), stacks


def test_the_kernel_and_a_module_are_named_and_its_leaves_have_their_callers(lab, dom0, programs):
    shutil.copy(programs.build("guest_hasher"), dom0.folder)
    for name in ("af_alg", "algif_hash", "wp512"):
        shutil.copy(next(lab.images.dom0.modules.rglob(f"{name}.ko")), dom0.folder)
    dom0.shell("for name in af_alg algif_hash wp512; do busybox insmod $name.ko; done")
    dom0.record("-a", "-e", "cpu-clock", "-g", "--", "sh", "-c", "timeout 1 ./guest_hasher wp512; "
                "timeout 2 dd if=/dev/zero of=/dev/null bs=1M; true")
    table = dom0.report().table
    named = sum(row["weight"] for row in table.select(layer="kernel") if row["symbol"])
    # Not those in execve, where the registers are still the last program's.
    clearing = [stack for stack in dom0.folded("--comm", "dd")
                if stack[-1] == "__arch_clear_user" and "vfs_read" in stack]

    assert named >= 0.99 * table.total(layer="kernel")
    assert "wp512_process_buffer" in table.symbols(layer="module", image="wp512")
    assert {stack[-2] for stack in clearing} == {"read_zero"}
    assert [stack for stack in clearing if "[cut]" in stack] == []
    listing = dom0.check("annotate", "--image-path", dom0.folder,
                         "wp512_process_buffer").stdout
    assert re.search(r"\d% .*: +(ubfx|eor|ldr|ldp) +x\d+", listing)


def test_a_modules_stubs_do_not_pass_for_its_last_function(dom0):
    """That is the one that unloads it. dom0 reads its files through two modules."""
    dom0.record("-e", "cpu-clock:k", "-F", 2000, "--", "sh", "-c",
                "echo >file; for i in $(seq 300); do read line <file; done")
    names = dom0.report().table.symbols(layer="module")

    assert any(name.startswith("p9_") for name in names)
    assert not [name for name in names if re.search(r"^[$.]|exit|cleanup", name)]


@pytest.mark.lab_dom0("trixie/arm64-16k")
def test_pages_of_16_kib(dom0, programs):
    assert re.search(r"KernelPageSize: +16 kB", dom0.shell("cat /proc/self/smaps").stdout)
    truth = WHOLE | CHAINED | {"deep100": {(*MAIN, *["descend"] * 100, *SPIN)}}
    dom0.record("-a", "-e", "cpu-clock", "-g", "--",
                *run_kinds(dom0, programs.build("stacks", SIGNED), truth))
    table = dom0.report().table

    assert own_stacks(dom0) == set().union(*truth.values())
    assert "el0t_64_sync" in {frame for stack in dom0.folded() for frame in stack}
    assert table.total(layer="kernel", symbol=None) <= 0.01 * table.total(layer="kernel")

    # As xprof takes for granted in a perf.data. This kernel lists both.
    lines = dom0.shell("grep -wE '_s?text' /proc/kallsyms").stdout.splitlines()
    places = {name: int(address, 16) for address, _, name in map(str.split, lines)}
    assert places["_stext"] - places["_text"] == 64 << 10


def test_each_wait_has_its_time_its_stack_and_its_kind(dom0, programs):
    kinds = {"on_timer": "timer", "on_lock": "lock", "on_pipe": "pipe", "on_socket": "network"}
    shutil.copy(programs.build("waits", BARE), dom0.folder)
    said = dom0.record("--off-cpu", "-e", "cpu-clock", "-F", 19, "--", "./waits", 3, "kinds").stdout
    truth = {(name, kinds[name]): int(ns) for name, ns in map(str.split, said.splitlines())
             if name in kinds}
    rows = dom0.report("--event", "off-cpu", "--comm", "waits", "--children", "--sort",
                       "wait,symbol").table.rows
    found = {(row["symbol"], row["wait"]): row["children_weight"] for row in rows}

    def shares(times):
        return {key: 100 * times[key] / sum(times[key] for key in truth) for key in truth}

    assert shares(found) == pytest.approx(shares(truth), abs=5)


def test_cycles_are_counted_and_sampled(dom0, programs):
    shutil.copy(programs.build("split"), dom0.folder)
    assert re.search(r"[1-9][\d,]* +cycles", dom0.shell("xprof stat -e cycles true").stdout)
    dom0.record("-e", "cycles:u", "-c", 1000000, "--", "./split", 3)
    report = dom0.report()

    report.tables["cycles:u"].assert_split({"spin_60": 60, "spin_30": 30, "spin_10": 10}, 5)


def test_go(dom0):
    subprocess.run(["go", "build", "-ldflags=-s -w", "-o", dom0.folder / "work",
                    SOURCES / "go/work.go"], check=True,
                   env={**os.environ, "GOARCH": "arm64", "CGO_ENABLED": "0"})
    dom0.record(*USER, "-g", "--", "./work", "plain")

    assert {tuple(frame.removesuffix(".abi0") for frame in stack)
            for stack in dom0.folded("--symbol", "main.grind") if stack[-1] == "main.grind"} == {
        ("work", "runtime.goexit", "runtime.main", "main.main", "main.plain", "main.grind")}


def test_the_self_test_passes(dom0):
    result = dom0.run_in_dom0("doctor", "--self-test")

    assert set(self_test_results(result.stdout).values()) <= {"pass", "skip"}, result.stdout
    assert result.status == 0, result.stdout
