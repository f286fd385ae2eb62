"""An encoder written from docs/format.md alone, to keep the specification and the reader honest."""

import json
import os
import struct
import subprocess

import pytest
import xxhash
import zstandard

DEFINITIONS, COPY, DATA, END = 1, 2, 3, 4
FINISHED, CONTINUED, INTERRUPTED = 0, 1, 2
XEN, KERNEL, MODULE, USER = range(4)
START_US = 1_767_582_600_000_000  # 2026-01-05 03:10:00 UTC
MS = 1_000_000


def varint(value):
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes(out + bytes([value]))


def zigzag(value):
    return varint(value << 1 ^ value >> 63)


def optional(value):
    return 0 if value is None else value + 1


def fields(*values):
    """Integers as varints; text and bytes with their size."""
    out = b""
    for value in values:
        value = value.encode() if isinstance(value, str) else value
        out += varint(value) if isinstance(value, int) else varint(len(value)) + value
    return out


def record(record_type, body):
    return fields(record_type, body)


def samples(first, rows, tail=b""):
    """Each row is (microseconds after the start, context, stack, weight less the period)."""
    times = [START_US + row[0] for row in rows]
    columns = [
        b"".join(zigzag(time - before) for time, before in zip(times, [0] + times)),
        fields(*(row[1] for row in rows)),
        fields(*(row[2] for row in rows)),
        b"".join(zigzag(row[3]) for row in rows),
    ]
    return record(32, fields(first, len(rows), *map(len, columns)) + b"".join(columns) + tail)


def end(count, ending=FINISHED, tail=b""):
    return record(64, fields((START_US + 10_000_000) * 1000, count, ending) + tail)


def encode(chunks, recording_id=0x5EED, version=1, compatible=0, incompatible=0):
    """The bytes of each (kind, payload) chunk, so that a test can drop or damage one."""
    out, part = [], 1
    for sequence, (kind, raw) in enumerate(chunks):
        stored = zstandard.ZstdCompressor().compress(raw)
        header = struct.pack(
            "<8sHHHHIIIIQI", b"XPROF\r\n\x1a", version, kind, compatible, incompatible,
            recording_id, part, sequence, len(stored), xxhash.xxh3_64_intdigest(stored), len(raw))
        header += struct.pack("<I", xxhash.xxh3_64_intdigest(header) & 0xFFFFFFFF)
        out.append(header + stored)
        part += kind == END
    return out


def definitions(tail=b"", function="chacha_permute", flags=0, guest_kind=1):
    def define(record_type, *values):
        return record(record_type, fields(*values) + tail)

    def image(image_id, layer, domain, name, unnamed=""):
        return define(4, image_id, layer, domain, name, "", b"\x01\x02", 62, 8, 2, 0, unnamed)

    return [
        define(1, "rack4", "6.1.0", "x86_64", "A CPU", "4.17", "xprof record", "0.1.0", 2,
               START_US * 1000),
        define(2, 1, "perf", "cpu-clock", "ns", 1 * MS, 0, 1 | flags),
        define(2, 2, "vcpu", "cpu-clock", "ns", 5 * MS, 0, 3 | flags),
        define(3, 1, 0, 0, "Domain-0", ""),
        define(3, 2, 7, guest_kind, "web", "0f0e0d0c-0000-4000-8000-000000000007"),
        image(1, USER, 1, "app"),
        image(2, KERNEL, 2, "vmlinux", "pass --passive-images"),
        define(5, 1, 1, 0x1000, 0x100, "main"),
        define(5, 2, 1, 0x2000, 0x100, "_ZN3app4workEi"),
        define(5, 3, 2, 0xFFFFFFFF81000000, 0x100, function),
        # Frames: a return into main; app::work; the guest's function; an unnamed one.
        record(6, fields(1, 1 * 2 + 1, 0x10, 2 * 2, 0x20, 3 * 2, 0x30, 0, 2, 0xFFFFFFFF82000000)),
        # Nodes: main; main, work; the guest's function; that, then the unnamed frame.
        record(7, fields(1, 0, 2, 1, 2, 0, 1, 3, 3, 1, 4)),
        define(8, 1, 1, 1, *map(optional, (41, 42, 0, None)), flags, "app"),
        define(8, 2, 2, 2, *map(optional, (None, None, None, 1)), flags, ""),
        define(8, 3, 1, 1, *map(optional, (0, 0, 1, None)), 1 | flags, "swapper"),
        define(9, 1, 2, 0, 0xFFFFFFFF81800000, b"\x01\x02"),
        define(9, 2, 2, 1, 0xFFFFFFFF81000000, bytes(256)),
        define(9, 3, 2, 2, 0xFFFFFFFF81A00000),
        define(10, 1, "a note from the recorder"),
    ]


