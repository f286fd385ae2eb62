"""Guests that are not Linux: stand-ins whose kernels lie where those of Windows and a BSD do."""

import re
import subprocess

import pytest

from lab import programs as lab_programs
from support.programs import SOURCES
from support.xen import WatchedRun, xen_tool

OF_THE_RATE = "no sample stands for|too slow"


def build_stand_in(lab, image):
    subprocess.run(["gcc", "-O1", "-ffreestanding", "-nostdlib", "-static", "-fno-pie", "-no-pie",
                    "-mno-red-zone", "-mgeneral-regs-only", "-fno-stack-protector",
                    "-Wl,-z,max-page-size=4096", "-Wl,--defsym=virtual_base=0", "-T", "kernel.ld",
                    "-s", "-o", image, "-isystem", lab.images.xen.headers,
                    "pvh_entry.S", "pvh.c", "console.c", SOURCES / "other_os.c"],
                   cwd=lab_programs.SOURCES / "guests", check=True)


@pytest.mark.slow
def test_each_gets_its_modes_its_counts_and_one_line(lab, dom0, programs):
    build_stand_in(lab, lab.share / "stand-in")
    windows, bsd = (int(lab.check(f"lab-guest tiny --type pvh --image /share/stand-in "
                                  f"--profile {name} --name {name}"))
                    for name in ("windows", "bsd"))
    # They boot from their own disks, so xenstore names no file.
    (lab.share / "stand-in").unlink()
    lab.check(f"{xen_tool(lab, programs)} viridian {windows}; for id in {windows} {bsd}; do "
              "xenstore-rm $(xenstore-read /local/domain/$id/vm)/image; "
              "rm /var/lib/xen/userdata-d.$id.*; done")
    run = WatchedRun(dom0, programs, "record --passive-domains=all -g --xen-trace -F 19 "
                                     "--guest-freq=60 --duration 4s")
    assert run.status == 0 and not run.mappings[windows] and not run.pauses

    report = dom0.report("--sort", "domain,layer")
    for domid in windows, bsd:
        (line,) = [line for line in report.warnings
                   if f"domain {domid} " in line and not re.search(OF_THE_RATE, line)]
        assert "does not run a 64-bit Linux" in line
        assert ("--passive-images" in line) == (domid == bsd)
        # Of 100 samples the standard error is 5 points.
        table = report.tables["cpu-clock"]
        assert table.share({"domain": domid}, layer="user") == pytest.approx(50, abs=20)
        assert report.tables["hypercalls"].total("samples", domain=domid) > 100
        assert report.tables["vm-exits"].total("samples", domain=domid) > 100
        (times,) = (each["vcpus"][0] for each in report.json["domains"] if each["domain"] == domid)
        assert times["waiting_ns"] == pytest.approx(times["running_ns"], rel=0.3)
