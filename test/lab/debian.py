"""Debian's Xen, Linux and busybox, fetched into the cache on first use."""

import gzip
import re
from dataclasses import dataclass
from pathlib import Path

from . import bzimage, cache, packages
from .errors import LabError
from .host import tool


def _find(folder: Path, *patterns: str) -> Path:
    for pattern in patterns:
        for path in sorted(folder.glob(pattern)):
            return path
    raise LabError(f"{folder} has no {patterns[0]}; delete the folder to fetch it again")


def busybox() -> Path:
    folder = cache.entry("busybox", lambda new: packages.unpack(["busybox-static"], new))
    return _find(folder, "bin/busybox", "usr/bin/busybox")


def zstd() -> Path:
    return cache.entry("zstd", lambda new: packages.unpack(["zstd"], new)) / "usr/bin/zstd"


def device_model() -> Path:
    """Debian's QEMU for HVM guests. Its libraries are those of the host's QEMU, and Xen's."""
    folder = cache.entry("qemu-xen", lambda new: packages.unpack(["qemu-system-xen"], new))
    return _find(folder, "usr/libexec/xen-qemu-system-i386")


def grub() -> Path:
    """A folder with grub-mkimage, its libraries, and GRUB's modules for PVH and for a BIOS."""
    def fill(folder: Path) -> None:
        libraries = [name for name in packages.dependencies("grub-common")
                     if name.startswith("libdevmapper")]
        packages.unpack(["grub-common", "grub-xen-bin", "grub-pc-bin", *libraries], folder)

    return cache.entry("grub", fill)


@dataclass(frozen=True)
class Xen:
    release: str
    folder: Path
    suite: str | None = None

    @property
    def image(self) -> Path:
        return self.folder / "xen.elf"

    @property
    def syms(self) -> Path:
        return self.folder / f"usr/lib/debug/boot/xen-syms-{self.release}-amd64"

    @property
    def hvmloader(self) -> Path:
        return self.folder / f"usr/lib/xen-{self.release}/boot/hvmloader"

    @property
    def headers(self) -> Path:
        return self.folder / "usr/include"

    @property
    def tools(self) -> list[Path]:
        return [*self.folder.glob(f"usr/lib/xen-{self.release}/bin/*"),
                *self.folder.glob("usr/bin/xenstore*")]

    @property
    def libraries(self) -> list[Path]:
        return [*self.folder.glob("lib/x86_64-linux-gnu/*.so.*"),
                *self.folder.glob("usr/lib/x86_64-linux-gnu/*.so.*")]

    @property
    def loader(self) -> list[str]:
        """What runs the tools of another suite, with that suite's C library."""
        folders = sorted({str(library.parent) for library in self.libraries})
        loader = _find(self.folder, "lib/*/ld-linux-*", "usr/lib/*/ld-linux-*")
        return [str(loader), "--library-path", ":".join(folders)]


def xen_release(dependencies: str) -> str:
    match = re.search(r"libxenmisc([0-9.]+)", dependencies)
    if not match:
        raise LabError("apt does not know libxen-dev; run apt-get update")
    return match[1]


def xen(suite: str | None = None) -> Xen:
    """By default the release of the host's libxenctrl, which the tests' own programs use."""
    if suite:
        return _xen_of_suite(suite)
    depends = (packages.installed_dependencies("libxen-dev")
               or " ".join(packages.dependencies("libxen-dev")))
    release = xen_release(depends)

    def fill(folder: Path) -> None:
        hypervisor = f"xen-hypervisor-{release}-amd64"
        tools = [f"xen-utils-{release}", "xenstore-utils", "libxen-dev"]
        needed = packages.dependencies(*tools, f"libxenmisc{release}")
        libraries = [name for name in needed if name.startswith("lib") and name != "libc6"]
        packages.unpack([hypervisor, f"{hypervisor}-dbg", *tools, *libraries], folder)
        _unpack_hypervisor(Xen(release, folder))

    return Xen(release, cache.entry(f"xen-{release}", fill))


def _unpack_hypervisor(unpacked: Xen) -> None:
    packed = _find(unpacked.folder, "boot/xen-*.gz").read_bytes()
    unpacked.image.write_bytes(gzip.decompress(packed))


def _xen_of_suite(suite: str) -> Xen:
    def fill(folder: Path) -> None:
        release = xen_release(" ".join(packages.dependencies("libxen-dev", suite=suite)))
        tools = [f"xen-utils-{release}", "xenstore-utils", "libxen-dev"]
        direct = [name for name in packages.dependencies(*tools, suite=suite)
                  if name.startswith("lib")]
        needed = {*direct, *packages.dependencies(*direct, suite=suite, recurse=True)}
        packages.unpack([f"xen-hypervisor-{release}-amd64", *tools,
                         *sorted(name for name in needed if re.match("z?lib", name))],
                        folder, suite)
        _unpack_hypervisor(Xen(release, folder))

    folder = cache.entry(f"xen-{suite}", fill)
    return Xen(_find(folder, "usr/lib/xen-4*").name.removeprefix("xen-"), folder, suite)


@dataclass(frozen=True)
class Linux:
    folder: Path
    suite: str | None = None

    @property
    def vmlinuz(self) -> Path:
        return _find(self.folder, "boot/vmlinuz-*", "usr/lib/modules/*/vmlinuz")

    @property
    def vmlinux(self) -> Path:
        """The ELF image inside vmlinuz. It has no symbol table. On arm64, the plain Image."""
        return self.folder / "vmlinux"

    @property
    def release(self) -> str:
        return self.modules.name

    @property
    def modules(self) -> Path:
        return _find(self.folder, "lib/modules/*", "usr/lib/modules/*")

    def vmlinux_with_symbols(self) -> Path:
        """A bootable image with a .symtab. The first call downloads the kernel's debug package."""
        def fill(folder: Path) -> None:
            full = folder / "full"
            try:
                packages.extract(f"linux-image-{self.release}-dbg",
                                 f"./usr/lib/debug/boot/vmlinux-{self.release}", full, self.suite)
            except LabError as error:
                raise LabError(f"{error}\nIf Debian has replaced Linux {self.release}, "
                               f"delete {self.folder}.") from None
            tool("strip", "--strip-debug", "--remove-relocations=*", "-o", folder / "vmlinux", full)
            full.unlink()

        return cache.entry(f"symbols-{self.release}", fill) / "vmlinux"


def linux(name: str) -> Linux:
    """For [SUITE/]FLAVOUR, the kernel that the metapackage linux-image-FLAVOUR stands for."""
    suite, _, flavour = name.rpartition("/")
    is_arm64 = packages.ARM64 in flavour
    if is_arm64:
        suite = f"{suite}-{packages.ARM64}".lstrip("-")

    def fill(folder: Path) -> None:
        # In newer releases, the image and the modules are in packages of their own.
        names = packages.dependencies(f"linux-image-{flavour}", suite=suite, recurse=True)
        parts = [part for part in names if re.match(r"linux-(image|binary|modules)-\d", part)]
        if not parts:
            raise LabError(f"apt does not know linux-image-{flavour}; run apt-get update")
        packages.unpack(parts, folder, suite)
        kernel = Linux(folder)
        kernel.vmlinux.write_bytes(kernel.vmlinuz.read_bytes() if is_arm64
                                   else bzimage.unpack(kernel.vmlinuz))
        tool(busybox(), "depmod", "-b", kernel.modules.parents[2], kernel.release)

    return Linux(cache.entry(f"linux-{name.replace('/', '-')}", fill), suite)
