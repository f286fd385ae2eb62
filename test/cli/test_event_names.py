"""Event names mean what they mean to libpfm4, perf and OProfile; and xprof list."""

import json
import os
import re
import subprocess
import sys

import pytest

import pretend
from support.xprof import assert_one_line

# The register that libpfm4 would program, by its own interface for that and not perf's.
ASK_LIBPFM = """
import ctypes as c, json, sys
class Request(c.Structure):
    _fields_ = [("codes", c.POINTER(c.c_uint64)), ("text", c.c_void_p), ("size", c.c_size_t),
                ("count", c.c_int), ("index", c.c_int)]
pfm = c.CDLL("libpfm.so.4")
assert pfm.pfm_initialize() == 0
answers = {}
for name in sys.stdin.read().split():
    request = Request()
    assert pfm.pfm_get_os_event_encoding(name.encode(), 9, 0, c.byref(request)) == 0, name
    answers[name] = request.codes[:request.count]
print(json.dumps(answers))
"""
MODE_BITS = 0x530000
RAW = 4
# What the kernel makes of the generic events that OProfile's commonest names stand for.
GENERIC_CODES = {"intel": {0: 0x3c, 1: 0xc0, 3: 0x412e, 4: 0xc4},
                 "amd": {0: 0x76, 1: 0xc0, 4: 0xc2, 5: 0xc3}}


def model(name):
    return {**os.environ, "LIBPFM_FORCE_PMU": name}


def encodings(xprof, events, env=None):
    lines = xprof.check("list", "--encode", events, env=env).stdout.splitlines()
    return {line.split()[0]: {key: int(value, 0) for key, value in
                              (field.split("=") for field in line.split()[1:])} for line in lines}


def listed(xprof, *words, env=None):
    return re.findall(r"^  (\S+)", xprof.check("list", *words, env=env).stdout, re.M)


@pytest.mark.parametrize("name", ["core", "skl", "icx", "amd64_fam10h_barcelona",
                                  "amd64_fam17h_zen2"])
def test_every_vendor_event_is_encoded_as_by_libpfm4(xprof, name):
    names = listed(xprof, "--all", "perf", "vendor", env=model(name))
    theirs = json.loads(subprocess.run([sys.executable, "-c", ASK_LIBPFM], input=" ".join(names),
                                       env=model(name), capture_output=True, text=True,
                                       check=True).stdout)
    ours = {}
    for start in range(0, len(names), 900):
        ours |= encodings(xprof, ",".join(names[start:start + 900]), model(name))

    generic = GENERIC_CODES["amd" if "amd" in name else "intel"]

    def code(event):
        return event["config"] & ~MODE_BITS if event["type"] == RAW else generic[event["config"]]

    assert len(theirs) > 100
    assert {event: (code(each), each["config1"]) for event, each in ours.items()} == {
        event: (codes[0] & ~MODE_BITS, (*codes, 0)[1]) for event, codes in theirs.items()}


# The codes are those of OProfile's own tables for these CPUs.
@pytest.mark.parametrize("name, spec, config, count, kernel, user", [
    ("core", "CPU_CLK_UNHALTED:6000:0x1", 0x013c, 6000, 1, 1),
    ("core", "BR_INST_RETIRED:500:0x0c:0:1", 0x0cc4, 500, 0, 1),
    ("skl", "br_inst_retired:100003:near_taken:1:0", 0x20c4, 100003, 1, 0),
    ("skl", "l2_rqsts:200003:0x3f", 0x3f24, 200003, 1, 1),
    ("amd64_fam10h_barcelona", "DATA_CACHE_MISSES:500", 0x0041, 500, 1, 1),
    ("amd64_fam10h_barcelona", "DATA_CACHE_ACCESSES:500:0:0", 0x0040, 500, 0, 1),
    ("amd64_fam10h_barcelona", "L2_CACHE_MISS:7000:3", 0x037e, 7000, 1, 1),
])
def test_oprofiles_specs(xprof, name, spec, config, count, kernel, user):
    got = encodings(xprof, spec, model(name))[spec]

    assert (got["type"], got["config"] & ~MODE_BITS) == (RAW, config)
    assert (got["count"], got["kernel"], got["user"]) == (count, kernel, user)


def test_oprofiles_portable_names_are_generic_events(xprof):
    ours = encodings(xprof, "default,INST_RETIRED:50000:0:0:1,LLC_MISSES:6000:0x41:1:1",
                     model("skl"))
    generic = encodings(xprof, "cycles,instructions:u,cache-misses")

    assert list(ours)[0] == "CPU_CLK_UNHALTED:100000"
    assert [each.pop("count") for each in ours.values()] == [100000, 50000, 6000]
    assert [{**each, "count": 0} for each in ours.values()] == list(generic.values())


@pytest.mark.parametrize("spec", [
    "cycles:u", "branch-misses:k", "dTLB-store-misses", "r01c2:u", "cs", "cpu/event=0x3c/",
    "cpu/event=0x1c2,umask=1,inv,cmask=16/k", "cpu/event=0xb7,offcore_rsp=0x10001/", "cpu/r1a8/",
    "cpu/mem-stores,edge/u", "cpu/config=0x1234,config1=7/"])
