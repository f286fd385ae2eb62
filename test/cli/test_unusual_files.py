"""Programs whose names and stacks are not where they usually are. Real Go is in test/slow."""

import shutil
import struct
import subprocess

import pytest

from made_up import run
from support.perf import perf_record

QUICK = ("-e", "cpu-clock:u", "-F", 2000, "-g")
GO_STACK = ("runtime.goexit", "main.(*T).outer", "main.leaf")


def like_go(programs, release, *flags):
    return programs.build("go_table", f"-DGO={release}", "-s", "-no-pie", "-Wl,--build-id=none",
                          *flags)


def commonest(xprof, *options):
    stacks = xprof.folded(*options)
    stack = max(stacks, key=stacks.get)
    assert stacks[stack] > 0.8 * sum(stacks.values())
    return stack[1:]


def without_sections(file, folder):
    run("llvm-objcopy", "--strip-sections", file, folder / file.name)
    assert "no sections" in run("readelf", "-S", folder / file.name)
    return folder / file.name


@pytest.mark.parametrize("release", [2, 16, 18, 20, 26])
@pytest.mark.parametrize("has_sections", [True, False])
def test_gos_table_gives_names_stacks_and_lines(xprof, programs, release, has_sections):
    program = like_go(programs, release)
    xprof.record(*QUICK, "--", program if has_sections else without_sections(program, xprof.folder),
                 0.05)

    assert commonest(xprof) == GO_STACK
    rows = xprof.report("--inline", "--children", "--sort=symbol,srcline").table.rows
    assert {(row["symbol"], row["srcline"]) for row in rows} >= (
        {("main.leaf", "made_up.go:30")} if release < 18 else
        {("main.leaf", "made_up.go:20"), ("main.inlined", "made_up.go:30")})


def test_a_go_program_is_known_again_by_gos_own_build_id(xprof, programs):
    shutil.copy(like_go(programs, 20), xprof.folder / "program")
    xprof.record(*QUICK, "--", "./program", 0.05)
    (xprof.folder / "program").unlink()

    def lines(*flags):
        folder = like_go(programs, 20, *flags).parent
        return {row["srcline"] for row in xprof.report("--sort=srcline", "--image=program",
                                                       "--image-path", folder).table.rows}

    assert "made_up.go:30" in lines()
    assert lines('-DID="BBBBBBBBBBBBBBBBBBBB"') == {None}


def exported_stacks(programs):
    return programs.build("stacks", "-fomit-frame-pointer", "-Dstatic=", "-fgnu89-inline",
                          "-rdynamic", "-s")


def assert_named_and_whole(xprof, program):
    xprof.record(*QUICK, "--", program, "deep2", 0.05)
    stack = commonest(xprof)
    assert (stack[0], *stack[-5:]) == ("_start", "main", "descend", "descend", "spin", "leaf")


def test_without_section_headers(xprof, programs):
    assert_named_and_whole(xprof, without_sections(exported_stacks(programs), xprof.folder))


@pytest.mark.parametrize("damage", ["cut off", "zeroed", "renumbered"])
def test_with_section_headers_that_mislead(xprof, programs, damage):
    whole = bytearray(exported_stacks(programs).read_bytes())
    (table,) = struct.unpack_from("<Q", whole, 40)
    if damage == "renumbered":
        # As when a tool has dropped an earlier section: symbols then point at the next one.
        (symbols,) = (struct.unpack_from("<QQ", whole, at + 24)
                      for at in range(table, len(whole), 64)
                      if whole[at + 4] == 11 and not whole[at + 7])
        for at in range(symbols[0] + 6, sum(symbols), 24):
            whole[at] += whole[at] != 0
    else:
        whole[table:] = bytes(len(whole) - table) if damage == "zeroed" else b""
    (xprof.folder / "program").write_bytes(whole)
    (xprof.folder / "program").chmod(0o755)

    assert_named_and_whole(xprof, "./program")


@pytest.mark.parametrize("code, innermost", [("same", "moved"), ("other", "[jit]")])
@pytest.mark.parametrize("attached", [False, True], ids=["started", "attached"])
def test_only_a_true_copy_of_the_text_is_named(xprof, programs, code, innermost, attached):
    program = programs.build("remapper")
    if attached:
        job = xprof.spawn(program, code, 60, stdout=subprocess.PIPE)
        job.stdout.readline()
        xprof.record(*QUICK, "-p", job.pid, "--duration", 0.3)
    else:
        xprof.record(*QUICK, "--", program, code, 0.3)

    stack = commonest(xprof)
    assert stack[-1] == innermost
    assert code == "other" or (stack[0] == "_start" and "main" in stack)


def test_an_import_knows_a_build_id_that_perf_cut_short(xprof, programs):
    shutil.copy(programs.build("split", "-Wl,--build-id=0x" + "5a" * 32), xprof.folder / "program")
    perf_record(xprof, "./program", 0.1)
    assert "5a" * 20 in run("perf", "buildid-list", cwd=xprof.folder)
    xprof.check("import", "perf.data")

    assert None not in xprof.report().table.symbols(image="program")


def test_a_function_goes_by_any_alias(xprof, programs):
    program = programs.build("stacks", "-Wl,--defsym=__libc_leaf=leaf")
    xprof.record(*QUICK, "--", program, "deep1", 0.05)
    xprof.check("archive", "--symbol=__libc_leaf", "-o", "kept")

    assert xprof.report("-i", "kept", "--symbol=__libc_leaf").table.symbols() == {"leaf"}
    assert "spin" in xprof.check("report", "--callers=__libc_leaf").stdout
    assert "imul" in xprof.check("annotate", "__libc_leaf").stdout
