"""Other people's programs read each export, and give xprof's own totals."""

import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

FLAMEGRAPH = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
SPEEDSCOPE = "speedscope@1.25.0"


@pytest.fixture
def table(xprof, programs):
    xprof.record("-g", "-e", "cpu-clock:u", "--", programs.build("split"), 0.3)
    return xprof.report("--children").table


def read(xprof, *command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    return subprocess.check_output(command, cwd=xprof.folder, text=True, timeout=300)


def named(table, field):
    """Not _start, which the loader has too, and which pprof merges by name."""
    return {row["symbol"]: row[field] for row in table.select(image="split")
            if row["symbol"] not in (None, "_start") and row[field]}


def test_go_tool_pprof(xprof, table):
    xprof.check("report", "--format=pprof", "-o", "out")
    top = read(xprof, "go", "tool", "pprof", "-top", "-nodefraction=0", "-unit=ns", "out")
    rows = re.findall(r"^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)ns +\S+% +(.*)$", top, re.M)
    assert sum(int(row[0]) for row in rows) == table.total()
    assert named(table, "weight").items() <= {row[2]: int(row[0]) for row in rows}.items()
    assert named(table, "children_weight").items() <= {row[2]: int(row[1]) for row in rows}.items()

    raw = read(xprof, "go", "tool", "pprof", "-raw", "out")
    image = json.loads(xprof.check("info", "--format=json").stdout)["images"][0]
    assert f"{image['path']} {image['build_id']}" in raw
    assert all(label in raw for label in ("comm:[split]", "domain:[0]", "host:["))
    assert xprof.report("-s", "srcline").table.rows[0]["srcline"] in raw


@pytest.mark.parametrize("inclusive, field", [("no", "samples"), ("yes", "children_samples")])
def test_callgrind_annotate(xprof, table, inclusive, field):
    xprof.check("report", "--format=callgrind", "-o", "out")
    text = read(xprof, "callgrind_annotate", "--auto=no", "--threshold=100", "--show-percs=no",
                f"--inclusive={inclusive}", "out").replace(",", "")
    assert re.search(f"{table.total()} +{table.samples} +PROGRAM TOTALS", text)
    rows = {name: int(count) for count, name in re.findall(r"(\d+) +\S*split(?:\.c)?:(\S+)", text)}
    assert named(table, field).items() <= rows.items()


def test_speedscope_schema(xprof, table):
    jsonschema = pytest.importorskip("jsonschema")
    with tarfile.open(xprof.folder / read(xprof, "npm", "pack", "-s", SPEEDSCOPE).strip()) as tar:
        schema = json.load(tar.extractfile("package/dist/release/file-format-schema.json"))
    export = json.loads(xprof.check("report", "--format=speedscope").stdout)
    jsonschema.validate(export, schema)
    assert sum(export["profiles"][0]["weights"]) == table.total()


def test_flamegraph_pl(xprof, table):
    if not FLAMEGRAPH.exists():
        pytest.skip("libdevel-nytprof-perl is not installed")
    xprof.check("report", "--format=folded", "-o", "out")
    assert f"all ({table.samples:,} samples" in read(xprof, "perl", FLAMEGRAPH, "out")
