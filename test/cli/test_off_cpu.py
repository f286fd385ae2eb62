"""--off-cpu on this machine, against a program that times its own waits."""

from pathlib import Path

import pytest

from support.xprof import needs_root, wait_until

pytestmark = needs_root
RECORD = ("--off-cpu", "-e", "cpu-clock")
WAITS = ("--event", "off-cpu", "--comm", "waits")


@pytest.fixture
def waits(programs):
    return programs.build("waits", "-fomit-frame-pointer")


def truth_in(output):
    return {name: int(ns) for name, ns in map(str.split, output.splitlines()) if int(ns)}


def times(xprof, *options):
    table = xprof.report(*WAITS, "--children", "--sort", "wait,symbol", *options).table
    return {(row["symbol"], row["wait"]): row["children_weight"] for row in table.rows
            if (row["symbol"] or "").startswith("on_")}


def shares(times):
    return {key: 100 * ns / sum(times.values()) for key, ns in times.items()}


@pytest.mark.parametrize("target", [(), ("-a",), ("--call-graph=fp",)], ids=" ".join)
def test_each_wait_has_its_time_its_stack_and_its_kind(xprof, programs, waits, target):
    kinds = {"on_timer": "timer", "on_lock": "lock", "on_pipe": "pipe", "on_socket": "network"}
    said = xprof.record(*RECORD, *target, "--", waits, 1, "kinds").stdout
    truth = {(name, kinds[name]): ns for name, ns in truth_in(said).items() if name in kinds}
    table = xprof.report(*WAITS).table

    assert table.total() == pytest.approx(sum(truth.values()), rel=0.15)
    assert table.share(wait="timer") == pytest.approx(shares(truth)["on_timer", "timer"], abs=5)
    assert not table.symbols() & {"schedule", "__schedule"}
    if "--call-graph=fp" not in target:
        assert shares(times(xprof)) == pytest.approx(shares(truth), abs=5)


def test_a_storm_of_switches_costs_few_stacks_and_keeps_the_split(xprof, waits):
    said = xprof.record(*RECORD, "--", waits, 2, "storm").stdout
    truth, found = truth_in(said), {}
    for (name, _), ns in times(xprof).items():
        found[name] = found.get(name, 0) + ns

    assert set(found) == {"on_timer", "on_short_timer", "on_pipe"}
    bounds = [shares({name: truth[prefix + name] for name in found}) for prefix in ("", "whole_")]
    for name, share in shares(found).items():
        least, most = sorted(bound[name] for bound in bounds)
        assert least - 5 < share < most + 5, name
    assert xprof.report("--event", "off-cpu").table.samples < truth["switches"] / 2


def test_a_thread_that_was_asleep_already_is_found(xprof, waits):
    stuck = xprof.spawn(waits, 100, "stuck")
    wait_until(lambda: "futex" in Path(f"/proc/{stuck.pid}/wchan").read_text(), "the wait")
    xprof.record(*RECORD, "-p", stuck.pid, "--duration", "1s")

    assert times(xprof) == {("on_lock", "lock"): pytest.approx(1e9, rel=0.3)}
    assert [stack[1] for stack in xprof.folded(*WAITS)] == ["_start"]


def test_a_busy_program_that_is_preempted_does_not_wait(xprof, programs):
    busy = f"taskset -c 0 {programs.build('split')} 0.3"
    xprof.record(*RECORD, "--", "sh", "-c", f"{busy} & {busy}; wait")

    tables = xprof.report("--comm", "split", "--sort", "comm").tables
    assert tables["off-cpu"].total() < 0.1 * tables["cpu-clock"].total()
    assert xprof.report("--comm", "sh").tables["off-cpu"].share(wait="child") > 50
