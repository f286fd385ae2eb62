"""Every format has the known totals and keeps hostile names as text; and report on a terminal."""

import fcntl
import gzip
import json
import os
import pty
import re
import shutil
import struct
import subprocess
import termios
from xml.etree import ElementTree

import pytest

from made_up import addr2line
from support.terminal import read_to_the_end
from test_format import MS, encode, part

HOSTILE = b"</script><script>a'\"&;\n\x1b[2J\xff\\"
SHOWN = "</script><script>a'\"&;\\x0a\\x1b[2J\\xff\\"
SVG = "{http://www.w3.org/2000/svg}"


def write_recording(xprof, function="chacha_permute"):
    """6 samples of 18 ms. The function has 2 of them, with 10 ms, and calls one more."""
    (xprof.folder / "xprof.data").write_bytes(b"".join(encode(part(function=function))))


def export(xprof, name, *options):
    write_recording(xprof, HOSTILE)
    xprof.check("report", "--format", name, "-o", "out", *options)
    content = (xprof.folder / "out").read_bytes()
    return gzip.decompress(content) if name == "pprof" else content.decode()


@pytest.mark.parametrize("name", ["text", "json", "folded", "html", "flamegraph", "speedscope",
                                  "callgrind", "script"])
def test_no_control_character_gets_through(xprof, name):
    text = export(xprof, name)
    assert "[2J" in text and not re.search("[\0-\x08\x0b-\x1f]", text)
    assert "[2J" not in export(xprof, name, "--comm", "nobody")


def test_pprof_has_no_name_that_was_filtered_out(xprof):
    strings = protobuf(export(xprof, "pprof", "--domain", 0))[6]
    assert b"app::work" in strings and not {SHOWN.encode(), b"vmlinux", b"web"} & set(strings)


def test_flamegraph(xprof):
    svg = ElementTree.fromstring(export(xprof, "flamegraph"))
    widths = {box.find(f"{SVG}title").text: float(box.find(f"{SVG}rect").get("width"))
              for box in svg.iter(f"{SVG}g")}
    whole = widths["all (6 samples, 18.0 ms, 100.0%)"]
    part_of_it = widths[f"{SHOWN} (3 samples, 15.0 ms, 83.3%, kernel)"]
    assert part_of_it == pytest.approx(whole * 15 / 18, 1e-4)


def test_html(xprof):
    text = export(xprof, "html")
    data = json.loads(re.search('application/json">(.*?)</script>', text, re.S)[1])
    assert text.count("</script>") == 2 and [SHOWN, "vmlinux", 1] in data["functions"]
    assert (sum(data["cells"][2::4]), sum(data["cells"][3::4])) == (6, 18 * MS)
    assert sum(data["waits"][2::3]) == 20 * MS


def test_speedscope(xprof):
    file = json.loads(export(xprof, "speedscope"))
    names, (profile,) = [frame["name"] for frame in file["shared"]["frames"]], file["profiles"]
    in_main = ("domain 0 (Domain-0)", "app", "main")
    assert [(tuple(names[i] for i in stack), weight)
            for stack, weight in zip(profile["samples"], profile["weights"])] == [
        ((*in_main, "app::work"), MS), (in_main, MS), ((*in_main, "app::work"), MS),
        (("domain 7 (web)", SHOWN), 10 * MS), (("domain 7 (web)", SHOWN, "[vmlinux]"), 5 * MS)]


def test_callgrind(xprof):
    text = export(xprof, "callgrind")
    assert f"summary: {18 * MS} 6\n" in text
    assert f"{SHOWN} in domain 7 (web)\n0 {10 * MS} 2\n" in text
    assert f"app::work in domain 0 (Domain-0)\ncalls=2 0\n0 {2 * MS} 2\n" in text


