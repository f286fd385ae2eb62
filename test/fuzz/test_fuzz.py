"""Runs each fuzzer from its seeds: briefly and repeatably, or for XPROF_FUZZ_SECONDS."""

import os
import struct
import subprocess
from pathlib import Path

import pytest
import zstandard

HERE = Path(__file__).resolve().parent
NAMES = sorted(path.stem for path in HERE.glob("fuzz_*.c"))


def recording_seeds(programs, folder):
    whole = (HERE.parent / "recordings/version-1.data").read_bytes()
    unframed = b""
    for chunk in whole.split(b"XPROF\r\n\x1a")[1:]:
        payload = zstandard.decompress(chunk[40:], 1 << 24)[:65535]
        unframed += struct.pack("<BH", chunk[2], len(payload)) + payload
    archived_file = b"\5\x08\0" b"A\6\1\0\1a\3\0" b"\6\6\0" b"B\4\3abc"
    return [whole, unframed, archived_file]


def perf_data_seeds(programs, folder):
    seeds = []
    for options in (["-g"], ["-z"], ["--call-graph=dwarf,256"], ["-g", "-o", "-"]):
        piped = subprocess.run(["perf", "record", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-o",
                                "perf.data", *options, programs.build("split", "-static"), "0.01"],
                               cwd=folder, check=True, capture_output=True).stdout
        seeds.append(piped or (folder / "perf.data").read_bytes())
    return seeds


def unwind_seeds(programs, folder):
    small = ("-g0", "-s", "-Wl,-z,noseparate-code")
    return [programs.build("stacks", *small, *flags).read_bytes() for flags in ((), ("-m32",))]


def go_seeds(programs):
    small = ("-g0", "-s", "-no-pie", "-Wl,-z,noseparate-code")
    return [programs.build("go_table", *small, f"-DGO={release}").read_bytes()
            for release in (2, 16, 18, 26)]


def sparse_seeds(programs, folder):
    library = programs.build("plugin", "-g0", "-shared", "-fPIC", "-Wl,-z,noseparate-code")
    return [*go_seeds(programs), *unwind_seeds(programs, folder), library.read_bytes()]


def line_seeds(programs, folder):
    """One file is both the program and its package of split DWARF."""
    program = programs.build("split", "-O2", "-gdwarf-4", "-gsplit-dwarf", "-Wl,-z,noseparate-code")
    subprocess.run(["dwp", "-e", program, "-o", "package"], cwd=folder, check=True)
    names = [f".debug_{name}" for name in ("cu_index", "info.dwo", "abbrev.dwo", "str.dwo",
                                           "str_offsets.dwo")]
    subprocess.run(["objcopy", *(f"--dump-section={name}={name}" for name in names), "package"],
                   cwd=folder, check=True)
    subprocess.run(["objcopy", *(f"--add-section={name}={name}" for name in names), program,
                    "both"], cwd=folder, check=True)
    return [*go_seeds(programs), (folder / "both").read_bytes()]


def guest_file_seeds(programs, folder):
    files = [*unwind_seeds(programs, folder), b"7f0000000000 100 first\n7f0000000100 80 next\n"]
    return [bytes([maple, 1]) + struct.pack("<HBQ", 0x1ff, 0, 0) + file
            for file in files for maple in (0, 1)]


def jit_seeds(programs, folder):
    subprocess.run([programs.build("jit"), "bridge=odd", "dump=stub", "move"], cwd=folder,
                   check=True, capture_output=True)
    return [next(folder.glob("jit-*.dump")).read_bytes(), b"1000 b py::f\n0x2000 40 a name\r\n"]


SEEDS = {
    "fuzz_recording": recording_seeds,
    "fuzz_perf_data": perf_data_seeds,
    "fuzz_unwind": unwind_seeds,
    "fuzz_sparse_elf": sparse_seeds,
    "fuzz_lines": line_seeds,
    "fuzz_guest_files": guest_file_seeds,
    "fuzz_jit_files": jit_seeds,
    "fuzz_values": lambda *_: [b"1h30m", b"1.5 GiB", b"0,2-5", b"web:a,2:b",
                               b"2026-01-05T03:10:00+01:00", b"-15m", b"03:10"],
    "fuzz_events": lambda *_: [b"cycles:upp,LLC-loads,default,r01c2:kD", b"sched:sched_*:k",
                               b"cpu/event=0x3c,umask=1,inv,period=9,name=a/u,cycles/freq=5/",
                               b"skl::UOPS_ISSUED.ANY:c=1:i=1:u", b"LLC_MISSES:6000:0x41:1:1",
                               b"BR_INST_RETIRED:500:0x21:0", b"L2_RQSTS:9:miss", b"cpu/cycles/"],
    "fuzz_symbol_lines": lambda *_: [b"1000 T _stext\n1010 t a\r\n1010 W b\n2000 T _etext\n"
                                     b"3000 t c\t[module]\n"],
}


@pytest.mark.parametrize("name", NAMES)
def test_no_input_crashes_or_hangs(name, programs, tmp_path):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for index, seed in enumerate(SEEDS.get(name, lambda *_: [])(programs, tmp_path)):
        (corpus / str(index)).write_bytes(seed)
    seconds = os.environ.get("XPROF_FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", "-runs=1500"]

    # libelf 0.188 itself drops a block when a malformed section is read as strings and as data.
    (tmp_path / "leaks").write_text("leak:libelf.so\n")

    result = subprocess.run([Path(os.environ["XPROF_BUILD"]).resolve() / "test/fuzz" / name, corpus,
                             "-timeout=60", "-rss_limit_mb=4096", *length],
                            cwd=tmp_path, capture_output=True, text=True, errors="replace",
                            env={"LSAN_OPTIONS": "suppressions=leaks:print_suppressions=0"})

    assert result.returncode == 0 and "Done " in result.stderr, result.stderr[-4000:]
    print(name, result.stderr.splitlines()[-1])
