"""Debian's Xen, Linux and programs for arm64, fetched into the cache on first use."""

import re
import shutil
from pathlib import Path

from . import cache, debian, packages
from .host import tool

# dom0 cannot run the host's /usr, so it has these in its place.
_PROGRAMS = ["busybox-static", "coreutils", "dash", "grep", "linux-perf", "procps", "sed",
             "util-linux", "zstd"]


def _merge_into_usr(folder: Path) -> None:
    for name in ("bin", "sbin", "lib"):
        shutil.copytree(folder / name, folder / "usr" / name, symlinks=True, dirs_exist_ok=True)
        shutil.rmtree(folder / name)
        (folder / name).symlink_to(f"usr/{name}")


def xen() -> debian.Xen:
    """Its folder also has dom0's /usr."""
    suite = packages.ARM64

    def fill(folder: Path) -> None:
        release = debian.xen_release(" ".join(packages.dependencies("libxen-dev", suite=suite)))
        tools = [f"xen-utils-{release}", "xenstore-utils", "libxen-dev", *_PROGRAMS]
        direct = [name for name in packages.dependencies(*tools, suite=suite, pre=True)
                  if re.match("z?lib", name)]
        needed = {*direct, *packages.dependencies(*direct, suite=suite, recurse=True)}
        packages.unpack([f"xen-hypervisor-{release}-arm64", *tools,
                         *sorted(name for name in needed if re.match("z?lib", name))],
                        folder, suite)
        _merge_into_usr(folder)
        debian.Xen(release, folder).image.symlink_to(f"boot/xen-{release}-arm64")

    folder = cache.entry("xen-arm64", fill)
    return debian.Xen(next(folder.glob("usr/lib/xen-4*")).name.removeprefix("xen-"), folder)


def libraries_of(program: Path, usr: Path) -> set[str]:
    """As ldd would list them in dom0."""
    found: set[str] = set()
    unread = [program]
    while unread:
        file = unread.pop()
        if not file.read_bytes().startswith(b"\x7fELF"):
            continue
        listing = tool("readelf", "--dynamic", "--program-headers", file)
        found.update(re.findall(r"interpreter: (\S+)]", listing))
        for name in re.findall(r"Shared library: \[(\S+)]", listing):
            if (path := f"/lib/aarch64-linux-gnu/{name}") not in found:
                found.add(path)
                unread.append(usr / path.lstrip("/"))
    return found
