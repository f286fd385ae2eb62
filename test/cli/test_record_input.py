"""xprof record's statuses, its treatment of the command and of files, and bad input."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from support.xprof import assert_one_line

CLOCK = ("-e", "cpu-clock:u")


@pytest.mark.parametrize("arguments, phrase", [
    ([], "nothing to record"),
    (["--bogus", "true"], "unknown option --bogus"),
    (["-o"], "-o needs a value"),
    (["-e", "cylces", "true"], "unknown event 'cylces'"),
    (["-e", "cycles:z", "true"], "modifier"),
    (["-e", "cs,context-switches", "true"], "twice"),
    (["-F", "0", "true"], "-F: '0'"),
    (["-F", "fast", "true"], "-F: 'fast'"),
    ([*CLOCK, "-F", "900000000", "true"], "perf_event_max_sample_rate"),
    ([*CLOCK, "-c", "100", "true"], "-c 10000 or more"),
    (["-F", "10", "-c", "10", "true"], "give one"),
    (["--duration", "soon", "true"], "not a length of time"),
    (["--duration", "0", "true"], "no time"),
    ([*CLOCK, "-p", "4194304"], "no process or thread 4194304"),
    (["-a", "-p", "1"], "one or the other"),
    ([*CLOCK, "-p", str(os.getpid()), "-C", "60000"], "CPU 60000 is not online"),
    (["--call-graph=lbr", "true"], "--call-graph: 'lbr'"),
    (["--passive-images=a", "true"], "add --passive-domains"),
    (["--passive-domains=1,,2", "true"], "empty item"),
    (["--passive-domains=1", "--xen-source=magic", "true"], "--xen-source: 'magic'"),
    (["--passive-domains=1", "--guest-memory=maybe", "true"], "on or off"),
    (["--vmlinux=missing", "true"], "missing: cannot open"),
    (["--vmlinux=xprof.data", "-o", "other", "true"], "not an ELF file"),
    (["--vmlinux=xprof.data", "true"], "is an input"),
    (["-o", "no/such/folder", "true"], "cannot create no/such/folder"),
    (["-o", ".", "true"], "not a file"),
])
def test_bad_input_gets_one_line_and_destroys_nothing(xprof, arguments, phrase):
    (xprof.folder / "xprof.data").write_text("precious")

    assert_one_line(xprof.run("record", *arguments), 125, phrase)
    assert {file.name: file.read_text() for file in xprof.folder.iterdir()} == {
        "xprof.data": "precious"}


@pytest.mark.skipif(Path("/proc/xen/privcmd").exists(), reason="this machine runs on Xen")
def test_guests_need_a_dom0(xprof):
    result = xprof.run("record", "--passive-domains=1", "--", "touch", "ran")

    assert_one_line(result, 125)
    assert "not a Xen dom0" in result.stderr or "built without Xen" in result.stderr
    assert not list(xprof.folder.iterdir())


@pytest.mark.parametrize("command, status", [("missing", 127), ("./xprof.data", 126)])
def test_a_command_that_cannot_run(xprof, command, status):
    (xprof.folder / "xprof.data").write_text("precious")

    assert_one_line(xprof.run("record", *CLOCK, "--", command), status, f"cannot run {command}")
    assert [file.read_text() for file in xprof.folder.iterdir()] == ["precious"]


@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 7", 7), ("kill -9 $$", 137)])
def test_the_status_is_the_commands(xprof, script, status):
    assert xprof.run("record", *CLOCK, "--", "sh", "-c", script).status == status
    assert not xprof.report().warns("unfinished")


def test_a_duration_ends_the_command(xprof):
    xprof.record(*CLOCK, "--duration", "100ms", "--", "sleep", 1000)

    assert not xprof.report().warns("unfinished")


def test_the_command_inherits_nothing_from_xprof(xprof):
    def as_a_caller():
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_NOFILE, (300, 600))

    script = ["sh", "-c", "ls /proc/$$/fd; env; ulimit -n; umask; cat; "
              "grep -E '^(Sig[BI]|Cap|[UG]id|Seccomp|NoNew)' /proc/self/status"]
    options = dict(preexec_fn=as_a_caller, input="typed\n")
    alone = subprocess.run(script, cwd=xprof.folder, capture_output=True, text=True, **options)

    assert xprof.record(*CLOCK, "--", *script, **options).stdout == alone.stdout


def test_an_earlier_recording_is_kept_as_old(xprof):
    (xprof.folder / "xprof.data").write_text("earlier")
    xprof.record(*CLOCK, "--", "true")

    assert (xprof.folder / "xprof.data.old").read_text() == "earlier"
    assert (xprof.folder / "xprof.data").stat().st_mode & 0o777 == 0o600


def test_a_planted_link_is_not_followed(xprof):
    (xprof.folder / "victim").write_text("precious")
    (xprof.folder / "xprof.data").symlink_to("victim")

    assert_one_line(xprof.run("record", *CLOCK, "--", "true"), 125, "symbolic link")
    assert (xprof.folder / "victim").read_text() == "precious"


def test_a_full_disk_is_a_failure_and_the_command_runs_on(xprof):
    result = xprof.run("record", *CLOCK, "-o", "/dev/full", "--", "sh", "-c", "sleep 0.3; echo ran")

    assert (result.status, result.stdout) == (125, "ran\n")
    assert "No space left" in result.stderr
    assert Path("/dev/full").is_char_device()


@pytest.mark.parametrize("arguments", [["--help"], ["help", "record"], ["record", "--help"],
                                       ["record", "-h"], ["report", "--help"]])
def test_help(xprof, arguments):
    result = xprof.check(*arguments)

    assert result.stdout.startswith("Usage: xprof") and not result.stderr


def test_an_unknown_subcommand(xprof):
    assert_one_line(xprof.run("frobnicate"), 2, "unknown subcommand")
