"""No command destroys a file that it was not asked to, or reports success for one that is gone."""

import gzip
import lzma
import os
import resource
import shutil
import stat
import subprocess

import pytest

from support.programs import SOURCES
from support.xprof import assert_one_line, needs_root

CLOCK = ("-e", "cpu-clock:u")
FAULTS = ("-e", "page-faults:u", "-c", 1)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def faults_in(xprof, path):
    return xprof.report("-i", path).table.total("samples", symbol="touch_pages")


@pytest.mark.parametrize("harm", ["rm out/x", "rm -r out", "mv out/x moved", "mv out moved",
                                  "rm -r out; mkdir out"])
@pytest.mark.parametrize("how", [(), ("--rotate", "1h")])
def test_an_output_that_goes_during_the_run_is_restored(xprof, programs, harm, how):
    (xprof.folder / "out").mkdir()
    faults = programs.build("faults")
    said = xprof.record(*FAULTS, *how, "-o", "out/x", "--", "sh", "-c",
                        f"{faults} 300; until [ -n \"$(find out -type f)\" ]; do sleep 0.01; done; "
                        f"{harm.replace('rm out/x', 'rm out/x/*') if how else harm}; {faults} 200")

    assert "was removed" in said.stderr and faults_in(xprof, "out/x") == 500


def test_an_output_that_is_replaced_is_kept_beside_the_newcomer(xprof, programs):
    result = xprof.run("record", *FAULTS, "-o", "x", "--", "sh", "-c",
                       f"until rm x; do :; done 2>/dev/null; echo mine > x; "
                       f"{programs.build('faults')} 200")

    assert_one_line(result, 125, "x was replaced", "x.1")
    assert (xprof.folder / "x").read_text() == "mine\n" and faults_in(xprof, "x.1") == 200


def test_an_output_that_is_written_over_is_a_failure(xprof):
    result = xprof.run("record", *CLOCK, "--", "sh", "-c",
                       "until [ -s xprof.data ]; do sleep 0.02; done; : > xprof.data")

    assert_one_line(result, 125, "written over")


@pytest.mark.parametrize("removal", ["mv log moved", "rm log/xprof-000001-*"])
def test_finished_segments_that_have_gone_are_a_failure(xprof, removal):
    result = xprof.run("record", *CLOCK, "--rotate", "100ms", "-o", "log", "--", "sh", "-c",
                       f"until [ -e log/xprof-000002-* ]; do sleep 0.02; done; {removal}")

    assert result.status == 125 and "of this run's segments" in result.stderr
    assert "wrote" not in result.stderr


@needs_root
def test_root_finishes_its_output_in_another_users_folder(xprof):
    os.chown(xprof.folder, 65534, 65534)
    for _ in range(3):
        xprof.record(*CLOCK, "--", "true")
    xprof.record(*CLOCK, "--", "sh", "-c", "until [ -s xprof.data ]; do sleep 0.02; done; "
                 "rm xprof.data")

    assert sorted(contents(xprof.folder)) == ["xprof.data", "xprof.data.old"]


def test_a_file_that_is_being_recorded_is_left_alone(xprof):
    job = xprof.start_recording(*CLOCK, "--", "sh", "-c", "read line", stdin=subprocess.PIPE)

    assert_one_line(xprof.run("record", *CLOCK, "--", "touch", "ran"), 125, "another xprof")
    job.communicate("\n", timeout=60)
    assert job.returncode == 0 and list(contents(xprof.folder)) == ["xprof.data"]


def test_failed_runs_push_no_good_recording_out_and_do_not_pile_up(xprof):
    good = []
    for _ in range(2):
        xprof.record(*CLOCK, "--", "true")
        good.append((xprof.folder / "xprof.data").read_bytes())
    for _ in range(2):
        assert "xprof.data.old." in xprof.run("record", *CLOCK, "--", "false").stderr
    assert set(good) <= set(contents(xprof.folder).values())

    if os.listxattr(xprof.folder / "xprof.data"):
        for _ in range(3):
            xprof.run("record", "-e", "page-faults:u", "-c", 10**9, "--", "false")
        assert len(contents(xprof.folder)) <= 6
        assert set(good) <= set(contents(xprof.folder).values())


def test_an_old_file_that_is_no_recording_is_never_deleted(xprof):
    (xprof.folder / "xprof.data.old").write_text("precious")
    for _ in range(3):
        xprof.record(*CLOCK, "--", "true")

    assert b"precious" in contents(xprof.folder).values() and len(contents(xprof.folder)) == 3


