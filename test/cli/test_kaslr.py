"""No recording or output says where a kernel lay, and kernels can still be named and checked."""

import struct
import subprocess

import pytest
import xxhash

import test_module_files as perf_file
from made_up import AFTER_STEXT, AS_LINKED, AT_RUN_TIME, IN_MODULE, KERNEL, MODULE, USER, build_id
from support import kaslr
from support.xprof import assert_one_line, needs_root
from test_format import DATA, DEFINITIONS, END, MS, START_US, encode, end, fields, record, samples

LINKED, BASE, MODULES = 0xffffffff81000000, 0xffffffff9a600000, 0xffffffffc0123000
FIRST, SECOND, ENTRY, NOTE = 0x10, 0x1010, 0x2000, 0x3000
SOURCE = """
    .text
    _stext: first: .fill 0x200, 8, {seed}
    second: .fill 0x200, 8, {seed} + 1
    .skip {shift}
    {entry}: .fill 0x10, 8, {seed} + 2
    _etext:
    .type first, @function; .size first, 0x1000
    .type second, @function; .size second, 0x1000
    .data
    {banner}: .byte 0
"""


def build_kernel(folder, name, seed=0x1234, shift=0, is_linux=True, has_id=True):
    source = SOURCE.format(seed=seed, shift=shift, banner="linux_banner" if is_linux else "banner",
                           entry="entry_SYSCALL_64" if is_linux else "fast_syscall")
    (folder / "k.ld").write_text(f"SECTIONS {{ .text {LINKED:#x} : {{ *(.text) }} "
                                 f".notes {LINKED + NOTE:#x} : {{ *(.note*) }} }}")
    link = f"ld -e 0 k.o -T k.ld --build-id={'sha1' if has_id else 'none'} -o {name}"
    subprocess.run(["sh", "-ec", f"as -o k.o; {link}"], cwd=folder, input=source, text=True,
                   check=True)
    return folder / name


def write_old_recording(folder, images, frames, symbols=(), evidence=()):
    """Images are (layer, domain, name, build id, placement, base). One sample for each frame."""
    count = len(frames)
    defined = [
        record(1, fields("rack4", "6.1.0", "x86_64", "", "4.17", "", "0.1.0", 2, START_US * 1000)),
        record(2, fields(1, "perf", "cpu-clock", "ns", MS, 0, 1)),
        record(3, fields(1, 0, 0, "Domain-0", "")),
        record(3, fields(2, 7, 1, "web", "")),
        *(record(4, fields(i + 1, layer, domain, name, "", image_id, 62, 8, placement, base, ""))
          for i, (layer, domain, name, image_id, placement, base) in enumerate(images)),
        *(record(5, fields(i + 1, *symbol)) for i, symbol in enumerate(symbols)),
        record(6, fields(1, *(field for frame in frames for field in frame))),
        record(7, fields(1, *(field for i in range(count) for field in (0, 1, i + 1)))),
        record(8, fields(1, 1, images[0][1], 2, 2, 0, 0, 0, "task")),
        *(record(9, fields(i + 1, *seen)) for i, seen in enumerate(evidence)),
    ]
    data = samples(0, [(i, 1, i + 1, 0) for i in range(count)])
    chunks = [(DEFINITIONS, b"".join(defined)), (DATA, data), (END, end(count))]
    (folder / "xprof.data").write_bytes(b"".join(encode(chunks)))
    assert kaslr.addresses_in((folder / "xprof.data").read_bytes())


def counts(xprof, *arguments):
    table = xprof.report(*arguments).table
    return {name: table.total("samples", symbol=name) for name in table.symbols() | {None}}


@needs_root
def test_the_running_kernel(xprof):
    xprof.record("-g", "--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=500")
    assert xprof.report().table.symbols(image="vmlinux")
    kaslr.assert_recording_hides_addresses(xprof)


def test_an_import_is_named_later(xprof):
    vmlinux = build_kernel(xprof.folder, "vmlinux")
    attributes = struct.pack("<IIQQQ", 1, 64, 0, 1000000, 7).ljust(64, b"\0")
    kernel = struct.pack("<iIQQQI20sQ", -1, 0, BASE, NOTE, BASE, 20,
                         bytes.fromhex(build_id(vmlinux)), 5) + b"[kernel.kallsyms]_stext\0"
    # Skid gives a sample in user mode a kernel's address.
    taken = [(1, BASE + FIRST), (1, BASE + SECOND), (1, MODULES + 8), (1, MODULES + 0x9000),
             (2, BASE + FIRST)]
    (xprof.folder / "perf.data").write_bytes(
        b"PERFILE2" + struct.pack("<Q", 16) + perf_file.record(64, 0, attributes + bytes(8))
        + perf_file.record(10, 1 | 1 << 14, kernel)
        + perf_file.kernel_mapping(MODULES, b"m" * 20, b"[my_module]")
        + b"".join(perf_file.record(9, mode, struct.pack("<QIIQ", address, 1, 1, 1000))
                   for mode, address in taken))
    xprof.check("import", "perf.data", "-o", "xprof.data")

    kaslr.assert_recording_hides_addresses(xprof)
    assert counts(xprof, "--vmlinux=vmlinux") == {"first": 1, "second": 1, None: 3}


