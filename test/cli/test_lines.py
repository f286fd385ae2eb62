"""Lines and inlined frames agree with addr2line, and sums over stacks with the folded stacks."""

import collections
import glob
import os
import random
import re
import shutil

import pytest

from made_up import (AFTER_STEXT, AS_LINKED, IN_MODULE, KERNEL, MODULE, XEN, addr2line, build_id,
                     column, instructions, run, write_recording)
from support.programs import SOURCES
from support.xprof import HostXprof, assert_one_line


def compile_cc(output, compiler="g++", *flags):
    run(compiler, "-O2", "-g", "-fno-optimize-sibling-calls", "-o", output, SOURCES / "inlined.cc",
        *flags)
    return output


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """With DWARF 5, binutils 2.40 gives the unit's own file for the first rows of a sequence."""
    return compile_cc(tmp_path_factory.mktemp("inlined") / "inlined", "g++", "-gdwarf-4")


@pytest.fixture(scope="module")
def recorded(xprof_path, program):
    xprof = HostXprof(xprof_path, program.parent)
    xprof.record("-g", "--", program, 0.4)
    return xprof


def assert_agreement(xprof, file, truth_file, reference="addr2line"):
    addresses = instructions(truth_file)
    truth = addr2line(truth_file, addresses, program=reference)
    write_recording(xprof.folder, file, addresses, path=str(file))
    report = xprof.report("--inline", "--children", "--sort=pid,symbol,srcline")
    names = sorted({name for chain in truth for name, _ in chain})
    plain = dict(zip(names, run("c++filt", "-pi", *names).splitlines()))
    rows = collections.defaultdict(list)
    for row in report.table.rows:
        rows[row["pid"] - 1].append(row)

    assert sum(len(chain) > 2 for chain in truth) > 100
    for index, chain in enumerate(truth):
        where = hex(addresses[index])
        assert {row["srcline"] for row in rows[index]} == {line for _, line in chain}, where
        (innermost,) = (row for row in rows[index] if row["samples"])
        assert innermost["srcline"] == chain[0][1], where
        # Binutils gives the physical function's name to an inlined one with no linkage name.
        for name in {plain[name] for name, _ in chain[:-1] if name != chain[-1][0]}:
            # Overloads have their parameters too.
            assert any(row["symbol"] == name or row["symbol"].startswith(name + "(")
                       for row in rows[index] if row["symbol"]), where


def test_every_instruction_agrees_with_addr2line(xprof, program):
    assert_agreement(xprof, program, program)


def test_dwarf_5_agrees_with_llvm(xprof, tmp_path):
    references = glob.glob("/usr/bin/llvm-addr2line*")
    if not references:
        pytest.skip("llvm-addr2line is not installed")
    built = compile_cc(tmp_path / "inlined", "g++", "-gdwarf-5")
    assert_agreement(xprof, built, built, references[0])


def test_split_dwarf(xprof, program, tmp_path):
    built = compile_cc(tmp_path / "inlined", "g++", "-gsplit-dwarf")

    assert list(tmp_path.glob("*.dwo"))
    assert_agreement(xprof, built, program)


@pytest.mark.parametrize("compiler, version, packer",
                         [("g++", 4, "dwp"), ("clang++", 5, "llvm-dwp")])
def test_split_dwarf_in_a_package(xprof, tmp_path, compiler, version, packer):
    (tmp_path / "first.cc").write_text("int first(int n) { while (n % 7) n *= 3; return n; }")
    options = (compiler, "-O2", f"-gdwarf-{version}", "first.cc", SOURCES / "inlined.cc")
    run(*options, "-o", "whole", cwd=tmp_path)
    run(*options, "-gsplit-dwarf", "-o", "split", cwd=tmp_path)
    run(packer, "-o", "split.dwp", *tmp_path.glob("*.dwo"), cwd=tmp_path)
    for unit in tmp_path.glob("*.dwo"):
        unit.unlink()
    assert_agreement(xprof, tmp_path / "split", tmp_path / "whole", "llvm-addr2line")

    (tmp_path / "split.dwp").unlink()
    assert xprof.report("--inline").warns("without inlined calls", "inlined.dwo", ".dwp")
    assert not xprof.report("--sort=srcline").warns(".dwp")


