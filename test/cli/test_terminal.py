"""top, doctor, the status line, suggestions and completion, the live ones in tmux."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from support.xprof import assert_one_line, needs_root, wait_until

PACKAGING = Path(__file__).resolve().parents[2] / "packaging"


@pytest.fixture
def terminal(xprof):
    """A shell in tmux, with xprof on its path and TMPDIR in the test's folder."""
    class Terminal:
        def tmux(self, *arguments):
            return subprocess.run(["tmux", "-S", xprof.folder / "tmux", "-f", "/dev/null",
                                   *arguments], check=True, capture_output=True, text=True).stdout

        def type(self, *keys):
            self.tmux("send-keys", *keys)

        def text(self):
            return self.tmux("capture-pane", "-p")

        def wait_for(self, phrase):
            wait_until(lambda: phrase in self.text(), phrase, interval=0.05)

    (xprof.folder / "tmp").mkdir()
    made = Terminal()
    made.tmux("new-session", "-d", "-x", "100", "-y", "30", "-c", xprof.folder, shlex.join([
        "env", f"PATH={Path(xprof.path).parent}:/usr/bin", f"TMPDIR={xprof.folder}/tmp", "sh"]))
    yield made
    made.tmux("kill-server")


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_top_shows_filters_pauses_and_quits(xprof, terminal, programs):
    split = xprof.spawn(programs.build("split"), 100)
    terminal.type(f"xprof top -p {split.pid} --interval 300ms; echo status $?", "Enter")
    terminal.wait_for("spin_60")
    assert terminal.text().index("Total") < terminal.text().index("spin_60")

    terminal.type("d")
    terminal.wait_for("--domain 0")
    terminal.type("p")
    terminal.wait_for("PAUSED")
    frozen = terminal.text()
    paused_at = cpu_seconds(split.pid)
    wait_until(lambda: cpu_seconds(split.pid) > paused_at + 0.9, "three intervals")
    assert not list((xprof.folder / "tmp").iterdir())
    assert terminal.text() == frozen

    terminal.type("q")
    terminal.wait_for("status 0")
    assert "spin_60" not in terminal.text() and not list((xprof.folder / "tmp").iterdir())


def test_top_without_a_terminal_prints_one_report_after_another(xprof, programs):
    text = xprof.check("top", "--interval", "200ms", "--", programs.build("split"), 1.5,
                       env={**os.environ, "TMPDIR": "/no/such"}).stdout

    assert text.count("spin_60") >= 3 and "\033" not in text
    assert_one_line(xprof.run("top", "-o", "file"), 2, "keeps no recording")
    assert_one_line(xprof.run("top", "-e", "cs", "-p", 4194304), 1, "no process")


def test_a_status_line_shows_only_on_a_terminal(xprof, terminal, programs):
    split = xprof.spawn(programs.build("split"), 100)
    terminal.type(f"xprof record -p {split.pid}; echo status $?", "Enter")
    terminal.wait_for(" samples so far")
    terminal.type("C-c")
    terminal.wait_for("xprof: wrote")

    assert " samples so far" not in terminal.text()
    assert "so far" not in xprof.record("-p", split.pid, "--duration", "1.2s").stderr


@needs_root
def test_doctor_agrees_with_what_record_can_do(xprof):
    lines = xprof.check("doctor").stdout.splitlines()[2:]
    verdicts = {line[5:21].strip(): line.startswith("yes") for line in lines}

    assert all(verdicts[name] for name in ("own programs", "kernel", "kernel symbols",
                                           "whole host"))
    assert verdicts["PMU"] == (xprof.run("record", "-e", "instructions", "true").status == 0)


@pytest.mark.parametrize("arguments, status, meant", [
    (["reprot"], 2, "report"), (["record", "-e", "cylces", "true"], 125, "cycles"),
    (["record", "-e", "LLC-load-mises", "true"], 125, "LLC-load-misses")])
def test_did_you_mean(xprof, arguments, status, meant):
    assert_one_line(xprof.run(*arguments), status, f"did you mean {meant}?")


@pytest.mark.parametrize("shell, setup", [
    ("bash --norc", f"source {PACKAGING}/xprof.bash"),
    ("zsh -f", f"fpath=({PACKAGING} $fpath); autoload compinit; compinit -uD")],
    ids=["bash", "zsh"])
def test_completion(terminal, shell, setup):
    terminal.type(f"exec {shell}", "Enter")
    terminal.type(f"{setup}; echo set $((1 + 1))", "Enter")
    terminal.wait_for("set 2")
    terminal.type("xprof reco", "Tab", "--passive-d", "Tab")

    terminal.wait_for("xprof record --passive-domains")
