"""Recordings of chosen addresses in real files, and what binutils says about those files."""

import collections
import os
import re
import subprocess

from test_format import (DATA, DEFINITIONS, END, MS, START_US, encode, end, fields, optional,
                         record, samples)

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


class Recording:
    """Ten seconds of a host, and on Xen of the guest 7 (web). A sample weighs 1 ms."""

    def __init__(self, command="xprof record", xen="", cpus=2, physical_cpus=0, imported=False):
        self.ids = collections.Counter()
        self.defined = [record(1, fields("rack4", "6.1.0", "x86_64", "", xen, command, "", cpus,
                                         START_US * 1000, physical_cpus, int(imported)))]
        self.accounts, self.rows, self.symbols = [], [], {}
        self.define(3, 0, 0, "Domain-0", "")
        if xen:
            self.define(3, 7, 1, "web", "")
        self.usual_source, self.usual_image = self.source(), self.image()

    def define(self, kind, *values):
        self.ids[kind] += 1
        self.defined.append(record(kind, fields(self.ids[kind], *values)))
        return self.ids[kind]

    def source(self, name="perf", event="cpu-clock", unit="ns", flags=1, stack_bytes=0):
        return self.define(2, name, event, unit, MS, 0, flags, stack_bytes)

    def image(self, name="app", path=None, layer=USER, guest=False, build=b"\1",
              placement=AS_LINKED, sentence="", reason=(0, "", ""), flags=0):
        return self.define(4, layer, 1 + guest, name, f"/opt/{name}" if path is None else path,
                           build, 62, 8, placement, 0, sentence, fields(*reason, 0), flags)

    def frame(self, image, function):
        """A function is None, a name, or a name and an address."""
        if function is None:
            return self.define(6, 0, image, 0)
        if (image, function) not in self.symbols:
            name, start = function if isinstance(function, tuple) else (
                function, 0x10000 + len(self.symbols))
            self.symbols[image, function] = self.define(5, image, start, 1, name)
        return self.define(6, 2 * self.symbols[image, function], 0)

    def add(self, stack, count=1, source=None, image=None, guest=False, cpu=None, comm="", cut=0):
        node = 0
        for function in stack:
            node = self.define(7, node, 1, self.frame(image or self.usual_image, function))
        context = self.define(8, source or self.usual_source, 1 + guest, 0, 0, optional(cpu), 0,
                              2 if cut else 0, comm, cut)
        self.rows += [(1000, context, node, 0)] * count

    def lose(self, kind, source=None, guest=False, count=0, ns=0, reason=None):
        """After five seconds. Without a reason, the record is as xprof 0.1.0 wrote it."""
        self.accounts.append(record(33, fields(
            START_US * 1000 + 5000 * MS, source or self.usual_source, 1 + guest, kind, count, ns,
            *([] if reason is None else [reason]))))

    def spend(self, guest=False, running=0, waiting=0, flags=0):
        self.accounts.append(record(34, fields(
            START_US * 1000 + 5000 * MS, 1 + guest, 0, running, waiting, 0, flags)))

    def write(self, folder, name="xprof.data"):
        data = b"".join(self.accounts) + samples(0, self.rows)
        chunks = [(DEFINITIONS, b"".join(self.defined)), (DATA, data), (END, end(len(self.rows)))]
        (folder / name).write_bytes(b"".join(encode(chunks)))
