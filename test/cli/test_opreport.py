"""opreport's layout and sums, on a recording whose every sample is known."""

import xml.etree.ElementTree as ElementTree

import pytest

from support.xprof import assert_one_line
from test_format import (DATA, DEFINITIONS, END, KERNEL, MODULE, MS, START_US, USER, XEN, encode,
                         end, fields, optional, record, samples)

LIB, BY_KERNEL, THREAD, CPU, PROCESS = 1, 2, 4, 8, 16
CYCLES, MISSES, TIMER, GUEST_TIMER, OTHER_MISSES = (
    ("perf", "CPU_CLK_UNHALTED:100000", "cycles", 100000),
    ("perf", "LLC_MISSES:6000:0x41", "events", 6000),
    ("perf", "cpu-clock", "ns", MS),
    ("vcpu", "cpu-clock", "ns", 5 * MS),
    ("perf", "LLC_MISSES:6000:0x01", "events", 6000))
IMAGES = {  # layer, domain, path
    "dd": (USER, 1, "/usr/bin/dd"), "app": (USER, 1, "/opt/app"),
    "libc.so.6": (USER, 1, "/usr/lib/libc.so.6"), "vmlinux": (KERNEL, 1, ""),
    "libata": (MODULE, 1, ""), "xen": (XEN, 1, ""), "tiny": (KERNEL, 2, ""),
    "[modules]": (MODULE, 2, ""), "[user]": (USER, 2, "")}
TASKS = {  # domain, pid, tid, cpu, command name
    "dd": (1, 10, 10, 0, "dd"), "app": (1, 20, 20, 0, "app"), "worker": (1, 20, 21, 1, "worker"),
    "forked": (1, 30, 30, 0, "app"), "thread": (1, 30, 31, 0, "pool"),
    "guest": (2, None, None, None, "")}

# How many samples, their source and task, and their stack from the root, as IMAGE!FUNCTION.
WORK = [
    (500, CYCLES, "dd", "vmlinux!do_read"),
    (30, CYCLES, "dd", "libata!"),
    (70, CYCLES, "dd", "libc.so.6!read"),
    (200, CYCLES, "app", "app!main app!_ZN3app4workEi"),
    (100, CYCLES, "worker", "app!start app!_ZN3app4workEi"),
    (60, CYCLES, "app", "app!main app!_ZN3app4workEi app!_ZN3app4workEi app!_ZN3app4workEi "
                        "libc.so.6!read"),
    (40, CYCLES, "worker", "vmlinux!do_read"),
]
HEADING = ("CPU: Core 2, speed 2992.57 MHz (estimated)\n"
           "Counted CPU_CLK_UNHALTED events (recorded as CPU_CLK_UNHALTED:100000) with a unit mask "
           "of 0x00 (No unit mask) count 100000\n")


def write_session(xprof, work=WORK, separate=0, depth=16, image="", name="current"):
    tables = {kind: {} for kind in ("sources", "symbols", "stacks", "contexts")}

    def number(kind, key):
        return tables[kind].setdefault(key, len(tables[kind]) + 1)

    rows = []
    for count, source, task, stack in work:
        node = 0
        for frame in stack.split():
            node = number("stacks", (node, number("symbols", tuple(frame.split("!")))))
        rows += [(0, number("contexts", (number("sources", source), task)), node, 0)] * count

    images = {name: index + 1 for index, name in enumerate(IMAGES)}
    command = f"xprof record # oprofile: separate={separate:#x} depth={depth} mhz=2992.57 " \
              f"image={image}"
    defined = [
        record(1, fields("rack4", "6.1", "x86_64", "Core 2", "", command, "", 2, START_US * 1000)),
        *(record(2, fields(i, *source, 0, 1)) for source, i in tables["sources"].items()),
        record(3, fields(1, 0, 0, "Domain-0", "")),
        record(3, fields(2, 1, 1, "web", "")),
        *(record(4, fields(images[name], layer, domain, name, path, b"", 0, 8, 0, 0, "not read"))
          for name, (layer, domain, path) in IMAGES.items()),
        *(record(5, fields(i, images[image], 0x1000 * i, 0x100, function or "unused"))
          for (image, function), i in tables["symbols"].items()),
        record(6, fields(1, *(field for (image, function), i in tables["symbols"].items() for field
                              in ((2 * i, 0x10) if function else (0, images[image], 0x77))))),
        record(7, fields(1, *(field for caller, frame in tables["stacks"]
                              for field in (caller, 1, frame)))),
        *(record(8, fields(i, source, TASKS[task][0], *map(optional, TASKS[task][1:4]), 0, 0,
                           TASKS[task][4])) for (source, task), i in tables["contexts"].items()),
    ]
    folder = xprof.folder / "oprofile_data/samples" / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "xprof-000001-20260105T031000Z-20260105T031010Z.data").write_bytes(b"".join(encode(
        [(DEFINITIONS, b"".join(defined)), (DATA, samples(0, rows)), (END, end(len(rows)))])))


