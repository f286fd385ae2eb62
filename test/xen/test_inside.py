"""Kernels, modules, tasks, stacks and programs of stock Linux guests, with no image given."""

import re
import shutil
import subprocess

import pytest

from lab import programs as lab_programs
from support import inside, kaslr
from support.inside import VCPU, record_until
from support.xprof import Report

UNMOVED = 0xffffffff81000000


def test_pv(lab, dom0, programs):
    guest = inside.start_guest(lab, dom0, programs, "pv", "6.1")
    assert inside.check_everything(lab, dom0, guest, "6.1") == UNMOVED
    check_without_stacks_or_files(dom0, guest, programs)


@pytest.mark.slow
def test_pv_with_wrong_files_and_under_xenoprof(lab, dom0, programs):
    guest = inside.start_guest(lab, dom0, programs, "pv", "6.1")
    check_wrong_files_give_no_names(dom0, guest, programs)
    check_xenoprof(lab, dom0, guest)


def check_without_stacks_or_files(dom0, guest, programs):
    mine = ("--domain", guest.name)
    record_until(dom0, ["--passive-domains=all", *VCPU], (100, "--comm", "guest_split"),
                 (20, "--comm", "dd"))
    report = dom0.report(*mine, "--sort", "comm,layer,image,symbol")

    images = {row["image"] for row in report.table.select(layer="user", comm="guest_split")}
    assert {"guest_split", "libspin.so"} <= images
    program = inside.build_split(programs)
    rows = report.table.symbols(image="guest_split")
    assert inside.unnamed_row(program, "spin_60") in rows and all("+0x" in row for row in rows)
    assert "chacha_permute" in report.table.symbols(comm="dd")
    assert report.warns("unnamed in guest_split", "stripped")

    # The build ids in the recording are enough to name them later.
    later = dom0.report(*mine, f"--guest-root={guest.name}:{guest.root}").table
    assert {"spin_60", "spin_30"} <= later.symbols(layer="user")


def check_wrong_files_give_no_names(dom0, guest, programs):
    """The program is another build, and then a link that leads out of the folder."""
    def record():
        record_until(dom0, ["--passive-domains=all", "-g", *VCPU,
                            f"--guest-root={guest.name}:root"], (60, "--comm", "guest_split"))
        # In dom0, since this machine has the library at the guest's path, and report would find it.
        report = Report(dom0.run_in_dom0("report", "--format=json", "--comm", "guest_split").stdout)
        assert all("+0x" in row for row in report.table.symbols(image="guest_split"))
        assert "spin_30" in report.table.symbols(image="libspin.so")
        return report

    program = dom0.folder / "root/bin/guest_split"
    program.parent.mkdir(parents=True)
    shutil.copy(inside.build_split(programs, "-O2"), program)
    assert record().warns("guest_split", "but the guest runs")
    program.unlink()
    program.symlink_to(f"{guest.dom0_root}/bin/guest_split")
    assert record().warns("guest_split", "No such file")

    # The guest's own memory gave the stacks.
    main = inside.unnamed_row(inside.build_split(programs), "main")
    assert inside.share_of(dom0.folded("--symbol", "spin_30"), lambda stack: "[cut]" not in stack
                           and "__libc_start_main" in stack and main in stack) > 0.95


def check_xenoprof(lab, dom0, guest):
    with lab.inject_nmis(300):
        record_until(dom0, [f"--passive-domains={guest.name}", "--xen-source=xenoprof", "-F", 19],
                     (20, "--symbol", "chacha_permute", "--event", "cycles"),
                     (5, "--symbol", "wp512_process_buffer", "--event", "cycles"))
    table = dom0.report("--domain", guest.name).tables["cycles"]
    assert table.share({"layer": "kernel"}, symbol=None) <= 1


@pytest.mark.slow
def test_a_moved_kernel_stays_hidden_and_libraries_keep_their_names(lab, dom0, programs):
    files = [inside.into_dom0(dom0, programs.build("reloader"))]
    for name in ("one", "two", "stays"):
        shutil.copy(programs.build("plugin", "-shared", "-fPIC", f"-DNAME=in_{name}"),
                    dom0.folder / name)
        files.append(f"/share/{dom0.folder.name}/{name}")
    boot = dom0.start_recording("--passive-domains=moved", "--xen-source=vcpu", "--guest-freq=50",
                                "-F", 19)
    guest = lab.linux_guest("grub", name="moved", files=files, kallsyms=True, workload="""
        reloader /bin/one /bin/two & reloader -c /bin/stays &
        dd if=/dev/urandom of=/dev/null bs=64k""")
    inside.finish_when(dom0, boot, (1, "--domain", "moved", "--comm", "dd"))
    kaslr.assert_recording_hides_addresses(dom0.host)

    (dom0.folder / "kallsyms").write_text(guest.kallsyms())
    (dom0.folder / "other").write_text(
        re.sub(r"\w( T entry_SYSCALL_64\n)", r"1\1", guest.kallsyms()))
    for given in ([], ["--passive-images=kallsyms"]):
        record_until(dom0, ["--passive-domains=moved", "--guest-memory=off", *VCPU, *given],
                     (150, "--domain", "moved"))
        assert not kaslr.addresses_in((dom0.folder / "xprof.data").read_bytes())
        for image in ("kallsyms", lab.images.guest.vmlinuz):
            table = dom0.report("--domain", "moved", f"--passive-images={image}").table
            assert "chacha_permute" in table.symbols()
        assert "entries differ" in dom0.run("report", "--passive-images=other").stderr

    record_until(dom0, ["--passive-domains=moved", "-g", *VCPU], (20, "--image", "stays"),
                 (2, "--image", "one"), (2, "--image", "two"))
    table = dom0.report("--domain", "moved", "--sort", "comm,layer,image").table
    for name in ("one", "two", "stays"):
        assert {row["comm"] for row in table.select(image=name)} - {"between"} == {name}
    assert inside.share_of(dom0.folded("--image", "stays"), lambda stack: "main" in stack) > 0.5


def test_a_unikernel_is_unwound_without_frame_pointers(lab, dom0):
    sources = lab_programs.SOURCES / "guests"
    image = dom0.folder / "bare"
    subprocess.run(["gcc", "-O1", "-ffreestanding", "-nostdlib", "-static", "-fno-pie", "-no-pie",
                    "-mcmodel=kernel", "-mno-red-zone", "-mgeneral-regs-only",
                    "-fno-stack-protector", "-fomit-frame-pointer", "-Wl,-z,max-page-size=4096",
                    "-Wl,--defsym=virtual_base=0xffffffff80000000", "-T", "kernel.ld", "-o", image,
                    "-isystem", lab.images.xen.headers,
                    "pv_entry.S", "pv.c", "console.c", "profiles.c"], cwd=sources, check=True)
    lab.check(f"lab-guest tiny --profile split --image /share/{dom0.folder.name}/bare")
    record_until(dom0, ["--passive-domains=all", "-g", *VCPU], (100, "--symbol", "spin_*"))

    stacks = dom0.folded("--symbol", "spin_*")
    assert inside.share_of(stacks, lambda stack: stack[-4:-1] == (
        "guest_entry", "guest_main", "run_round")) > 0.98
