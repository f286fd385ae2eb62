"""The HTML report, in a real browser."""

import random
import shutil
import sys
from pathlib import Path

import pytest

from browser import SHIFT, Browser

sys.path.insert(0, str(Path(__file__).parents[1] / "cli"))
import test_format as made  # noqa: E402
from made_up import MS, Recording  # noqa: E402
from test_exports import HOSTILE, SHOWN, write_recording  # noqa: E402


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    browser = Browser("chromium", tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


def show(xprof, browser, *options, scheme="light"):
    xprof.check("report", "--format=html", "-o", "page.html", *options)
    browser.open(xprof.folder / "page.html", scheme)


def test_totals_range_and_calls(xprof, browser):
    write_recording(xprof)
    show(xprof, browser)
    assert browser.events.count("Network.requestWillBeSent") == 1
    assert browser.text("#total") == "18.0 ms in 6 samples"
    assert browser.rows("#domains") == [
        ["7 (web)", "", "–", "83.3%", "–", "–", "83.3%", "~15.0 ms", "20.0 ms"],
        ["0 (Domain-0)", "", "–", "–", "–", "16.7%", "16.7%", "~3.00 ms", "–"]]
    assert browser.rows("#functions")[0][:4] == ["~55.6%", "83.3%", "2", "chacha_permute"]
    assert browser.rows("#callees") == [["[vmlinux]", "27.8%"]]
    assert "11 samples lost" in browser.text("#warnings")

    browser.drag("#functions tr:nth-child(4)", 0.5)
    assert (browser.text("#chosen"), browser.rows("#callers")) == ("app::work", [["main", "11.1%"]])
    browser.drag("#functions th:nth-child(4) button", 0.5)
    assert [row[3] for row in browser.rows("#functions")] == [
        "[vmlinux]", "app::work", "chacha_permute", "main"]

    # The lanes begin at 12% of the width and hold 10 s, so this is from 3.5 s to 5.5 s.
    browser.drag("#timeline", 0.43, 0.605, y=40)
    assert browser.text("#total") == "10.0 ms in 2 samples in the selected range"
    browser.press("Escape", "ArrowRight")
    assert browser.text("#total").startswith("2.00 ms in 2 samples")
    browser.press(*["ArrowRight"] * 9, modifiers=SHIFT)
    assert browser.text("#total").startswith("3.00 ms in 3 samples")


def test_flame_graph_and_theme(xprof, browser):
    write_recording(xprof)
    show(xprof, browser, scheme="dark")
    browser.drag("#flame", 0.95, y=28)
    assert browser.text("#flame-status").startswith("domain 0 (Domain-0) · 16.7%")
    browser.press("ArrowDown", "ArrowDown", "Enter")
    assert browser.text("#chosen") == "main"
    browser.press("i", "ArrowDown")
    assert browser.text("#flame-status").startswith("chacha_permute · 55.6%")
    browser.press("/", *"work")
    assert "11.1%" in browser.text("#flame-status") and len(browser.rows("#functions")) == 1

    background = "getComputedStyle(document.body).backgroundColor"
    dark = browser.evaluate(background)
    browser.drag("#theme", 0.5)
    assert browser.evaluate(background) != dark


def test_hostile_names_and_no_samples(xprof, browser):
    write_recording(xprof, HOSTILE)
    show(xprof, browser)
    assert browser.text("#chosen") == SHOWN and browser.evaluate("document.scripts.length") == 2
    show(xprof, browser, "--comm", "nobody")
    assert "no samples match" in browser.text("#warnings") and not browser.rows("#functions")


def test_a_million_samples(xprof, browser):
    """20,000 stacks of 2,000 functions. Run with -s to see the CPU time of a refresh."""
    choose = random.Random(1).randrange
    stacks = b"".join(made.fields(choose(node), 1, choose(1, 2001)) for node in range(1, 20001))
    defined = made.definitions()
    defined[7:12] = [
        *(made.record(5, made.fields(i, 1, i * 16, 16, f"function_{i}")) for i in range(1, 2001)),
        made.record(6, made.fields(1, *(field for i in range(1, 2001) for field in (2 * i, 0)))),
        made.record(7, made.varint(1) + stacks),
    ]
    data = [(made.DATA, made.samples(first, [(i * 10, 1, choose(1, 20001), 0)
                                             for i in range(first, first + 50_000)]))
            for first in range(0, 10**6, 50_000)]
    chunks = [(made.DEFINITIONS, b"".join(defined)), *data, (made.END, made.end(10**6))]
    (xprof.folder / "xprof.data").write_bytes(b"".join(made.encode(chunks)))
    show(xprof, browser)
    assert "1,000,000 samples" in browser.text("#total")
    assert browser.rows("#functions")[200][0].endswith(" more")
    browser.call("Performance.enable", timeDomain="threadTicks")
    browser.evaluate("refresh()")
    print([m for m in browser.call("Performance.getMetrics")["metrics"] if "Task" in m["name"]])
    browser.drag("#timeline", 0.5, y=40)
    browser.press("ArrowRight")
    assert "35,000 samples in the selected range" in browser.text("#total")


def test_unsampled_time_and_dom0s_vcpus(xprof, browser):
    recording = Recording(xen="4.17", cpus=1, physical_cpus=4)
    recording.add(["work"], count=30)
    recording.lose(4, ns=20 * MS)
    recording.spend(running=50 * MS, waiting=50 * MS)
    recording.write(xprof.folder)
    show(xprof, browser)

    assert "4 CPUs, dom0 has 1 vCPU" in browser.text("#facts")
    assert browser.rows("#domains") == [
        ["0 (Domain-0)", "", "–", "–", "–", "60.0%", "40.0%", "100.0%", "50.0 ms", "50.0 ms"]]
    assert browser.rows("#functions")[1][:4] == ["40.0%", "40.0%", "0", "[unsampled]"]
    assert browser.rows("#vcpus") == [
        ["0 (Domain-0)", "0", "50.0 ms (50.0%)", "50.0 ms (50.0%)", "–"]]
