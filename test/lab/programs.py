"""Building the lab's own programs: dom0's agent and the small guest kernels."""

import hashlib
from pathlib import Path

from . import cache, cross
from .debian import Xen
from .host import tool

SOURCES = Path(__file__).resolve().parent

_WARNINGS = ["-std=gnu11", "-Wall", "-Wextra", "-Wconversion", "-Werror"]
_KERNEL_FLAGS = [
    "-O1", "-g", "-ffreestanding", "-nostdlib", "-static", "-fno-pie", "-no-pie",
    "-mgeneral-regs-only", "-fno-stack-protector", "-fno-omit-frame-pointer", "-fno-shrink-wrap",
    "-Wl,-z,max-page-size=4096",
]
_X86_FLAGS = ["-mcmodel=kernel", "-mno-red-zone", "-fcf-protection=none",
              "-mno-omit-leaf-frame-pointer"]
_ARM64_MEMORY = 0x40000000  # Where Xen puts a guest's.
# Variant: (kind of guest, has a build id, is the other build).
VARIANTS = {
    "pv": ("pv", True, False),
    "pv-noid": ("pv", False, False),
    "pv-rebuilt": ("pv", True, True),
    "pv-rebuilt-noid": ("pv", False, True),
    "pvh": ("pvh", True, False),
}
# Variant: (the bits of its pages, has call frame information).
ARM64_VARIANTS = {"pvh": (12, True), "pvh-16k": (14, True), "pvh-64k": (16, True),
                  "pvh-no-cfi": (12, False)}


def _build_kernel(variant: str, xen: Xen, folder: Path) -> None:
    kind, build_id, rebuilt = VARIANTS[variant]
    guests = SOURCES / "guests"
    tool("gcc", *_WARNINGS, *_KERNEL_FLAGS, *_X86_FLAGS, "-isystem", xen.headers,
         *(["-DREBUILT"] if rebuilt else []),
         f"-Wl,--build-id={'sha1' if build_id else 'none'}",
         f"-Wl,--defsym=virtual_base={'0xffffffff80000000' if kind == 'pv' else '0'}",
         "-T", guests / "kernel.ld", "-o", folder / f"tiny-{variant}",
         *(guests / name for name in (f"{kind}_entry.S", f"{kind}.c", "console.c", "profiles.c")))


def _build_arm64_kernel(variant: str, xen: Xen, folder: Path) -> None:
    """Xen boots no ELF file on Arm, so tiny-VARIANT.bin has its bytes."""
    bits, has_cfi = ARM64_VARIANTS[variant]
    guests, kernel = SOURCES / "guests", folder / f"tiny-{variant}"
    objcopy = f"{cross.TRIPLET}-objcopy"
    tool(cross.compiler(), *_WARNINGS, *_KERNEL_FLAGS, "-mstrict-align", "-isystem", xen.headers,
         f"-DGRANULE_BITS={bits}", "-Wl,--build-id=sha1",
         f"-Wl,--defsym=virtual_base={_ARM64_MEMORY}", "-T", guests / "kernel.ld", "-o", kernel,
         *(guests / name for name in ("arm64_entry.S", "arm64.c", "console.c", "profiles.c")))
    if not has_cfi:
        tool(objcopy, "--remove-section=.eh_frame", "--strip-debug", kernel)
    tool(objcopy, "-O", "binary", kernel, f"{kernel}.bin")


def _digest() -> str:
    digest = hashlib.sha256()
    for source in [Path(__file__), SOURCES / "dom0/agent.c", *sorted(SOURCES.glob("guests/*"))]:
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


def build(xen: Xen) -> Path:
    """Return a folder holding `agent` and each `tiny-VARIANT`, built from the present sources."""
    def fill(folder: Path) -> None:
        tool("gcc", *_WARNINGS, "-O2", "-o", folder / "agent", SOURCES / "dom0/agent.c")
        for variant in VARIANTS:
            _build_kernel(variant, xen, folder)

    return cache.entry(f"programs-{_digest()}", fill)


def build_arm64(xen: Xen) -> Path:
    def fill(folder: Path) -> None:
        tool(cross.compiler(), *_WARNINGS, "-O2", "-o", folder / "agent", SOURCES / "dom0/agent.c")
        for variant in ARM64_VARIANTS:
            _build_arm64_kernel(variant, xen, folder)

    return cache.entry(f"programs-arm64-{_digest()}", fill)