def test_without_aranges(xprof, tmp_path):
    built = compile_cc(tmp_path / "inlined", "clang++", "-gdwarf-4")

    assert ".debug_aranges" not in run("readelf", "-S", built)
    assert_agreement(xprof, built, built)


@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_compressed_sections(xprof, program, tmp_path, method):
    run("objcopy", f"--compress-debug-sections={method}", program, tmp_path / "packed")

    assert method.upper() in run("readelf", "-t", tmp_path / "packed")
    assert_agreement(xprof, tmp_path / "packed", program)


@pytest.mark.parametrize("form", [(), ("--dwarf-5",)], ids=["gnu_debugaltlink", "debug_sup"])
def test_dwz(xprof, program, tmp_path, form):
    for name in "ab":
        shutil.copy(program, tmp_path / name)
    run("dwz", *form, "-m", tmp_path / "shared", "a", "b", cwd=tmp_path)
    assert_agreement(xprof, tmp_path / "a", program)

    shutil.copy(xprof.path, tmp_path / "shared")
    report = xprof.report("--sort=srcline")
    assert [row["srcline"] for row in report.table.rows] == [None]
    assert report.warns("without a source line", "dwz")


@pytest.mark.parametrize("layer, placement", [(KERNEL, AFTER_STEXT), (XEN, AS_LINKED)])
def test_a_kernel_or_xen_is_found_by_build_id(xprof, programs, layer, placement):
    file = programs.build("split", "-no-pie", "-Wl,--defsym=_stext=0x400100")
    addresses = instructions(file)[-40:]
    start = 0x400100 if placement == AFTER_STEXT else 0
    write_recording(xprof.folder, file, [at - start for at in addresses], layer, placement)
    report = xprof.report("--sort=pid,symbol,srcline", "--image-path", file.parent)
    truth = addr2line(file, addresses)

    assert column(report, "symbol") == [chain[-1][0] for chain in truth]
    assert column(report, "srcline") == [chain[0][1] for chain in truth]
    assert xprof.report("--sort=srcline").warns("without a source line", build_id(file))


