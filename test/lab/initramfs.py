"""The root file system of dom0."""

import os
import shlex
from pathlib import Path

from .cpio import Archive
from .debian import Xen
from .images import Images
from .programs import SOURCES
from .qemu import Export

_BOOT_MODULES = ["virtio_console", "9pnet_virtio", "9p"]
_XEN_MODULES = ["xen-evtchn", "xen-gntdev", "xen-privcmd", "xenfs"]


def _load_order(modules: Path, names: list[str]) -> list[str]:
    """The files of those modules, each after those it depends on."""
    lines = (modules / "modules.dep").read_text().splitlines()
    needs = {file: rest.split() for file, _, rest in (line.partition(":") for line in lines)}
    order: list[str] = []

    def visit(file: str) -> None:
        if file not in order:
            for needed in needs[file]:
                visit(needed)
            order.append(file)

    for file in needs:
        if Path(file).name.partition(".")[0] in names:
            visit(file)
    return order


def _add_xen_tools(root: Archive, xen: Xen) -> None:
    if xen.suite:
        loader = shlex.join(xen.loader)
        for program in xen.tools:
            root.text(f"lab/bin/{program.name}",
                      f'#!/bin/sh\nexec {loader} {shlex.quote(str(program))} "$@"\n', 0o755)
        return
    # The dynamic linker tries /lib after the host's folders, so the host's copies win.
    for library in xen.libraries:
        root.link(f"lib/{library.name}", library)
    for program in xen.tools:
        root.link(f"lab/bin/{program.name}", program)


def _add_host_layout(root: Archive, images: Images) -> None:
    """Make the host's /usr usable, and add what a host without Xen lacks."""
    libraries = (["lib/aarch64-linux-gnu", "lib/ld-linux-aarch64.so.1"] if images.is_arm64
                 else ["lib64", "lib/x86_64-linux-gnu"])
    for name in ("bin", "sbin", *libraries, "lib/terminfo"):
        root.link(name, f"/usr/{name}")
    for link in Path("/etc/alternatives").glob("*"):
        if link.is_symlink() and os.readlink(link).startswith(("/usr/bin/", "/bin/")):
            root.link(f"etc/alternatives/{link.name}", os.readlink(link))
    _add_xen_tools(root, images.xen)
    root.link(f"lib/modules/{images.dom0.release}", images.dom0.modules)
    for applet in ("insmod", "lsmod", "modprobe", "rmmod"):
        root.link(f"lab/bin/{applet}", "/lab/bin/busybox")


def dom0(images: Images, exports: list[Export], store: str, has_xen: bool) -> bytes:
    root = Archive()
    for name in ("dev", "proc", "sys", "run", "tmp", "root", "var/lib/xen", "var/lib/xenstored",
                 "var/log/xen"):
        root.folder(name)
    root.link("var/run", "/run")
    root.link("var/lock", "/run/lock")
    root.link("var/tmp", "/tmp")
    root.text("etc/passwd", "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n")
    root.text("etc/group", "root:x:0:\nnogroup:x:65534:\n")
    root.text("etc/xen/xl.conf", 'autoballoon="off"\n')
    root.text("etc/xen/oxenstored.conf",
              "xenstored-kva = /proc/xen/xsd_kva\nxenstored-port = /proc/xen/xsd_port\n")
    _add_host_layout(root, images)

    root.copy("init", SOURCES / "dom0/init")
    root.copy("lab/agent", images.programs / "agent")
    root.copy("lab/bin/busybox", images.busybox)
    for script in SOURCES.glob("dom0/lab-*"):
        root.copy(f"lab/bin/{script.name}", script)
    modules = ["virtio_mmio" if images.is_arm64 else "virtio_pci", *_BOOT_MODULES,
               *_XEN_MODULES * has_xen]
    for index, file in enumerate(_load_order(images.dom0.modules, modules)):
        root.copy(f"lab/modules/{index:02}-{Path(file).name}", images.dom0.modules / file)

    root.text("lab/mounts", "".join(f"{export.tag} {export.mount_options} {export.target}\n"
                                    for export in exports))
    paths = {"LAB_XEN_RELEASE": images.xen.release, "LAB_HVMLOADER": images.xen.hvmloader,
             "LAB_STORE": store if has_xen else "",
             "LAB_GUEST_TYPE": "pvh" if images.is_arm64 else "pv",
             "LIBXL_SAVE_HELPER": "/lab/bin/libxl-save-helper",
             "LAB_XEN_SYMS": images.xen.syms, "LAB_PROGRAMS": images.programs,
             "LAB_DOM0_VMLINUX": images.dom0.vmlinux, "LAB_DOM0_VMLINUZ": images.dom0.vmlinuz,
             "LAB_GUEST_VMLINUX": images.guest.vmlinux, "LAB_GUEST_VMLINUZ": images.guest.vmlinuz}
    root.text("lab/environment", "".join(f"export {name}={shlex.quote(str(path))}\n"
                                         for name, path in paths.items()))
    return bytes(root)
