"""The machines that QEMU emulates, and how each boots the files xen, vmlinux and initramfs."""

from typing import NamedTuple

# By default Xen hands an NMI that nobody claims to dom0, which logs it at length.
_XEN_OPTIONS = ("console=com1 nmi=ignore dom0_mem=1024M,max:1024M dom0_max_vcpus=1 "
                "spec-ctrl=no xpti=no pv-l1tf=no smap=0 bootscrub=off no-real-mode watchdog=0 "
                "clocksource=tsc tsc=stable:socket")
# QEMU's TSC is invariant but does not say so. Without that, Xen's CPUs disagree on the time.
_CPU = "max,vendor=AuthenticAMD,la57=off,rdtscp=off,invtsc=on,x-force-features=on"
_DOM0_OPTIONS = ("console=hvc0 quiet mitigations=off panic=-1 nowatchdog cryptomgr.notests "
                 "init_on_alloc=0 audit=0 tsc=reliable")
# A PVH dom0 gives devices its own addresses, not the machine's, so their DMA needs translating.
_IOMMU = "intel-iommu,intremap=on"
_BEHIND_IOMMU = ",disable-legacy=on,iommu_platform=on"

# The architecture's own algorithm of pointer authentication is very slow to emulate.
ARM64_CPU = "max,pauth-impdef=on,sve=off,sme=off,lpa2=off"
_ARM64_XEN_OPTIONS = "console=dtuart dom0_mem=1024M dom0_max_vcpus=1 bootscrub=off"
_ARM64_LINUX_OPTIONS = ("quiet mitigations=off panic=-1 nowatchdog cryptomgr.notests "
                        "init_on_alloc=0 audit=0 initcall_blacklist=pl061_gpio_driver_init")


class Board(NamedTuple):
    command: list[str]
    virtio: str  # How the names of its virtio devices end, with their options.
    deps: str = "arm64-lab"  # The group in scripts/deps that has its QEMU.


def x86(family: int, xen_options: str) -> Board:
    is_pvh = "dom0=pvh" in xen_options.split()
    dom0_options = _DOM0_OPTIONS + " noxsave" * is_pvh
    return Board(["qemu-system-x86_64", "-M", "q35", "-cpu", f"{_CPU},family={family}",
                  *["-device", _IOMMU] * is_pvh,
                  "-kernel", "xen", "-append", f"{_XEN_OPTIONS} {xen_options}",
                  "-initrd", f"vmlinux {dom0_options.replace(',', ',,')},initramfs"],
                 "pci" + _BEHIND_IOMMU * is_pvh, "lab")


def arm64(cpu: str, has_xen: bool, options: str) -> Board:
    """The options are Xen's, or without it Linux's."""
    command = ["qemu-system-aarch64", "-cpu", cpu,
               "-M", f"virt,gic-version=3,virtualization={'on' if has_xen else 'off'}"]
    if not has_xen:
        return Board([*command, "-kernel", "vmlinux", "-initrd", "initramfs",
                      "-append", f"console=ttyAMA0 {_ARM64_LINUX_OPTIONS} {options}"], "device")
    return Board([*command, "-kernel", "xen", "-append", f"{_ARM64_XEN_OPTIONS} {options}",
                  "-device", "guest-loader,addr=0x50000000,kernel=vmlinux,"
                  f"bootargs=console=hvc0 {_ARM64_LINUX_OPTIONS}",
                  "-device", "guest-loader,addr=0x58000000,initrd=initramfs"], "device")
