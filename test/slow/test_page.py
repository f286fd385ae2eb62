"""The HTML report, in real browsers."""

import os
import random
import shutil
import sys
from pathlib import Path

import pytest

from browser import RIGHT, Chromium, Firefox
from support.xprof import wait_until

sys.path.insert(0, str(Path(__file__).parents[1] / "cli"))
import test_format as made  # noqa: E402
from made_up import KERNEL, MS, XEN, Recording  # noqa: E402
from scheduled import BATCH, DOM0, WEB, Host, starved_host  # noqa: E402
from test_exports import HOSTILE, SHOWN, write_recording  # noqa: E402

OFF_CPU, DISK, LOCK = 32, 2, 4  # as docs/format.md has them
ROW = 19  # of the flame graph
LANE = 30  # a height in the first lane of the timeline


@pytest.fixture(scope="module", params=[Chromium, Firefox])
def browser(request, tmp_path_factory):
    if not shutil.which(request.param.program):
        pytest.skip(f"{request.param.program} is not installed")
    env = {**os.environ, "TZ": "Asia/Kolkata"}
    browser = request.param(tmp_path_factory.mktemp("browser"), env)
    yield browser
    browser.close()


def show(xprof, browser, *options, fragment="", **size):
    xprof.check("report", "--format=html", "-o", "page.html", *options)
    browser.open((xprof.folder / "page.html").as_uri() + fragment, **size)


def add(recording, second, stack, count, domain=1, pid=None, comm="", image=None, flags=0):
    """Samples at that second. A domain is the number of its definition."""
    recording.add(stack, count, image=image)
    context = recording.define(8, recording.usual_source, domain, made.optional(pid), 0, 0, 0,
                               flags, comm, 0)
    recording.rows[-count:] = [(int(second * 10**6), context, *recording.rows[-1][2:])] * count


def write_host(xprof):
    """Of 200 ms, dom0 has 40 with 10 of xprof's own, web 100 with 20 in Xen, and db 60."""
    host = Recording(xen="4.17")
    host.define(3, 9, 1, "db", "")
    xen, linux = host.image("xen-syms", layer=XEN), host.image("vmlinux", layer=KERNEL)
    add(host, 0.5, ["main", "listen"], 30, pid=5, comm="sshd")
    add(host, 0.5, ["poll_guests"], 10, pid=6, comm="xprof", flags=4)
    add(host, 2.5, ["main", "serve", "copy"], 45, domain=2, pid=11, comm="nginx")
    add(host, 4.5, ["main", "serve"], 15, domain=2, pid=12, comm="nginx")
    add(host, 4.5, ["kthread", "khvcd"], 20, domain=2, pid=2, comm="khvcd", image=linux)
    add(host, 6.5, ["do_sched_op"], 20, domain=2, pid=11, comm="nginx", image=xen)
    add(host, 8.5, ["main", "query", "copy"], 60, domain=3, pid=7, comm="postgres")
    host.lose(1, count=12)
    host.write(xprof.folder)


def functions(browser):
    return [row[0] for row in browser.rows("#functions")]


def steps(browser):
    return browser.texts("#steps button")


def choose(browser, table, name):
    index = [row[0] for row in browser.rows(table)].index(name)
    browser.click(f"{table} tr:nth-child({index + 2})")


def pixels(browser, colour):
    """The fractions of the timeline's width at which it has that colour."""
    return browser.evaluate(f"""(() => {{
        const canvas = document.querySelector("#timeline"), pen = canvas.getContext("2d");
        const {{data}} = pen.getImageData(0, 0, canvas.width, canvas.height), found = new Set();
        pen.fillStyle = getComputedStyle(canvas).getPropertyValue("--{colour}");
        const wanted = [1, 3, 5].map(i => parseInt(pen.fillStyle.slice(i, i + 2), 16));
        for (let i = 0; i < data.length; i += 4)
            if (data[i + 3] === 255 && wanted.every((value, k) => data[i + k] === value))
                found.add(Math.floor(i / 4 % canvas.width / canvas.width * 10) / 10);
        return [...found].sort();
    }})()""")


