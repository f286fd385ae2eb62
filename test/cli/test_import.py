"""xprof import, against perf's own answers and against real files from other machines."""

import json
import os
import random
import re
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from made_up import build_id, run
from support.perf import perf, perf_counts, perf_record
from support.xprof import assert_one_line, needs_root

SAMPLES = Path(__file__).resolve().parents[2].parent / "shared/perf-data"
COUNTS = {"callgraph-3.8.data": 1768, "lost_samples-4.4.data": 191, "i686-3.4.data": 703,
          "piped.target-3.4.data": 1414, "hybrid_topology.data": 7, "remmap-3.2.data": 198,
          "sleep.data": 7, "sleep.compressed2.data": 7}
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="../shared/perf-data is absent")
BARE = "-fomit-frame-pointer"


def xprof_counts(xprof, key):
    counts = Counter()
    for table in xprof.report("--sort", key).tables.values():
        for row in table.rows:
            counts[row[key]] += row["samples"]
    return counts


@needs_samples
@pytest.mark.parametrize("name", COUNTS)
def test_a_foreign_file_has_its_count_and_none_of_our_names(xprof, name):
    xprof.check("import", SAMPLES / name)

    assert xprof_counts(xprof, "symbol") == {None: COUNTS[name]}
    assert not xprof.report().warns("damaged")


@needs_samples
@pytest.mark.parametrize("name", ["callgraph-3.8.data", "i686-3.4.data", "remmap-3.2.data",
                                  "piped.target-3.4.data"])
def test_a_foreign_files_images_are_perfs(xprof, name):
    xprof.check("import", SAMPLES / name)

    theirs = perf_counts(xprof, "dso", "-f", "-i", SAMPLES / name)
    theirs["vmlinux"] = theirs.pop("[kernel.kallsyms]", 0)
    ours = Counter()
    for image, count in xprof_counts(xprof, "image").items():
        ours[Path(image).name.strip("[]")] += count
    assert ours == +Counter({image.strip("[]"): count for image, count in theirs.items()})


@needs_samples
def test_losses_and_hybrid_events_are_kept_apart(xprof):
    xprof.check("import", SAMPLES / "lost_samples-4.4.data")
    assert sum(table.lost for table in xprof.report().tables.values()) == 2

    xprof.check("import", SAMPLES / "hybrid_topology.data")
    assert len(xprof.report().tables) == 2
    assert xprof.check("script").stdout.count(" cycles:ppp:\n") == COUNTS["hybrid_topology.data"]


def without_aliases(counts):
    """A function with several names goes by one of them: the two tools may prefer others."""
    listings = [Path("/proc/kallsyms").read_text()]
    for width in "-m64", "-m32":
        libc = run("gcc", width, "-print-file-name=libc.so.6").strip()
        debug = Path("/usr/lib/debug/.build-id", build_id(libc)[:2], f"{build_id(libc)[2:]}.debug")
        listings.append(run("nm", debug) if debug.exists() else run("nm", "-D", libc))
    first, leads_to = {}, {}

    def canonical(name):
        return canonical(leads_to[name]) if name in leads_to else name

    for index, listing in enumerate(listings):
        for address, name in re.findall(r"^(\w+) [tTwWi] ([^@\s]+)", listing, re.M):
            own, other = canonical(name), canonical(first.setdefault((index, address), name))
            if own != other:
                leads_to[own] = other
    merged = Counter()
    for name, count in counts.items():
        merged[canonical(name and name.split(" | ")[0])] += count
    return merged


@needs_root
@pytest.mark.parametrize("options", [(), ("-z",), ("-g", "--buildid-mmap", "-k", "mono")])
def test_every_function_that_perf_names_has_perfs_count(xprof, programs, options):
    perf_record(xprof, *options, "--", "sh", "-c",
                f"{programs.build('split')} 0.2; {programs.build('split', '-m32')} 0.1; "
                f"{programs.build('family')} 0.1; dd if=/dev/urandom of=/dev/null bs=64k count=500")
    xprof.check("import")

    theirs = without_aliases(perf_counts(xprof, "symbol"))
    ours = without_aliases(xprof_counts(xprof, "symbol"))
    named = {name: count for name, count in theirs.items() if not name.startswith("0x")}
    assert {"spin_60", "in_child"} <= set(named) and any("chacha" in name for name in named)
    assert sum(ours.values()) == sum(theirs.values())

    # perf stretches _init over stubs, and names this machine's vDSO even without a build id.
    excused = r"@plt$|^_init$" + (r"|^__vdso_|^__kernel_" if options else "")
    differing = {name for name in named if ours[name] != named[name]}
    assert not {name for name in differing if not re.search(excused, name)}


@pytest.mark.parametrize("flags", [(BARE,), (BARE, "-m32")], ids=["64-bit", "32-bit"])
def test_dwarf_stacks_are_unwound(xprof, programs, flags):
    perf_record(xprof, "--call-graph=dwarf,16384", "--", programs.build("stacks", *flags), "deep5",
                0.1)
    xprof.check("import", "perf.data", "-o", "imported")

    (stack,) = (stack for stack in xprof.folded("-i", "imported") if stack[-1] == "leaf")
    assert stack[1] == "_start"
    assert [frame for frame in stack if frame != "spin_for"][-8:] == [
        "main", *["descend"] * 5, "spin", "leaf"]