def test_perfs_names_are_encoded_as_by_perf(xprof, spec):
    env = pretend.sysfs(xprof.folder, pretend.core_pmu(
        "cpu", RAW, **{"events/mem-stores": "event=0xd0,umask=0x82"}))
    said = subprocess.run(["perf", "stat", "-vv", "-e", spec, "true"], env=env, text=True,
                          capture_output=True).stderr
    if "perf_event_attr:" not in said:
        pytest.skip(f"this perf does not show what it opens: {said}")
    fields = re.findall(r"^ +(?:{ \w+, )?(\w+)(?: })? +(0x\w+|\d+)", said.split("---\n")[1], re.M)
    theirs = {key: int(value, 0) for key, value in fields}
    (ours,) = encodings(xprof, spec, env).values()

    for key in ("type", "config", "config1"):
        assert ours[key] == theirs.get(key, 0)
    for mode in ("user", "kernel"):
        assert ours[mode] != theirs.get(f"exclude_{mode}", 0)


def test_tracepoints(xprof):
    ids = {"sched/sched_switch": 316, "sched/sched_wakeup": 318, "irq/softirq_entry": 140}
    env = pretend.sysfs(xprof.folder, {f"kernel/tracing/events/{key}/id": ids[key] for key in ids})

    found = encodings(xprof, "sched:sched_*,irq:softirq_entry:k", env)
    assert {name: (each["type"], each["config"]) for name, each in found.items()} == {
        "sched:sched_switch": (2, 316), "sched:sched_wakeup": (2, 318),
        "irq:softirq_entry:k": (2, 140)}
    assert_one_line(xprof.run("list", "-e", "sched:nothing", env=env), 2, "xprof list tracepoint")


@pytest.mark.parametrize("spec, phrase", [
    ("INST_RETIRD:ANY_P", "did you mean INST_RETIRED?"),
    ("INST_RETIRED:NOTHING", "xprof list --all INST_RETIRED"),
    ("BR_INST_RETIRED:1000:0x80", "no unit mask 0x80"),
    ("CPU_CLK_UNHALTED:0", "the count of CPU_CLK_UNHALTED"),
    ("CPU_CLK_UNHALTED:9000:0x100", "up to 0xff"),
    ("CPU_CLK_UNHALTED:9000:0:2", "give 0 or 1"),
    ("CPU_CLK_UNHALTED:9000:0:0:0", "both the kernel and user"),
    ("CPU_CLK_UNHALTED:9000:0:1:1:1", "too many fields"),
    ("cycles:9000:1", "no unit masks"),
    ("cpu/event=0x3c", "closing /"),
    ("cpu/umask=0x100/", "does not fit its 8 bits"),
    ("cpu/event=many/", "needs a number"),
    ("cpu/cycles,cmask=1/", "cannot change a generic event"),
    ("cpu/cmask=1,cycles/", "cannot change a generic event"),
    ("cpu/../", "no event or term"),
    ("gpu/event=1/", "no PMU named 'gpu'"),
    ("sched:sched_switch", "tracefs is not mounted"),
    ("{cycles,instructions}", "groups"),
    ("cycles:pppp", "modifier"),
    ("r" + "f" * 17, "unknown event"),
    ("x" * 200, "longer than"),
])
def test_a_wrong_name_gets_one_line(xprof, spec, phrase):
    env = {**pretend.sysfs(xprof.folder, {}), "LIBPFM_FORCE_PMU": "skl"}

    assert_one_line(xprof.run("list", "--encode", spec, env=env), 2, phrase)


def test_intels_last_level_cache_is_not_passed_off_on_amd(xprof):
    assert_one_line(xprof.run("list", "-e", "LLC_MISSES:6000", env=model("amd64_fam17h_zen2")), 2,
                    "Intel's CPUs only")


def test_what_is_listed_can_be_counted(xprof):
    names = [name for name in listed(xprof, "perf", "software", "hardware") if name != "none:"]
    counted = json.loads(xprof.check("stat", "--format=json", "-e", ",".join(names), "true").stdout)

    assert "page-faults" in names
    assert "not supported" not in {event["status"] for event in counted["events"]}


@pytest.mark.parametrize("mode, has_pmu", [(("none",), False), (("share", 100), True)])
def test_the_list_has_hardware_events_only_with_a_pmu(xprof, programs, mode, has_pmu):
    env = {**pretend.pmu(xprof, programs, *mode), "LIBPFM_FORCE_PMU": "core"}
    said = xprof.check("list", env=env).stdout
    names = set(re.findall(r"^  (\S+)", said, re.M))

    assert "cpu-clock" in names
    assert {name in names for name in ("cycles", "LLC_REFS", "L2_LINES_IN:SELF")} == {has_pmu}
    assert ("there is no PMU" in said) != has_pmu
    assert listed(xprof, "M*-FAULTS", env=env) == ["minor-faults", "major-faults"]
    assert_one_line(xprof.run("list", "nothing-like-it", env=env), 1, "no event matches")


@pytest.mark.parametrize("spec, loads", [("cycles:u,default,r01c2,cpu/event=1/", False),
                                         ("INST_RETIRED:ANY_P", True)])
def test_libpfm4_is_loaded_only_for_its_own_names(xprof, spec, loads):
    env = {**model("skl"), "LD_DEBUG": "files"}

    assert ("libpfm" in xprof.check("list", "--encode", spec, env=env).stderr) == loads
