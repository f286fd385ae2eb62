"""Functions that share a name are apart, and one function is one row."""

import json
import subprocess

import pytest

from made_up import AT_RUN_TIME, MODULE, Recording

LABELS = {"parse(int)": 1, "parse(char const*)": 2, "helper@0x300": 3, "helper@0x400": 4,
          "alone": 11}


def write(xprof, name="xprof.data", shift=0, build=b"\1"):
    recording = Recording()
    image = recording.image(build=build)
    for count, (caller, symbol) in enumerate(
            [("a", "_Z5parsei"), ("b", "_Z5parsePKc"), ("x", "helper"), ("y", "helper"),
             ("z", "_Z5alonev"), ("z", "_Z5alonev.cold")], 1):
        recording.add([caller, (symbol, 0x100 * count + shift)], count=count, image=image)
    recording.write(xprof.folder, name)


def samples(rows):
    return {row["symbol"]: row["samples"] for row in rows}


def test_overloads_and_statics_have_labels_of_their_own(xprof):
    write(xprof)

    assert samples(xprof.report().table.rows) == LABELS
    assert {stack[-1]: count for stack, count in xprof.folded().items()} == LABELS
    for output in (*(xprof.check("report", "--format", name).stdout for name in (
            "text", "html", "flamegraph", "speedscope", "callgrind", "script")),
            xprof.check("opreport", "-l", "archive:xprof.data").stdout):
        assert [label for label in LABELS if label not in output] == []


@pytest.mark.parametrize("symbol, callers", [
    ("helper@0x400", {"y": 4}), ("parse(int)", {"a": 1}), ("_Z5parsePKc", {"b": 2}),
    ("helper", {"x": 3, "y": 4})])
def test_a_label_chooses_one_and_a_name_all(xprof, symbol, callers):
    write(xprof)
    report = xprof.report("--callers", symbol)

    assert samples(report.table.callers["rows"]) == callers
    assert report.warns("2 functions are named") == (len(callers) == 2)
    assert xprof.report("--symbol", symbol).table.samples == sum(callers.values())


def test_each_stays_one_row_across_recordings_and_builds(xprof):
    write(xprof, "moved", shift=0x10, build=b"\0")
    write(xprof)
    write(xprof, "again")
    diff = json.loads(xprof.check("diff", "--format=json", "moved", "xprof.data").stdout)

    assert samples(xprof.report("-i", "xprof.data", "-i", "again").table.rows) == {
        label: 2 * count for label, count in LABELS.items()}
    assert {row["symbol"]: (row["before"]["samples"], row["after"]["samples"])
            for row in diff["rows"]} == {label: (count, count) for label, count in LABELS.items()}


def test_a_diff_does_not_pair_two_functions_of_one_build(xprof):
    for name, address in (("before", 0x100), ("after", 0x200)):
        recording = Recording()
        recording.add([("helper", address)])
        recording.write(xprof.folder, name)
    diff = json.loads(xprof.check("diff", "--format=json", "before", "after").stdout)

    assert {row["symbol"] for row in diff["rows"]} == {"helper@0x100", "helper@0x200"}


def test_jit_code_that_moves_is_one_function(xprof):
    recording = Recording()
    image = recording.image("[jit]", path="", placement=AT_RUN_TIME)
    recording.add([("hot", 0x100)], image=image)
    recording.add([("hot", 0x200)], image=image)
    recording.write(xprof.folder)

    assert samples(xprof.report().table.rows) == {"hot": 2}


def test_a_replaced_module_is_another_image(xprof):
    recording = Recording()
    for build in (b"\1", b"\2"):
        recording.add(["work"], image=recording.image("ext4", layer=MODULE, build=build))
    recording.write(xprof.folder)

    assert [row["image"] for row in xprof.report().table.rows] == [
        "ext4 (build id 01)", "ext4 (build id 02)"]


def test_one_name_in_two_libraries_is_two_frames(xprof):
    recording = Recording()
    for count, name in enumerate(("liba.so", "libb.so"), 1):
        recording.add(["init"], count=count, image=recording.image(name))
    recording.add(["main", "init"])
    recording.write(xprof.folder)

    assert xprof.folded() == {
        ("init [liba.so]",): 1, ("init [libb.so]",): 2, ("main", "init"): 1}


def test_folded_functions_show_a_few_names_and_match_any(xprof):
    recording = Recording()
    recording.add([" | ".join(f"_Z2f{i}v" for i in range(6)) + " | [3 more]"])
    recording.write(xprof.folder)

    assert samples(xprof.report("--symbol=f5").table.rows) == {"f0 | f1 | f2 | f3 | [5 more]": 1}


def test_inlined_functions_of_one_name_are_told_apart_by_their_declarations(xprof):
    inline = ("static inline __attribute__((always_inline)) void helper(void)"
              "{ for (volatile int i = 0; i < 50000000; i++); }\n")
    (xprof.folder / "x.c").write_text(inline + "void x(void) { helper(); }")
    (xprof.folder / "y.c").write_text(
        f"void x(void);\n{inline} int main(void) {{ x(); helper(); helper(); }}")
    subprocess.run(["gcc", "-O1", "-g", "x.c", "y.c", "-o", "w"], cwd=xprof.folder, check=True)
    xprof.record("-e", "cpu-clock:u", "-F", 4000, "--", "./w")

    names = xprof.report("--inline").table.symbols(image="w")
    assert {name for name in names if "helper" in name} == {"helper@x.c:1", "helper@y.c:2"}
    assert xprof.report("--inline", "--symbol", "helper@x.c:1").table.samples == pytest.approx(
        xprof.report("--symbol", "x").table.samples, abs=2)
