"""opcontrol, operf, opannotate and oparchive, by their own names and on real programs."""

import fcntl
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from made_up import addr2line, instructions, run
from support.programs import SOURCES
from support.xprof import HostXprof, assert_one_line, needs_root, wait_until
from test_archive import inside

# opcontrol samples the whole host, where other tests may be running the same program.
OWN_NAME = f"faults{os.getpid()}"
OWN_IMAGE = f"image:{OWN_NAME}"


class Commands:
    """Each is run through its link. Settings and sessions stay in the test's folder."""

    def __init__(self, xprof):
        self.folder = xprof.folder
        self.links = Path(xprof.path).parent / "compat"
        self.current = self.folder / "session/samples/current"

    def run(self, name, *arguments):
        if name in ("opcontrol", "opreport"):
            arguments = ("--session-dir=session", *arguments)
        return HostXprof(self.links / name, self.folder).run(
            *arguments, env={**os.environ, "HOME": str(self.folder)})

    def __call__(self, name, *arguments):
        result = self.run(name, *arguments)
        assert result.status == 0, result.stderr
        return result.stdout

    def counts(self, *arguments):
        lines = self.run("opreport", "-ln", "-m", "all", *arguments).stdout.splitlines()
        return {line.split()[-1]: int(line.split()[0]) for line in lines}

    def recorder(self):
        found = re.match(r"Daemon running: pid (\d+)", self("opcontrol", "--status"))
        return found and int(found[1])


@pytest.fixture
def op(xprof):
    commands = Commands(xprof)
    yield commands
    commands.run("opcontrol", "--shutdown")


@pytest.fixture
def fault(op, programs):
    """Makes exactly 50 page faults in touch_pages for each thread."""
    program = shutil.copy(programs.build("threads"), op.folder / OWN_NAME)
    return lambda threads: subprocess.run([program, str(threads)], input=b"\n", check=True,
                                          stdout=subprocess.DEVNULL)


@needs_root
def test_dump_save_reset_and_stop_each_keep_exactly_their_samples(op, fault):
    def faults(*specification):
        return op.counts(OWN_IMAGE, *specification).get("touch_pages", 0)

    op("opcontrol", "--no-vmlinux", "--event=page-faults:1:0:0:1")
    assert op("opcontrol", "--start").endswith("Daemon started.\nProfiler running.\n")
    recorder = op.recorder()
    fault(1)
    op("opcontrol", "--dump")
    assert faults() == 50
    fault(2)
    op("opcontrol", "--save=first")
    fault(4)
    (op.current / "notes").write_text("mine")
    op("opcontrol", "--reset")
    fault(8)
    assert op.recorder() == recorder
    assert op("opcontrol", "--stop") == "Stopping profiling.\n"
    fault(16)
    assert (faults("session:first"), faults()) == (150, 400)

    assert op("opcontrol", "--status").startswith("Daemon paused\n")
    op("opcontrol", "-s")
    fault(1)
    assert op("opcontrol", "-h") == "Stopping profiling.\nKilling daemon.\n"
    assert faults() == 450
    assert_one_line(op.run("opcontrol", "--save=first"), 1, "exists")
    op("opcontrol", "--reset")
    assert [path.name for path in op.current.iterdir()] == ["notes"]
    assert faults("session:first") == 150


@needs_root
def test_a_killed_recorder_and_a_reboot_leave_no_state(op, fault):
    op("opcontrol", "--start", "-e", "page-faults:1:0:0:1")
    fault(1)
    op("opcontrol", "--dump")
    recorder = op.recorder()
    os.kill(recorder, signal.SIGKILL)
    wait_until(lambda: "has died" in op.run("opcontrol", "--status").stderr, "its end")
    assert op.run("opcontrol", "--status").stderr == ""
    op("opcontrol", "--start")
    fault(1)
    op("opcontrol", "--stop")
    assert op.counts(OWN_IMAGE)["touch_pages"] == 100

    (op.folder / "session/xprof.state").write_text("boot=another\npassive-domains=1\n")
    result = op.run("opcontrol", "--status")
    assert "reboot" in result.stderr
    assert result.stdout.startswith("Daemon not running\n") and "domains" not in result.stdout


def test_only_its_own_recorder_is_signalled_and_its_own_files_deleted(op):
    op("opcontrol", "--setup")
    with open(op.folder / "session/xprof.state", "r+") as state:
        fcntl.lockf(state, fcntl.LOCK_EX, 1)
        result = op.run("opcontrol", "--shutdown")
        assert result.status == 1 and "left alone" in result.stderr

    lookalike = op.current / "xprof-000001-20260105T031000Z.data"
    lookalike.write_text("not a recording")
    assert_one_line(op.run("opcontrol", "--reset"), 1, lookalike.name)
    op.current.rename(op.folder / "elsewhere")
    op.current.symlink_to(op.folder / "elsewhere")
    assert_one_line(op.run("opcontrol", "--reset"), 1, "no link")
    assert (op.folder / "elsewhere" / lookalike.name).exists()

    (op.folder / "session/xprof.state").unlink()
    (op.folder / "session/xprof.state").symlink_to(op.folder / "elsewhere" / lookalike.name)
    assert_one_line(op.run("opcontrol", "--status"), 1, "xprof.state")