def test_totals_range_and_calls(xprof, browser):
    write_recording(xprof)
    show(xprof, browser)
    assert browser.text("#total") == "18.0 ms in 6 samples"
    assert [row[:8] for row in browser.rows("#domains")] == [
        ["7 (web)", "", "–", "83.3%", "–", "–", "83.3%", "~15.0 ms"],
        ["0 (Domain-0)", "", "–", "–", "–", "16.7%", "16.7%", "~3.00 ms"]]
    assert browser.rows("#domains")[0][8].endswith(" of 1 vCPU, 20.0 ms")
    assert browser.rows("#functions")[0][:4] == ["chacha_permute", "~55.6%", "83.3%", "2"]
    assert browser.rows("#callees") == [["[vmlinux]", "27.8%"]]
    assert "11 samples lost" in browser.text("#warnings")

    choose(browser, "#functions", "app::work")
    assert (browser.text("#chosen"), browser.rows("#callers")) == ("app::work", [["main", "11.1%"]])
    browser.click("#functions th:nth-child(1) button")
    assert functions(browser) == ["[vmlinux]", "app::work", "chacha_permute", "main"]

    browser.drag("#timeline", 0.35, 0.55, y=LANE)
    assert browser.text("#total") == "10.0 ms in 2 samples, 55.6% of all"
    browser.press("Escape", "ArrowRight")
    assert browser.text("#total").startswith("2.00 ms in 2 samples")
    browser.press(*["ArrowRight"] * 9, shift=True)
    assert browser.text("#total").startswith("3.00 ms in 3 samples")


def test_a_zoom_applies_to_every_panel(xprof, browser):
    write_host(xprof)
    show(xprof, browser)
    assert browser.rows("#domains")[0][:3] == ["7 (web)", "", "10.0%"]
    browser.click("#flame", 0.45, y=3.5 * ROW)

    assert steps(browser) == ["Domain 7 (web)", "Command khvcd", "Under kthread"]
    assert browser.text("#total") == "20.0 ms in 20 samples, 10.0% of all"
    assert sorted(functions(browser)) == ["khvcd", "kthread"]
    assert [row[0] for row in browser.rows("#processes")] == ["khvcd"]
    assert (pixels(browser, "kernel"), pixels(browser, "user")) == ([0.4], [])
    browser.press("/", *"copy")
    assert browser.text("#total").endswith("no match") and not functions(browser)
    assert browser.text("#chosen") == "No function is selected"


def test_steps_survive_one_another_and_each_can_be_undone(xprof, browser):
    write_host(xprof)
    show(xprof, browser)
    browser.press("i")
    browser.click("#flame", 0.2, y=1.5 * ROW)
    browser.press("i")
    assert steps(browser) == ["In copy"] and browser.text("#total").startswith("105 ms")
    choose(browser, "#domains", "7 (web)")
    assert browser.rows("#callers") == [["serve", "100.0%"]]
    choose(browser, "#domains", "9 (db)")
    assert browser.rows("#callers") == [["query", "100.0%"]]
    browser.drag("#timeline", 0.1, 0.7, y=LANE)
    assert browser.text("#total") == "No samples fit all of these steps."

    browser.click("#steps button:nth-child(2)")
    assert [step.split()[0] for step in steps(browser)] == ["In", "Range"]
    assert browser.text("#total").startswith("45.0 ms")
    browser.press("Escape", "Escape")
    assert not steps(browser) and browser.text("#total") == "200 ms in 200 samples"


def test_processes(xprof, browser):
    write_host(xprof)
    show(xprof, browser)
    assert browser.rows("#processes")[:2] == [
        ["nginx", "2 processes", "7 (web)", "40.0%", "80.0 ms"],
        ["postgres", "7", "9 (db)", "30.0%", "60.0 ms"]]
    choose(browser, "#processes", "nginx")
    assert [row[1] for row in browser.rows("#processes")] == ["2 processes", "11", "12", "2"]
    browser.click("#processes tr:nth-child(4)")
    assert steps(browser)[-1] == "Process 12" and functions(browser) == ["serve", "main"]


def test_xprofs_own_cost_is_one_row_until_it_is_opened(xprof, browser):
    write_host(xprof)
    show(xprof, browser)
    assert ["[xprof]", "5.0%"] in [row[:2] for row in browser.rows("#functions")]
    assert "poll_guests" not in functions(browser)
    browser.click("#own")
    assert {"poll_guests", "[xprof]"} & set(functions(browser)) == {"poll_guests"}
    assert browser.text("#total") == "200 ms in 200 samples"


def test_a_view_can_be_shared_and_back_undoes_a_step(xprof, browser):
    write_host(xprof)
    show(xprof, browser)
    browser.click("#flame", 0.1, y=4.5 * ROW)
    browser.drag("#timeline", 0.2, 0.3, y=LANE)
    browser.press("i", "/", *"copy")
    wait_until(lambda: "search=copy" in browser.evaluate("location.href"), "the URL")
    seen, url = (steps(browser), browser.text("#total")), browser.evaluate("location.href")
    assert len(seen[0]) == 6 and seen[1] == "45.0 ms in 45 samples, 22.5% of all, matched: 100.0%"

    browser.back()
    assert steps(browser) == seen[0][:-1]
    assert not browser.evaluate("document.querySelector('#search').value")
    browser.open(url)
    assert (steps(browser), browser.text("#total")) == seen
    browser.open(url.split("#")[0] + "#domain=length&range=9-1&outer=7777&pid=x&sort=constructor")
    assert not steps(browser) and browser.text("#total") == "200 ms in 200 samples"


