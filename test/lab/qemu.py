"""The QEMU process: its command line, its sockets and its end."""

import os
import re
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .boards import Board
from .errors import LabError, LabTimeout
from .images import Images


@dataclass(frozen=True)
class Export:
    """A host folder that dom0 mounts by 9p."""

    tag: str
    source: Path
    target: Path
    writable: bool = False
    changes: bool = True  # If not, dom0 may cache it, which is many times quicker.

    @property
    def mount_options(self) -> str:
        return f"{'rw' if self.writable else 'ro'},cache={'mmap' if self.changes else 'loose'}"


def _escape(path: Path) -> str:
    return str(path).replace(",", ",,")


class Qemu:
    """Runs from construction until stop(), the time limit or the death of this process."""

    def __init__(self, images: Images, initramfs: bytes, exports: list[Export], *, folder: Path,
                 board: Board, time_limit: float, lock: int) -> None:
        if not shutil.which(board.command[0]):
            raise LabError(f"{board.command[0]} is not installed; run scripts/deps {board.deps}")
        self._folder = folder
        self._time_limit = time_limit
        self._expired = False
        self._process: subprocess.Popen[bytes] | None = None

        # Multiboot module names cannot hold spaces or commas, so keep the cache's path out.
        (folder / "xen").symlink_to(images.xen.image)
        (folder / "vmlinux").symlink_to(images.dom0.vmlinux)
        (folder / "initramfs").write_bytes(initramfs)
        command = [
            "setpriv", "--pdeathsig", "KILL", *board.command, "-accel", "tcg,thread=multi",
            "-smp", "3", "-m", "2560", "-nodefaults", "-display", "none", "-nic", "none",
            "-name", "lab,debug-threads=on", "-no-reboot", "-serial", "stdio",
            "-mon", "chardev=monitor,mode=control",
            "-device", f"virtio-serial-{board.virtio},max_ports=3",
            "-device", "virtserialport,chardev=agent,nr=1",
            "-device", "virtserialport,chardev=requests,nr=2",
        ]
        for export in exports:
            command += ["-fsdev", f"local,id={export.tag},path={_escape(export.source)},"
                        "security_model=none,multidevs=remap,"
                        f"readonly={'off' if export.writable else 'on'}",
                        "-device",
                        f"virtio-9p-{board.virtio},fsdev={export.tag},mount_tag={export.tag}"]

        pairs = {name: socket.socketpair() for name in ("monitor", "agent", "requests")}
        self.sockets = {name: ours for name, (ours, _) in pairs.items()}
        inherited = [lock]
        for name, (_, theirs) in pairs.items():
            command += ["-chardev", f"socket,id={name},fd={theirs.fileno()}"]
            inherited.append(theirs.fileno())

        started = threading.Event()
        self._keeper = threading.Thread(target=self._keep, args=(command, inherited, started),
                                        daemon=True)
        self._keeper.start()
        started.wait()
        for _, theirs in pairs.values():
            theirs.close()
        if not self._process:
            raise LabError("QEMU could not be started; is setpriv (util-linux) installed?")

    def _keep(self, command: list[str], inherited: list[int], started: threading.Event) -> None:
        # The death signal follows the parent *thread*, so that has to be one which stays.
        try:
            with open(self._folder / "console.log", "wb") as log:
                self._process = subprocess.Popen(
                    command, cwd=self._folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                    pass_fds=inherited, process_group=0)
        finally:
            started.set()
        try:
            self._process.wait(self._time_limit)
        except subprocess.TimeoutExpired:
            self._expired = True
            self._process.kill()
            self._process.wait()

    def keep_cpus_apart(self) -> None:
        """dom0 spins while it pauses a guest: on one core, each pause would last a time slice."""
        *others, last = sorted(os.sched_getaffinity(0))
        assert self._process
        for name in Path(f"/proc/{self._process.pid}/task").glob("*/comm") if others else ():
            with suppress(FileNotFoundError, ProcessLookupError):  # Its other threads come and go.
                if cpu := re.match(r"CPU (\d)/TCG", name.read_text()):
                    os.sched_setaffinity(int(name.parent.name), [last] if cpu[1] == "1" else others)

    def console(self) -> str:
        """All that Xen, dom0's kernel and QEMU itself have printed."""
        return (self._folder / "console.log").read_text(errors="replace").replace("\n\n", "\n")

    def failure(self, message: str, timeout: bool = False) -> LabError:
        """An error that carries the end of the console log, where the cause usually is."""
        if self._expired:
            message += f": the lab reached its time limit of {self._time_limit:g} s"
        tail = "\n".join(f"  | {line}" for line in self.console().splitlines()[-50:])
        kind = LabTimeout if timeout or self._expired else LabError
        return kind(f"{message}\nThe console log ends:\n{tail}")

    def stop(self) -> None:
        if self._process:
            self._process.kill()
        self._keeper.join()
        for connection in self.sockets.values():
            connection.close()