HOST_SAMPLES = [(1000, 1, 2, 0), (3_000_000, 1, 2, 0), (2000, 1, 1, 0), (2500, 3, 1, 0)]
GUEST_SAMPLES = [(4_000_000, 2, 3, 2 * MS), (5_000_000, 2, 3, -2 * MS), (6_000_000, 2, 4, 0)]
ROWS = [
    (7, "kernel", "vmlinux", "chacha_permute", 2, 10 * MS),
    (7, "kernel", "vmlinux", None, 1, 5 * MS),
    (0, "user", "app", "app::work", 2, 2 * MS),
    (0, "user", "app", "main", 1, 1 * MS),
]


def part(ending=FINISHED, tail=b"", **changes):
    defined = b"".join(definitions(tail, **changes))
    now = (START_US + 10_000_000) * 1000
    accounts = record(33, fields(now, 1, 1, 0, 11, 0) + tail) + record(
        34, fields(now, 2, 1, 15 * MS, 20 * MS, 30 * MS, 1) + tail)
    return [
        (DEFINITIONS, defined),
        (DATA, samples(0, HOST_SAMPLES, tail)),
        (DATA, accounts + samples(4, GUEST_SAMPLES, tail)),
        (COPY, defined),
        (END, end(7, ending, tail)),
    ]


@pytest.fixture
def report(tmp_path):
    def run(chunks, *options):
        (tmp_path / "xprof.data").write_bytes(b"".join(chunks))
        return subprocess.run(
            [os.path.join(os.path.abspath(os.environ["XPROF_BUILD"]), "xprof"), "report", *options],
            cwd=tmp_path, env={**os.environ, "TZ": "UTC"}, capture_output=True, encoding="utf-8",
            timeout=60)

    return run


def rows_of(result):
    assert result.returncode == 0, result.stderr
    (table,) = json.loads(result.stdout)["tables"]
    keys = ("domain", "layer", "image", "symbol", "samples", "weight")
    return [tuple(row[key] for key in keys) for row in table["rows"]]


def doubled(rows):
    return [(*row[:4], 2 * row[4], 2 * row[5]) for row in rows]


def test_every_record_is_read(report):
    result = report(encode(part()), "--format=json")
    document = json.loads(result.stdout)
    table = document["tables"][0]

    assert (rows_of(result), result.stderr) == (ROWS, "")
    assert table.pop("rows")[0] == {
        "domain": 7, "domain_name": "web", "layer": "kernel", "image": "vmlinux",
        "symbol": "chacha_permute", "samples": 2, "weight": 10 * MS, "percent": 55.5556,
        "few_samples": True}
    assert table == {
        "event": "cpu-clock", "unit": "ns", "sources": ["perf", "vcpu"], "samples": 6, "lost": 11,
        "idle_samples": 1, "idle_weight": MS}
    assert document["version"] == 1
    assert [domain["domain"] for domain in document["domains"]] == [0, 7]
    assert document["domains"][1] == {
        "domain": 7, "domain_name": "web", "host": "rack4", "vcpu_times": "traced",
        "uuid": "0f0e0d0c-0000-4000-8000-000000000007",
        "vcpus": [{"vcpu": 1, "running_ns": 15 * MS, "waiting_ns": 20 * MS, "blocked_ns": 30 * MS,
                   "waited_for": [{"cause": "unknown", "ns": 20 * MS}]}]}
    lost, unnamed, note = document["warnings"]
    assert note == "a note from the recorder"
    assert lost.startswith("11 samples lost")
    assert unnamed.endswith("in vmlinux of domain 7 (web): pass --passive-images")


def test_stacks_are_read_and_folded_warns_on_stderr(report):
    result = report(encode(part()), "--format=folded")

    assert result.stdout.splitlines() == [
        "domain0;app;main 1",
        "domain0;app;main;app::work 2",
        "domain7;chacha_permute 10",
        "domain7;chacha_permute;[vmlinux] 5",
    ]
    assert "11 samples lost" in result.stderr


@pytest.mark.parametrize("extra, count", [((0, 0), 2), ((MS, MS), 2), ((0, 4 * MS), 6),
                                          ((0, 5000 * MS), 5002)])
def test_one_stack_is_counted_by_weight_only_if_its_weights_differ(report, extra, count):
    rows = [(1000, 1, 2, more) for more in extra]
    chunks = [(DEFINITIONS, b"".join(definitions())), (DATA, samples(0, rows)), (END, end(2))]

    assert report(encode(chunks), "--format=folded").stdout == (
        f"domain0;app;main;app::work {count}\n")


def test_optional_numbers_are_read(report):
    result = report(encode(part()), "--format=json", "-s", "comm,pid,tid,cpu,vcpu")
    rows = json.loads(result.stdout)["tables"][0]["rows"]

    assert [list(row.values())[:5] for row in rows] == [
        [None, None, None, None, 1], ["app", 41, 42, 0, None]]


def test_times_are_microseconds(report):
    result = report(encode(part()), "--format=json", "--since=2026-01-05T03:10:00.002Z",
                    "--until=2026-01-05T03:10:03Z")

    assert rows_of(result) == [ROWS[3]]