def opreport(xprof, *arguments):
    return xprof.check("opreport", *arguments).stdout


def rows(xprof, *arguments):
    return [line.split() for line in opreport(xprof, "-n", *arguments).splitlines()]


def test_the_summary_has_a_row_for_each_image(xprof):
    write_session(xprof)

    assert opreport(xprof) == HEADING + (
        "CPU_CLK_UNHALT...|\n"
        "  samples|      %|\n"
        "------------------\n"
        "      540 54.0000 vmlinux\n"
        "      300 30.0000 app\n"
        "      130 13.0000 libc.so.6\n"
        "       30  3.0000 libata\n")


def test_separated_libraries_and_kernels_stand_under_their_applications(xprof):
    write_session(xprof, separate=LIB | BY_KERNEL)
    inner = "\tCPU_CLK_UNHALT...|\n\t  samples|      %|\n\t------------------\n"

    assert opreport(xprof, "-f").split("------------------\n", 1)[1] == (
        "      600 60.0000 dd\n" + inner +
        "\t      500 83.3333 vmlinux\n"
        "\t       70 11.6667 /usr/lib/libc.so.6\n"
        "\t       30  5.0000 libata\n"
        "      400 40.0000 /opt/app\n" + inner +
        "\t      300 75.0000 /opt/app\n"
        "\t       60 15.0000 /usr/lib/libc.so.6\n"
        "\t       40 10.0000 vmlinux\n")
    assert rows(xprof, "-%")[1] == ["500", "50.0000", "vmlinux"]
    assert rows(xprof, "-x") == [["300", "100.000", "app"]]
    assert rows(xprof, "-m", "lib")[0] == ["540", "54.0000", "vmlinux"]
    write_session(xprof, separate=LIB)
    assert [row for row in opreport(xprof, "-n").splitlines() if row[0] != "\t"] == [
        "      540 54.0000 vmlinux", "      360 36.0000 app", "       70  7.0000 dd",
        "       30  3.0000 libata"]


def test_the_symbols_of_one_application_have_the_documented_layout(xprof):
    write_session(xprof, separate=LIB | BY_KERNEL)

    assert opreport(xprof, "-l", "image:/bin/dd") == HEADING + (
        "samples  %        image name               symbol name\n"
        "500      83.3333  vmlinux                  do_read\n"
        "70       11.6667  libc.so.6                read\n"
        "30        5.0000  libata                   (no symbols)\n")
    assert opreport(xprof, "-lawg", "-t", 40).splitlines()[2:] == [
        "vma      samples  cum. samples  %        cum. %     linenr info                 "
        "image name               app name                 symbol name",
        "00001000 500      500           50.0000  50.0000    (no location information)   "
        "vmlinux                  dd                       do_read"]
    assert opreport(xprof, "-nd", "-i", "app::work") == (
        "00005000 300      100.000  app::work\n"
        "  00005010 300      100.000\n")


@pytest.mark.parametrize("arguments, expected", [
    ("", {"do_read": 540, "app::work": 300, "read": 130, "symbols)": 30}),
    ("image:app", {"app::work": 300, "read": 60, "do_read": 40}),
    ("/opt/a*", {"app::work": 300, "read": 60, "do_read": 40}),
    ("image:app,dd image-exclude:vmlinux,libata", {"app::work": 300, "read": 130}),
    ("image:dd lib-image:libc*", {"read": 70}),
    ("image:dd lib-image-exclude:lib*", {"do_read": 500}),
    ("tgid:10 -e read,do_*", {"symbols)": 30}),
    ("tid:21", {"app::work": 100, "do_read": 40}),
    ("cpu:1 -D none", {"_ZN3app4workEi": 100, "do_read": 40}),
    ("event:CPU_CLK_UNHALTED count:100000 unit-mask:0 -i read", {"read": 130}),
])
def test_specifications_choose_the_samples(xprof, arguments, expected):
    write_session(xprof, separate=LIB | BY_KERNEL)

    assert {row[-1]: int(row[0]) for row in rows(xprof, "-lm", "all", *arguments.split())} \
        == expected


def test_a_thread_is_not_charged_to_the_program_before_an_exec(xprof):
    write_session(xprof, [(1, CYCLES, "forked", "app!main"), (3, CYCLES, "thread", "libata!")],
                  separate=LIB | BY_KERNEL)

    assert [row[2:4] for row in rows(xprof, "-l")] == [["libata", "pool"], ["app", "app"]]


