"""Recordings that release 0.1.0 made in the lab open whole. Its own reports lie beside them."""

import json
from collections import Counter
from pathlib import Path

import pytest

RELEASED = Path(__file__).resolve().parents[1] / "recordings/released-0.1.0"
INPUTS = ["vcpu.data", "xenoprof.data", "folder", "guest.archive"]
KEYS = ("domain", "domain_name", "comm", "layer", "image", "symbol")


def sums(table):
    """Of samples and of weights, by row. Later releases add rows that have no samples."""
    samples, weights = Counter(), Counter()
    for row in table["rows"]:
        samples[tuple(row[key] for key in KEYS)] += row["samples"]
        weights[tuple(row[key] for key in KEYS)] += row["weight"] * bool(row["samples"])
    return +samples, +weights


def assert_is_whole(report, name):
    then = json.loads((RELEASED / name).with_suffix(".json").read_text())
    assert [table["event"] for table in then["tables"]] == list(report.tables)
    for old, new in zip(then["tables"], report.json["tables"]):
        assert sums(new) == sums(old)
        assert {key: new[key] for key in old if key != "rows"} == {
            key: old[key] for key in old if key != "rows"}
    for vcpu in (vcpu for domain in then["domains"] for vcpu in domain["vcpus"]):
        waiting = vcpu["waiting_ns"]
        vcpu["waited_for"] = [{"cause": "unknown", "ns": waiting}] if waiting else []
    assert [{key: new[key] for key in old}
            for old, new in zip(then["domains"], report.json["domains"], strict=True)
            ] == then["domains"]


@pytest.mark.parametrize("name", INPUTS)
def test_every_row_and_time_is_as_the_release_gave_it(xprof, name):
    xprof.check("info", "--verify", RELEASED / name)

    assert_is_whole(xprof.report("-i", RELEASED / name, "--sort", "domain,comm,layer,image,symbol"),
                    name)


@pytest.mark.parametrize("name", INPUTS)
def test_it_stays_whole_in_a_new_archive(xprof, name):
    xprof.check("archive", "-i", RELEASED / name, "-o", "again")

    assert_is_whole(xprof.report("-i", "again", "--sort", "domain,comm,layer,image,symbol"), name)


def test_every_stack_is_there(xprof):
    then = {tuple(line.rsplit(" ", 1)[0].split(";"))
            for line in (RELEASED / "vcpu.folded").read_text().splitlines()}

    # Functions that share a name have since been told apart by their addresses. The release left
    # out one light stack, whose count it rounded to 0.
    now = {tuple(name.split("@0x")[0] for name in stack)
           for stack in xprof.folded("-i", RELEASED / "vcpu.data") if stack[-1] != "[unsampled]"}
    assert then <= now and [stack[-1] for stack in now - then] == ["timekeeping_advance"]


def test_a_guests_total_is_what_the_trace_counted(xprof):
    report = xprof.report("-i", RELEASED / "vcpu.data")

    for domain in report.json["domains"][1:]:
        assert report.tables["cpu-clock"].total(domain=domain["domain"]) == pytest.approx(
            domain["vcpus"][0]["running_ns"], rel=0.05)


def test_the_archives_binary_still_gives_lines(xprof):
    rows = xprof.report("-i", RELEASED / "guest.archive", "--symbol", "spin_60",
                        "--sort", "symbol,srcline").table.rows

    assert [(row["srcline"], row["samples"]) for row in rows] == [("profiles.c:30", 35)]