def test_failed_runs_of_operf_push_no_session_out(xprof):
    xprof.check("operf", *CLOCK, "true")
    (good,) = contents(xprof.folder / "oprofile_data/samples/current").values()
    for _ in range(3):
        assert xprof.run("operf", *CLOCK, "false").status == 1

    assert good in [file.read_bytes() for file in xprof.folder.glob("oprofile_data/samples/*/*")]


@pytest.fixture
def recorded(xprof, programs):
    xprof.record(*FAULTS, "--", programs.build("faults"), 100)
    return xprof


@pytest.mark.parametrize("command", [
    "report", "annotate touch_pages", "diff xprof.data xprof.data", "archive",
    "opreport archive:xprof.data", "import /bin/sh", "record -e cpu-clock:u --duration 1ms -p 1"])
def test_no_command_writes_over_a_recording_or_a_binary(recorded, command):
    folder = recorded.folder
    recorded.check("archive", "--image=faults", "-o", "packed")
    shutil.copy("/bin/true", folder / "program")
    shutil.copy(folder / "xprof.data", folder / "other")
    (folder / "perf.data").write_bytes(b"PERFILE2" + bytes(96))
    (folder / "script").write_text("#!/bin/sh\n")
    (folder / "script").chmod(0o755)
    (folder / "link").symlink_to("other")
    os.link(folder / "program", folder / "twin")
    victims = ["packed", "program", "perf.data", "script", "link", "twin"]
    before = contents(folder)

    for victim in victims + ([] if command.startswith(("import", "record")) else ["other"]):
        result = recorded.run(*command.split(), "-o", victim)
        assert result.status and victim in result.stderr and "-o" in result.stderr
    assert contents(folder) == before


@pytest.mark.parametrize("command", ["report", "report --format=pprof", "stat -e page-faults:u"])
def test_no_report_writes_over_a_compressed_recording_or_binary(recorded, command):
    folder = recorded.folder
    (folder / "x.gz").write_bytes(gzip.compress((folder / "xprof.data").read_bytes()))
    (folder / "perf.gz").write_bytes(gzip.compress(b"PERFILE2" + bytes(3 << 20)))
    (folder / "module.ko.xz").write_bytes(lzma.compress(b"\x7fELF" + bytes(60)))
    before = contents(folder)
    what = ["true"] if command.startswith("stat") else []

    for victim in ("x.gz", "perf.gz", "module.ko.xz"):
        assert_one_line(recorded.run(*command.split(), "-o", victim, *what), 1, victim, "-o")
    assert contents(folder) == before
    recorded.check("report", "--format=pprof", "-o", "cpu.pb.gz")
    recorded.check(*command.split(), "-o", "cpu.pb.gz", *what)


def test_annotate_does_not_write_over_the_source_that_it_shows(xprof):
    source = shutil.copy(SOURCES / "faults.c", xprof.folder)
    subprocess.run(["gcc", "-g", "-D_GNU_SOURCE", "-o", "faults", source], cwd=xprof.folder,
                   check=True)
    xprof.record(*FAULTS, "--", "./faults", 100)

    assert_one_line(xprof.run("annotate", "touch_pages", "-o", "faults.c"), 1, "an input")
    assert (xprof.folder / "faults.c").read_text() == (SOURCES / "faults.c").read_text()


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_failed_write_leaves_the_earlier_report(recorded, is_linked):
    (recorded.folder / "page").write_text("earlier")
    if is_linked:
        os.link(recorded.folder / "page", recorded.folder / "twin")
    before = contents(recorded.folder)

    result = recorded.run("report", "--format=html", "-o", "page", preexec_fn=lambda:
                          resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))

    assert_one_line(result, 1, "page", "too large")
    assert contents(recorded.folder) == before


def test_a_report_keeps_links_and_modes_and_goes_into_pipes(recorded):
    folder, text = recorded.folder, recorded.check("report").stdout
    for name in "real", "linked", "log":
        (folder / name).write_text("earlier\n" * 9999)
    (folder / "real").chmod(0o640)
    (folder / "link").symlink_to("real")
    (folder / "dangling").symlink_to("new")
    os.link(folder / "linked", folder / "twin")
    os.mkfifo(folder / "fifo")
    reader = recorded.spawn("cat", "fifo", stdout=subprocess.PIPE)

    for name in "link", "dangling", "linked", "fifo":
        recorded.check("report", "-o", name)
    subprocess.run(f"{recorded.path} report -o /dev/stdout >> log", shell=True, cwd=folder)

    assert [(folder / name).read_text() for name in ("real", "new", "twin")] == [text] * 3
    assert reader.communicate(timeout=60)[0] == text
    assert (folder / "link").is_symlink()
    assert stat.S_IMODE((folder / "real").stat().st_mode) == 0o640
    assert (folder / "log").read_text() == "earlier\n" * 9999 + text
