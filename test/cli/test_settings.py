"""Settings as people type them mean what they seem to, or are refused."""

import os
import re
import shlex
from pathlib import Path

import pytest

from support.xprof import assert_one_line

PACKAGING = Path(__file__).resolve().parents[2] / "packaging"


def settings(xprof, text, **options):
    (xprof.folder / "conf").write_bytes(text if isinstance(text, bytes) else text.encode())
    return xprof.run("service", "--config", "conf", "--check", **options)


def test_the_shipped_settings_show_the_defaults(xprof):
    shipped = (PACKAGING / "xprof.conf").read_text()
    defaults = settings(xprof, "").stdout

    assert "--keep-size=1GiB" in defaults and "--call-graph=auto" in defaults
    assert settings(xprof, shipped).stdout == defaults
    uncommented = re.sub(r"^#(?=[a-z-]+ =)", "", shipped, flags=re.M)
    assert settings(xprof, uncommented).stdout.replace(" --stack-size=64K", "") == defaults


@pytest.mark.parametrize("text", ["\ufefffreq = 49\r\n\r\nkeep-size = 2GiB\r\n",
                                  "\n  FREQ=49 # fast\n\tkeep_size = \"2GiB\"",
                                  "# old Mac\rfreq =\u00a049\rkeep-size = 2GiB\r",
                                  "keep-size='2GiB'\nfreq\t=\t49   \n"])
def test_settings_as_people_save_them(xprof, text):
    clean = settings(xprof, "freq = 49\nkeep-size = 2GiB\n").stdout

    assert "--freq=49" in clean and settings(xprof, text).stdout == clean


@pytest.mark.parametrize("text, phrase", [("\nfreqq = 1", "conf:2: there is no setting 'freqq'"),
                                          ("freq 49", "NAME = VALUE"),
                                          ("freq = 1\nfreq = 2", "twice"),
                                          ("keep-size = lots", "'lots' is not a size"),
                                          ("keep-size = 500", "write it like 500M"),
                                          ("rotate = 1,5h", "not a length of time"),
                                          ("guest-memory = no", "on or off"),
                                          ("freq = 49".encode("utf-16"), "UTF-8")])
def test_bad_settings_name_the_cause(xprof, text, phrase):
    assert_one_line(settings(xprof, text), 2, phrase)


@pytest.mark.parametrize("text, option", [
    ('keep-time = "30d"  # a month', "--keep-time=30d"),
    ("rotate = 600", "--rotate=600"),
    ("keep-time = 604800", "--keep-time=604800"),
    ("; a comment\ncall-graph = FP", "--call-graph=fp"),
    ("output = '/srv/a #1' # ours", "--output=/srv/a #1"),
    ("output = /srv/o'neil # isn't ours", "--output=/srv/o'neil"),
    ("on-rotate = ship --to 'a #1' # nightly", "--on-rotate=ship --to 'a #1'"),
    ('on-rotate = "ship -q" # nightly', "--on-rotate=ship -q"),
    ('on-rotate = "ship # nightly"', "--on-rotate=ship"),
    ('on-rotate = cp "$1" /srv # no more', '--on-rotate=cp "$1" /srv'),
])
def test_comments_and_quotes_are_no_part_of_a_value(xprof, text, option):
    assert option in shlex.split(settings(xprof, text).stdout)


@pytest.mark.parametrize("name, value, phrase", [
    ("keep-time", "6M", "months"), ("keep-time", "12m", "months"), ("keep-time", "30", "no unit"),
    ("keep-time", "900", "no unit"), ("keep-time", "5min", "shorter than one segment"),
    ("keep-time", "1.000d", "two ways"), ("keep-size", "20000", "no unit"),
    ("keep-size", "1.500M", "two ways"), ("rotate", "1M", "months")])
def test_a_limit_that_is_likely_a_slip_deletes_nothing(xprof, name, value, phrase):
    old = xprof.folder / "xprof-000001-20200101T000000Z-20200101T001000Z.data"
    old.touch()

    assert_one_line(settings(xprof, f"output = .\n{name} = {value}"), 2, name, phrase)
    assert_one_line(xprof.run("service", "--config", "conf"), 2, name, phrase)
    assert_one_line(xprof.run("record", f"--{name}={value}", "-o", ".", "true"), 125, name, phrase)
    assert old.exists()


@pytest.mark.parametrize("text", [
    "output =", "output = off", "output = ~/log", "output = /log ; ours", "keep-size =",
    "on-rotate = ship;", "on-rotate = ship;\nparca = http://127.0.0.1:7070",
    "rotate = 10", "guests = web db", "guests = all except db", "guests = all, db",
    "guests = yes", "guests = False", 'guests = "disabled"',
    *(f"exclude-guests = {value}" for value in (
        "db*", "all", '"db', "db#tenant", "db|web", "(db, web)", "[db, web", "\u201cdb\u201d",
        "db\uff0cweb", "db\u200b", "db,,web", "db.", "db(old)", "db 'web'", "$TENANT",
        "3-5", "3..5", "db 3-5", "yes", "'true'", "On # all of them"))])
