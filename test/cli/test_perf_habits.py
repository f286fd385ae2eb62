"""Command lines from perf's tutorials work as they are typed."""

import gzip
import json
import re
import shlex
import subprocess

import pytest

from support.perf import perf_counts, perf_record
from support.xprof import assert_one_line
from test_exports import write_recording


@pytest.mark.parametrize("perfs, ours", [
    ("report --stdio -n --no-children -f --header -g none", "report"),
    ("report --children --no-children", "report"),
    ("report --sort overhead,comm,dso,sym", "report --sort comm,image,symbol"),
    ("report --dsos app --comms app --symbols main", "report --image app --comm app --symbol main"),
    ("report -d app -c app -S main -C 0", "report --image app --comm app --symbol main --cpu 0"),
    ("report --stdio --no-children -n -g folded,0,caller,count", "report --format folded"),
    ("annotate --stdio main", "annotate main"),
    ("script --header -F +pid", "report --format script"),
])
def test_reports(xprof, perfs, ours):
    write_recording(xprof)

    assert xprof.check(*perfs.split()).stdout == xprof.check(*ours.split()).stdout


def test_what_cannot_be_had_is_refused(xprof):
    assert_one_line(xprof.run("script", "-F", "ip,brstack"), 2, "brstack")
    assert_one_line(xprof.run("report", "-g", "callee"), 2, "--callers")


def test_the_call_graph(xprof):
    write_recording(xprof)
    text = xprof.check("report", "--stdio", "-g", "graph,10,caller", "--domain", 0).stdout

    assert re.findall(r"([\d.]+)% +([\d.]+)%  (.*)", text[text.index("Call graph"):]) == [
        ("100.00", "0.00", "+ domain 0 (Domain-0)"), ("100.00", "0.00", "  app"),
        ("100.00", "33.33", "  main"), ("66.67", "66.67", "  + app::work")]


def test_record_is_quiet_and_takes_perfs_options(xprof):
    xprof.record("-F", "max", "-k", "mono", "-e", "software//u", "true")
    assert "software//u" in xprof.check("info").stdout

    # Not a clock: a kernel may count a late timer's ticks as lost, and -q hides no loss.
    assert xprof.record("-q", "-e", "page-faults:u", "true").stderr == ""


def test_a_recording_goes_through_a_pipe_apart_from_the_commands_output(xprof, programs):
    command = shlex.quote(f"echo said; {programs.build('split')} 0.05")
    result = subprocess.run(f"{xprof.path} record -e cpu-clock -o - sh -c {command} | "
                            f"{xprof.path} report -i - --format=json", shell=True, check=True,
                            cwd=xprof.folder, capture_output=True, text=True)

    assert '"image": "split"' in result.stdout
    assert "damage" not in str(json.loads(result.stdout)["warnings"])
    assert result.stderr.startswith("said\n") and not list(xprof.folder.iterdir())


def test_a_perf_data_is_read_as_it_is_or_compressed(xprof, programs):
    perf_record(xprof, programs.build("split"), 0.05)
    (xprof.folder / "packed").write_bytes(gzip.compress((xprof.folder / "perf.data").read_bytes()))

    for name in ("perf.data", "packed"):
        assert xprof.report("-i", name).table.total("samples", image="split") == perf_counts(
            xprof, "dso")["split"]
    assert not (xprof.folder / "xprof.data").exists()


def test_a_converted_input_goes_by_the_name_that_was_given(xprof):
    write_recording(xprof)
    recording = (xprof.folder / "xprof.data").read_bytes()
    (xprof.folder / "whole.gz").write_bytes(gzip.compress(recording))
    (xprof.folder / "cut.gz").write_bytes(gzip.compress(recording[:-1]))
    (xprof.folder / "text.gz").write_bytes(gzip.compress(b"no recording"))
    diff = json.loads(xprof.check("diff", "--format=json", "whole.gz", "xprof.data").stdout)

    assert diff["before"]["input"] == "whole.gz"
    assert xprof.report("-i", "cut.gz").warns("cut.gz is unfinished")
    assert_one_line(xprof.run("report", "-i", "text.gz"), 1, "text.gz: not an xprof recording")
    with open(xprof.folder / "whole.gz") as piped:
        assert xprof.check("info", "-", stdin=piped).stdout == xprof.check("info").stdout
