"""What xprof assumes of Xen's releases, against their public headers.

$XEN_HEADERS adds releases that Debian lacks, as RELEASE=FOLDER words. Each folder holds `xen`, a
copy of that release's xen/include/public.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

from lab import cross, debian
from support.programs import Programs

TABLE = (Path(__file__).resolve().parents[2] / "src/xen/releases.c").read_text()
OTHERS = dict(word.split("=") for word in os.environ.get("XEN_HEADERS", "").split())


@pytest.fixture(scope="module", params=["x86-64", "arm64"])
def machine(request):
    return request.param


@pytest.fixture(scope="module")
def programs(machine, tmp_path_factory):
    compiler = cross.compiler() if machine == "arm64" else "gcc"
    return Programs(tmp_path_factory.mktemp(machine), compiler)


def layout(programs, machine, headers):
    program = programs.build("xen_layout", f"-I{headers}", "-static")
    command = ["qemu-aarch64"] * (machine == "arm64") + [program]
    *shared, own = subprocess.check_output(command, text=True).splitlines()
    return shared, own.split()


@pytest.mark.parametrize("which", ["bullseye", "", "trixie", *OTHERS])
def test_a_release_differs_only_as_its_row_says(programs, machine, which):
    xen = None if which in OTHERS else debian.xen(which)
    release, headers = (xen.release, xen.headers) if xen else (which, OTHERS[which])
    assert Path(headers, "xen/domctl.h").exists()
    shared, own = layout(programs, machine, headers)

    row = re.search(rf"XEN_VERSION\({release.replace('.', ', ')}\)(.*)", TABLE)[1]
    *versions, size = re.findall(r"= (\w+)", row)
    assert [*versions, str(int(size) + 8 * (machine == "arm64"))] == own
    assert shared == layout(programs, machine, debian.xen().headers)[0]