def test_a_doubtful_value_is_refused(xprof, text):
    assert_one_line(settings(xprof, text), 2, text.split()[0])


def test_lists_of_guests(xprof, programs):
    (xprof.folder / "hypervisor").write_text("xen\n")
    env = {**os.environ, "LD_PRELOAD": str(programs.build("pretend_dom0", "-shared", "-fPIC")),
           "ASAN_OPTIONS": "verify_asan_link_order=0"}

    def guests(text):
        words = shlex.split(settings(xprof, text, env=env).stdout)
        return words[2].removeprefix("--passive-domains=").split(",")

    if guests("") == ["-a"]:
        pytest.skip("built without Xen")
    for value in ('"db", "web"  # tenants', "db; web;", "[db, web]", "[ 'db' , \"web\" ]",
                  '"db, web"', "'db' 'web'", "-db,-web", '"[db; web]"', "db,web,db"):
        assert guests(f"guests = 'ALL'\nexclude-guests = {value}") == ["all", "-db", "-web"]
    assert guests("exclude-guests = db web") == ["all", "-db web", "-db", "-web"]
    assert "-Windows 10 (64-bit)" in guests("exclude-guests = db, Windows 10 (64-bit)")
    assert guests("guests = all; -'db'\nexclude-guests = 'a/b'") == ["all", "-db", "-a/b"]
    assert guests("exclude-guests = '3-5', 3-5a") == ["all", "-3-5", "-3-5a"]
    assert guests('guests = ["my db", b\u00fcro]') == ["my db", "b\u00fcro"]
    assert guests("exclude-guests = [yes]") == ["all", "-yes"]
    assert guests("guests = 'Off' # for now") == ["-a"]


def test_opcontrols_settings_may_be_edited(xprof):
    def status(text=None, *arguments):
        if text:
            (xprof.folder / ".oprofile/xprofrc").write_bytes(text.encode())
        return xprof.run("opcontrol", "--status", *arguments, env={"HOME": str(xprof.folder)})

    clean = status(None, "--session-dir=it's #1", "--image=a,b", "--callgraph=3").stdout
    assert "it's #1" in clean and status().stdout == clean
    folder = f'Session_Dir = "{xprof.folder}/it\'s #1"\r\n'
    assert status(f"\ufeff# mine\r\n{folder}image = 'a,b' # two\r\ncallgraph=3").stdout == clean
    assert_one_line(status(folder + "imgae=a"), 1, "xprofrc:2", "imgae")
    assert_one_line(status(folder + "image=/bin/a /bin/b"), 1, "commas")
    assert_one_line(status("session-dir=~/x"), 1, "not expanded")
    assert_one_line(status(folder, "--session-dir=~/x"), 2, "not expanded")


def test_a_hook_gets_its_segment_or_is_refused(xprof):
    def record(hook):
        return xprof.run("record", "-e", "cpu-clock:u", "-o", "log", "--on-rotate", hook, "true")

    assert_one_line(record("echo # nightly"), 125, "swallow")
    for hook in ("echo\n", 'echo "$1" # nightly', "# nightly\necho"):
        assert re.fullmatch(r"log/xprof-\S+\n", record(hook).stdout)


@pytest.mark.parametrize("hook, said", [
    ('echo "$1" to', "{} to"), ("echo $@ to;", "{} to"), ('echo "it\'s $*" to', "it's {} to"),
    ('echo "${1%/*}"', "log"), ('echo "$(echo "$1")" to', "{} to"), ('echo "$1" to #', "{} to"),
    ('f() { echo "$2" ${1}; }; f to "$1"', "{} to"),
    # In these, $1 is not the command's own.
    ("sh -c 'echo \"$1\" to' sh", "{} to"), (r'sh -c "echo \$1 to" sh', "{} to"),
    ("echo \"$(echo to | awk '{print $1}')\"", "to {}"), ("# not $1\necho to", "to {}"),
    ('f() { echo ${1} "$1" to; }; f', "{0} {0} to")])
def test_the_path_is_appended_unless_the_hook_takes_it(xprof, hook, said):
    result = xprof.record("-e", "cpu-clock:u", "-o", "log", "--on-rotate", hook, "true")
    (segment,) = (xprof.folder / "log").iterdir()

    assert result.stdout == said.format(f"log/{segment.name}") + "\n"


@pytest.mark.parametrize("hook, run", [("ship", 'ship "$1"'), ('cp "$1" /srv', 'cp "$1" /srv')])
def test_a_hook_after_a_push_gets_the_path_once(xprof, hook, run):
    shown = settings(xprof, f"parca = http://127.0.0.1:7070\non-rotate = {hook}").stdout

    assert shlex.split(shown)[-1].endswith(f':7070 "$1" || exit; {run}')
