"""annotate against a known hot line and objdump, with its files in place or only in an archive."""

import json
import os
import re
import shutil
import struct

import pytest
import zstandard

from made_up import (AFTER_STEXT, AS_LINKED, IN_MODULE, KERNEL, MODULE, XEN, build_id, run,
                     write_recording)
from support.programs import SOURCES
from support.xprof import HostXprof, assert_one_line
from test_format import encode

HOT = next(number for number, line in enumerate((SOURCES / "hot_line.c").open(), 1)
           if "/* hot */" in line)


def build(folder, *flags, compiler="gcc"):
    for name in "hot_line.c", "spin.h":
        shutil.copy2(SOURCES / name, folder)
    run(compiler, "-O1", "-g", "-Wl,--build-id", "-o", "hot", "hot_line.c", *flags, cwd=folder)
    return folder / "hot"


def make_up(xprof, path, name="two_loops", origin=0, **options):
    """One sample at the function's start."""
    start = int(re.search(rf"^(\w+) [tT] {name}$", run("nm", path), re.M)[1], 16)
    write_recording(xprof.folder, path, [start - origin], path=str(path), **options)


def annotate(xprof, *arguments):
    return json.loads(xprof.check("annotate", "--format=json", *arguments).stdout)


def objdump(path, name):
    listing = run("objdump", "--no-show-raw-insn", f"--disassemble={name}", path)
    return {int(at, 16): text for at, text in re.findall(r"^ *(\w+):\t(.*)", listing, re.M)}


def assert_is_the_code(answer, path, name):
    truth = objdump(path, name)
    assert [int(step["address"], 16) for step in answer["instructions"]] == list(truth)
    for step, text in zip(answer["instructions"], truth.values()):
        assert step["text"][:2] == text[:2]


def chunks(data):
    at = 0
    while at < len(data):
        kind, size = struct.unpack_from("<10xH16xI", data, at)
        yield at, kind, data[at + 48:at + 48 + size]
        at += 48 + size


@pytest.fixture(scope="module")
def recorded(xprof_path, tmp_path_factory):
    xprof = HostXprof(xprof_path, tmp_path_factory.mktemp("annotate"))
    xprof.record("--", build(xprof.folder), 0.4)
    return xprof


def test_the_hot_loop_is_on_its_line(recorded):
    answer = annotate(recorded, "two_loops")
    first = answer["lines"][0]
    assert (os.path.basename(first["file"]), first["line"]) == ("hot_line.c", HOT)
    assert "/* hot */" in first["source"] and first["percent"] > 80
    total = recorded.report().table.total("samples", symbol="two_loops")
    for key in "lines", "instructions":
        assert sum(row["samples"] for row in answer[key]) == answer["samples"] == total
    assert_is_the_code(answer, recorded.folder / "hot", "two_loops")
    text = recorded.check("annotate", "two_loops").stdout
    assert re.search(rf"Line\n +[\d.]+% +\d+  hot_line.c:{HOT}  __asm__", text)


def test_without_capstone_there_are_lines_and_a_remedy(recorded, tmp_path):
    for major in range(4, 7):
        (tmp_path / f"libcapstone.so.{major}").write_bytes(b"")
    result = recorded.check("annotate", "two_loops",
                            env={**os.environ, "LD_LIBRARY_PATH": str(tmp_path)})
    assert f"hot_line.c:{HOT}" in result.stdout and "(no code)" in result.stdout
    assert "install Capstone" in result.stderr


def test_bad_requests_are_one_line(recorded):
    assert_one_line(recorded.run("annotate", "loops"), 1, "similar ones are two_loops")
    assert_one_line(recorded.run("annotate", "zzz"), 1, "the heaviest are two_loops")
    assert_one_line(recorded.run("annotate"), 2, "function's name")
    for output in "xprof.data", "hot":
        assert_one_line(recorded.run("annotate", "-o", output, "two_loops"), 1, "overwritten")
        assert_one_line(recorded.run("archive", "-o", output), 1, "overwritten")
    assert_one_line(recorded.run("annotate", "-o", "/dev/full", "two_loops"), 1, "cannot write")


def test_another_build_is_never_shown_and_two_are_told_apart(xprof):
    make_up(xprof, build(xprof.folder))
    xprof.check("archive", "-o", "first")
    old = build_id(xprof.folder / "hot")
    make_up(xprof, build(xprof.folder, "-O0"))
    both = "-i", "first", "-i", "xprof.data", "two_loops"
    assert_one_line(xprof.run("annotate", *both), 1, "2 functions", "(1) two_loops", "(2) two_")
    assert annotate(xprof, "--pick=1", *both)["build_id"] == old
    assert_is_the_code(annotate(xprof, "--pick=2", *both), xprof.folder / "hot", "two_loops")

    xprof.record("--", "./hot", 0.1)
    build(xprof.folder)
    answer = annotate(xprof, "two_loops")
    assert answer["samples"]
    assert not any(step["text"] or step["line"] for step in answer["instructions"])
    assert any("no file of build" in warning for warning in answer["warnings"])