@needs_root
@pytest.mark.parametrize("separate", ["none", "lib"])
def test_only_the_chosen_image_reaches_the_disk(op, xprof, fault, programs, separate):
    other = shutil.copy(programs.build("faults"), op.folder / "tenant")
    op("opcontrol", "--start", "--event=page-faults:1:0:0:1",
       f"--separate={separate}", f"--image={op.folder / OWN_NAME}")
    run(other, 10)
    fault(1)
    op("opcontrol", "--shutdown")

    assert not any(b"tenant" in inside(path) for path in op.current.iterdir())
    table = xprof.report("-i", op.current, "--sort=comm,image,symbol").table
    assert table.total("samples", symbol="touch_pages") == op.counts()["touch_pages"] == 50
    assert {row["comm"] for row in table.rows} == {OWN_NAME}
    assert ("libc.so.6" in {row["image"] for row in table.rows}) == (separate == "lib")


def test_settings_persist_and_those_without_a_meaning_say_so(op):
    op("opcontrol", "-e", "cpu-clock", "--event=page-faults:10", "-p=kernel,cpu", "-c", 5,
       "--image=/no/such")
    for option in ("--kernel-range=0,ffffffffffffffff", "--buffer-size=65536",
                   "--buffer-watershed=1", "--cpu-buffer-size=1"):
        assert_one_line(op.run("opcontrol", option), 0, option.split("=")[0], "no effect")

    assert op("opcontrol", "--status") == (
        f"Daemon not running\nSession-dir: {op.folder}/session\nEvent 0: cpu-clock\n"
        "Event 1: page-faults:10\nSeparate options: kernel,cpu\nvmlinux file: none\n"
        "Image filter: /no/such\nCall-graph depth: 5\n")
    op("opcontrol", "--event=default", "--image=all")
    assert "Event" not in op("opcontrol", "--status")
    assert "--passive-domains" in op("opcontrol", "-?")
    assert "cpu-clock" in op("opcontrol", "--list-events")
    assert op("opcontrol", "--version").startswith("opcontrol: xprof ")


@pytest.mark.parametrize("arguments, status, phrase", [
    ("--event=NO_SUCH_EVENT:1000", 1, "NO_SUCH_EVENT"),
    ("--separate=process", 2, "thread"),
    ("--save=../up", 2, "plain name"),
    ("--passive-domains=1", 2, "--start-daemon"),
    pytest.param("--vmlinux=/no/such", 1, "/no/such", marks=needs_root),
    pytest.param("--start --vmlinux=/bin/sh", 1, "/bin/sh", marks=needs_root),
])
def test_bad_settings_are_refused_and_not_kept(op, arguments, status, phrase):
    before = op("opcontrol", "--status")

    assert_one_line(op.run("opcontrol", *arguments.split()), status, phrase)
    assert op("opcontrol", "--status") == before


def test_operf_keeps_the_previous_session_even_if_it_fails(op, programs):
    def operf(*options, threads):
        op("operf", "-d", "session", "-e", "page-faults:1:0:0:1", *options, "sh", "-c",
           f"echo | {programs.build('threads')} {threads}")

    def faults():
        return [op.counts(f"session:{name}")["touch_pages"] for name in ("previous", "current")]

    operf(threads=1)
    operf(threads=2)
    operf("--append", threads=4)
    assert faults() == [50, 300]
    assert op.run("operf", "-d", "session", "./no-such").status == 127
    assert faults() == [50, 300]
    operf("-tl", threads=3)
    assert faults() == [300, 150]
    assert op("opreport", "-ln", "-i", "touch_pages").split() == ["50", "100.000"] * 3 + [
        "touch_pages"]


@pytest.fixture
def profiled(op):
    """A session of split, which was built from a copy of its source."""
    for name in ("split.c", "spin.h"):
        shutil.copy(SOURCES / name, op.folder)
    run("gcc", "-O1", "-g", "-D_GNU_SOURCE", "-o", "split", "split.c", cwd=op.folder)
    op("operf", "-g", "-d", "session", "-e", "cpu-clock:200000:0:0:1", "./split", 0.15)
    return op.folder / "split"


def annotated(text):
    return [(int(count), rest) for count, rest in re.findall(r"^ *(\d+) +[\d.]+ :(.*)", text, re.M)]


