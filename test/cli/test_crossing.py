"""Recordings of either architecture are read on either. test/recordings/crossing/make made them.

The program was stripped when it ran, so every name comes from the whole file beside them.
"""

import json
import re
from pathlib import Path

import pytest
import zstandard

RECORDINGS = Path(__file__).resolve().parents[1] / "recordings/crossing"
OUTER = ("crossing", "_start", "run", "outer")
STACKS = {(*OUTER, "inner", "heavy"), (*OUTER, "light")}
# As objdump has them.
LOOPS = {"x86_64": ["nop", "subq", "jne"], "aarch64": ["nop", "subs", "b.ne"]}

on_both = pytest.mark.parametrize("architecture", LOOPS)


def inputs(architecture):
    folder = RECORDINGS / architecture
    return "-i", folder / "stripped.data", "--image-path", folder


def leaves_stacks(xprof, *arguments):
    return {stack for stack in xprof.folded(*arguments) if stack[-1] in ("heavy", "light")}


@on_both
def test_a_recording_gets_its_names_later(xprof, architecture):
    assert not xprof.report(*inputs(architecture)[:2]).table.symbols() & {"heavy", "light"}
    assert leaves_stacks(xprof, *inputs(architecture)) == STACKS
    xprof.report(*inputs(architecture)).table.assert_split({"heavy": 75, "light": 25}, 5)


@on_both
def test_it_is_annotated(xprof, architecture):
    answer = json.loads(xprof.check("annotate", "--format=json", *inputs(architecture),
                                    "heavy").stdout)
    steps = answer["instructions"]
    start = next(i for i, step in enumerate(steps) if step["text"] == "nop")
    loop = steps[start:start + 3]

    assert [step["text"].split()[0] for step in loop] == LOOPS[architecture]
    assert re.search(rf"{loop[0]['address']} <\+0x\w+>$", loop[2]["text"])
    assert sum(step["percent"] for step in loop) > 95
    assert (Path(loop[0]["file"]).name, loop[0]["line"]) == ("crossing.c", 14)


@pytest.mark.parametrize("architecture, kind, counts", [
    ("x86_64", "dwarf", (373, 145)), ("aarch64", "dwarf", (320, 88)),
    ("aarch64", "fp", (267, 121))])
def test_perfs_stacks_are_unwound(xprof, architecture, kind, counts):
    """The counts are those of perf script."""
    folder = RECORDINGS / architecture
    (xprof.folder / "perf.data").write_bytes(
        zstandard.decompress((folder / f"{kind}.perf.zst").read_bytes()))
    xprof.check("import", "--image-path", folder)
    table = xprof.report().table

    assert leaves_stacks(xprof) == STACKS
    assert tuple(table.total("samples", symbol=name) for name in ("heavy", "light")) == counts
    assert architecture in xprof.check("info").stdout