def test_definitions_may_come_in_any_order_and_need_no_copy(report):
    chunks = [chunk for chunk in part() if chunk[0] != COPY]
    chunks[0] = (DEFINITIONS, b"".join(reversed(definitions())))
    result = report(encode(chunks), "--format=json")

    assert (rows_of(result), result.stderr) == (ROWS, "")


def test_ids_start_again_in_each_part(report):
    result = report(encode(part(CONTINUED) + part(function="other")), "--format=json")

    assert result.stderr == ""
    assert rows_of(result) == [
        ROWS[0], (7, "kernel", "vmlinux", "other", 2, 10 * MS), *doubled(ROWS[1:])]


def test_recordings_may_be_concatenated(report):
    result = report(encode(part(), 1) + encode(part(), 2), "--format=json")

    assert (rows_of(result), result.stderr) == (doubled(ROWS), "")


def test_what_later_releases_may_add_is_skipped(report):
    unknown = record(31, b"?") + record(63, b"??") + record(1000, b"")
    chunks = [(kind, unknown + raw) for kind, raw in part(tail=b"\x03new", flags=64, guest_kind=9)]
    chunks.insert(1, (DATA, record(33, fields(START_US * 1000, 1, 1, 99, 5, 0))))
    chunks.insert(1, (DEFINITIONS, record(9, fields(4, 2, 99, 0, b"new evidence"))))
    chunks.insert(1, (99, b"not even records\xff"))
    result = report(encode(chunks, compatible=0x8000), "--format=json")

    assert (rows_of(result), result.stderr) == (ROWS, "")
    assert json.loads(result.stdout)["tables"][0]["lost"] == 11
    assert "a kind that this xprof does not know" in result.stdout


@pytest.mark.parametrize("header", [{"version": 2}, {"incompatible": 1}])
def test_a_newer_format_is_refused(report, header):
    result = report(encode(part(), **header))

    assert (result.returncode, result.stdout) == (1, "")
    assert "needs a newer xprof" in result.stderr


def test_the_copy_stands_in_for_lost_definitions(report):
    chunks = encode(part())
    chunks[0] = bytes(len(chunks[0]))
    result = report(chunks, "--format=json")

    assert rows_of(result) == ROWS
    assert "damaged in 1 place" in result.stderr


def test_a_lost_data_chunk_costs_only_its_samples(report):
    chunks = encode(part())
    chunks[1] = chunks[1][:-5]
    result = report(chunks, "--format=json")

    assert rows_of(result) == ROWS[:2]
    assert "4 samples known to be lost" in result.stderr
    assert json.loads(result.stdout)["warnings"][0] in result.stderr


def test_a_repeated_chunk_counts_once(report):
    chunks = encode(part())

    assert rows_of(report(chunks[:2] + chunks[1:], "--format=json")) == ROWS


def test_samples_with_undefined_ids_are_dropped(report):
    chunks = part()
    chunks[3:] = [(DATA, samples(7, [(0, 9, 1, 0), (0, 1, 9, 0), (0, 1, 0, 0)])), (END, end(10))]
    result = report(encode(chunks), "--format=json")

    assert rows_of(result) == ROWS
    assert "3 samples known to be lost" in result.stderr


@pytest.mark.parametrize("chunks", [part()[:3], part(CONTINUED), part(INTERRUPTED), part(99)],
                         ids=["no end", "continued", "interrupted", "unknown ending"])
def test_an_unfinished_recording_is_read_with_a_warning(report, chunks):
    result = report(encode(chunks), "--format=json")

    assert rows_of(result) == ROWS
    assert "unfinished" in result.stderr


def test_any_bytes_in_a_name_leave_the_json_valid(report):
    name = bytes(range(1, 128)) + "é\u009b\u2028".encode() + b"\xff\xc0\xaf\xed\xa0\x80\xe2"
    result = report(encode(part(function=name)), "--format=json")

    assert rows_of(result)[0][3] == name[:-7].decode() + "\ufffd" * 7
    assert result.stdout.replace("\n", "").isprintable()


@pytest.mark.parametrize("cut_samples", [1, 50])
def test_many_stacks_of_few_frames_keep_their_sums_and_cuts(report, cut_samples):
    """Nodes 5 to 24 are main calling itself, under the guest's function."""
    deep = record(7, fields(5, 3, 20, *[1] * 20))
    cut_context = record(8, fields(4, 1, 1, *map(optional, (41, 42, 0, None)), 2, "app"))
    rows = [(0, 1, node, node) for node in range(5, 25)] + [(0, 4, 24, 0)] * cut_samples
    result = report(encode([(DEFINITIONS, b"".join(definitions()) + deep + cut_context),
                            (DATA, samples(0, rows)), (END, end(len(rows)))]), "--format=json")

    assert rows_of(result) == [
        (0, "user", "app", "main", len(rows), len(rows) * MS + sum(range(5, 25)))]
    assert f"{cut_samples} of {len(rows)} stacks cut short in vmlinux" in result.stdout
