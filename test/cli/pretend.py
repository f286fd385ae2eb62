"""Environments in which xprof sees a PMU of the test's choosing, or none."""

import os
from pathlib import Path

import pytest

DEVICES = "bus/event_source/devices"
CORE_FORMAT = {"event": "config:0-7,32-35", "umask": "config:8-15", "edge": "config:18",
               "inv": "config:23", "cmask": "config:24-31", "offcore_rsp": "config1:0-63"}

needs_pmu = pytest.mark.skipif(not list(Path("/sys", DEVICES).glob("cpu*")),
                               reason="this machine has no PMU")


def core_pmu(name, number, **more):
    files = {"type": number, **more} | {f"format/{key}": CORE_FORMAT[key] for key in CORE_FORMAT}
    return {f"{DEVICES}/{name}/{path}": text for path, text in files.items()}


def arm_pmu(name, number, cpus):
    files = {"type": number, "cpus": cpus, "format/event": "config:0-15",
             "events/cpu_cycles": "event=0x0011", "events/inst_retired": "event=0x0008"}
    return {f"{DEVICES}/{name}/{path}": text for path, text in files.items()}


def sysfs(folder, files):
    root = folder / "sys"
    root.mkdir()
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{text}\n")
    return {**os.environ, "SYSFS_PATH": str(root)}


def pmu(xprof, programs, mode, *numbers, files=None):
    """See test/programs/pretend_pmu.c for the modes."""
    files = dict(files or {})
    if mode == "hybrid":
        files |= core_pmu("cpu_core", 4, cpus=numbers[0])
        files |= core_pmu("cpu_atom", 10, cpus=numbers[1])
    elif mode == "arm":
        files |= arm_pmu("armv8_cortex_a72", 4, numbers[0])
        files |= arm_pmu("armv8_cortex_a53", 10, numbers[1])
    elif mode != "none":
        files |= core_pmu("cpu", 4)
    return {**sysfs(xprof.folder, files), "PRETEND_PMU": " ".join(map(str, (mode, *numbers))),
            "LD_PRELOAD": str(programs.build("pretend_pmu", "-shared", "-fPIC")),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}


def two_cpus():
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("two kinds of core take two CPUs")
    return cpus[:2]


def take_small_cores_offline(env):
    """Returns a function that brings them back."""
    listed = Path(env["SYSFS_PATH"], DEVICES, "cpu_atom/cpus")
    cpus = listed.read_text()
    listed.write_text("\n")
    return lambda: listed.write_text(cpus)