@pytest.mark.parametrize("compiler, phrase, is_shown", [("gcc", "newer than the build", True),
                                                        ("clang", "does not match", False)])
def test_changed_source_is_noticed(xprof, compiler, phrase, is_shown):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    program = build(xprof.folder, "-gdwarf-5", compiler=compiler)
    make_up(xprof, program)
    assert annotate(xprof, "two_loops")["lines"][0]["source"]
    assert not xprof.check("annotate", "two_loops").stderr
    source = xprof.folder / "hot_line.c"
    source.write_bytes(source.read_bytes().replace(b"\n", b" /* \x1b[2J \xff */\n"))
    os.utime(source, (program.stat().st_mtime + 5,) * 2)
    result = xprof.check("annotate", "two_loops")
    assert phrase in result.stderr
    assert "\x1b" not in result.stdout and (r"\x1b[2J \xff" in result.stdout) == is_shown


@pytest.mark.parametrize("change", [
    lambda text: "/* Another release. */\n" + text,
    lambda text: text.replace("\tuint64_t few", "\tcount++;\n\tuint64_t few"),
    lambda text: text[:text.index("__attribute__")],
    lambda text: text.replace("two_loops", "never_ran").replace("main", "more"),
], ids=["moved", "inserted", "shorter", "renamed"])
@pytest.mark.parametrize("flags", [(), ("-gdwarf-4", "-gno-column-info")], ids=["usual", "plain"])
def test_other_source_is_not_shown_whatever_its_date(xprof, change, flags):
    source = xprof.folder / "hot_line.c"
    make_up(xprof, build(xprof.folder, *flags))
    source.write_text(change(source.read_text()))
    os.utime(source, (1e9, 1e9))

    answer = annotate(xprof, "two_loops")
    assert answer["lines"][0]["line"] and not answer["lines"][0]["source"]
    assert any("does not match the build" in warning for warning in answer["warnings"])


def test_opannotate_shows_no_other_source(xprof):
    source = xprof.folder / "hot_line.c"
    xprof.check("operf", build(xprof.folder), 0.1)
    assert "/* hot */" in xprof.check("opannotate", "--source").stdout
    source.write_text("int never_ran;\n" + source.read_text())
    os.utime(source, (1e9, 1e9))

    shutil.copytree(xprof.folder, xprof.folder / "copy", ignore=shutil.ignore_patterns("*_data"))
    elsewhere = "--source", "--search-dirs=copy", f"--base-dirs={xprof.folder}"
    for options in ("--source",), ("--source", "--assembly"), elsewhere:
        result = xprof.run("opannotate", *options)
        assert "does not match the build" in result.stderr and "never_ran" not in result.stdout
        assert "/* cold */" not in result.stdout
    shutil.copy(SOURCES / "hot_line.c", xprof.folder / "copy")
    assert "/* hot */" in xprof.check("opannotate", *elsewhere).stdout


def test_an_older_folder_that_takes_the_builds_place_is_not_shown(xprof):
    old, new = xprof.folder / "old", xprof.folder / "new"
    old.mkdir()
    new.mkdir()
    (old / "hot_line.c").write_text("int never_ran;\n" * 50)
    make_up(xprof, build(new).rename(xprof.folder / "hot"))
    shutil.rmtree(new)
    old.rename(new)

    assert not annotate(xprof, "two_loops")["lines"][0]["source"]


@pytest.mark.parametrize("flags", [("-O0",), ("-O2", "-flto"), ("-gsplit-dwarf",)])
def test_a_fresh_copy_of_the_source_is_shown(xprof, flags):
    make_up(xprof, build(xprof.folder, *flags), "main")
    answer = annotate(xprof, "main")
    for name in "hot_line.c", "spin.h":
        shutil.copy(SOURCES / name, xprof.folder)

    assert answer["lines"][0]["source"] and annotate(xprof, "main")["lines"] == answer["lines"]


@pytest.mark.parametrize("layer, placement, guest", [(XEN, AS_LINKED, False),
                                                     (KERNEL, AFTER_STEXT, False),
                                                     (KERNEL, AFTER_STEXT, True)])
def test_kernels_and_xen(xprof, layer, placement, guest):
    image = build(xprof.folder, "-Wl,--defsym=_stext=_start")
    stext = int(re.search(r"(\w+) \w _stext", run("nm", image))[1], 16)
    make_up(xprof, image, origin=stext if placement == AFTER_STEXT else 0, layer=layer,
            placement=placement, guest=guest)
    answer = annotate(xprof, "two_loops")
    assert_is_the_code(answer, image, "two_loops")
    assert answer["instructions"][0]["samples"] == 1 and answer["lines"][0]["source"]
    xprof.check("archive")
    image.unlink()
    assert annotate(xprof, "-i", "xprof.archive", "two_loops") == answer


