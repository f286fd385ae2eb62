"""Runs the recipes of OProfile's users in the lab's dom0, and checks their reports' layout."""

import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

from .xprof import wait_until


def make_vmlinux(lab):
    """dom0's own build id, addresses and functions. Debian's debug package is 860 MB."""
    if not (lab.share / "vmlinux").exists():
        lab.check("cp /proc/kallsyms /share/kallsyms")
        lines = [line.split() for line in (lab.share / "kallsyms").read_text().splitlines()]
        start, end = (next(int(line[0], 16) for line in lines if line[2] == name)
                      for name in ("_stext", "_etext"))
        offsets = {}
        for address, _, name, *_ in lines:
            if start < int(address, 16) < end:
                offsets[f"{name}.{address}" if name in offsets else name] = int(address, 16) - start
        source = f"_stext: .skip {end - start}\n" + "".join(
            f'.set "{name}", _stext + {offset}\n' for name, offset in offsets.items())
        notes = subprocess.check_output(["readelf", "-n", lab.images.dom0.vmlinux])
        build_id = re.search(rb"Build ID: (\w+)", notes)[1].decode()
        subprocess.run(f"as -o k.o && ld k.o -e 0 --build-id=0x{build_id} -Ttext={start:#x} "
                       "--section-start=.note.gnu.build-id=0xffffffff80000000 -o vmlinux",
                       input=source, text=True, shell=True, check=True, cwd=lab.share)
    return "/share/vmlinux"


@contextmanager
def typist(lab, dom0):
    """Runs lines with OProfile's names on the path, the default folders, and no settings."""
    setup = f"PATH={Path(dom0.path).parent}/compat:$PATH VMLINUX={make_vmlinux(lab)}; set -e"

    def run(script, check=True):
        result = dom0.shell(f"{setup}\n{script}")
        assert result.status == 0 or not check, result.stderr
        return result

    try:
        yield run
    finally:
        run("opcontrol --shutdown; rm -rf /var/lib/oprofile /root/.oprofile")


def symbol_rows(text, *columns):
    """Checks the layout of opreport -l, and gives (samples, names..., symbol) for each row."""
    cpu, event, header, *lines = text.splitlines()
    assert re.fullmatch(r"CPU: .*, speed [\d.]+ MHz \(estimated\)", cpu)
    assert re.fullmatch(r"Profiling through timer interrupt|Counted \w+ events \(.*\) with a unit "
                        r"mask of 0x00 \(.*\) count \d+", event)
    assert header == f"samples  %        {''.join(name.ljust(25) for name in columns)}symbol name"
    row = re.compile(r"([\d ]{9})(?:[\d ]\d\.\d{4}|100\.000)  "
                     + r"(\S+) +" * len(columns) + "(.+)")
    return [(int(found[1]), *found.groups()[1:]) for found in map(row.fullmatch, lines)]


def check_passive_domain(typed, lab, event_line, by_nmis):
    guest = lab.tiny_guest("hypercalls")
    name = f"domain{guest.domid}"

    def guest_samples():
        lines = typed(f"opreport -ln | grep {name}-kernel || true").stdout.splitlines()
        return sum(int(line.split()[0]) for line in lines if "spin_" in line)

    typed("opcontrol --reset")
    typed("opcontrol --start-daemon --xen=$LAB_XEN_SYMS --vmlinux=$VMLINUX "
          f"--passive-domains={guest.domid} --passive-images={guest.image}")
    assert not lab.counters_run()
    typed("opcontrol --start")
    # A report in an emulated dom0 takes seconds, so NMIs are counted where there are any.
    enough = lab.nmi_count + 1500
    wait_until(lambda: lab.nmi_count >= enough if by_nmis else guest_samples() >= 300,
               "samples of the guest", timeout=120, interval=0.1)
    typed("opcontrol --stop")
    assert not lab.counters_run()
    text = typed("opcontrol --shutdown >/dev/null;  opreport -l").stdout

    assert text.splitlines()[1].startswith(event_line)
    rows = symbol_rows(text, "image name", "app name")
    counts = {(app, symbol): count for count, _, app, symbol in rows}
    assert (counts[f"{name}-kernel", "spin_60"] > counts[f"{name}-kernel", "spin_30"]
            > counts[f"{name}-kernel", "spin_10"])
    assert "domains" not in typed("opcontrol --status").stdout
    return {symbol for app, symbol in counts if app == f"{name}-xen"}


def check_kernel_range(typed, lab, dom0, programs, kernel):
    (dom0.folder / "hash").write_bytes(programs.build("hash_spin").read_bytes())
    (module,) = lab.images.dom0.modules.glob("kernel/crypto/md4.ko*")
    said = typed("chmod +x hash; modprobe algif_hash; modprobe md4\n"
                 f"opcontrol --setup --kernel-range=ffffffff81000000,ffffffffffffffff {kernel};  "
                 "opcontrol --start;  ./hash md4 1;  opcontrol --shutdown; rmmod md4").stderr

    assert "--kernel-range has no effect" in said
    summary = typed(f"opreport --image-path={module.parent}").stdout.splitlines()
    assert summary[2:5] == ["          TIMER:0|", "  samples|      %|", "-" * 18]
    assert {"md4", "vmlinux"} <= {line.split()[2] for line in summary[5:]}
    rows = symbol_rows(typed("opreport -l").stdout, "app name")
    assert [app for _, app, symbol in rows if symbol == "md4_transform"] == ["md4"]
    assert len([symbol for _, app, symbol in rows if app == "vmlinux"]) > 5
