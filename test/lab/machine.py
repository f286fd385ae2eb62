"""The lab as tests see it."""

import itertools
import signal
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Iterable, Iterator

from . import asks, boards, cache, domains, images, initramfs, lock
from .channel import Channel, Job, Result
from .domains import Guest
from .errors import LabError
from .nmi import DEFAULT_RATE, Injector
from .qemu import Export, Qemu

FAMILIES = (16, 25)  # AMD CPU families: Xen has xenoprof on the first and not on the second.
_BOOT_TIMEOUT = 180
_DOM0_OWN = {"/", "/dev", "/etc", "/lab", "/proc", "/run", "/share", "/sys", "/tmp", "/var"}


def _folder(name: str | Path) -> Path:
    path = Path(name).absolute()
    if not path.is_dir():
        raise LabError(f"cannot share {path}: it is not a folder")
    return path.resolve() if ".." in path.parts else path


class Lab:
    """Xen and its dom0, which run for the length of a `with` block.

    `shares` appear read-only in dom0, at the same paths. `share` is the writable folder that dom0
    sees as /share; by default it is temporary. Unless `shares_change`, dom0 caches them.
    `xen_options` go after the lab's own on Xen's command line. `xen` is the suite of Debian whose
    Xen to boot, and `dom0` names dom0's kernel as [SUITE/]FLAVOUR. `store` may be oxenstored.
    `arm64` is "xen" for that architecture, or "linux" for its dom0 kernel alone, which then gets
    `xen_options`. `cpu` is then QEMU's -cpu.
    """

    def __init__(self, *, family: int = 16, time_limit: float = 900,
                 shares: Iterable[str | Path] = (), share: str | Path | None = None,
                 shares_change: bool = True, xen_options: str = "",
                 xen: str | None = None, dom0: str | None = None, store: str = "xenstored",
                 arm64: str | None = None, cpu: str | None = None) -> None:
        if family not in FAMILIES:
            raise LabError(f"the CPU family must be one of {FAMILIES}")
        if arm64 and xen:
            raise LabError("on arm64 the lab has only the Xen of the host's Debian")
        self.family = family
        self._has_xen = arm64 != "linux"
        self._board = (boards.arm64(cpu or boards.ARM64_CPU, self._has_xen, xen_options) if arm64
                       else boards.x86(family, xen_options))
        self._store = store
        self.xen_options = xen_options
        self._time_limit = time_limit
        self._shares_change = shares_change
        self._shares = {_folder(name) for name in shares}
        for path in self._shares:
            if str(path) in _DOM0_OWN:
                raise LabError(f"cannot share {path}: dom0 needs its own; share a folder inside it")
        self._chosen_share = _folder(share) if share else None
        self._may_be_repinned = False
        self._serials = itertools.count(1)
        self.images = images.prepare_arm64(dom0) if arm64 else images.prepare(xen, dom0)

    def _exports(self) -> list[Export]:
        exports = [Export("usr", self.images.usr, Path("/usr"), changes=False),
                   Export("cache", cache.root(), cache.root(), changes=False),
                   Export("share", self.share, Path("/share"), writable=True)]
        exports += [Export(f"extra{n}", path, path, changes=self._shares_change)
                    for n, path in enumerate(self._shares)]
        return sorted(exports, key=lambda export: export.target)  # Outer folders mount first.

    def __enter__(self) -> "Lab":
        with ExitStack() as stack:
            held = stack.enter_context(lock.held())
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="xprof-lab-")))
            self.share = self._chosen_share or folder / "share"
            self.share.mkdir(exist_ok=True)
            exports = self._exports()
            root = initramfs.dom0(self.images, exports, self._store, self._has_xen)
            self._qemu = Qemu(self.images, root, exports, folder=folder, board=self._board,
                              time_limit=self._time_limit, lock=held)
            stack.callback(self._qemu.stop)
            self._channel = Channel(self._qemu)
            self._channel.wait_for_boot(_BOOT_TIMEOUT)
            self._qemu.keep_cpus_apart()
            self._catch_up_with_host_clock()
            self._nmis = Injector(self._qemu.sockets["monitor"])
            threading.Thread(target=asks.serve, daemon=True,
                             args=(self._qemu.sockets["requests"], self._nmis, self.images,
                                   self.share)).start()
            self._cleanup = stack.pop_all()
        return self

    def _catch_up_with_host_clock(self) -> None:
        """Or a program just copied to a share would seem to have changed after it started."""
        def lag() -> float:
            shown = float(self.check("/usr/bin/date +%s.%N"))
            return time.time() - shown

        while (behind := lag()) > 0:
            self.check(f"/usr/bin/date -s '+{behind:.6f} seconds'")

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start(self, script: str) -> Job:
        """Start a /bin/sh script in dom0, as root, in /tmp."""
        self._may_be_repinned |= "vcpu-pin" in script
        return self._channel.start(script)

    def run(self, script: str, timeout: float = 120) -> Result:
        return self.start(script).wait(timeout)

    def check(self, script: str, timeout: float = 120) -> str:
        """Run a script that must succeed, and return its standard output."""
        result = self.run(script, timeout)
        if result.status:
            raise self._qemu.failure(f"{script!r} exited with {result.status}:\n{result.stderr}")
        return result.stdout

    @contextmanager
    def inject_nmis(self, rate: float = DEFAULT_RATE) -> Iterator[None]:
        """Send physical CPU 0 about `rate` NMIs a second, whenever its counters run."""
        self._nmis.start(rate)
        try:
            yield
        finally:
            self._nmis.stop()

    def counters_run(self) -> bool:
        """Whether xenoprof has been started and not stopped, as the emulated CPU sees it."""
        return self._nmis.counters_run()

    @property
    def nmi_count(self) -> int:
        """How many NMIs have been injected since the boot."""
        return self._nmis.count

    def xen_alive(self) -> bool:
        try:
            return self.run("xl list 0", 30).status == 0
        except LabError:
            return False

    def console(self) -> str:
        """What Xen and dom0's kernel have printed."""
        return self._qemu.console()

    def ensure_running(self) -> None:
        """Raise, with the console log, if QEMU has ended."""
        if self._channel.ended.is_set():
            raise self._qemu.failure("the lab has stopped")

    def tiny_guest(self, profile: str = "split", *, variant: str = "pv", image: Path | None = None,
                   name: str | None = None, **options: int | str | None) -> Guest:
        """Start the small kernel. The options are cpus, vcpus, memory and maxmem."""
        kind = "pvh" if variant.startswith("pvh") else "pv"
        return domains.create(self.check, ["tiny", "--profile", profile, "--type", kind],
                              name or f"{profile}{next(self._serials)}",
                              image or self.images.tiny(variant), options)

    def linux_guest(self, kind: str = "pv", *, kernel: str = "6.1", image: Path | None = None,
                    name: str | None = None, workload: str | None = None,
                    files: Iterable[str | Path] = (), modules: Iterable[str] = (),
                    kallsyms: bool = False, **options: int | str | None) -> Guest:
        """Start Linux as "pv", "pvh", "grub" or "hvm", with tiny_guest's options and cmdline."""
        name = name or f"linux{next(self._serials)}"
        folder = self.share / "guests" / name
        arguments = ["linux", "--type", kind, "--kernel", kernel, *["--kallsyms"] * kallsyms]
        for file in files:
            arguments += ["--file", str(file)]
        for module in modules:
            arguments += ["--module", module]
        linux = self.images.linux(kernel)
        image = image or (linux.vmlinuz if kind in ("grub", "hvm") else linux.vmlinux)
        return domains.create(self.check, arguments, name, image,
                              {**options, "workload": workload}, folder)

    def reset(self, spare: Guest | None = None) -> None:
        """Stop NMIs, kill unfinished jobs, destroy the guests and pin dom0 to CPU 1 again."""
        self._nmis.stop()
        for job in self._channel.jobs():
            job.send_signal(signal.SIGKILL)
        if not self._has_xen:
            return
        script = f"lab-guest destroy --all {spare.domid if spare else ''}"
        self.check(script + " && xl vcpu-pin 0 all 1" * self._may_be_repinned)
        self._may_be_repinned = False