def test_a_module_is_relocated(xprof, tmp_path):
    file = tmp_path / "image.ko"
    run("gcc", "-O2", "-g", "-c", "-o", tmp_path / "split.o", SOURCES / "split.c")
    run("ld", "-r", "--build-id", "-o", file, tmp_path / "split.o")
    size, alignment = (re.search(rf"\] {name} +PROGBITS +\w+ \w+ (\w+) .* (\d+)\n",
                                 run("readelf", "-SW", file))[group]
                       for name, group in ((".text", 1), (".text.startup", 2)))
    second = -(-int(size, 16) // int(alignment)) * int(alignment)
    offsets, truth = [], []
    for section, start in ((".text", 0), (".text.startup", second)):
        offsets += [start + at for at in instructions(file, section)]
        truth += addr2line(file, instructions(file, section), "-j", section)
    options = ("--sort=pid,symbol,srcline", "--image-path", tmp_path)
    write_recording(tmp_path, file, offsets, MODULE, IN_MODULE, symbols=[(second, 1, "main")])
    report = xprof.report(*options)

    assert column(report, "symbol") == [chain[-1][0] for chain in truth]
    assert column(report, "srcline") == [chain[0][1] for chain in truth]

    write_recording(tmp_path, file, offsets, MODULE, IN_MODULE, symbols=[(second + 8, 1, "main")])
    report = xprof.report(*options)
    assert set(column(report, "symbol") + column(report, "srcline")) == {None}


def test_the_symbol_is_physical_unless_inline_is_given(recorded):
    source = (SOURCES / "inlined.cc").read_text().splitlines()
    loop = 1 + source.index("\t\tsink = sink * 3 + count;")
    lines = recorded.report("--sort=symbol,srcline").table
    stacks = recorded.folded("--inline")

    assert lines.share(among={"symbol": "app::physical"}, srcline=f"inlined.cc:{loop}") + \
        lines.share(among={"symbol": "app::physical"}, srcline=f"inlined.cc:{loop - 1}") > 90
    assert "app::innermost" not in lines.symbols()
    assert "app::innermost" in recorded.report("--inline").table.symbols()
    assert {stack[-4:] for stack in stacks if stack[-1] == "app::innermost"} == {
        ("app::ping", "app::physical", "app::middle", "app::innermost")}
    assert sum(stacks.values()) == lines.samples


@pytest.mark.parametrize("options", [(), ("--inline",)])
def test_recursion_counts_once(recorded, options):
    children, callers, callees = (collections.Counter() for _ in range(3))
    stacks = recorded.folded(*options)
    for stack, count in stacks.items():
        stack = [None if name.startswith("[") else name for name in stack[1:] if name != "[cut]"]
        calls = set(zip(stack, stack[1:]))
        children.update(dict.fromkeys(stack, count))
        callers.update({caller: count for caller, callee in calls if callee == "app::ping"})
        callees.update({callee: count for caller, callee in calls if caller == "app::ping"})
    table = recorded.report("--sort=symbol", "--children", "--callers=app::ping",
                            "--callees=_ZN3app4pingEi", *options).table

    assert any(stack.count("app::ping") > 2 for stack in stacks)
    assert {row["symbol"]: row["children_samples"] for row in table.rows} == children
    assert {row["symbol"]: row["samples"] for row in table.callers["rows"]} == callers
    assert {row["symbol"]: row["samples"] for row in table.callees["rows"]} == callees
    assert table.callers["samples"] == children["app::ping"]
    assert table.callees["self_samples"] == table.total("samples", symbol="app::ping")


def test_calls_in_text(recorded):
    text = recorded.check("report", "--children", "--callers=app::physical").stdout
    rows, callers = text.split("Callers of app::physical")

    assert re.search(r"Children +Self", rows) and re.search(r"\n +(100|9\d)\.\d\d% .* main\n", rows)
    assert re.findall(r"% .* inlined +(.*)", callers) == ["app::ping"]
    assert "no stack has the function nil" in recorded.check("report", "--callees=nil").stderr
    assert_one_line(recorded.run("report", "--children", "--format=folded"), 2, "whole stacks")
    assert_one_line(recorded.run("report", "--callers="), 2, "one function")


def test_calls_need_stacks(xprof, programs):
    xprof.record("--", programs.build("split"), 0.05)

    assert xprof.report("--children").warns("no stacks", "-g")


def test_a_file_without_a_build_id_gives_lines_only_while_unchanged(xprof, programs, tmp_path):
    file = shutil.copy(programs.build("split", "-Wl,--build-id=none"), tmp_path / "w")
    xprof.record("--", file, 0.1)
    lines = xprof.report("--image=w", "--sort=symbol,srcline").table
    assert lines.rows[0]["srcline"] == "split.c:4"

    # An edit may move lines and no symbol, so even the same symbols prove nothing now.
    before = os.stat(file)
    file.write_bytes(file.read_bytes())
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    report = xprof.report("--image=w", "--sort=symbol,srcline")
    assert {row["srcline"] for row in report.table.rows} == {None}
    assert "spin_60" in report.table.symbols()
    assert report.warns("without a source line in w", "--build-id")


def test_damaged_debug_information_costs_only_lines(xprof, program, tmp_path):
    file, whole = tmp_path / "damaged", program.read_bytes()
    addresses = instructions(program)[::8]
    sections = re.findall(r"\.debug_\w+ +PROGBITS +\w+ (\w+) (\w+)", run("readelf", "-SW", program))
    write_recording(tmp_path, program, addresses, path=str(file))
    file.write_bytes(whole)
    named = xprof.report("--sort=pid,symbol,srcline")
    chance = random.Random(1)

    for start, size in sections * 3:
        damaged = bytearray(whole)
        for _ in range(20):
            damaged[int(start, 16) + chance.randrange(int(size, 16))] = chance.randrange(256)
        file.write_bytes(damaged)
        report = xprof.report("--sort=pid,symbol,srcline")
        assert column(report, "symbol") == column(named, "symbol")
