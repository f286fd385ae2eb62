"""Recordings of chosen addresses in real files, and what binutils says about those files."""

import os
import re
import subprocess

from test_format import DATA, DEFINITIONS, END, MS, START_US, encode, end, fields, record, samples

XEN, KERNEL, MODULE, USER = range(4)
AT_RUN_TIME, IN_FILE, AS_LINKED, AFTER_STEXT, IN_MODULE = range(5)


def run(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path, stderr=subprocess.DEVNULL))[1]


def instructions(path, section=".text"):
    listing = run("objdump", "-d", "--no-show-raw-insn", "-j", section, path)
    return [int(address, 16) for address, name in re.findall(r"^ *(\w+):\t(.*)", listing, re.M)
            if not re.search("nop|int3|xchg +%ax,%ax", name)]


def addr2line(path, addresses, *options, program="addr2line"):
    """For each address, (mangled function, "file:line" or None) from the innermost outwards."""
    text = run(program, "-aif", "-e", path, *options, *map(hex, addresses))
    chains = []
    for block in re.split(r"^0x\w+\n", text, flags=re.M)[1:]:
        lines = block.splitlines()
        places = (re.match(r"[^?].*:[1-9]\d*", place) for place in lines[1::2])
        chains.append([(name, place and os.path.basename(place[0]))
                       for name, place in zip(lines[::2], places)])
    return chains


def write_recording(folder, file, offsets, layer=USER, placement=AS_LINKED, path="", guest=False,
                    symbols=(), note_at=None, host="rack4", name="image"):
    """One unnamed sample at each offset. Its pid is the offset's index, plus one."""
    domain, count = 2 if guest else 1, len(offsets)
    defined = [
        record(1, fields(host, "6.1.0", "x86_64", "", "4.17", "", "", 2, START_US * 1000)),
        record(2, fields(1, "perf", "cpu-clock", "ns", MS, 0, 1)),
        record(3, fields(1, 0, 0, "Domain-0", "")),
        record(3, fields(2, 7, 1, "web", "")),
        record(4, fields(1, layer, domain, name, path, bytes.fromhex(build_id(file)), 0, 8,
                         placement, 0, "it was not read")),
        *(record(5, fields(i + 1, 1, *symbol)) for i, symbol in enumerate(symbols)),
        record(6, fields(1, *(field for offset in offsets for field in (0, 1, offset)))),
        record(7, fields(1, *(field for i in range(count) for field in (0, 1, i + 1)))),
        *(record(8, fields(i + 1, 1, domain, i + 2, 0, 0, 0, 0, "")) for i in range(count)),
    ]
    if note_at:
        defined.append(record(9, fields(1, 1, 0, note_at, bytes.fromhex(build_id(file)))))
    data = samples(0, [(i, i + 1, i + 1, 0) for i in range(count)], b"")
    chunks = [(DEFINITIONS, b"".join(defined)), (DATA, data), (END, end(count))]
    (folder / "xprof.data").write_bytes(b"".join(encode(chunks)))


def column(report, key):
    """Of a report of such a recording that is sorted by pid, in the order of the offsets."""
    return [row[key] for row in sorted(report.table.rows, key=lambda row: row["pid"])]
