"""xprof import of perf.data files that are made here, record by record."""

import json
import struct
from pathlib import Path

import pytest

from support.xprof import needs_root

SECOND = 1_000_000_000
START = 5000 * SECOND
KERNEL, USER, HAS_BUILD_ID = 1, 2, 1 << 14
MMAP2, SAMPLE, KSYMBOL, HEADER_ATTR = 10, 9, 17, 64


def record(kind, misc, body):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def padded(text):
    return text.encode() + bytes(8 - len(text) % 8)


def sample(time, pid=7, mode=USER, address=0x1100):
    return record(SAMPLE, mode, struct.pack("<QIIQ", address, pid, pid, time))


def mapping(pid, path, misc=USER, time=START):
    return record(MMAP2, misc, struct.pack("<IIQQQIIQQII", pid, pid, 0x1000, 0x1000, 0, 8, 1, 1234,
                                           0, 5, 2) + padded(path) +
                  struct.pack("<IIQ", pid, pid, time))


def import_records(xprof, *records):
    """In the format of a pipe: cpu-clock, with addresses, tasks and times."""
    flags = 1 << 18 | 1 << 23 | 1 << 29  # sample_id_all, mmap2, ksymbol
    attr = struct.pack("<IIQQQQQ", 1, 128, 0, 1_000_000, 7, 0, flags).ljust(128, b"\0")
    (xprof.folder / "perf.data").write_bytes(
        b"PERFILE2" + struct.pack("<Q", 16) + record(HEADER_ATTR, 0, attr + struct.pack("<Q", 1)) +
        b"".join(records))
    xprof.check("import")
    return xprof.report("--sort=comm,layer,image")


def test_a_leaked_flag_does_not_make_a_build_id_of_an_inode(xprof):
    report = import_records(xprof, mapping(7, "/bin/app", USER | HAS_BUILD_ID), sample(START + 1))

    assert report.table.total("samples", image="app") == 1
    assert "01000000d2040000" not in xprof.check("info").stdout


@pytest.mark.parametrize("stale", [2**64 - 2**20, 2**62, 9])
@pytest.mark.parametrize("is_appended", [True, False])
def test_stale_bytes_in_a_kernel_symbol_are_no_time(xprof, stale, is_appended):
    symbol = struct.pack("<QIHH", 0xffffffffc0000000, 64, 1, 0) + padded("bpf_prog_f")
    own = struct.pack("<IIQ", 7, 7, START + 5) if is_appended else b""
    report = import_records(xprof, sample(START),
                            record(KSYMBOL, 0, symbol + own + struct.pack("<QQ", stale, stale)),
                            sample(START + 2 * SECOND))

    assert report.table.samples == 2 and not report.warns("malformed")
    (recording,) = json.loads(xprof.check("info", "--format=json").stdout)["recordings"]
    assert recording["end_ns"] - recording["start_ns"] == 2 * SECOND


def test_an_impossible_time_costs_a_sample_but_no_mapping(xprof):
    stale = 0xffff888012345678
    report = import_records(xprof, sample(START, 8), mapping(7, "/bin/app", time=stale),
                            sample(stale), sample(START + 2 * SECOND))

    assert report.table.samples == 2 and report.table.total("samples", image="app") == 1
    assert report.warns("1 records", "malformed")
    (recording,) = json.loads(xprof.check("info", "--format=json").stdout)["recordings"]
    assert recording["end_ns"] - recording["start_ns"] == 2 * SECOND


def test_tasks_outside_the_namespace_are_neither_idle_nor_one_process(xprof):
    table = import_records(xprof, sample(START, 0, KERNEL, 0xffffffff81000000),
                           mapping(0, "/bin/one"), sample(START + 1, 0), mapping(7, "/bin/app"),
                           sample(START + 2)).table

    assert table.samples == 3 and table.total("samples", image="app") == 1
    assert not table.select(image="one") and not table.select(comm="swapper")


def running_kernel():
    """Its build id, and its symbols' addresses."""
    notes = Path("/sys/kernel/notes").read_bytes()
    start = notes.index(struct.pack("<III", 4, 20, 3) + b"GNU\0") + 16
    lines = (line.split() for line in Path("/proc/kallsyms").read_text().splitlines())
    return notes[start:start + 20], {fields[2]: int(fields[0], 16) for fields in lines}


def kernel_mapping(start, size, build_id):
    return record(MMAP2, KERNEL | HAS_BUILD_ID,
                  struct.pack("<iIQQQI20sII", -1, 0, start, size, start, 20, build_id, 5, 2) +
                  padded("[kernel.kallsyms]_text") + struct.pack("<IIQ", 0, 0, 0))


@needs_root
@pytest.mark.parametrize("is_same_build", [True, False])
def test_a_kernel_that_lay_elsewhere_is_named_only_if_it_is_this_build(xprof, is_same_build):
    build_id, symbols = running_kernel()
    if not symbols["_text"]:
        pytest.skip("the kernel hides its addresses")
    slide = 6 << 20
    import_records(xprof,
                   kernel_mapping(symbols["_text"] + slide, symbols["_etext"] - symbols["_text"],
                                  build_id if is_same_build else bytes(range(20))),
                   sample(START, 7, KERNEL, symbols["vfs_read"] + slide + 8),
                   sample(START + 1, 0, KERNEL, symbols["__cpuidle_text_start"] + slide + 8))
    report = xprof.report()

    if is_same_build:
        assert [(row["symbol"], row["samples"]) for row in report.table.rows] == [("vfs_read", 1)]
    else:
        assert report.table.total("samples", image="vmlinux") == 2
        assert not report.table.symbols() and report.warns("not the one that runs here")
