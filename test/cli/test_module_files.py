"""A module of another machine is named from its file, however that is compressed."""

import struct
import subprocess

import pytest

BUILD_ID = bytes(range(20))
KERNEL, MODULE = 0xffffffff81000000, 0xffffffffc0123000
# Linux leaves out the code that it frees, and aligns each other section after the one before.
SOURCE = """
    .section .text, "ax"
    first: .skip 0x21
    .section .init.text, "ax"
    freed: .skip 0x100
    .section .text.unlikely, "ax"
    .balign 64
    second: .skip 0x10
"""
SAMPLES = {MODULE + 0x20: "first", MODULE + 0x30: None, MODULE + 0x40: "second"}


def record(kind, misc, body):
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def kernel_mapping(start, build_id, path):
    return record(10, 1 | 1 << 14, struct.pack("<iIQQQI20sQ", -1, 0, start, 0x1000,
                                               start * (start == KERNEL), 20, build_id, 5)
                  + path + b"\0")


def perf_data():
    """In the pipe format: cpu-clock samples of an address, a task and a time."""
    attributes = struct.pack("<IIQQQ", 1, 64, 0, 1000000, 7).ljust(64, b"\0")
    return (b"PERFILE2" + struct.pack("<Q", 16) + record(64, 0, attributes + bytes(8))
            + kernel_mapping(KERNEL, b"k" * 20, b"[kernel.kallsyms]_stext")
            + kernel_mapping(MODULE, BUILD_ID, b"[my_module]")
            + b"".join(record(9, 1, struct.pack("<QIIQ", address, 1, 1, 1000))
                       for address in SAMPLES))


@pytest.mark.parametrize("packer", ["true", "gzip", "xz", "zstd -q --rm"])
def test_a_modules_file(xprof, packer):
    def names(*arguments):
        table = xprof.report(*arguments).table
        return {row["symbol"]: row["samples"] for row in table.select(image="my_module")}

    (xprof.folder / "perf.data").write_bytes(perf_data())
    subprocess.run(["sh", "-ec", f"""as -o m.o; mkdir -p right/kernel wrong
        ld -r m.o --build-id=0x{BUILD_ID.hex()} -o right/kernel/my-module.ko
        ld -r m.o --build-id -o wrong/my-module.ko; {packer} right/kernel/*.ko wrong/*.ko"""],
                   cwd=xprof.folder, input=SOURCE, text=True, check=True)
    truth = dict.fromkeys(SAMPLES.values(), 1)

    xprof.check("import", "perf.data", "--image-path", "right", "-o", "xprof.data")
    assert names() == truth
    xprof.check("import", "perf.data", "--image-path", "wrong", "-o", "xprof.data")
    assert names() == {None: 3}
    assert xprof.report().warns("my_module", BUILD_ID.hex(), "--image-path")
    assert names("--image-path", "right") == truth
