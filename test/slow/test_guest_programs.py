"""Programs in a guest whose files dom0 does not have, in its initramfs and on its disk."""

import re
import shutil
import subprocess

import pytest

from support import inside
from support.inside import record_until, share_of
from support.programs import SOURCES

VCPU = ("--xen-source=vcpu", "--guest-freq=40", "-F", 19)
# One at a time, so that each process lives no longer than it runs.
WORKLOAD = """
mkdir /huge
mount -t tmpfs -o huge=always tmpfs /huge
cp /bin/gopher /huge/large
grep ShmemHugePages /proc/meminfo
cd /tmp
ln -s /bin/jit mapper
ln -s /bin/jit dumper
while :; do
    for i in 1 2 3 4 5 6 7 8 9 10 11 12; do brief 0.05; done
    gopher plain
    /huge/large plain
    sorter 0.7
    static 0.5
    ./mapper 'map=%lx %zx from_map\n' run=0.7
    ./dumper dump=from_dump run=0.7
    bpf_spin tenant 0.7
done >/dev/null
"""


def start_guest(lab, dom0, programs, kind, kernel, root):
    sorter = programs.build("guest_sorter", "-fomit-frame-pointer", "-pie")
    shutil.copy(programs.build("guest_sorter", "-fomit-frame-pointer", "-O2"),
                dom0.folder / "brief")
    subprocess.run(["strip", "-o", dom0.folder / "sorter", sorter], check=True)
    subprocess.run(["go", "build", "-ldflags=-s -w", "-o", dom0.folder / "gopher",
                    SOURCES / "go/work.go"], check=True)
    shutil.copy(programs.build("guest_sorter", "-fomit-frame-pointer", "-static"),
                dom0.folder / "static")
    files = [f"/share/{dom0.folder.name}/{name}"
             for name in ("brief", "sorter", "static", "gopher")]
    files += [inside.into_dom0(dom0, programs.build(name)) for name in ("jit", "bpf_spin")]
    return sorter, lab.linux_guest(kind, kernel=kernel, root=root, workload=WORKLOAD, files=files,
                                   memory=256)


def row_of(program, function):
    return inside.unnamed_row(program, function, "sorter")


def check_names(table):
    def share(comm, pattern):
        rows = table.select(comm=comm, layer="user")
        named = [row for row in rows if re.fullmatch(pattern, row["symbol"] or "")]
        found = 100 * sum(row["weight"] for row in named) / sum(row["weight"] for row in rows)
        print(f"{comm}: {found:.1f}% of {sum(row['samples'] for row in rows)} samples")
        return found

    assert share("gopher", r"(main|runtime|syscall)\.[^+]+") >= 90
    assert share("large", r"(main|runtime|syscall)\.[^+]+") >= 90
    assert share("brief", r".+") >= 80
    assert "compare" in table.symbols(comm="brief", image="brief")
    # A process that ends while the resolver is busy with something else has no [jit].
    assert table.share({"comm": "mapper", "image": "[jit]"}, symbol="from_map") >= 90
    assert table.share({"comm": "dumper", "image": "[jit]"}, symbol="from_dump") >= 90
    (program,) = table.symbols(image="[bpf]")
    assert re.fullmatch("bpf_prog_[0-9a-f]{16}_tenant", program)


def check_stacks(dom0, sorter, root):
    def in_own_code(comm, *filters):
        """Not in the kernel, nor before main in the loader, which is slow under emulation."""
        return {stack: count for stack, count in dom0.folded("--comm", comm, *filters).items()
                if not any(frame.startswith(("asm_", "entry_", "xen_", "_dl_start"))
                           for frame in stack)}

    def reaches(stacks, *frames):
        found = share_of(stacks, lambda stack: "[cut]" not in stack
                         and set(frames) <= {frame.split("@")[0] for frame in stack})
        print(f"{100 * found:.1f}% of stacks reach {frames}")
        return found

    assert reaches(in_own_code("sorter"), "__libc_start_main", row_of(sorter, "main")) >= 0.9
    assert reaches(in_own_code("brief", "--symbol", "compare"), "__libc_start_main", "main") >= 0.9
    assert reaches(in_own_code("gopher", "--symbol", "main.*"), "runtime.main") >= 0.9
    # Only the section headers lead to its table, and on a disk they lie unread behind its DWARF.
    static = in_own_code("static")
    if root == "disk":
        assert share_of(static, lambda stack: "[cut]" in stack) == 1
    else:
        assert reaches(static, "main") >= 0.9
    # Whatever is called whole has every frame.
    for stack in dom0.folded("--comm", "sorter", "--symbol", row_of(sorter, "compare")):
        assert "[cut]" in stack or {row_of(sorter, name) for name in (
            "_start", "main", "sort_numbers")} <= set(stack)


@pytest.mark.parametrize("kind, kernel, root", [("pv", "6.1", "initramfs"),
                                                ("pvh", "6.12", "disk")])
def test_programs_are_named_and_unwound(lab, dom0, programs, kind, kernel, root):
    sorter, guest = start_guest(lab, dom0, programs, kind, kernel, root)
    wants = [(50, "--comm", comm) for comm in ("brief", "gopher", "large", "sorter", "static")]
    generated = [(10, "--symbol", name) for name in ("from_map", "from_dump", "bpf_prog_*")]

    record_until(dom0, ["--passive-domains=all", *VCPU], *wants, *generated)
    report = dom0.report("--domain", guest.name, "--sort", "comm,layer,image,symbol")
    check_names(report.table)
    assert row_of(sorter, "compare") in report.table.symbols(image="sorter")
    assert report.warns("unnamed in sorter")
    later = dom0.report("--domain", guest.name, f"--image-path={sorter.parent}").table
    assert "compare" in later.symbols(image="sorter")
    assert not any("+0x" in symbol for symbol in later.symbols(image="sorter"))
    # A PV guest has no huge pages.
    assert kind == "pv" or re.search(r"ShmemHugePages: +[1-9]", guest.console())

    record_until(dom0, ["--passive-domains=all", "-g", *VCPU], *wants)
    check_stacks(dom0, sorter, root)


def test_frame_pointers_lead_beyond_the_copy(lab, dom0, programs):
    subprocess.run(["go", "build", "-ldflags=-s -w", "-o", dom0.folder / "gopher",
                    SOURCES / "go/work.go"], check=True)
    files = [f"/share/{dom0.folder.name}/gopher", inside.into_dom0(dom0, programs.build("stacks"))]
    lab.linux_guest("pv", files=files, memory=256, workload="""
        while :; do stacks deep100 0.5; stacks switched 0.5; gopher system; done""")
    wants = {"descend": ("main", 100), "switcher": ("main", 1),
             "runtime.systemstack": ("main.main", 1)}

    record_until(dom0, ["--passive-domains=all", "-g", *VCPU], (80, "--comm", "stacks"),
                 (40, "--comm", "gopher"))
    stacks = dom0.folded("--comm", "stacks,gopher")
    for function, (root, times) in wants.items():
        through = {stack: count for stack, count in stacks.items() if function in stack}
        found = share_of(through, lambda stack: root in stack and stack.count(function) == times)
        print(f"{100 * found:.1f}% of {sum(through.values())} through {function} reach {root}")
        assert found >= 0.8
