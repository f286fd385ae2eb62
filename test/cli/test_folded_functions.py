"""Functions that share an address have all their names, and aliases of one function have one."""

import json
import re
import shutil

import pytest

from made_up import instructions, run, write_recording
from support.programs import SOURCES

BUILDS = {
    "lld": ("-O1", "-fuse-ld=lld", "-Wl,--icf=all"),
    "gold": ("-O1", "-fuse-ld=gold", "-Wl,--icf=all"),
    "gcc": ("-O1", "-DLINKAGE=static", "-fipa-icf"),
}


def build(xprof, folder):
    if folder != "gcc" and not shutil.which(f"ld.{folder}"):
        pytest.skip(f"{folder} is not installed")
    program = xprof.folder / "folded"
    run("g++", "-g", "-ffunction-sections", "-Wl,--build-id", *BUILDS[folder], "-o", program,
        SOURCES / "folded.cc")
    return program


def assert_names(table):
    (shared,) = (name for name in table.symbols() if "runs" in name)
    assert sorted(shared.split(" | ")) == ["a_never", "space::runs", "z_never"]
    assert {"called", "C2::C2"} <= table.symbols()
    return shared


@pytest.mark.parametrize("folder", BUILDS)
def test_folded_functions_are_shown_together_and_found_by_any_name(xprof, folder):
    xprof.record("-e", "cpu-clock:u", "-F", 4000, "-g", "--", build(xprof, folder), 0.1)
    table = xprof.report().table
    samples = table.total("samples", symbol=assert_names(table))

    for name in "space::runs", "z_never":
        assert xprof.report("--symbol", name).table.samples == samples
        assert re.search(r" all$", xprof.check("report", "--callers", name).stdout, re.M)
        answer = json.loads(xprof.check("annotate", "--format=json", name).stdout)
        assert answer["samples"] == samples
        assert not any(line["line"] for line in answer["lines"])
    assert json.loads(xprof.check("annotate", "--format=json", "called").stdout)["lines"][0]["line"]


def test_folded_functions_that_are_named_in_the_report(xprof):
    program = build(xprof, "lld")
    write_recording(xprof.folder, program, instructions(program), path=str(program))

    assert_names(xprof.report().table)


def test_hundreds_of_folded_functions_have_a_short_name(xprof):
    program, source = xprof.folder / "many", xprof.folder / "many.s"
    names = [f"function_number_{i}" for i in range(600)]
    source.write_text("".join(f".type {name}, @function\n.size {name}, 1\n{name}:\n"
                              for name in names) + "ret\n")
    run("gcc", "-shared", "-nostdlib", "-Wl,--build-id,-z,noexecstack", "-o", program, source)
    write_recording(xprof.folder, program, instructions(program), path=str(program))

    (shown,) = xprof.report().table.symbols()
    assert len(shown) < 500 and shown.endswith("more]")
    assert xprof.report("--symbol", names[599]).table.samples == 1
    assert json.loads(xprof.check("annotate", "--format=json", names[599]).stdout)["samples"] == 1
