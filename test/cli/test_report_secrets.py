"""What is made to be passed on lacks the profiled command's arguments, and other guests."""

import gzip

import pytest

from made_up import Recording
from support.xprof import assert_one_line

NOTE = 10
SETTINGS = "# oprofile: separate=0 depth=0 mhz=1 image="


@pytest.mark.parametrize("recorded, shown", [
    ("xprof record -a --duration 5s", "xprof record -a --duration 5s"),
    ("xprof record -g -- mysql -psecret", "xprof record -g -- mysql ..."),
    ("xprof record -agF 99 -ex env X=secret sh", "xprof record -agF 99 -ex env ..."),
    ("xprof record -o 'a b' --dur 1 p -- secret", "xprof record -o 'a b' --dur 1 p ..."),
    ("xprof record '-oit'\\''s p' p secret", "xprof record '-oit'\\''s p' p ..."),
    ("xprof record --xen-trace p secret", "xprof record --xen-trace p ..."),
    ("xprof record --off-cpu -g p secret", "xprof record --off-cpu -g p ..."),
    ("xprof record --on-rotate 'curl -u secret' -a", "xprof record --on-rotate=... -a"),
    ("xprof record '--on=curl -u secret' -a", "xprof record --on=... -a"),
    ("xprof record X=secret p", "xprof record ..."),
    ("xprof record --unheard-of p secret", "xprof record ..."),
    (f"xprof record -- p '#' secret {SETTINGS}", f"xprof record -- p ... {SETTINGS}"),
    (f"xprof record -a {SETTINGS}", f"xprof record -a {SETTINGS}"),
    ("/bin/perf record -g --call-graph dwarf p # secret",
     "/bin/perf record -g --call-graph dwarf p ..."),
    ("perf record -z p secret", "perf record ..."),
    ("perf sched record p secret", "perf sched record ..."),
    ("xprof record '", "xprof record '"),
])
def test_only_the_recorders_own_words_are_shown(xprof, recorded, shown):
    for command in (recorded, shown):
        Recording(command=command).write(xprof.folder)
        assert f"Command   {shown}\n" in xprof.check("report").stdout


def test_only_info_has_the_arguments(xprof):
    xprof.record("-e", "cpu-clock:u", "env", "PASSWORD=hunter2", "sh", "-c", ":", "hunter2")

    for name in ("text", "json", "html", "flamegraph", "folded", "pprof", "speedscope",
                 "callgrind", "script"):
        xprof.check("report", "--format", name, "-o", name)
        output = (xprof.folder / name).read_bytes()
        assert b"hunter2" not in (gzip.decompress(output) if name == "pprof" else output), name
    assert "env PASSWORD=hunter2 sh -c : hunter2" in xprof.check("info").stdout


def guests_and_notes():
    recording = Recording(xen="4.17", command="xprof record --passive-domains=web,payroll,ledger "
                                              "--guest-root payroll:/srv/payroll")
    recording.define(3, 8, 1, "payroll", "")
    recording.add(["serve"], guest=True, image=recording.image(guest=True))
    for note in ("domain 7 (web) ended during the recording",
                 "domain 8 (payroll) ended during the recording",
                 "no guest called ledger ran", "Xen's trace buffer overflowed"):
        recording.define(NOTE, note)
    return recording


@pytest.mark.parametrize("name", ["text", "json", "html", "flamegraph", "folded"])
def test_a_report_on_one_guest_names_no_other(xprof, name):
    guests_and_notes().write(xprof.folder)

    def output(*options):
        result = xprof.check("report", "--format", name, *options)
        return result.stdout + result.stderr

    whole, filtered = output(), output("--domain", "web")
    assert "payroll" in whole and "ledger" in whole
    assert "payroll" not in filtered and "ledger" not in filtered
    assert "(web) ended" in filtered and "buffer overflowed" in filtered


@pytest.mark.parametrize("name", ["web, old", "shop,7"])
def test_a_name_with_a_comma_does_not_take_the_guests_that_its_parts_name(xprof, name):
    recording = guests_and_notes()
    recording.define(3, 9, 1, name, "")
    recording.write(xprof.folder)

    for command in (["report"], ["archive", "-o", "out"]):
        assert_one_line(xprof.run(*command, "--domain", name), 1, "a list that has domain 7")
    assert not (xprof.folder / "out").exists()
    assert "serve" not in xprof.check("report", "--domain", name.replace(",", "\\,")).stdout
    assert "serve" in xprof.check("report", "--domain", "7,9").stdout


def test_a_guest_that_was_not_profiled_keeps_the_note_that_says_why(xprof):
    guests_and_notes().write(xprof.folder)

    assert "no guest called ledger ran" in xprof.report("--domain", "ledger").warnings