def test_addresses_lines_and_callers_are_those_of_binutils(op, profiled):
    counts = op.counts("./split")
    start = int(re.search(r"(\w+) t spin_60", run("nm", profiled), re.I)[1], 16)
    head, *details = map(str.split, op("opreport", "-ndg", "-i", "spin_60").splitlines())
    addresses = [int(row[0], 16) for row in details]

    assert counts["spin_60"] > counts["spin_30"] > counts["spin_10"]
    assert (int(head[0], 16), int(head[1])) == (start, counts["spin_60"])
    assert sum(int(row[1]) for row in details) == counts["spin_60"]
    assert set(addresses) <= set(instructions(profiled))
    assert [row[3] for row in details] == [chain[0][1] for chain in addr2line(profiled, addresses)]
    caller = op("opreport", "-nc", "-i", "spin_60").splitlines()[1].split()
    assert (caller[0], caller[-1]) == (str(counts["spin_60"]), "run_round")

    listing = op("opannotate", "--session-dir=session", "-as", "-i", "spin_60")
    assert ":SPINNER(spin_60)\n" in listing and f"{start:016x} <spin_60>: /* spin_60" in listing
    assert [(count, int(rest.split(":")[0], 16)) for count, rest in annotated(listing)] == [
        (int(row[1]), int(row[0], 16)) for row in details]


def test_annotated_source_never_replaces_the_source(op, profiled):
    def opannotate(*arguments):
        return op.run("opannotate", "--session-dir=session", "-s", "./split", *arguments)

    source, counts = op.folder / "split.c", op.counts()
    text = source.read_text()
    lines = {rest.split()[0]: count for count, rest in annotated(opannotate().stdout)}
    assert all(lines[f"SPINNER(spin_{n})"] == counts[f"spin_{n}"] for n in (60, 30, 10))
    assert "SPINNER(spin_60)" not in opannotate("--exclude-file=split.c").stdout

    for _ in range(2):
        assert opannotate("-o", "out", "--include-file=split.c").status == 0
    (written,) = (path for path in (op.folder / "out").rglob("*") if path.is_file())
    assert written == op.folder / "out" / source.relative_to("/")
    for own, line in zip(text.splitlines(), written.read_text().splitlines()):
        assert line.split(":", 1)[1].startswith(own)
    written.write_text(text)
    assert "will not be overwritten" in opannotate("-o", "out", "--include-file=*.c").stderr
    assert written.read_text() == text

    (op.folder / "moved").mkdir()
    source.rename(op.folder / "moved/split.c")
    assert "SPINNER(spin_60)" not in opannotate().stdout
    assert "SPINNER(spin_60)" in opannotate("-d", "moved", "-b", op.folder).stdout


def test_an_archive_stands_in_for_the_session_and_its_files(op, profiled):
    before = op("opreport", "-lg", "./split", "-x")
    assert str(profiled) in op("oparchive", "--session-dir=session", "-l").splitlines()
    op("oparchive", "--session-dir=session", "-x", "-o", "packed/here")
    shutil.rmtree(op.folder / "session")
    (op.folder / "split.c").unlink()
    (op.folder / "root").mkdir()
    profiled.rename(op.folder / "root/split")

    assert "split.c:" in before
    assert op("opreport", "-lg", "archive:packed/here", "split", "-x") == before
    assert "SPINNER(spin_60)" in op("opannotate", "-s", "archive:packed/here", "-x")


def test_a_moved_program_is_found_under_an_image_path_or_a_root(op, profiled):
    (op.folder / "root").mkdir()
    profiled.rename(op.folder / "root/split")

    assert "split.c" not in op("opreport", "-lgx")
    assert "split.c" in op("opreport", "-lgx", "-p", "root") == op("opreport", "-lgx", "-R", "root")


def test_an_archive_of_one_application_leaves_out_other_callers_of_its_libraries(op, programs):
    # A copy of the stack at every fault can fill the buffer, so each program gets several turns.
    op("operf", "-g", "-d", "session", "-e", "page-faults:1:0:0:1", "sh", "-c",
       f"for turn in 1 2 3 4; do echo | {programs.build('threads')}; sleep 0.05; "
       f"{programs.build('split')} 0; sleep 0.05; done")

    def packed(*specification):
        said = op.run("oparchive", "--session-dir=session", "-o", "out", *specification).stderr
        return int(re.search(r"images with code: (\d+)", said)[1])

    assert packed("image:threads") < packed("image:threads,split")


def test_ocount_runs_by_its_name(op):
    assert re.search(r"page-faults,[1-9]\d*,", op("ocount", "-b", "-e", "page-faults", "true"))


@pytest.mark.parametrize("typed, offered", [
    ("op", "opannotate oparchive opcontrol operf opreport"), ("l", "list"), ("st", "stat"),
    ("opcontrol --passive-", "--passive-domains --passive-images")])
def test_bash_completes_them(xprof, typed, offered):
    script = (f'source "$1"; COMP_WORDS=(xprof {typed}); COMP_CWORD={len(typed.split())}; '
              '_xprof "$2"; echo "${COMPREPLY[@]}"')

    assert run("bash", "-c", script, "-", SOURCES.parents[1] / "packaging/xprof.bash",
               xprof.path) == offered + "\n"
