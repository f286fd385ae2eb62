"""Debian's cross compiler for arm64, and the libraries that xprof is built with, in the cache.

Installing the compiler would remove gcc-multilib, and the libraries would need a second
architecture in dpkg.
"""

import functools
import hashlib
import os
import re
from pathlib import Path

from . import cache, packages
from .host import tool

TRIPLET = "aarch64-linux-gnu"

_DEPS = Path(__file__).resolve().parents[2] / "scripts/deps"


def _unpack_compiler(folder: Path) -> None:
    needed = packages.dependencies(f"gcc-{TRIPLET}", recurse=True)
    parts = [name for name in needed
             if re.fullmatch(rf"(cpp|gcc)-\d+-{TRIPLET}(-base)?|libgcc-\d+-dev-arm64-cross"
                             r"|gcc-\d+-cross-base", name)]
    packages.unpack_with_records(parts, folder)

    (driver,) = folder.glob(f"usr/bin/{TRIPLET}-gcc-[0-9]*")
    wrapper = folder / f"usr/bin/{TRIPLET}-gcc"
    wrapper.write_text(f'#!/bin/sh\nroot=${{0%/usr/bin/*}}\n'
                       f'exec "$root/usr/bin/{driver.name}" --sysroot="$root" '
                       f'-B/usr/{TRIPLET}/bin "$@"\n')
    wrapper.chmod(0o755)


def _unpack_libraries(names: list[str], folder: Path) -> None:
    needed = {*names, *packages.dependencies(*names, suite=packages.ARM64, recurse=True)}
    libraries = [name for name in needed if re.match(r"z?lib|linux-libc|gcc-\d+-base", name)]
    packages.unpack_with_records(sorted(libraries), folder, packages.ARM64)


def _keep_links_inside(folder: Path) -> None:
    for link in folder.rglob("*"):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(folder / target.relative_to("/"), link.parent))


@functools.cache
def sysroot() -> Path:
    """arm64's libraries and headers, with the compiler among them."""
    names = [name for name in tool(_DEPS, "--list", "build").split() if name.endswith("-dev")]
    names.append("libcmocka-dev")

    def fill(folder: Path) -> None:
        _unpack_compiler(folder)
        _unpack_libraries(names, folder)
        _keep_links_inside(folder)

    return cache.entry(f"cross-{hashlib.sha256(' '.join(names).encode()).hexdigest()[:12]}", fill)


def compiler() -> Path:
    return sysroot() / f"usr/bin/{TRIPLET}-gcc"
