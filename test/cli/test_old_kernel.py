"""The static file on what seems to be XCP-ng's Linux 4.19: see test/programs/linux_4_19.c."""

import os
import shutil
import signal
import subprocess

import pytest

from support.xprof import HostXprof, needs_root, wait_until

pytestmark = needs_root
SPLIT = {"spin_60": 60, "spin_30": 30, "spin_10": 10}


@pytest.fixture
def old(static, programs, tmp_path):
    launcher = tmp_path / "launcher"
    launcher.write_text(f'#!/bin/sh\nexec {programs.build("linux_4_19")} {static.path} "$@"\n')
    launcher.chmod(0o755)
    xprof = HostXprof(str(launcher), tmp_path)
    yield xprof
    xprof.end_jobs()


def test_the_whole_host_has_names_and_stacks_though_the_program_is_gone(old, programs):
    shutil.copy(programs.build("split", "-fomit-frame-pointer"), old.folder / "gone")
    old.record("-a", "-g", "-e", "cpu-clock", "-F", 2000, "--", "sh", "-c",
               "exec 3< gone; rm gone; /proc/self/fd/3 0.5; head -c 20M /dev/urandom > /dev/null")

    assert set((old.folder / "refused").read_text().split()) == {"ksymbol", "other"}
    table = old.report("--sort", "comm,layer,image,symbol").table
    table.assert_split(SPLIT, 8, image="gone")
    assert table.symbols(comm="head", layer="kernel")
    assert any(stack[-3:] == ("main", "run_round", "spin_60") for stack in old.folded())


def test_samples_that_are_lost_at_the_very_end_are_counted(old, programs):
    os.mkfifo(old.folder / "go")
    job = old.start_recording("-e", "page-faults:u", "-c", 1, "--", "sh", "-c",
                              f"read x < go; {programs.build('faults')} 200000; : > done")
    job.send_signal(signal.SIGSTOP)
    (old.folder / "go").write_text("\n")
    wait_until((old.folder / "done").exists, "the faults")
    job.send_signal(signal.SIGCONT)

    assert job.wait(60) == 0
    table = old.report().table
    assert table.lost > 20000
    assert table.samples + table.lost == pytest.approx(200000, abs=1000)


@pytest.mark.slow
def test_doctor_finds_all_that_it_finds_here(old, static):
    def verdicts(xprof):
        return [line[:21] for line in xprof.check("doctor").stdout.splitlines()]

    assert verdicts(old) == verdicts(static)


def test_the_service_rotates_and_ships(old):
    (old.folder / "conf").write_text(f"output = {old.folder}/segments\non-rotate = cp -t .\n")
    job = old.spawn(old.path, "service", "--config", "conf", stderr=subprocess.PIPE)
    wait_until(lambda: list(old.folder.glob("segments/*.data")), "the first segment")
    job.terminate()

    assert job.wait(60) == 0, job.stderr.read()
    (shipped,) = old.folder.glob("xprof-*.data")
    old.check("info", "--verify", shipped)
    assert not list(old.folder.glob("segments/.*.unshipped"))


@pytest.mark.slow
def test_opcontrol_stops_its_recorder_without_a_pidfd(old, programs):
    def opcontrol(action):
        old.check("opcontrol", f"--session-dir={old.folder}/session", "--no-vmlinux", action,
                  env={**os.environ, "HOME": str(old.folder)})

    opcontrol("--start")
    try:
        subprocess.run([programs.build("split"), "0.2"], check=True)
    finally:
        opcontrol("--shutdown")
    assert "spin_60" in old.check("opreport", f"--session-dir={old.folder}/session", "-l").stdout
