"""The numbers of folded, flamegraph and callgrind, for stacks and weights that are known."""

import re
import shutil
import subprocess
from collections import Counter

import pytest

from test_format import (DATA, DEFINITIONS, END, MS, START_US, USER, encode, end, fields, record,
                         samples)


def write_recording(xprof, weights, event="cycles", unit="cycles", period=0, unsampled=0):
    """One sample of each weight, by a stack of one-letter functions with the root first."""
    letters = sorted(set("".join(weights)))
    nodes = sorted({stack[:size] for stack in weights for size in range(1, len(stack) + 1)})
    ids = {node: i + 1 for i, node in enumerate(nodes)}
    defined = [
        record(1, fields("rack4", "6.1.0", "x86_64", "", "", "", "", 2, START_US * 1000)),
        record(2, fields(1, "perf", event, unit, period, 0, 1)),
        record(3, fields(1, 0, 0, "rack4", "")),
        record(4, fields(1, USER, 1, "app", "", b"", 62, 8, 2, 0, "")),
        *(record(5, fields(i + 1, 1, 16 * i, 16, letter)) for i, letter in enumerate(letters)),
        record(6, fields(1, *(field for i in range(len(letters)) for field in (2 * i + 2, 0)))),
        *(record(7, fields(ids[node], ids.get(node[:-1], 0), 1, letters.index(node[-1]) + 1))
          for node in nodes),
        record(8, fields(1, 1, 1, 0, 0, 0, 0, 0, "")),
    ]
    rows = [(0, 1, ids[stack], weight - period) for stack in weights for weight in weights[stack]]
    data = samples(0, rows)
    if unsampled:
        data += record(33, fields(START_US * 1000, 1, 1, 4, 0, unsampled))
    chunks = [(DEFINITIONS, b"".join(defined)), (DATA, data), (END, end(len(rows)))]
    (xprof.folder / "xprof.data").write_bytes(b"".join(encode(chunks)))


def folded(xprof):
    return {"".join(stack): count for stack, count in xprof.folded().items()}


def test_counts_are_samples_if_all_weigh_the_same(xprof):
    write_recording(xprof, {"ma": [500] * 3, "mb": [500]})

    assert folded(xprof) == {"ma": 3, "mb": 1}


def test_counts_are_weights_if_the_period_varies(xprof):
    write_recording(xprof, {"ma": [1, 2, 7], "mb": [90_000]})

    assert folded(xprof) == {"ma": 10, "mb": 90_000}
    svg = xprof.check("report", "--format=flamegraph").stdout
    widths = dict(re.findall(r'<title>(\w+) \(.*? width="([\d.]+)"', svg))
    assert float(widths["b"]) / float(widths["all"]) == pytest.approx(90_000 / 90_010, 1e-4)


def test_unsampled_time_has_its_width(xprof):
    write_recording(xprof, {"ma": [MS] * 3}, "cpu-clock", "ns", MS, unsampled=9 * MS)

    assert folded(xprof) == {"ma": 3, "[unsampled]": 9}
    assert "[unsampled] (0 samples, 9.00 ms, 75.0%" in xprof.check(
        "report", "--format=flamegraph").stdout
    assert f"[unsampled]\n0 {9 * MS} 0\n" in xprof.check("report", "--format=callgrind").stdout


@pytest.mark.skipif(not shutil.which("callgrind_annotate"), reason="Valgrind is not installed")
@pytest.mark.parametrize("is_inclusive", [False, True])
def test_callgrind_counts_a_recursion_once(xprof, is_inclusive):
    weights = {"mrrrr": [1], "mrr": [2], "mababa": [4], "mbabc": [8], "aba": [16], "rrc": [32],
               "mc": [64]}
    write_recording(xprof, weights)
    xprof.check("report", "--format=callgrind", "-o", "out")
    text = subprocess.check_output(["callgrind_annotate", "--threshold=100", "--auto=no", "out",
                                    f"--inclusive={'yes' if is_inclusive else 'no'}"],
                                   cwd=xprof.folder, text=True)

    truth = Counter()
    for stack, (weight,) in weights.items():
        truth.update(dict.fromkeys(stack if is_inclusive else stack[-1], weight))
    rows = re.findall(r"^ *([1-9]\d*) .* app:(\w) \[app\]$", text, re.M)
    assert {name: int(cost) for cost, name in rows} == truth