@pytest.mark.parametrize("typed, share, names, marks", [
    ("  COPY ", "52.5%", ["copy", "copy"], [0.2, 0.8]),
    ("xen-syms", "10.0%", ["do_sched_op"], [0.6]),
    ("postgres", "30.0%", ["copy", "main", "query"], [0.8])])
def test_search_finds_functions_images_and_commands(xprof, browser, typed, share, names, marks):
    write_host(xprof)
    show(xprof, browser)
    browser.press("/", *typed)
    assert browser.text("#total").endswith("matched: " + share)
    assert sorted(functions(browser)) == names and pixels(browser, "match") == marks


def test_the_timeline_says_what_ran_when_and_keeps_its_range(xprof, browser):
    write_host(xprof)
    show(xprof, browser, fragment="#domain=2&range=4-5")
    browser.hover("#timeline", 0.4515, y=LANE)
    tip = browser.text("#tip").splitlines()
    assert tip[1].startswith("4.5 s to ") and tip[1].endswith(" s (08:40:04.500 UTC+05:30)")
    assert tip[2:4] == ["khvcd: 20.0 ms", "nginx: 15.0 ms"]

    browser.click("#timeline", 0.8, y=LANE)
    if isinstance(browser, Chromium):
        x, y = browser.point("#timeline", 0.8, LANE)
        browser.touch([(x + i, y - 20 * i) for i in range(5)])
    browser.click("#magnify")
    assert steps(browser)[1:] == ["Range 4 s to 5 s", "Timeline 4 s to 5 s"]
    assert pixels(browser, "kernel") == [0.5]
    browser.click("#timeline", 0.8, y=LANE, button=RIGHT)
    assert len(steps(browser)) == 3

    show(xprof, browser, fragment="#domain=1")
    browser.hover("#timeline", 0.5015, y=LANE)
    assert "12 samples lost" in browser.text("#tip") and 0.5 in pixels(browser, "lost")


def test_the_keyboard_reaches_everything_and_never_loses_the_focus(xprof, browser):
    def focused():
        return browser.evaluate("document.activeElement.closest('[id]')?.id")

    write_host(xprof)
    show(xprof, browser)
    browser.evaluate("document.querySelector('#flame').focus()")
    browser.press(*["ArrowDown"] * 4)
    assert browser.text("#flame-status").startswith("serve · 30.0%")
    browser.press("Enter")
    assert (browser.text("#chosen"), focused()) == ("serve", "flame")
    browser.evaluate("document.querySelector('#callers tr[tabindex]').focus()")
    browser.press("Enter")
    assert browser.text("#chosen") == "main" and focused() in ("callees", "calls")
    browser.evaluate("document.querySelector('#unzoom').focus()")
    browser.press("Enter")
    assert (len(steps(browser)), focused()) == (2, "unzoom")
    browser.evaluate("document.querySelector('#steps button').focus()")
    browser.press("Enter", "Enter")
    assert (steps(browser), focused()) == ([], "steps")


@pytest.mark.parametrize("width", [1280, 960, 400])
def test_names_come_first_and_nothing_sticks_out(xprof, browser, width):
    write_host(xprof)
    show(xprof, browser, width=width, fragment="#search=copy&range=1-9")
    width = browser.evaluate("document.documentElement.clientWidth")
    widths = browser.evaluate("[...document.querySelector('#functions').rows[0].cells]"
                              ".map(cell => cell.offsetWidth)")
    assert widths[0] >= 220 and widths[0] > 1.5 * max(widths[1:])
    assert browser.evaluate("Math.max(...[...document.querySelectorAll('body *')]"
                            ".map(each => each.getBoundingClientRect().right))") <= width


def test_labels_have_contrast_in_both_themes(xprof, browser):
    def luminance(name):
        text = browser.evaluate(f"getComputedStyle(document.body).getPropertyValue('--{name}')")
        digits = text[1:] if len(text) == 7 else "".join(2 * digit for digit in text[1:])
        return sum(weight * (value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055)**2.4)
                   for weight, byte in zip((0.2126, 0.7152, 0.0722), bytes.fromhex(digits))
                   for value in [byte / 255])

    write_host(xprof)
    show(xprof, browser)
    pairs = [("ink", name) for name in "xen kernel module user unsampled group own match".split()]
    pairs += [(ink, ground) for ink in ("text", "quiet", "accent")
              for ground in ("page", "card", "hover")] + [("text", "dim")]
    grounds = set()
    for _ in range(2):
        for pair in pairs:
            darker, lighter = sorted(map(luminance, pair))
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair
        grounds.add(luminance("page"))
        browser.press("t")
    assert len(grounds) == 2


