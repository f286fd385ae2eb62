"""Building the lab's own programs: dom0's agent and the small guest kernels."""

import hashlib
from pathlib import Path

from . import cache
from .debian import Xen
from .host import tool

SOURCES = Path(__file__).resolve().parent

_WARNINGS = ["-std=gnu11", "-Wall", "-Wextra", "-Wconversion", "-Werror"]
_KERNEL_FLAGS = [
    "-O1", "-g", "-ffreestanding", "-nostdlib", "-static", "-fno-pie", "-no-pie",
    "-mcmodel=kernel", "-mno-red-zone", "-mgeneral-regs-only", "-fno-stack-protector",
    "-fcf-protection=none", "-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer",
    "-fno-shrink-wrap", "-Wl,-z,max-page-size=4096",
]
# Variant: (kind of guest, has a build id, is the other build).
VARIANTS = {
    "pv": ("pv", True, False),
    "pv-noid": ("pv", False, False),
    "pv-rebuilt": ("pv", True, True),
    "pv-rebuilt-noid": ("pv", False, True),
    "pvh": ("pvh", True, False),
}


def _build_kernel(variant: str, xen: Xen, folder: Path) -> None:
    kind, build_id, rebuilt = VARIANTS[variant]
    guests = SOURCES / "guests"
    tool("gcc", *_WARNINGS, *_KERNEL_FLAGS, "-isystem", xen.headers,
         *(["-DREBUILT"] if rebuilt else []),
         f"-Wl,--build-id={'sha1' if build_id else 'none'}",
         f"-Wl,--defsym=virtual_base={'0xffffffff80000000' if kind == 'pv' else '0'}",
         "-T", guests / "kernel.ld", "-o", folder / f"tiny-{variant}",
         *(guests / name for name in (f"{kind}_entry.S", f"{kind}.c", "console.c", "profiles.c")))


def build(xen: Xen) -> Path:
    """Return a folder holding `agent` and each `tiny-VARIANT`, built from the present sources."""
    digest = hashlib.sha256()
    for source in [Path(__file__), SOURCES / "dom0/agent.c", *sorted(SOURCES.glob("guests/*"))]:
        digest.update(source.read_bytes())

    def fill(folder: Path) -> None:
        tool("gcc", *_WARNINGS, "-O2", "-o", folder / "agent", SOURCES / "dom0/agent.c")
        for variant in VARIANTS:
            _build_kernel(variant, xen, folder)

    return cache.entry(f"programs-{digest.hexdigest()[:12]}", fill)
