"""Serving what scripts in dom0 ask of the host with `lab-ask`: a line each way."""

import socket
from contextlib import suppress
from pathlib import Path

from . import debian, linux_guest
from .errors import LabError
from .images import Images
from .nmi import Injector


def _answer(words: list[str], nmis: Injector, images: Images, share: Path) -> str:
    match words:
        case ["nmi", "on"]:
            nmis.start()
        case ["nmi", "on", rate]:
            nmis.start(float(rate))
        case ["nmi", "off"]:
            nmis.stop()
        case ["guest-symbols"]:
            return str(images.guest.vmlinux_with_symbols())
        case ["guest-image", kernel, "vmlinux"]:
            return str(images.linux(kernel).vmlinux)
        case ["guest-image", kernel, "vmlinuz"]:
            return str(images.linux(kernel).vmlinuz)
        case ["guest-image", kernel, "symbols"]:
            return str(images.linux(kernel).vmlinux_with_symbols())
        case ["device-model"]:
            return str(debian.device_model())
        case ["pack-root", name, kernel, "initramfs" | "disk" as root, *modules]:
            linux_guest.pack_root(share / "guests" / name, images, kernel, modules, root == "disk")
        case ["pack-grub", name, kernel, *cmdline]:
            linux_guest.pack_grub(share / "guests" / name, images, kernel, cmdline)
        case ["pack-disk", name, kernel, *cmdline]:
            linux_guest.pack_disk(share / "guests" / name, images, kernel, cmdline)
        case ["unpack-kallsyms", name]:
            linux_guest.unpack_kallsyms(share / "guests" / name)
        case _:
            raise LabError(f"unknown request: {' '.join(words)}")
    return ""


def serve(connection: socket.socket, nmis: Injector, images: Images, share: Path) -> None:
    with suppress(OSError), connection.makefile("r", errors="replace") as lines:
        for line in lines:
            # The tag lets an asker skip the answer to one that was killed while waiting.
            tag, _, request = line.strip().partition(" ")
            try:
                reply = f"ok {_answer(request.split(), nmis, images, share)}"
            except (LabError, OSError, ValueError) as error:
                reply = "error " + str(error).replace("\n", " ")
            connection.sendall(f"{tag} {reply}\n".encode())
