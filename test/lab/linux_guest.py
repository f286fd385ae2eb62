"""The host's share of starting a Linux guest. Each works in that guest's folder under /share."""

import base64
import io
import lzma
import re
import shutil
import struct
import subprocess
import tarfile
from pathlib import Path

from . import arm64, debian
from .cpio import Archive
from .errors import LabError
from .host import tool
from .images import Images
from .programs import SOURCES

_FILES_AT = 1 << 20
_SPARE_DISK_KIB = 8 << 10


def _libraries_of(program: Path, images: Images) -> dict[str, Path]:
    """By its path in the guest, where each is on the host."""
    if images.is_arm64:
        return {name: images.usr / name.lstrip("/")
                for name in arm64.libraries_of(program, images.usr)}
    listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    return {name: Path(name) for name in re.findall(r"(/\S+) \(0x", listing)}


def _add_libraries(root: Path, images: Images) -> None:
    for program in (root / "bin").iterdir():
        for library, source in _libraries_of(program, images).items():
            copy = root / library.lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)


def _gather_module(linux: debian.Linux, name: str, found: dict[str, bytes]) -> None:
    """Add a module after those it depends on."""
    name = name.replace("-", "_")
    if name in found:
        return
    file = next(linux.modules.rglob(name.replace("_", "[-_]") + ".ko*"), None)
    if not file:
        raise LabError(f"Linux {linux.release} has no module {name}")
    module = lzma.decompress(file.read_bytes()) if file.suffix == ".xz" else file.read_bytes()
    depends = re.search(rb"\0depends=([^\0]+)", module)
    for needed in depends[1].decode().split(",") if depends else ():
        _gather_module(linux, needed, found)
    found[name] = module


def _add_modules(root: Path, linux: debian.Linux, names: list[str]) -> None:
    """NAME is loaded at boot. later:NAME is left in /later, for the workload to load."""
    found: dict[str, bytes] = {}
    later = [name.removeprefix("later:").replace("-", "_") for name in names
             if name.startswith("later:")]
    for name in names:
        _gather_module(linux, name.removeprefix("later:"), found)
    for index, (name, module) in enumerate(found.items()):
        file = root / (f"later/{name}.ko" if name in later else f"modules/{index:02}-{name}.ko")
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(module)


def _make_file_system(root: Path, image: Path) -> None:
    size = sum(file.stat().st_size for file in root.rglob("*"))
    tool("/sbin/mke2fs", "-q", "-t", "ext4", "-b", "4096", "-O", "^has_journal", "-d", root, image,
         f"{size // 1024 + _SPARE_DISK_KIB}k")


def pack_root(folder: Path, images: Images, kernel: str, modules: list[str], on_disk: bool) -> None:
    """Complete `root`, which has the workload and its programs, and make `initramfs` of it.

    With on_disk it becomes `root.ext4` instead, and `initramfs` has only what mounts that.
    """
    root = folder / "root"
    if (root / "show-kallsyms").exists():
        shutil.copy(images.usr / "bin/zstd" if images.is_arm64 else debian.zstd(), root / "bin")
    _add_libraries(root, images)
    shutil.copy(images.busybox, root / "bin/busybox")
    shutil.copy(SOURCES / "guests/linux-init", root / "init")
    _add_modules(root, images.linux(kernel), modules)
    if on_disk:
        _make_file_system(root, folder / "root.ext4")
        root = folder / "early"
        (root / "bin").mkdir(parents=True)
        shutil.copy(images.busybox, root / "bin/busybox")
        shutil.copy(SOURCES / "guests/linux-disk-init", root / "init")
        _add_modules(root, images.linux(kernel), ["xen-blkfront"])
    archive = Archive()
    for file in sorted(root.rglob("*")):
        if file.is_file():
            archive.copy(str(file.relative_to(root)), file)
    (folder / "initramfs").write_bytes(bytes(archive))


def _boot_files(folder: Path, images: Images, kernel: str) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, file in ("vmlinuz", images.linux(kernel).vmlinuz), \
                          ("initramfs", folder / "initramfs"):
            member = tarfile.TarInfo(name)
            member.size = file.stat().st_size
            archive.addfile(member, io.BytesIO(file.read_bytes()))
    return packed.getvalue()


def _make_grub(folder: Path, platform: str, disk: str, cmdline: list[str], *more: str) -> None:
    (folder / "grub.cfg").write_text(
        f"linux ({disk})/vmlinuz {' '.join(cmdline)}\ninitrd ({disk})/initramfs\nboot\n")
    grub = debian.grub()
    libraries = ":".join(str(grub / top / "x86_64-linux-gnu") for top in ("lib", "usr/lib"))
    tool("env", f"LD_LIBRARY_PATH={libraries}", grub / "usr/bin/grub-mkimage", "-O", platform,
         "-d", grub / "usr/lib/grub" / platform, "-c", "grub.cfg", "-p", f"({disk})", "-o", "grub",
         *more, "tar", "linux", cwd=folder)


def pack_grub(folder: Path, images: Images, kernel: str, cmdline: list[str]) -> None:
    """Make `grub`, a PVH kernel. Through it Linux unpacks itself, and so picks a random base."""
    (folder / "memdisk").write_bytes(_boot_files(folder, images, kernel))
    _make_grub(folder, "i386-xen_pvh", "memdisk", cmdline, "-m", "memdisk", "memdisk")
    (folder / "memdisk").unlink()


def pack_disk(folder: Path, images: Images, kernel: str, cmdline: list[str]) -> None:
    """Make `disk`, for a BIOS. A kernel given to an HVM guest directly comes a byte at a time."""
    _make_grub(folder, "i386-pc", "hd0,1", cmdline, "biosdisk", "part_msdos")
    files = _boot_files(folder, images, kernel)
    first = bytearray((debian.grub() / "usr/lib/grub/i386-pc/boot.img").read_bytes())
    first[446:510] = struct.pack("<B3xB3xII48x", 0x80, 0x83, _FILES_AT // 512, len(files) // 512)
    (folder / "disk").write_bytes(
        (first + (folder / "grub").read_bytes()).ljust(_FILES_AT, b"\0") + files)


def unpack_kallsyms(folder: Path) -> None:
    """Make `kallsyms` from what the guest printed in `console`."""
    printed = re.search(rb"lab: kallsyms (\S+)", (folder / "console").read_bytes())
    if not printed:
        raise LabError("the guest did not print its symbols")
    (folder / "kallsyms.zst").write_bytes(base64.b64decode(printed[1]))
    tool(debian.zstd(), "-q", "-d", "--rm", folder / "kallsyms.zst")
