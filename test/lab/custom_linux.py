"""Kernels of kinds that Debian does not ship: with frame pointers, or without some tables."""

import hashlib
import os
import re
import shutil
from pathlib import Path

from . import cache, packages
from .debian import Linux
from .errors import LabError
from .host import say, tool

SMALL = ("small", "small-no-data-symbols")

_SOURCE = "linux-source-6.1"
_FILES = Path(__file__).parent / "linux"


def _make(tree: Path, *targets: str) -> str:
    return tool("make", "-s", f"-j{os.cpu_count()}", *targets, cwd=tree)


def _configure(tree: Path) -> None:
    options = (_FILES / "options").read_text()
    _make(tree, "tinyconfig")
    with open(tree / ".config", "a") as config:
        config.write(options)
    _make(tree, "olddefconfig")
    # BTF needs none of their types, and they are a third of the files.
    with open(tree / "drivers/Makefile", "a") as makefile:
        makefile.write("subdir-ccflags-y += -g0\n")
    missing = set(options.split()) - set((tree / ".config").read_text().split())
    if missing:
        raise LabError(f"Linux would not take {' '.join(sorted(missing))}; run scripts/deps slow")


def _keep(tree: Path, folder: Path) -> None:
    modules = folder / "lib/modules" / _make(tree, "kernelrelease").strip()
    modules.mkdir(parents=True)
    tool("strip", "--strip-debug", "-o", modules / "spinner.ko", tree / "spinner/spinner.ko")
    tool("strip", "-o", folder / "vmlinux", tree / "vmlinux")


def _build(tree: Path, folder: Path) -> None:
    _make(tree, "vmlinux", "modules")
    shutil.copytree(_FILES, tree / "spinner", dirs_exist_ok=True)
    (tree / "spinner/Kbuild").write_text("obj-m := spinner.o\n")
    _make(tree, "M=spinner", "modules")
    _keep(tree, folder / SMALL[0])
    # Only the last link reads this, so nothing is compiled again.
    tool("sed", "-i", "/^CONFIG_KALLSYMS_ALL=/d", tree / "include/config/auto.conf")
    (tree / "vmlinux").unlink()
    _make(tree, "vmlinux")
    _keep(tree, folder / SMALL[1])


def _small_name() -> str:
    recipe = b"".join(file.read_bytes() for file in sorted(_FILES.iterdir()))
    return f"linux-small-{hashlib.sha256(recipe).hexdigest()[:12]}"


def small(name: str) -> Linux:
    """Linux with frame pointers and little else. It has no vmlinuz, and one module: spinner."""
    def fill(folder: Path) -> None:
        archive, tree = folder / "source.tar.xz", folder / _SOURCE
        packages.extract(_SOURCE, f"./usr/src/{_SOURCE}.tar.xz", archive)
        say("building a small Linux, which takes some minutes")
        tool("tar", "-xf", archive, cwd=folder)
        _configure(tree)
        _build(tree, folder)
        archive.unlink()
        shutil.rmtree(tree)

    return Linux(cache.entry(_small_name(), fill) / name)


def without_btf(linux: Linux) -> Linux:
    """The same vmlinux, with zeroes in place of its BTF."""
    def fill(folder: Path) -> None:
        section = re.search(r" \.BTF +\w+ +\w+ (\w+) (\w+)", tool("readelf", "-SW", linux.vmlinux))
        if not section:
            raise LabError(f"{linux.vmlinux} has no BTF")
        with open(shutil.copy(linux.vmlinux, folder), "r+b") as image:
            image.seek(int(section[1], 16))
            image.write(bytes(int(section[2], 16)))
        (folder / "lib").mkdir()
        (folder / "lib/modules").symlink_to(linux.modules.parent)

    name = "-".join(linux.folder.relative_to(cache.root()).parts)
    return Linux(cache.entry(f"{name}-{linux.release}-no-btf", fill))