@pytest.mark.parametrize("architecture, release, head", [
    ("x86_64", "6.1.0", 0), ("x86_64", "4.19.0", None), ("aarch64", "6.1.0", 0x10000),
    ("aarch64", "5.11.0", 0x10000), ("aarch64", "5.4.0", None), ("riscv64", "6.1.0", None)])
def test_an_import_that_counts_from_the_kernels_head(xprof, architecture, release, head):
    """The release tells how far _stext lies after _text. Where it does not, no file fits."""
    def feature(number, text):
        return perf_file.record(80, 0, struct.pack("<QI64s", number, 64, text.encode()))

    vmlinux = build_kernel(xprof.folder, "vmlinux")
    attributes = struct.pack("<IIQQQ", 1, 64, 0, 1000000, 7).ljust(64, b"\0")
    kernel = struct.pack("<iIQQQI20sQ", -1, 0, BASE, 1 << 20, BASE, 20,
                         bytes.fromhex(build_id(vmlinux)), 5) + b"[kernel.kallsyms]_text\0"
    (xprof.folder / "perf.data").write_bytes(
        b"PERFILE2" + struct.pack("<Q", 16) + perf_file.record(64, 0, attributes + bytes(8))
        + feature(4, release) + feature(6, architecture) + perf_file.record(10, 1 | 1 << 14, kernel)
        + perf_file.record(9, 1, struct.pack("<QIIQ", BASE + (head or 0) + SECOND, 1, 1, 1000)))
    xprof.check("import", "perf.data", "-o", "xprof.data")

    if head is None:
        assert_one_line(xprof.run("report", "--vmlinux=vmlinux"), 1, "cannot be checked")
    else:
        assert counts(xprof, "--vmlinux=vmlinux") == {"second": 1, None: 0}


def test_an_old_recording_of_the_host(xprof):
    image_id = bytes.fromhex(build_id(build_kernel(xprof.folder, "vmlinux")))
    write_old_recording(
        xprof.folder,
        [(KERNEL, 1, "vmlinux", image_id, AFTER_STEXT, BASE),
         (MODULE, 1, "md4", b"", IN_MODULE, MODULES), (KERNEL, 1, "[bpf]", b"", AT_RUN_TIME, 0),
         (KERNEL, 1, "[unknown]", b"", AT_RUN_TIME, 0),
         (USER, 1, "[unknown]", b"", AT_RUN_TIME, 0)],
        [(0, 1, FIRST), (2, 4), (4, 4), (6, 4), (0, 4, MODULES + 0x9000), (0, 5, BASE + FIRST)],
        [(2, 0, 16, "md4_update"), (3, MODULES + 0x5000, 16, "one"),
         (3, MODULES + 0x6000, 16, "two")])

    kaslr.assert_outputs_hide_addresses(xprof)
    assert counts(xprof, "--vmlinux=vmlinux") == {"first": 1, "md4_update": 1, "one": 1, "two": 1,
                                                  None: 2}
    xprof.check("archive", "-o", "passed.on")
    assert not kaslr.addresses_in((xprof.folder / "passed.on").read_bytes())


@pytest.mark.parametrize("seen, is_linux", [("note", True), ("entry", True), ("listed", True),
                                            ("entry", False), ("text", False)])
def test_an_old_recording_of_a_guest_that_was_not_read(xprof, seen, is_linux):
    options = {"is_linux": is_linux, "has_id": seen == "note"}
    right = build_kernel(xprof.folder, "right", **options)
    build_kernel(xprof.folder, "wrong", seed=0x4321, shift=64, **options)
    hashes = struct.pack("<I", xxhash.xxh3_64_intdigest(struct.pack("<Q", 0x1234) * 8) % 2**32) * 64
    evidence = [(1, 2, BASE + ENTRY)]
    if seen == "note":
        evidence.append((1, 0, BASE + NOTE, bytes.fromhex(build_id(right))))
    if seen == "text":
        evidence = [(1, 1, BASE, hashes)]
    # From a copy of the guest's own kallsyms, the addresses as linked were those that it ran at.
    image = ("vmlinux", b"", AS_LINKED) if seen == "listed" else ("[kernel]", b"", AT_RUN_TIME)
    write_old_recording(xprof.folder, [(KERNEL, 2, *image, 0)],
                        [(0, 1, BASE + FIRST), (0, 1, BASE + SECOND), (0, 1, BASE + SECOND + 1),
                         (0, 1, MODULES if seen != "listed" else BASE + NOTE)], evidence=evidence)

    assert not kaslr.addresses_in(xprof.check("report", "--format=script").stdout.encode())
    assert counts(xprof, "--passive-images=right") == {"first": 1, "second": 2, None: 1}
    assert_one_line(xprof.run("report", "--passive-images=wrong"), 1, "wrong", "domain 7")