def test_opcontrols_list_of_images_holds(xprof):
    write_session(xprof, separate=LIB, image="/bin/dd")

    assert rows(xprof, "-l") == [["70", "100.000", "libc.so.6", "read"]]


def test_sorting(xprof):
    write_session(xprof)

    def names(*arguments):
        return [row[3] for row in rows(xprof, "-l", *arguments)]

    assert names("-r") == ["(no", "read", "app::work", "do_read"]
    assert names("-s", "symbol") == ["(no", "app::work", "do_read", "read"]
    assert names("-s", "image") == names("-s", "app-name") == ["app::work", "(no", "read",
                                                               "do_read"]
    assert names("-s", "vma") == ["(no", "do_read", "read", "app::work"]


def test_events_stand_side_by_side(xprof):
    write_session(xprof, [(30, CYCLES, "app", "app!a"), (10, CYCLES, "app", "app!b"),
                          (5, MISSES, "app", "app!b"), (2, OTHER_MISSES, "app", "app!a")])

    assert opreport(xprof, "-l", "unit-mask:0,0x41") == HEADING + (
        "Counted LLC_MISSES events (recorded as LLC_MISSES:6000:0x41) with a unit mask of 0x41 "
        "(as given) count 6000\n"
        "samples  %        samples  %        symbol name\n"
        "30       75.0000  0              0  a\n"
        "10       25.0000  5        100.000  b\n")
    assert rows(xprof, "-l", "count:6000", "-m", "unitmask") == [["5", "71.4286", "b"],
                                                                 ["2", "28.5714", "a"]]
    assert "LLC_MISSES:6000:0x41" in xprof.run("opreport", "event:NOPE").stderr


def test_cpus_and_threads_have_columns_until_they_are_merged(xprof):
    write_session(xprof, separate=CPU)
    assert opreport(xprof, "app").splitlines()[2:] == [
        "Samples on CPU 0", "Samples on CPU 1",
        "            cpu:0|            cpu:1|",
        "  samples|      %|  samples|      %|",
        "------------------------------------",
        "      200 100.000       100 100.000 app"]

    write_session(xprof, separate=THREAD | PROCESS)
    assert rows(xprof, "vmlinux") == [["500", "100.000", "40", "100.000", "vmlinux"]]
    assert "thread ID of 21" in opreport(xprof)
    assert rows(xprof, "-m", "tid")[0] == ["500", "83.3333", "40", "10.0000", "vmlinux"]
    assert rows(xprof, "-m", "tgid")[0] == ["540", "54.0000", "vmlinux"]


def test_a_call_graph_counts_a_recursion_once_and_keeps_to_its_depth(xprof):
    rule = "-" * 79 + "\n"
    write_session(xprof, separate=LIB)

    assert opreport(xprof, "-nc", "image:app", "-i", "app::work") == rule + (
        "  60       14.2857  app                      app::work\n"
        "  100      23.8095  app                      start\n"
        "  260      61.9048  app                      main\n"
        "300      83.3333  app                      app::work\n"
        "  300      71.4286  app                      app::work [self]\n"
        "  60       14.2857  app                      app::work\n"
        "  60       14.2857  libc.so.6                read\n") + rule
    write_session(xprof, separate=LIB, depth=1)
    assert rows(xprof, "-c", "image:app", "-i", "main")[1:-1] == [
        ["0", "0", "app", "main"], ["200", "100.000", "app", "app::work"],
        ["0", "0", "app", "main", "[self]"]]


def test_a_difference_of_two_sessions(xprof):
    write_session(xprof, [(50, TIMER, "app", "app!a"), (40, TIMER, "app", "app!b"),
                          (10, TIMER, "app", "app!gone")], name="old")
    write_session(xprof, [(20, TIMER, "app", "app!new"), (150, TIMER, "app", "app!b"),
                          (30, TIMER, "app", "app!a")])

    assert opreport(xprof, "-l", "{", "session:old", "}", "{", "}").splitlines()[1:] == [
        "Profiling through timer interrupt",
        "samples  %        diff %    symbol name",
        "150      75.0000  +87.5000  b",
        "30       15.0000  -70.0000  a",
        "20       10.0000  +++       new",
        "10       ---      ---       gone"]
    assert rows(xprof, "session:*")[0] == ["300", "100.000", "app"]
    assert rows(xprof, "session:*", "session-exclude:cur*")[0] == ["100", "100.000", "app"]
    write_session(xprof, name="old")
    assert "only one of the two" in xprof.run("opreport", "{", "session:old", "}", "{}").stderr


