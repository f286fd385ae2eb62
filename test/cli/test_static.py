"""The static file needs nothing beside it, and lacks no feature."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from made_up import run
from support.xprof import HostXprof, needs_root

SPLIT = {"spin_60": 60, "spin_30": 30, "spin_10": 10}


def test_it_is_small_asks_for_no_library_and_is_placed_at_random(static):
    headers = run("readelf", "--file-header", "--program-headers", "--dynamic", static.path)

    assert os.path.getsize(static.path) < 12_000_000
    assert "INTERP" not in headers and "NEEDED" not in headers
    assert re.search(r"Type: +DYN", headers)


@needs_root
@pytest.mark.parametrize("mounts", ["", "mount -t proc proc root/proc;"], ids=["bare", "proc"])
def test_it_records_and_reports_in_a_root_that_holds_nothing_else(static, programs, mounts):
    root, launcher = static.folder / "root", static.folder / "launcher"
    (root / "proc" if mounts else root).mkdir(parents=True)
    shutil.copy(static.path, root)
    shutil.copy(programs.build("split", "-static", "-fomit-frame-pointer"), root)
    launcher.write_text(f"#!/bin/sh\nexec unshare --mount sh -ec "
                        f"""'{mounts} exec chroot root /xprof "$@"' - "$@"\n""")
    launcher.chmod(0o755)
    inside = HostXprof(launcher, static.folder)
    inside.record("-g", "-e", "cpu-clock", "-F", 2000, "--", "/split", 0.5)

    inside.report().table.assert_split(SPLIT, 8)
    assert any(stack[-3:] == ("main", "run_round", "spin_60") for stack in inside.folded())
    listing = inside.check("annotate", "--format=json", "spin_60").stdout
    assert "imul" in listing and "split.c" in listing
    assert "spin_60" in inside.check("report", "--format=html").stdout


@pytest.mark.parametrize("model", ["skl", "amd64_fam19h_zen3"])
def test_it_has_the_event_names_that_the_shared_libpfm4_has(static, xprof_path, model):
    def names(program):
        return subprocess.run([program, "list", "--all", "vendor"], capture_output=True,
                              env={"LIBPFM_FORCE_PMU": model}, check=True).stdout

    assert len(names(static.path).splitlines()) > 100
    assert names(static.path) == names(xprof_path)


def test_the_version_is_the_projects_and_names_the_releases_of_xen(xprof):
    build = (Path(xprof.path).parent / "CMakeCache.txt").read_text()
    version = re.search(r"CMAKE_PROJECT_VERSION:\w+=(\d+\.\d+\.\d+)", build)[1]
    releases = "not in this build" if "XPROF_XEN:STRING=OFF" in build else "4.13 to 4.22"

    assert xprof.check("--version").stdout == f"xprof {version}\nXen: {releases}\n"
