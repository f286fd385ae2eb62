"""xprof for arm64, in the lab's arm64 dom0. Its recordings are reported by this machine's xprof."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

from lab import cross

from .programs import Programs
from .xprof import Dom0Xprof

ROOT = Path(__file__).resolve().parents[2]


@functools.cache
def static_file():
    """$XPROF_ARM64, or one that is cross-compiled now, inside $XPROF_BUILD."""
    if "XPROF_ARM64" in os.environ:
        return Path(os.environ["XPROF_ARM64"])
    folder = Path(os.environ["XPROF_BUILD"]).resolve() / "arm64-static"
    subprocess.run([ROOT / "scripts/build", "--arm64", folder, "-DXPROF_STATIC=ON",
                    "-DXPROF_XEN=ON", "-DBUILD_TESTING=OFF"], check=True)
    return folder / "xprof"


@pytest.fixture
def dom0(lab, xprof):
    if not (lab.share / "xprof").exists():
        subprocess.run(["aarch64-linux-gnu-strip", "--strip-debug", "-o", lab.share / "xprof",
                        static_file()], check=True)
        lab.check("mkdir /tmp/arm64 && cp /share/xprof /tmp/arm64")
    return Dom0Xprof("/tmp/arm64/xprof", lab, xprof)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return Programs(tmp_path_factory.mktemp("arm64-programs"), cross.compiler())