def test_guests_are_named_by_domain_and_shares_go_by_time(xprof):
    write_session(xprof, [(50, TIMER, "dd", "vmlinux!do_read"),
                          (4, GUEST_TIMER, "guest", "tiny!spin"),
                          (3, GUEST_TIMER, "guest", "xen!do_mmu"),
                          (2, GUEST_TIMER, "guest", "[modules]!"),
                          (1, GUEST_TIMER, "guest", "[user]!")])

    assert rows(xprof, "-l") == [
        ["50", "50.0000", "vmlinux", "vmlinux", "do_read"],
        ["4", "20.0000", "tiny", "domain1-kernel", "spin"],
        ["3", "15.0000", "xen", "domain1-xen", "do_mmu"],
        ["2", "10.0000", "[modules]", "domain1-modules", "(no", "symbols)"],
        ["1", "5.0000", "[user]", "domain1-apps", "(no", "symbols)"]]
    assert "go by time" in xprof.check("opreport").stderr
    assert rows(xprof, "-l", "image:domain1-kernel") == [
        ["4", "100.000", "tiny", "domain1-kernel", "spin"]]


def test_xml_has_the_same_sums_and_any_name(xprof):
    odd = 'a<b>&"\x1b\u00e9'
    write_session(xprof, WORK + [(7, MISSES, "app", f"app!main app!{odd}")],
                  separate=LIB | BY_KERNEL)
    profile = ElementTree.fromstring(opreport(xprof, "-Xd"))
    ids = {symbol.get("name"): symbol.get("id") for symbol in profile.iter("symboldata")}

    def counts(element):
        return {count.get("class"): int(count.text) for count in element.findall("count")}

    assert [event.get("eventname") for event in profile.iter("eventsetup")] == [
        "CPU_CLK_UNHALTED", "LLC_MISSES"]
    app = profile.find("binary[@name='/opt/app']")
    assert counts(app) == {"c0": 400, "c1": 7}
    assert counts(app.find(f"module[@name='vmlinux']/symbol[@idref='{ids['do_read']}']")) == {
        "c0": 40}
    odd_id = ids[odd.replace("\x1b", "\\x1b")]
    assert counts(app.find(f"symbol[@idref='{odd_id}']")) == {"c1": 7}
    assert counts(profile.find(f"detailtable/symboldetails[@id='{odd_id}']/detaildata")) == {
        "c1": 7}

    profile = ElementTree.fromstring(opreport(xprof, "-Xc", "-i", "main", "count:6000"))
    assert [(callee.get("self"), callee.findtext("count"))
            for callee in profile.iterfind(".//callees//symbol")] == [(None, "7"), ("true", "0")]
    assert "\x1b" not in opreport(xprof, "-l")


@pytest.mark.parametrize("specification, expected", [
    ("session:current", 1000), ("session:current image:lib*", 160),
    ("session:current image-exclude:vmlinux tid:21", 100),
    ("session:current image:/bin/dd lib-image:/usr/lib/*", 70),
    ("--session-dir oprofile_data tgid:20 cpu:0 event:CPU_CLK_UNHALTED count:100000", 260),
    ("session:old unit-mask:0x41", 5),
])
def test_xprof_report_takes_specifications(xprof, specification, expected):
    write_session(xprof)
    write_session(xprof, WORK + [(5, MISSES, "app", "app!b")], name="old")

    assert xprof.report(*specification.split()).table.samples == expected


@pytest.mark.parametrize("arguments, status, phrase", [
    ("opreport { session:a }", 2, "braces"),
    ("opreport -t 101", 2, "--threshold"),
    ("opreport -s size", 2, "app-name"),
    ("opreport -m pid", 2, "tgid"),
    ("opreport -cd", 2, "--details"),
    ("opreport cpu:x", 2, "cpu:x"),
    ("opreport session:current,nope", 1, "samples/nope"),
    ("opreport archive:.", 1, "no archive"),
    ("opreport --session-dir=oprofile_data image:nope", 1, "no samples match"),
    ("opannotate", 2, "--source"),
    ("oparchive", 2, "-o"),
])
def test_bad_input(xprof, arguments, status, phrase):
    write_session(xprof)

    assert_one_line(xprof.run(*arguments.split()), status, phrase)


def test_the_output_file_is_never_a_recording(xprof):
    write_session(xprof)
    (segment,) = xprof.folder.glob("oprofile_data/samples/current/*")

    assert "will not be overwritten" in xprof.run("opreport", "-o", segment).stderr
    assert opreport(xprof, "-o", "out") == ""
    assert (xprof.folder / "out").read_text() == opreport(xprof)