@needs_root
def test_samples_keep_their_order_and_kernel_frames(xprof, programs):
    """There are many rounds of them, and many batches for the resolver."""
    perf(xprof, "record", "-N", "--no-bpf-event", "-e", "page-faults", "-c", 1, "-g", "-m", "64M",
         "-o", "perf.data", "--", "sh", "-c",
         f"for i in $(seq 30); do {programs.build('faults')} 5000; "
         "dd if=/dev/zero of=/dev/null bs=1M count=1; done")
    xprof.check("import")

    def outline(script, task):
        samples = [sample for sample in script.split("\n\n") if sample.strip()]
        return [(re.search(task, sample)[1], len(re.findall(r"kernel\.kallsyms|vmlinux", sample)))
                for sample in samples]

    theirs = outline(perf(xprof, "script", "--no-inline", "-F", "tid,ip,dso", text=True), r"(\d+)")
    assert len(theirs) > 100000 and sum(depth > 1 for _, depth in theirs) > 1000
    assert outline(xprof.check("report", "--format=script").stdout, r"/(\d+) ") == theirs


@pytest.mark.parametrize("options", [(), ("-z",)])
def test_a_pipe(xprof, programs, options):
    piped = perf_record(xprof, *options, "-o", "-", "--", programs.build("split"), 0.2)
    subprocess.run([xprof.path, "import", "-"], cwd=xprof.folder, input=piped, check=True)

    assert xprof.report().table.rows[0]["symbol"] == "spin_60"


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_program_rebuilt_since_gives_no_names(xprof, programs, build_id):
    flags = ("-no-pie", f"-Wl,--build-id={build_id}")
    shutil.copy(programs.build("split", *flags), xprof.folder / "w")
    perf_record(xprof, "--", "./w", 0.2)
    xprof.check("import")
    assert "spin_60" in xprof.report().table.symbols(image="w")

    shutil.copy(programs.build("family", *flags), xprof.folder / "w")
    xprof.check("import")
    table = xprof.report().table
    assert table.total(image="w") and not table.symbols(image="w")


def test_each_event_of_a_group_has_perfs_counts_and_weights(xprof):
    perf(xprof, "record", "-N", "--no-bpf-event", "-e", "{cpu-clock,page-faults}:uS", "-o",
         "perf.data", "--", "/usr/bin/python3", "-c", "[[0] * 9999 for _ in range(300)]")
    xprof.check("import")

    theirs = perf(xprof, "script", "-F", "event,period", "-i", "perf.data", text=True)
    tables = xprof.report().tables
    for event in "cpu-clock", "page-faults":
        periods = [int(period) for period in re.findall(rf"(\d+) +{event}", theirs)]
        table = tables[f"{event}:u"]
        assert periods and (table.samples, table.total()) == (len(periods), sum(periods))


@pytest.mark.parametrize("options, is_foreign, is_estimate",
                         [((), False, False), (("-k", "mono"), True, False), ((), True, True)])
def test_times_of_day_are_true_or_called_estimates(xprof, programs, options, is_foreign,
                                                   is_estimate):
    program, data = programs.build("split"), xprof.folder / "perf.data"
    before = time.time_ns()
    perf_record(xprof, *options, "--", program, 0.05)
    after = time.time_ns()
    if is_foreign:
        release = os.uname().release.encode()
        data.write_bytes(data.read_bytes().replace(release, b"0" + release[1:]))
    elif run("stat", "-c", "%W", data).strip() == "0":
        pytest.skip("this file system does not keep when a file was made")
    os.utime(data, (1_500_000_000,) * 2)
    xprof.check("import")

    (recording,) = json.loads(xprof.check("info", "--format=json").stdout)["recordings"]
    assert xprof.report().warns("estimates") == recording["start_is_estimated"] == is_estimate
    assert (before < recording["start_ns"] < after) != is_estimate


def test_a_cut_file_is_read_as_far_as_it_goes(xprof, programs):
    piped = perf_record(xprof, "-o", "-", "--", programs.build("split"), 0.3)
    (xprof.folder / "perf.data").write_bytes(piped[:-5003])

    assert "cut short" in xprof.check("import").stderr
    report = xprof.report()
    assert report.table.samples > 100 and report.warns("cut short")


@needs_samples
def test_damaged_files_never_crash(xprof):
    chance = random.Random(1)
    for name in COUNTS:
        for _ in range(12):
            damaged = bytearray((SAMPLES / name).read_bytes())
            for _ in range(chance.choice([1, 4, 40])):
                place = chance.randrange(chance.choice([400, len(damaged)]))
                damaged[place] = chance.randrange(256)
            (xprof.folder / "perf.data").write_bytes(damaged)

            result = xprof.run("import")
            assert result.status in (0, 1) and "Sanitizer" not in result.stderr
            assert "runtime error" not in result.stderr
            if result.status == 0:
                xprof.check("info", "--verify")


@pytest.mark.parametrize("content, phrase", [(b"", "not a perf.data"),
                                             (b"XPROF\r\n\x1a" + bytes(40), "xprof report"),
                                             (b"2ELIFREP" + bytes(96), "big-endian"),
                                             (b"PERFILE2h" + bytes(20), "cut short")])
def test_bad_input_gets_one_line_and_destroys_nothing(xprof, content, phrase):
    (xprof.folder / "perf.data").write_bytes(content)
    (xprof.folder / "xprof.data").write_text("precious")

    assert_one_line(xprof.run("import"), 1, "perf.data: ", phrase)
    assert_one_line(xprof.run("import", "-o", "perf.data"), 1, "is an input")
    assert_one_line(xprof.run("import", "missing"), 1, "missing", "No such file")
    assert (xprof.folder / "xprof.data").read_text() == "precious"
