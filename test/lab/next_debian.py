"""A Debian 13 root in the cache, for its newer Xen. Making and using it needs root."""

import gzip
import re
import shutil
from pathlib import Path

from . import cache
from .debian import Xen
from .errors import LabError
from .host import say, tool

_SUITE = "trixie"


def _mirror() -> str:
    mirrors = tool("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not mirrors:
        raise LabError("apt knows no Debian mirror; run apt-get update")
    return mirrors[0]


def root() -> Path:
    def fill(folder: Path) -> None:
        say(f"bootstrapping Debian {_SUITE}")
        tool("debootstrap", "--variant=minbase", _SUITE, folder, _mirror())

    return cache.entry(f"root-{_SUITE}", fill)


def run(script: str) -> str:
    return tool("chroot", root(), "sh", "-ec", script)


def build(source: Path) -> Path:
    """Build xprof there as its scripts do, and return the build folder."""
    copy = root() / "xprof"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(source, copy, symlinks=True, ignore=lambda folder, names: [
        name for name in names if folder == str(source) and name.startswith((".", "build"))])
    run("cd /xprof; scripts/deps build; "
        "scripts/build build -DXPROF_XEN=ON -DXPROF_WERROR=ON -DBUILD_TESTING=OFF >&2")
    return root() / "xprof/build"


def xen() -> Xen:
    """The release that build() linked against. Its libraries are in the root's /usr."""
    release = re.findall(r"libxenmisc([0-9.]+)", run("dpkg-query -W -f '${Depends}' libxen-dev"))[0]

    def fill(folder: Path) -> None:
        run("rm -rf /debs; mkdir /debs; cd /debs; apt-get download "
            f"xen-hypervisor-{release}-amd64 xen-utils-{release} xenstore-utils")
        for archive in (root() / "debs").iterdir():
            tool("dpkg", "-x", archive, folder)
        packed = next(folder.glob("boot/xen-*.gz")).read_bytes()
        Xen(release, folder).image.write_bytes(gzip.decompress(packed))

    return Xen(release, cache.entry(f"xen-{release}", fill))
