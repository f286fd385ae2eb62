"""A recording is read by its own architecture, also where xprof has no table for that."""

import json
import re
import struct

import pytest

from made_up import AS_LINKED, KERNEL, USER, addr2line, build_id, run
from test_annotate import build
from test_format import DATA, DEFINITIONS, END, MS, START_US, encode, end, fields, record, samples

EM_X86_64, EM_RISCV = 62, 243
AT_RUN_TIME, AFTER_STEXT = 0, 3
# Where another architecture's Linux may lie, and x86's Xen.
KERNEL_ADDRESS = 0xFFFF800080123456


def address_of(path, label):
    return int(re.search(rf"^(\w+) <{label}>:", run("objdump", "-d", path), re.M)[1], 16)


def write(folder, architecture, machine):
    """Three samples in a program's function, two in a PLT stub, and five in the kernel."""
    program = build(folder)
    stub = re.search(r"^\w+ <(\w+@plt)>:", run("objdump", "-d", "-j", ".plt", program), re.M)[1]
    function, in_stub = address_of(program, "two_loops"), address_of(program, stub)
    line = addr2line(program, [function])[0][-1][1]
    # The code stays x86's, so a reader that assumes x86 gives itself away by understanding it.
    with program.open("r+b") as file:
        file.seek(18)
        file.write(struct.pack("<H", machine))

    def image(number, layer, name, path, build_bytes, placement):
        return record(4, fields(number, layer, 1, name, path, build_bytes, machine, 8, placement, 0,
                                ""))

    defined = [
        record(1, fields("rack4", "6.1.0", architecture, "", "", "", "", 2, START_US * 1000)),
        record(2, fields(1, "perf", "cpu-clock", "ns", MS, 0, 1)),
        record(3, fields(1, 0, 0, "rack4", "")),
        image(1, USER, "hot", str(program), bytes.fromhex(build_id(program)), AS_LINKED),
        image(2, KERNEL, "vmlinux", "", b"", AFTER_STEXT),
        image(3, KERNEL, "[unknown]", "", b"", AT_RUN_TIME),
        record(5, fields(1, 2, 0x1000, 0x100, "el0_svc")),
        record(6, fields(1, 0, 1, function, 0, 1, in_stub, 2, 0x10, 0, 3, KERNEL_ADDRESS)),
        record(7, fields(1, 0, 1, 1, 0, 1, 2, 0, 1, 3, 0, 1, 4)),
        record(8, fields(1, 1, 1, 2, 2, 0, 0, 0, "hot")),
    ]
    stacks = [1] * 3 + [2] * 2 + [3] * 4 + [4]
    data = samples(0, [(i, 1, stack, 0) for i, stack in enumerate(stacks)], b"")
    chunks = [(DEFINITIONS, b"".join(defined)), (DATA, data), (END, end(len(stacks)))]
    (folder / "xprof.data").write_bytes(b"".join(encode(chunks)))
    return stub, line


@pytest.mark.parametrize("architecture, machine", [("x86_64", EM_X86_64), ("riscv64", EM_RISCV)])
def test_names_and_lines_need_no_table_but_stubs_and_instructions_do(xprof, architecture, machine):
    stub, line = write(xprof.folder, architecture, machine)
    has_table = machine == EM_X86_64

    table = xprof.report().table
    assert table.total("samples") == 10
    assert table.total("samples", symbol="two_loops") == 3
    assert table.total("samples", symbol="el0_svc") == 4
    assert table.total("samples", symbol=stub) == (2 if has_table else 0)
    assert line in xprof.check("report", "--sort=srcline").stdout

    answer = xprof.check("annotate", "--format=json", "two_loops").stdout
    assert any(step["text"] for step in json.loads(answer)["instructions"]) == has_table
    assert ("cannot disassemble" in answer) != has_table
    assert "hot_line.c" in answer


def test_every_reader_takes_a_recording_from_riscv64(xprof):
    write(xprof.folder, "riscv64", EM_RISCV)
    choices = xprof.run("report", "--format=none").stderr.split("choose from ")[1]
    formats = choices.strip().split(", ")
    assert "pprof" in formats
    for name in formats:
        xprof.check("report", f"--format={name}", "-o", name)
        assert f"{KERNEL_ADDRESS:x}".encode() not in (xprof.folder / name).read_bytes()
    assert json.loads(xprof.check("info", "--format=json").stdout)
    assert "riscv64" in xprof.check("info").stdout
    assert "two_loops" in xprof.check("diff", "xprof.data", "xprof.data", "--format=json").stdout

    samples_folder = xprof.folder / "oprofile_data/samples/current"
    samples_folder.mkdir(parents=True)
    (samples_folder / "xprof-000001-20260105T031000Z-20260105T031010Z.data").write_bytes(
        (xprof.folder / "xprof.data").read_bytes())
    assert 'cputype="riscv64"' in xprof.check("opreport", "--xml").stdout

    xprof.check("archive", "-o", "packed")
    (xprof.folder / "hot").unlink()
    assert xprof.report("-i", "packed").table.total("samples", symbol="two_loops") == 3