def test_findings_and_causes_of_waiting(xprof, browser):
    starved_host().write(xprof.folder)
    show(xprof, browser)
    assert browser.texts("#findings button") == [
        "web waited 4.20 s (42%) for CPU 0; batch held it for 97% of that"]
    assert browser.box("#findings")["bottom"] < browser.box("#domains")["top"]
    browser.click("#findings button")
    assert steps(browser) == ["Domain 7 (web)"]
    assert browser.rows("#domains")[0][-1] == "about 42.0% of 1 vCPU, 4.20 s"
    assert browser.rows("#vcpus")[0][-1].startswith("batch 97.")


def test_backends_and_waits(xprof, browser):
    host = Host()
    host.work(WEB, ["serve"], 500)
    host.serve(DOM0, WEB, "xvda", 90)
    host.serve(DOM0, BATCH, "xvdb", 30)
    host.usual_source = host.source(event="off-cpu", flags=1 | OFF_CPU)
    add(host, 1, ["main", "fsync"], 30, flags=DISK << 8, comm="db")
    add(host, 1, ["main", "acquire"], 10, flags=LOCK << 8, comm="db")
    host.write(xprof.folder)
    show(xprof, browser)
    assert browser.rows("#serves") == [["7 (web) xvda", "0 (Domain-0)", "75.0%", "90.0 ms"],
                                       ["3 (batch) xvdb", "0 (Domain-0)", "25.0%", "30.0 ms"]]
    choose(browser, "#domains", "7 (web)")
    assert len(browser.rows("#serves")) == 1 and not browser.box("#wait")["height"]
    choose(browser, "#serves", "7 (web) xvda")
    assert functions(browser) == ["backend"] and browser.text("#total").startswith("90.0 ms")

    browser.press("Escape", "Escape")
    browser.click("#events button:last-child")
    assert [row[::2] for row in browser.rows("#wait")] == [["disk", "75.0%"], ["lock", "25.0%"]]
    choose(browser, "#wait", "lock")
    assert functions(browser) == ["acquire", "main"]


def test_a_host_without_xen_has_no_domains(xprof, browser):
    recording = Recording()
    recording.add(["main"], count=30, comm="app")
    recording.write(xprof.folder)
    show(xprof, browser)
    assert not {"xen", "domain"} & set(browser.evaluate("document.body.innerText").lower().split())
    assert "Self samples" in browser.texts("#functions th")


def test_a_hundred_domains(xprof, browser):
    host = Recording(xen="4.17")
    for domid in range(10, 110):
        add(host, domid / 12, ["main", f"work_{domid}"], domid, comm="app",
            domain=host.define(3, domid, 1, f"guest-{domid}", ""))
    host.write(xprof.folder)
    show(xprof, browser)
    assert len(browser.rows("#domains")) == 100 and len(pixels(browser, "user")) == 10
    choose(browser, "#domains", "10 (guest-10)")
    assert functions(browser) == ["work_10", "main"] and pixels(browser, "user") == [0]


def test_hostile_names_and_no_samples(xprof, browser):
    write_recording(xprof, HOSTILE)
    show(xprof, browser)
    assert browser.text("#chosen") == SHOWN and browser.evaluate("document.scripts.length") == 2
    show(xprof, browser, "--comm", "nobody")
    assert "no samples match" in browser.text("#warnings") and not browser.rows("#functions")


def test_a_million_samples(xprof, browser):
    """20,000 stacks of 2,000 functions, evenly over 10 s."""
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
    assert " more" in browser.rows("#functions")[200][0]
    browser.click("#timeline", y=LANE)
    browser.press("ArrowRight")
    assert "40,000 samples, 4.0% of all" in browser.text("#total")


def test_unsampled_time_and_dom0s_vcpus(xprof, browser):
    recording = Recording(xen="4.17", cpus=1, physical_cpus=4)
    recording.add(["work"], count=30)
    recording.lose(4, ns=20 * MS)
    recording.spend(running=50 * MS, waiting=50 * MS)
    recording.write(xprof.folder)
    show(xprof, browser)

    assert "4 CPUs, dom0 has 1 vCPU" in browser.text("#facts")
    assert browser.rows("#domains") == [["0 (Domain-0)", "", "–", "–", "–", "60.0%", "40.0%",
                                         "100.0%", "50.0 ms", "50.0% of 1 vCPU, 50.0 ms"]]
    assert browser.rows("#functions")[1][:4] == ["[unsampled]", "40.0%", "40.0%", "0"]
    assert browser.rows("#vcpus")[0][:5] == [
        "0 (Domain-0)", "0", "50.0 ms (50.0%)", "50.0 ms (50.0%)", "–"]
