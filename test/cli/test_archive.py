"""What an archive's filters remove leaves no trace in it, and the rest is as it was."""

import datetime
import json
import shutil

import pytest
import zstandard

from test_annotate import chunks
from test_format import DATA, DEFINITIONS, END, MS, START_US, encode, end, fields, record, samples

FAULTS = ("-e", "page-faults:u", "-c", 1)


def inside(path):
    return b"".join(zstandard.decompress(stored) for _, _, stored in chunks(path.read_bytes()))


def write_host(folder, damaged=False):
    """Two guests that share nothing: event, task, CPU, image, function, note or second."""
    defined = [record(1, fields("rack4", "6.1.0", "x86_64", "", "4.17",
                                "xprof record --passive-domains=all,-absent -- job hunter2", "", 2,
                                START_US * 1000)),
               record(3, fields(1, 0, 0, "Domain-0", "")),
               record(10, fields(3, "the clock was stepped")),
               record(10, fields(4, "absent was not found"))]
    data = []
    for n, name in enumerate(("public", "tenant"), 1):
        defined += [record(2, fields(n, "vcpu", f"{name}-event", "ns", MS, 0, 3)),
                    record(3, fields(n + 1, n, 1, f"{name}-guest", f"{name}-uuid")),
                    record(4, fields(n, 3, n + 1, f"{name}-image", f"/{name}", b"", 0, 8, 1, 0,
                                     "")),
                    record(5, fields(n, n, 16, 16, f"{name}_function")),
                    record(6, fields(n, 2 * n, 4)), record(7, fields(n, 0, 1, n)),
                    record(8, fields(n, n, n + 1, 10 * n + 1, 10 * n + 2, n + 1, 1, 0, name)),
                    record(10, fields(n, f"{name}-guest has rebooted"))]
        at = (START_US + (n - 1) * 10**6) * 1000
        data.append((DATA, samples(5 * (n - 1), [((n - 1) * 10**6 + i, n, n, 0) for i in range(5)],
                                   b"")
                     + record(33, fields(at, n, n + 1, 0, 7 * n, 0))
                     + record(34, fields(at + 1000 * MS, n + 1, 0, 600 * MS, 400 * MS, 0, 0))))
    encoded = encode([(DEFINITIONS, b"".join(defined)), *data, (END, end(10))])
    if damaged:
        encoded[2] = encoded[2][:-1] + bytes([encoded[2][-1] ^ 1])
    (folder / "xprof.data").write_bytes(b"".join(encoded))


def moment(ms):
    time = datetime.datetime.fromtimestamp(START_US / 1e6 + ms / 1000, datetime.timezone.utc)
    return time.isoformat()


@pytest.mark.parametrize("choice", [
    "--domain=public-guest", "--comm=public", "--pid=10", "--tid=11", "--cpu=1",
    "--image=public-image", "--symbol=public_*", f"--until={moment(1000)}"])
def test_each_filter_removes_what_it_rejects(xprof, choice):
    write_host(xprof.folder)
    xprof.check("archive", choice)

    held, report = inside(xprof.folder / "xprof.archive"), xprof.report("-i", "xprof.archive")
    assert b"tenant" not in held.replace(b"tenant-event", b"") and b"hunter2" not in held
    assert b"absent" not in held or "until" in choice
    table = report.tables["public-event"]
    assert table.total("samples", symbol="public_function") == 5 and table.lost == 7
    assert report.warns("public-guest has rebooted") and report.warns("clock was stepped")
    assert report.warns("only the samples chosen by", choice.split("=")[0])
    xprof.check("info", "--verify", "xprof.archive")


def test_an_event_is_removed(xprof):
    write_host(xprof.folder)
    xprof.check("archive", "--event=public-event")

    held = inside(xprof.folder / "xprof.archive")
    assert b"public_function" in held
    assert not any(name in held for name in (b"tenant-event", b"tenant_function", b"tenant-image"))


def test_without_a_filter_only_the_arguments_go(xprof):
    write_host(xprof.folder)
    xprof.check("archive")

    assert b"hunter2" not in inside(xprof.folder / "xprof.archive")
    assert xprof.report("-i", "xprof.archive").json == xprof.report().json


def test_vcpu_times_are_cut_with_the_window(xprof):
    write_host(xprof.folder)
    xprof.check("archive", f"--until={moment(250)}")

    (guest,) = [domain for domain in xprof.report("-i", "xprof.archive").json["domains"]
                if domain["vcpus"]]
    (vcpu,) = guest["vcpus"]
    assert (vcpu["running_ns"], vcpu["waiting_ns"]) == (150 * MS, 100 * MS)


def test_damage_is_not_laundered(xprof):
    write_host(xprof.folder, damaged=True)
    xprof.check("archive", "--comm=public")

    result = xprof.run("info", "--verify", "--format=json", "xprof.archive")
    assert result.status == 1 and json.loads(result.stdout)["state"] == "damaged"
    assert xprof.report("-i", "xprof.archive").warns("damaged", "5 samples")


@pytest.mark.parametrize("command, path", [
    ("archive -i whole --comm=public", "xprof.archive"),
    ("oparchive archive:whole -o . image:public", "current.archive"),
    ("oparchive archive:whole -o . image-exclude:tenant,sh,dash", "current.archive")])
def test_another_programs_files_stay_behind(xprof, programs, command, path):
    shutil.copy(programs.build("faults"), xprof.folder / "public")
    shutil.copy(programs.build("threads"), xprof.folder / "tenant")
    xprof.record(*FAULTS, "--", "sh", "-c", "echo | ./tenant; ./public 200")
    xprof.check("archive", "-o", "whole")
    tenant = (xprof.folder / "tenant").read_bytes()
    assert tenant in inside(xprof.folder / "whole")
    (xprof.folder / "public").unlink()

    xprof.check(*command.split())

    held = inside(xprof.folder / path)
    assert b"tenant" not in held and b"programs/threads.c" not in held
    assert xprof.report("-i", path).table.total("samples", symbol="touch_pages") == 200
    assert "faults.c" in xprof.check("annotate", "-i", path, "touch_pages").stdout


def test_oparchive_does_not_replace_what_it_reads(xprof):
    write_host(xprof.folder)
    xprof.check("oparchive", "archive:xprof.data", "-o", "out")

    assert "is an input" in xprof.run("oparchive", "archive:out", "-o", "out", "cpu:1").stderr
