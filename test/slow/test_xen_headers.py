"""What xprof assumes of Xen's releases, against their public headers.

$XEN_HEADERS adds releases that Debian lacks, as RELEASE=FOLDER words. Each folder holds `xen`, a
copy of that release's xen/include/public.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

from lab import debian

TABLE = (Path(__file__).resolve().parents[2] / "src/xen/releases.c").read_text()
OTHERS = dict(word.split("=") for word in os.environ.get("XEN_HEADERS", "").split())


def layout(programs, headers):
    program = programs.build("xen_layout", f"-I{headers}")
    *shared, own = subprocess.check_output([program], text=True).splitlines()
    return shared, own.split()


@pytest.mark.parametrize("which", ["bullseye", "", "trixie", *OTHERS])
def test_a_release_differs_only_as_its_row_says(programs, which):
    xen = None if which in OTHERS else debian.xen(which)
    release, headers = (xen.release, xen.headers) if xen else (which, OTHERS[which])
    assert Path(headers, "xen/domctl.h").exists()
    shared, own = layout(programs, headers)

    row = re.search(rf"XEN_VERSION\({release.replace('.', ', ')}\)(.*)", TABLE)[1]
    assert re.findall(r"= (\w+)", row) == own
    assert shared == layout(programs, debian.xen().headers)[0]
