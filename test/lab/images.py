"""Everything that the lab boots. Each path is the same on the host and in dom0."""

from dataclasses import dataclass
from pathlib import Path

from . import arm64, custom_linux, debian, programs
from .errors import LabError

# Short names for Debian's flavours. The cloud kernel boots sooner and has a third of the debug
# package, but dom0 needs 9p.
_GUEST_FLAVOURS = {"6.1": "cloud-amd64", "6.12": "6.12-cloud-amd64"}


@dataclass(frozen=True)
class Images:
    xen: debian.Xen
    dom0: debian.Linux
    guest: debian.Linux
    busybox: Path
    programs: Path
    is_arm64: bool = False

    @property
    def usr(self) -> Path:
        """What dom0 has as /usr."""
        return self.xen.folder / "usr" if self.is_arm64 else Path("/usr")

    def linux(self, kernel: str) -> debian.Linux:
        """6.1, 6.12, [SUITE/]FLAVOUR for linux-image-FLAVOUR, or one of custom_linux.SMALL.

        Any may have +no-btf after it. It is fetched or built on first use.
        """
        if kernel.endswith("+no-btf"):
            return custom_linux.without_btf(self.linux(kernel.removesuffix("+no-btf")))
        if kernel in custom_linux.SMALL:
            return custom_linux.small(kernel)
        flavour = _GUEST_FLAVOURS.get(kernel, kernel)
        return debian.linux(flavour.replace("amd64", "arm64") if self.is_arm64 else flavour)

    def tiny(self, variant: str = "pv") -> Path:
        """One build of the small guest kernel."""
        known = programs.ARM64_VARIANTS if self.is_arm64 else programs.VARIANTS
        if variant not in known:
            raise LabError(f"no variant {variant}; choose from {', '.join(known)}")
        return self.programs / f"tiny-{variant}"


def prepare(xen: str | None = None, dom0: str | None = None) -> Images:
    """Fetch and build whatever the cache lacks, for the Xen of a suite and a kernel for dom0."""
    return Images(xen=debian.xen(xen), dom0=debian.linux(dom0 or "amd64"),
                  guest=debian.linux("cloud-amd64"), busybox=debian.busybox(),
                  programs=programs.build(debian.xen()))


def prepare_arm64(dom0: str | None = None) -> Images:
    xen = arm64.xen()
    return Images(xen=xen, dom0=debian.linux(dom0 or "arm64"), guest=debian.linux("cloud-arm64"),
                  busybox=xen.folder / "usr/bin/busybox", programs=programs.build_arm64(xen),
                  is_arm64=True)
