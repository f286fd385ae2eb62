"""xprof info describes a recording, and tells damage from a missing end."""

import json
import os
import re
import subprocess

import pytest

from support.xprof import assert_one_line
from test_format import encode, part


def test_it_describes_a_real_recording(xprof, programs):
    program = programs.build("split")
    xprof.record("-o", "a.data", "--", program, 0.1)
    notes = subprocess.check_output(["readelf", "-n", program], text=True)
    build_id = re.search(r"Build ID: (\w+)", notes)[1]
    info = json.loads(xprof.check("info", "--format=json", "a.data").stdout)
    (recording,), (event,) = info["recordings"], info["events"]
    table = xprof.report("-i", "a.data").table

    assert (recording["host"], recording["kernel_release"]) == os.uname()[1:3]
    assert (event["event"], event["samples"]) == (table.event, table.samples)
    assert info["images"][0] == {
        "image": "split", "path": str(program), "build_id": build_id, "layer": "user", "domain": 0,
        "samples": table.total("samples", image="split"),
        "unnamed_samples": table.total("samples", image="split", symbol=None)}
    text = xprof.check("info", "-i", "a.data").stdout
    assert re.search(f"{build_id} +{program}\n", text) and f"{program} 0.1\n" in text


def flipped(chunks, index):
    return [*chunks[:index], chunks[index][:-1] + bytes([chunks[index][-1] ^ 1]),
            *chunks[index + 1:]]


@pytest.mark.parametrize("change, state, status", [
    (lambda chunks: chunks, "complete", 0),
    (lambda chunks: chunks[:-1], "unfinished", 0),
    (lambda chunks: [*chunks[:-2], chunks[-2][:-5]], "unfinished", 0),
    (lambda chunks: flipped(chunks, -3), "damaged", 1),
    (lambda chunks: flipped(chunks, -2), "damaged", 1),
    (lambda chunks: chunks[:-3] + chunks[-2:], "damaged", 1),
])
def test_verify(xprof, change, state, status):
    (xprof.folder / "xprof.data").write_bytes(b"".join(change(encode(part()))))
    result = xprof.run("info", "--verify", "--format=json")
    info = json.loads(result.stdout)

    assert (result.status, info["state"]) == (status, state)
    assert state in result.stderr if state != "complete" else not result.stderr
    assert [domain["domain_name"] for domain in info["domains"]][1:] == ["web"]
    xprof.check("info")


def test_bad_input(xprof):
    assert_one_line(xprof.run("info"), 1, "xprof.data", "xprof record")
    assert_one_line(xprof.run("info", xprof.path), 1, "not an xprof recording")
    assert_one_line(xprof.run("info", "--format=folded"), 2, "choose from text, json")
    assert_one_line(xprof.run("info", ""), 2, "empty")
