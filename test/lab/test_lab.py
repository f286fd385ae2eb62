"""Checks of the lab itself, so that its faults are not taken for the profiler's."""

import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from . import Guest, Lab, LabError, LabTimeout, Result


def symbols(image: Path) -> dict[str, range]:
    listing = subprocess.check_output(["nm", "--print-size", image], text=True)
    return {name: range(int(start, 16), int(start, 16) + int(size, 16))
            for start, size, name in re.findall(r"^(\w+) (\w+) [tT] (\S+)$", listing, re.MULTILINE)}


def running_function(lab: Lab, guest: Guest, vcpu: int = 0) -> str | None:
    context = lab.check(f"xenctx {guest.domid} {vcpu}")
    address = int(re.findall(r"^rip: (\w+)", context, re.MULTILINE)[0], 16)
    return next((name for name, span in symbols(guest.image).items() if address in span), None)


def test_script_gives_output_and_status(lab: Lab) -> None:
    assert lab.run("echo out; echo err >&2; exit 3") == Result(3, "out\n", "err\n")
    assert lab.check("head -c 1000000 /dev/zero") == "\0" * 1000000


def test_scripts_run_side_by_side(lab: Lab) -> None:
    waiting = lab.start("touch /tmp/started; exec sleep 100")
    lab.check("until rm /tmp/started; do sleep 0.1; done")
    waiting.send_signal(signal.SIGINT)
    assert waiting.wait().status == 128 + signal.SIGINT


def test_script_that_overruns_is_killed(lab: Lab) -> None:
    with pytest.raises(LabTimeout, match="console log"):
        lab.run("echo $$ >/tmp/overrun; exec sleep 100", timeout=1)
    lab.check("while kill -0 $(cat /tmp/overrun); do sleep 0.1; done", timeout=10)


def test_shared_folder_follows_changes(lab: Lab) -> None:
    program = lab.share / "program"
    for name, status in (("true", 0), ("false", 1)):
        program.write_bytes(Path("/usr/bin", name).read_bytes())
        program.chmod(0o755)
        assert lab.run("/share/program").status == status
    lab.check("python3 -c 'print(6 * 7)' >/share/answer")
    assert (lab.share / "answer").read_text() == "42\n"


def test_modules_load(lab: Lab) -> None:
    lab.check("modprobe dummy && grep -q ^dummy /proc/modules && rmmod dummy")


def test_xens_cpus_share_one_clock(lab: Lab) -> None:
    assert re.search(r"Switched to Platform timer \S+ TSC", lab.console())


def test_a_new_file_in_the_share_is_not_from_dom0s_future(lab: Lab) -> None:
    (lab.share / "new").touch()
    assert float(lab.check("/usr/bin/date +%s.%N")) > (lab.share / "new").stat().st_ctime


def nmis_seen_by_xen(lab: Lab) -> int:
    statistics = lab.check("xl debug-keys n && xl dmesg")
    return int(re.findall(r"CPU\s+NMI\n\(XEN\)\s+0\s+(\d+)", statistics)[-1])


def test_nmis_arrive_only_while_the_counters_run(lab: Lab, xprof_path: str) -> None:
    before = nmis_seen_by_xen(lab)
    with lab.inject_nmis(200):
        time.sleep(0.5)
    assert nmis_seen_by_xen(lab) == before
    injected = lab.nmi_count
    lab.check(f"lab-nmi on 200; {xprof_path} record --xen-source=xenoprof sleep 0.5; lab-nmi off")
    assert lab.nmi_count > injected + 10
    assert nmis_seen_by_xen(lab) > before + 10
    assert lab.run("lab-nmi on fast").status == 1
    assert lab.xen_alive()


@pytest.mark.parametrize("variant", ["pv", "pvh"])
@pytest.mark.slow
def test_tiny_guest_runs_its_profile(lab: Lab, variant: str) -> None:
    guest = lab.tiny_guest("other", variant=variant)
    assert running_function(lab, guest) == "spin_other"


@pytest.mark.slow
def test_each_vcpu_has_its_function(lab: Lab) -> None:
    guest = lab.tiny_guest("smp")
    assert [running_function(lab, guest, n) for n in (0, 1)] == ["spin_vcpu0", "spin_vcpu1"]


@pytest.mark.slow
def test_idle_guest_is_blocked(lab: Lab) -> None:
    with lab.tiny_guest("idle") as guest:
        assert "-b----" in lab.check(f"xl list {guest.domid}")
    assert lab.run(f"xl list {guest.domid}").status != 0


def test_guest_that_dies_is_an_error(lab: Lab) -> None:
    with pytest.raises(LabError, match="cannot run that profile"):
        lab.tiny_guest("nonsense")


@pytest.mark.slow
def test_linux_guest_runs_its_workload(lab: Lab) -> None:
    image = lab.images.guest.vmlinux_with_symbols()
    assert "chacha_permute" in symbols(image)
    guest = lab.linux_guest("pv", image=image, workload="uname -r")
    assert lab.images.guest.release in guest.console()


@pytest.mark.parametrize("family", [
    16, pytest.param(25, marks=[pytest.mark.lab_family(25), pytest.mark.slow])])
def test_cpu_family(lab: Lab, family: int) -> None:
    assert re.search(rf"cpu family\s*: {family}\n", lab.check("cat /proc/cpuinfo"))