def test_perf_script(xprof):
    samples = [[line.split() for line in sample.splitlines()]
               for sample in export(xprof, "script").strip().split("\n\n")]
    assert [int(sample[0][-2]) // MS for sample in samples] == [1, 1, 1, 7, 3, 5]
    assert samples[0][:2] == [
        ["domain0:app", "41/42", "[000]", "1767582600.001000:", "1000000", "cpu-clock:"],
        ["2020", "app::work", "(app)"]]
    assert samples[3][1] == ["ffffffff81000030", SHOWN, "([kernel.kallsyms])"]


def varints(stream):
    value = shift = 0
    for byte in stream:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield value
            value = shift = 0


def protobuf(message):
    stream, fields = iter(message), {}
    for key in (numbers := varints(stream)):
        value = next(numbers)
        fields.setdefault(key >> 3, []).append(
            bytes(next(stream) for _ in range(value)) if key & 7 == 2 else value)
    return fields


def test_pprof(xprof):
    profile = protobuf(export(xprof, "pprof"))
    strings, samples = [text.decode() for text in profile[6]], list(map(protobuf, profile[2]))
    assert [sum(sample[2][i] for sample in samples) for i in (0, 1)] == [6, 18 * MS]
    assert strings[0] == "" and SHOWN in strings and "0102" in strings
    labels = map(protobuf, samples[-1][3])
    assert {strings[label[1][0]]: strings[label[2][0]] for label in labels} == {
        "host": "rack4", "domain": "7", "domain_name": "web", "vcpu": "1", "layer": "kernel"}


def test_addresses_lines_and_the_main_program(xprof, programs):
    program = programs.build("split")
    xprof.record("-e", "cpu-clock", "-g", "--", "sh", "-c", f"{program} 0.1; true")
    xprof.check("report", "--format=pprof", "-o", "out")
    profile = protobuf(gzip.decompress((xprof.folder / "out").read_bytes()))
    mapping = protobuf(profile[3][0])
    places = {location[3][0]: protobuf(location[4][0])[2][0]
              for location in map(protobuf, profile[4]) if location[2] == [1]}
    truth = {address: chain[0][1]
             for address, chain in zip(places, addr2line(program, list(places)))
             if places[address]}

    assert profile[6][mapping[5][0]].decode() == str(program)
    assert all(mapping[2][0] <= address < mapping[3][0] for address in places)
    assert truth and all(line.endswith(f":{places[at]}") for at, line in truth.items())

    text = xprof.check("report", "--format=callgrind", "--comm=split").stdout
    assert re.search(r"^ob=\(\d+\) split\nfl=\(\d+\) /.*/split.c\nfn=\(\d+\) main$", text, re.M)
    assert {places[at] for at in truth} <= {int(line) for line in re.findall(r"^\d+", text, re.M)}


def on_terminal(xprof, *options, under=(), **variables):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    job = xprof.spawn(*under, xprof.path, "report", *options,
                      stdout=theirs, stderr=subprocess.STDOUT,
                      env={**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables})
    os.close(theirs)
    shown = read_to_the_end(ours)
    return job.wait(60), shown.decode()


def test_on_a_terminal(xprof):
    write_recording(xprof, "start_" + "x" * 200 + "_end")
    status, text = on_terminal(xprof, PAGER="sed s/^/paged:/")
    assert status == 0 and text.startswith("paged:Host") and "\x1b[1m" in text
    status, text = on_terminal(xprof, "--no-pager", PAGER="false", NO_COLOR="1")
    assert len(re.search(r".*start_x+\.\.\.x+_end", text)[0]) == 80 and "\x1b" not in text
    assert "x" * 200 in xprof.check("report").stdout
    assert on_terminal(xprof, PAGER="true") == (0, "")
    status, text = on_terminal(xprof, PAGER="/no/such/pager")
    assert status == 1 and "--no-pager" in text
    status, text = on_terminal(xprof, "--format=pprof")
    assert status == 2 and "binary" in text


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_long_work_shows_progress_and_erases_it(xprof):
    write_recording(xprof)
    copies = [shutil.copy(xprof.folder / "xprof.data", xprof.folder / name) for name in "abc"]
    slow_disk = ("strace", "-o", "calls", *(f"-P{copy}" for copy in copies),
                 "-e", "inject=pread64:delay_enter=60000")
    status, text = on_terminal(xprof, "--no-pager", "-ia", "-ib", "-ic", under=slow_disk,
                               ASAN_OPTIONS="detect_leaks=0")
    assert status == 0 and "million samples\r\x1b[KHost" in text
