"""Bad input to xprof report gets one clear line and the right status, and destroys nothing."""

import os
import resource
import subprocess

import pytest

from test_format import encode, part

RECORDING = b"".join(encode(part()))


@pytest.fixture
def report(tmp_path):
    (tmp_path / "good.data").write_bytes(RECORDING)

    def run(*arguments, stdout=subprocess.PIPE, **options):
        program = os.path.join(os.path.abspath(os.environ["XPROF_BUILD"]), "xprof")
        return subprocess.run([program, "report", *arguments], cwd=tmp_path, stdout=stdout,
                              stderr=subprocess.PIPE, encoding="utf-8", timeout=60, **options)

    return run


def assert_one_line(result, status, *phrases):
    assert result.returncode == status, result.stderr
    assert not result.stdout
    (line,) = result.stderr.splitlines()
    assert line.startswith("xprof: ")
    for phrase in phrases:
        assert phrase in line


@pytest.mark.parametrize("content, phrase", [
    (b"", "empty"),
    (b"hello\n", "not an xprof recording"),
    (bytes(200_000), "not an xprof recording"),
    (b"PERFILE2" + bytes(100), "perf"),
    (RECORDING[:5], "cut short"),
    (RECORDING[:60], "cut short"),
], ids=["empty", "text", "zeroes", "perf", "half a magic", "half a chunk"])
def test_a_file_that_is_no_recording(report, tmp_path, content, phrase):
    (tmp_path / "bad").write_bytes(content)

    assert_one_line(report("-i", "bad"), 1, "bad: ", phrase)
    assert_one_line(report("-i", "good.data", "-i", "bad"), 1, "bad: ", phrase)


def test_a_missing_file(report):
    assert_one_line(report(), 1, "xprof.data", "No such file", "xprof record")


def test_a_folder(report):
    assert_one_line(report("-i", "."), 1, "the folder has no segments")


def test_a_fifo_is_not_waited_for(report, tmp_path):
    os.mkfifo(tmp_path / "fifo")

    assert_one_line(report("-i", "fifo"), 1, "not a regular file")


@pytest.mark.parametrize("arguments, phrase", [
    (["--nonsense"], "unknown option --nonsense"),
    (["-Z"], "unknown option -Z"),
    (["-i"], "-i needs a value"),
    (["-o", ""], "-o needs a file's name"),
    (["good.data"], "with -i"),
    (["--format=xml"], "text, json, folded"),
    (["--sort=symbol,colour"], "unknown key 'colour'"),
    (["--sort="], "empty item"),
    (["--domain=1,,2"], "--domain"),
    (["--symbol="], "--symbol"),
    (["--pid=me"], "--pid"),
    (["--cpu=5-2"], "--cpu"),
    (["--since=yesterday"], "not a time"),
    (["--since=24:00"], "not a time"),
    (["--until=2026-02-30 03:10"], "not a time"),
    (["--until=-soon"], "--until"),
    (["--since=-1m", "--until=-2m"], "is after --until"),
], ids=str)
def test_a_wrong_command_line(report, arguments, phrase):
    assert_one_line(report("-i", "good.data", *arguments), 2, phrase)


def test_help_needs_no_recording(report):
    result = report("--help")

    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("Usage: xprof report")


def test_a_filter_that_matches_nothing_says_so(report):
    result = report("-i", "good.data", "--domain=db")

    assert result.returncode == 0
    assert result.stderr == ("xprof: warning: no samples match --domain db; "
                             "the domains are 0 (Domain-0), 7 (web)\n")


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_output_never_replaces_an_input(report, tmp_path, link):
    link(tmp_path / "good.data", tmp_path / "alias")

    assert_one_line(report("-i", "good.data", "-o", "alias"), 1, "is an input")
    assert (tmp_path / "good.data").read_bytes() == RECORDING


@pytest.mark.parametrize("content", [RECORDING, RECORDING[:20], bytes(60) + RECORDING[60:]],
                         ids=["whole", "cut short", "damaged at the start"])
def test_output_never_replaces_a_recording(report, tmp_path, content):
    (tmp_path / "other").write_bytes(content)

    assert_one_line(report("-i", "good.data", "-o", "other"), 1, "is a recording")
    assert (tmp_path / "other").read_bytes() == content


def test_an_earlier_report_is_replaced_only_by_a_good_one(report, tmp_path):
    earlier = "an earlier report\n" * 1000
    (tmp_path / "out").write_text(earlier)

    assert_one_line(report("-i", "good.data", "-i", "missing", "-o", "out"), 1, "missing")
    assert (tmp_path / "out").read_text() == earlier
    assert report("-i", "good.data", "-o", "out").stdout == ""
    assert (tmp_path / "out").read_text() == report("-i", "good.data").stdout


def test_output_in_a_missing_folder(report):
    assert_one_line(report("-i", "good.data", "-o", "nowhere/out"), 1, "cannot create nowhere/out")


@pytest.mark.parametrize("name", ["text", "json", "folded"])
def test_a_full_disk(report, name):
    with open("/dev/full", "w") as full:
        assert_one_line(report("-i", "good.data", "--format", name, stdout=full), 1, "No space")


def test_a_limit_on_file_size(report):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    assert_one_line(report("-i", "good.data", "-o", "out", preexec_fn=limit), 1, "too large")
