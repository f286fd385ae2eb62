"""Everything that the lab boots. Each path is the same on the host and in dom0."""

from dataclasses import dataclass
from pathlib import Path

from . import custom_linux, debian, programs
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

    def linux(self, kernel: str) -> debian.Linux:
        """6.1, 6.12, [SUITE/]FLAVOUR for linux-image-FLAVOUR, or one of custom_linux.SMALL.

        Any may have +no-btf after it. It is fetched or built on first use.
        """
        if kernel.endswith("+no-btf"):
            return custom_linux.without_btf(self.linux(kernel.removesuffix("+no-btf")))
        if kernel in custom_linux.SMALL:
            return custom_linux.small(kernel)
        return debian.linux(_GUEST_FLAVOURS.get(kernel, kernel))

    def tiny(self, variant: str = "pv") -> Path:
        """One build of the small guest kernel."""
        if variant not in programs.VARIANTS:
            raise LabError(f"no variant {variant}; choose from {', '.join(programs.VARIANTS)}")
        return self.programs / f"tiny-{variant}"


def prepare(xen: str | None = None, dom0: str | None = None) -> Images:
    """Fetch and build whatever the cache lacks, for the Xen of a suite and a kernel for dom0."""
    return Images(xen=debian.xen(xen), dom0=debian.linux(dom0 or "amd64"),
                  guest=debian.linux("cloud-amd64"), busybox=debian.busybox(),
                  programs=programs.build(debian.xen()))
