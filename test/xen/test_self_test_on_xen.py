"""doctor --self-test in dom0."""

import re
import time

import pytest

from support.xen import install
from support.xprof import self_test_results


def test_it_passes_names_no_guest_and_leaves_nothing(lab, dom0, spinner):
    uuid = lab.check(f"xenstore-read /local/domain/{spinner.domid}/vm").strip().split("/")[-1]
    began = time.monotonic()
    result = dom0.shell("xprof doctor --self-test")

    assert time.monotonic() - began < 30
    results = self_test_results(result.stdout)
    cost = results.pop("cost of a poll")
    assert results == {"cpu-clock split": "pass", "cpu-clock stacks": "pass",
                       "cycles split": "skip", "guests' totals": "pass"}, result.stdout

    # If this machine holds the emulator up during a pause, the pauses really are too long.
    paused = float(re.search(r"paused for more than ([\d.]+)%", result.stdout)[1])
    assert paused > 0 and (paused == 2 or cost == ("pass" if paused < 2 else "fail"))
    assert result.status == (cost == "fail") and not result.stderr
    assert re.search(r"^Xen +4\.\d+", result.stdout, re.M)
    assert spinner.name not in result.stdout and uuid not in result.stdout

    # The guest has a CPU to itself and never rests, and it is polled for 4 s.
    assert 3 < float(re.search(r"1 of 1 agree with Xen; in all ([\d.]+) s", result.stdout)[1]) < 6
    assert "recorder" not in lab.check("ls /run/xprof") and not list(dom0.folder.iterdir())
    assert "p" not in lab.check(f"xl list {spinner.domid}").split()[-2]


@pytest.mark.slow
def test_it_fails_when_the_vcpus_clocks_are_misread(lab, dom0, programs, spinner):
    library = install(lab, programs, "slow_clock", "-shared", "-fPIC")
    result = dom0.shell(f"LD_PRELOAD={library} xprof doctor --self-test")

    results = self_test_results(result.stdout)
    assert result.status == 1, result.stdout + result.stderr
    assert (results["cpu-clock split"], results["guests' totals"]) == ("pass", "fail")