def test_a_module_names_what_it_calls(xprof):
    module = build(xprof.folder, "-r", "-nostdlib")
    # On arm64 the loader adds stubs, which the file lacks.
    make_up(xprof, module, "main", layer=MODULE, placement=IN_MODULE,
            symbols=[(0x10000, 64, "[plt]")])
    answer = annotate(xprof, "main")
    assert_is_the_code(answer, module, "main")
    assert any(re.fullmatch(r"callq? +strtod", step["text"]) for step in answer["instructions"])


def test_an_archive_annotates_after_the_files_are_gone(xprof):
    work = xprof.folder / "work"
    work.mkdir()
    program = build(work)
    run("objcopy", "--only-keep-debug", program, f"{program}.debug")
    run("strip", program)
    xprof.record("--", program, 0.2)
    answer, lines = annotate(xprof, "two_loops"), xprof.report("--image=hot", "--sort=srcline")
    xprof.check("archive", "--image=hot")
    xprof.check("archive", "--image=hot", "--no-source", "-o", "bare")
    shutil.rmtree(work)
    xprof.check("archive", "--image=hot", "-i", "xprof.archive", "-o", "again")

    assert (xprof.folder / "xprof.archive").stat().st_mode & 0o777 == 0o600
    assert answer["lines"][0]["line"] == HOT and answer["lines"][0]["source"]
    for archive in "xprof.archive", "again":
        assert annotate(xprof, "-i", archive, "two_loops") == {
            **answer, "warnings": ["this archive has only the samples chosen by --image"]}
        assert xprof.report("-i", archive, "--sort=srcline").table.rows == lines.table.rows
        info = json.loads(xprof.check("info", "--verify", "--format=json", archive).stdout)
        assert info["state"] == "complete" and len(info["recordings"]) == 1

    # The paths in an archive are not followed, even to a file that is there.
    work.mkdir()
    shutil.copy(SOURCES / "hot_line.c", work)
    bare = annotate(xprof, "-i", "bare", "two_loops")
    assert bare["instructions"] == answer["instructions"] and not bare["lines"][0]["source"]


def test_a_recording_inside_a_damaged_member_is_not_read(xprof):
    program = build(xprof.folder)
    make_up(xprof, program)
    with program.open("ab") as file:
        file.write(b"".join(encode([(3, os.urandom(300_000))], version=2)))
    xprof.check("archive")
    data = bytearray((xprof.folder / "xprof.archive").read_bytes())
    pieces = [(at, zstandard.decompress(stored)) for at, kind, stored in chunks(data) if kind == 6]
    assert len(pieces) >= 3 and not any(b"XPROF\r\n\x1a" in raw for _, raw in pieces)
    data[pieces[0][0] + 100] ^= 1
    (xprof.folder / "xprof.archive").write_bytes(data)
    program.unlink()
    report = xprof.report("-i", "xprof.archive")
    assert report.table.samples == 1 and report.warns("damaged") and not report.table.symbols()


def test_a_folder_with_an_unfinished_segment(recorded, xprof):
    folder = xprof.folder / "segments"
    folder.mkdir()
    shutil.copy(recorded.folder / "xprof.data",
                folder / "xprof-000001-20260105T031000Z-20260105T032000Z.data")
    make_up(xprof, recorded.folder / "hot")
    torn = (xprof.folder / "xprof.data").read_bytes()[:-5]
    (folder / "xprof-000002-20260105T032000Z.data").write_bytes(torn)
    xprof.check("archive", "-i", folder, "--image=hot,image")
    tables = xprof.report("-i", folder, "--image=hot,image").json["tables"]
    assert xprof.report("-i", "xprof.archive").json["tables"] == tables
    info = json.loads(xprof.check("info", "--format=json", "xprof.archive").stdout)
    assert info["state"] == "unfinished"


def test_namesakes_are_chosen_as_the_report_shows_them(xprof):
    (xprof.folder / "a.cc").write_text("int parse(int x) { return x; }\n"
                                       "int parse(const char *x) { return *x; }\n"
                                       "int main() {}\n")
    program = xprof.folder / "a"
    run("g++", "-g", "-Wl,--build-id", "-o", program, xprof.folder / "a.cc")
    starts = re.findall(r"^(\w+) T _Z5parse", run("nm", program), re.M)
    write_recording(xprof.folder, program, [int(start, 16) for start in starts], path=str(program))

    lines = {name: annotate(xprof, name)["lines"][0]["line"]
             for name in xprof.report().table.symbols()}
    assert lines == {"parse(int)": 1, "parse(char const*)": 2}
    assert_one_line(xprof.run("annotate", "parse"), 1, "2 functions")
    assert_one_line(xprof.run("annotate", "pars*"), 1, "no samples")
