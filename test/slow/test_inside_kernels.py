"""More kernels and kinds of guest, the files that may stand for a kernel, and hostile names."""

import re

import pytest

from support import inside
from support.inside import VCPU
from support.xprof import assert_one_line

UNMOVED = 0xffffffff81000000


def test_pvh_with_kaslr_and_pti(lab, dom0, programs):
    guest = inside.start_guest(lab, dom0, programs, "grub", "6.12")
    start = inside.check_everything(lab, dom0, guest, "6.12")

    # One boot in several hundred is moved by nothing, so the next gets a say too.
    assert start != UNMOVED or f"{UNMOVED:x} T _stext" not in lab.linux_guest(
        "grub", kernel="6.12", kallsyms=True).kallsyms()


@pytest.mark.parametrize("kind, kernel", [("pv", "6.12"), ("pvh", "6.1"), ("grub", "amd64"),
                                          ("pvh", "6.12-rt-amd64"), ("hvm", "6.1")])
def test_other_kernels(lab, dom0, programs, kind, kernel):
    guest = inside.start_guest(lab, dom0, programs, kind, kernel, memory=384)
    inside.check_everything(lab, dom0, guest, kernel)


def test_a_vmlinuz_or_a_list_is_checked_against_the_guest(lab, dom0):
    guest = lab.linux_guest("pv", kallsyms=True)
    lines = guest.kallsyms().splitlines()

    def record(image, *arguments):
        return dom0.run("record", "--passive-domains=all", f"--passive-images={image}", *VCPU,
                        *arguments, "--", "sleep", 1)

    def write(name, lines):
        (dom0.folder / name).write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())
        return name

    def named():
        return "chacha_permute" in dom0.report("--domain", guest.name).table.symbols()

    edited = write("edited", [line[:16].upper() + line[16:] for line in lines])
    for image in (lab.images.guest.vmlinuz, edited):
        assert "is used unchecked" in record(image, "--guest-memory=off").stderr and named()
    assert record(lab.images.guest.vmlinuz).status == 0 and named()

    one = write("one", [line.replace(" chacha_permute", " renamed") for line in lines])
    assert "in 1 function;" in record(one).stderr and named()
    many = write("many", [re.sub(r" t (\w)", r" t x\1", line) for line in lines])
    assert "functions differ" in record(many).stderr
    assert "has build id" in record(lab.images.dom0.vmlinuz).stderr
    assert_one_line(dom0.run("report", f"--passive-images={many}"), 1, "functions differ")

    dom0.record("--passive-domains=all", "--guest-memory=off", *VCPU, "--", "sleep", 1)
    report = dom0.report("--domain", guest.name, "--sort", "comm,layer,symbol")
    assert not report.table.symbols() and not report.table.select(comm="dd")
    assert report.warns("--guest-memory=off")
    for image in (lab.images.guest.vmlinuz, edited):
        later = dom0.report("--domain", guest.name, f"--passive-images={image}")
        assert "chacha_permute" in later.table.symbols()


def test_a_guest_is_named_from_early_in_its_boot_and_its_names_stay_text(lab, dom0, programs):
    program = inside.into_dom0(dom0, inside.build_split(programs))
    job = dom0.start_recording("--passive-domains=late", "-g", "--xen-source=vcpu",
                               "--guest-freq=50", "-F", 19)
    lab.linux_guest("pvh", name="late", files=[program], vcpus=2, workload=r"""
        name=/tmp/$(printf 'a\033[2J\nb'); cp /bin/guest_split "$name"; "$name" """)
    inside.finish_when(dom0, job, (20, "--domain", "late", "--comm", "a*b"))

    table = dom0.report("--domain", "late", "--sort", "comm,layer,image,symbol").table
    assert table.share({"layer": "kernel"}, symbol=None) < 10
    assert any("kernel_init" in stack for stack in dom0.folded("--domain", "late"))
    for form in ("text", "folded", "json"):
        sort = [] if form == "folded" else ["--sort=comm,image"]
        result = dom0.check("report", f"--format={form}", *sort)
        assert "[2J" in result.stdout and "\033" not in result.stdout + result.stderr
