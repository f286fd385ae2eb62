"""Installed from a fresh copy of the source into a prefix, with the source and the build gone."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.xprof import HostXprof

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    top = tmp_path_factory.mktemp("install")
    source, build, prefix = top / "source", top / "build", top / "any prefix"
    shutil.copytree(ROOT, source, ignore=lambda folder, names: [
        name for name in names if folder == str(ROOT) and name.startswith(("build", ".git"))])
    for step in (["-S", source, "-B", build, "-G", "Ninja", "-DBUILD_TESTING=OFF",
                  f"-DCMAKE_INSTALL_PREFIX={prefix}"],
                 ["--build", build], ["--install", build]):
        subprocess.run(["cmake", *step], check=True, stdout=subprocess.DEVNULL)
    shutil.rmtree(source)
    shutil.rmtree(build)
    return prefix


def test_it_records_and_reports(prefix, tmp_path, programs):
    xprof = HostXprof(prefix / "bin/xprof", tmp_path)
    xprof.record("--", programs.build("split"), 0.3)

    assert xprof.report().table.rows[0]["symbol"] == "spin_60"


def test_the_default_build_is_optimised_and_has_debug_info(prefix):
    strings = subprocess.run(["readelf", "-p", ".debug_str", prefix / "bin/xprof"], check=True,
                             capture_output=True, text=True, errors="replace").stdout

    assert " -O2 " in strings


def test_each_subcommand_has_a_manual_that_covers_its_options(prefix, tmp_path):
    xprof = HostXprof(prefix / "bin/xprof", tmp_path)
    listing = xprof.check("--help").stdout.splitlines()
    subcommands = [line.split()[0] for line in listing if line[:2] == "  " and line[2].isalpha()]

    assert {"record", "report"} <= set(subcommands)
    assert (prefix / "share/man/man1/xprof.1").stat().st_size
    for name in subcommands:
        manual = (prefix / f"share/man/man1/xprof-{name}.1").read_text().replace("\\-", "-")
        options = set(re.findall(r"--[a-z][a-z-]*", xprof.check(name, "--help").stdout))
        assert {option for option in options if option not in manual} == set()


def test_oprofiles_names_are_links_that_stay_off_the_path(prefix, tmp_path):
    listing = HostXprof(prefix / "bin/xprof", tmp_path).check("--help").stdout
    names = re.search(r"As in OProfile: (.*)", listing)[1].split()
    manual = (prefix / "share/man/man1/xprof-oprofile.1").read_text().replace("\\-", "-")
    links = prefix / "libexec/xprof/compat"

    assert sorted(path.name for path in links.iterdir()) == sorted(names)
    assert "opcontrol" in names and [path.name for path in (prefix / "bin").iterdir()] == ["xprof"]
    for name in names:
        usage = HostXprof(links / name, tmp_path).check("--help").stdout
        assert usage.startswith(f"Usage: {name} ")
        assert not [word for word in re.findall(r"--[a-z][a-z-]*", usage) if word not in manual]
