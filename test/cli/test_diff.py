"""diff finds planted changes, and keeps its error rate on recordings drawn from a known truth."""

import json
import random
import xml.etree.ElementTree as xml

import pytest

from support.programs import SOURCES
from support.xprof import assert_one_line
from made_up import USER, run
from test_format import DATA, DEFINITIONS, END, MS, START_US, encode, end, fields, record, samples


def write(path, names, draws, event=("cpu-clock", "ns"), domid=7, shift=0):
    """Each draw is (index of a name, weight in ms). The shift stands for another build."""
    ids = range(1, len(names) + 1)
    defined = [
        record(1, fields("rack4", "6.1.0", "x86_64", "", "4.17", "", "", 2, START_US * 1000)),
        record(2, fields(1, "perf", *event, 0, 0, 1)),
        record(3, fields(1, domid, 1, "web", "")),
        record(4, fields(1, USER, 1, "server", "", bytes([1, shift]), 0, 8, 2, shift, "")),
        *(record(5, fields(i, 1, 64 * i + shift, 16, name)) for i, name in zip(ids, names)),
        record(6, fields(1, *(field for i in ids for field in (2 * i, 0)))),
        record(7, fields(1, *(field for i in ids for field in (0, 1, i)))),
        record(8, fields(1, 1, 1, 0, 0, 0, 0, 0, "")),
    ]
    data = samples(0, [(0, 1, index + 1, weight * MS) for index, weight in draws])
    path.write_bytes(b"".join(encode([(DEFINITIONS, b"".join(defined)), (DATA, data),
                                      (END, end(len(draws)))])))


def diff(xprof, *arguments):
    return json.loads(xprof.check("diff", "--format=json", *arguments, "a", "b").stdout)["rows"]


def counted(*counts):
    return [(index, 1) for index, count in enumerate(counts) for _ in range(count)]


def test_a_planted_regression_is_first_across_a_rebuild(xprof):
    source = (SOURCES / "split.c").read_text()
    for name, text in ("a", source), ("b", source.replace("spin_10(unit)", "spin_10(9 * unit)")):
        (xprof.folder / "split.c").write_text(text)
        run("gcc", "-O1", f"-I{SOURCES}", "-o", "split", "split.c", cwd=xprof.folder)
        xprof.record("-o", name, "--", "./split", 0.5)
    first = diff(xprof)[0]
    assert first["symbol"] == "spin_10" and first["significant"]
    assert first["change"] == pytest.approx(50 - 10, abs=12)
    assert xprof.check("diff", "a", "b").stdout.splitlines()[5].split()[1::6] == ["yes", "spin_10"]


@pytest.mark.parametrize("weights", [(1,), (1, 1, 1, 1, 1, 1, 1, 40)], ids=["even", "uneven"])
def test_the_same_work_is_noise_at_the_stated_rate(xprof, weights):
    """At 10%, where a test without the correction for rows, or for weights, fails most times."""
    rng = random.Random(1)
    names = [f"f{i}" for i in range(60)]
    shares = [1 / (i + 1) for i in range(60)]
    marked, trials = 0, 30
    for _ in range(trials):
        for name, count in ("a", 600), ("b", 2000):
            draws = zip(rng.choices(range(60), shares, k=count), rng.choices(weights, k=count))
            write(xprof.folder / name, names, list(draws))
        marked += any(row["significant"] for row in diff(xprof, "--error-rate=10%"))
    assert marked <= trials / 10


def test_rows_match_by_name_and_sum_exactly(xprof):
    write(xprof.folder / "a", ["f.isra.0", "g", "h", "gone"], counted(100, 500, 398, 2))
    write(xprof.folder / "b", ["f.isra.3", "g", "h"], counted(300, 500, 400), domid=9, shift=8)
    rows = diff(xprof, "--absolute")
    assert [(row["domain_name"], row["symbol"], row["change"] / MS, row["significant"])
            for row in rows] == [("web", "f", 200, True), ("web", "h", 2, False),
                                 ("web", "gone", -2, False), ("web", "g", 0, False)]
    assert diff(xprof)[0]["change"] == 25 - 10
    assert [row["symbol"] for row in diff(xprof, "--symbol=g")] == ["g"]


def test_hostile_names_stay_text_and_the_graph_marks_the_change(xprof):
    hostile = b'<script>"x";\n\x1b[2J\xff'
    write(xprof.folder / "a", [hostile, "same", "less"], counted(100, 400, 500))
    write(xprof.folder / "b", [hostile, "same", "less"], counted(500, 400, 100))
    assert diff(xprof)[0]["symbol"] == hostile.decode(errors="replace")
    assert "\x1b" not in xprof.check("diff", "a", "b").stdout
    svg = xml.fromstring(xprof.check("diff", "--format=flamegraph", "a", "b").stdout)
    assert not svg.findall(".//{*}script")
    titles = [title.text for title in svg.findall(".//{*}title")]
    for start, verdict in ("<script>", "beyond"), ("less", "beyond"), ("same", "within"):
        assert any(title.startswith(start) and f"{verdict} noise" in title for title in titles)


def test_what_cannot_be_compared_is_refused(xprof):
    write(xprof.folder / "a", ["f"], counted(5))
    write(xprof.folder / "b", ["f"], counted(5), event=("cycles", "cycles"))
    assert_one_line(xprof.run("diff", "a", "b"), 1, "cpu-clock in ns", "cycles in cycles")
    assert_one_line(xprof.run("diff", "--comm=none", "a", "a"), 1, "no samples")
    assert_one_line(xprof.run("diff", "-o", "b", "a", "a"), 1, "overwritten")
    assert_one_line(xprof.run("diff", "a"), 2, "two recordings")
    assert_one_line(xprof.run("diff", "--error-rate=nan", "a", "a"), 2, "between 0 and 1")
