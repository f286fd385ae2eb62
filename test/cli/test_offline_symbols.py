"""Names that are supplied after recording, and the account of those that are still missing."""

import contextlib
import http.server
import os
import pty
import re
import shutil
import socket
import subprocess
import threading
import urllib.request
from pathlib import Path

import pytest

from made_up import (AT_RUN_TIME, IN_FILE, KERNEL, addr2line, build_id, column, instructions, run,
                     write_recording)
from support.terminal import read_to_the_end
from support.xprof import HostXprof, Report, assert_one_line, wait_until

SPINNERS = {"spin_60", "spin_30", "spin_10"}


@pytest.fixture(scope="module")
def full(programs):
    """lld puts code at an address that is not its offset."""
    return programs.build("split", "-fuse-ld=lld", "-Wl,--build-id=sha1")


@pytest.fixture(scope="module")
def stripped(xprof_path, full, tmp_path_factory):
    """Has recorded a stripped program, which is now gone."""
    xprof = HostXprof(xprof_path, tmp_path_factory.mktemp("stripped"))
    run("strip", "-o", xprof.folder / "w", full)
    xprof.record("--", "./w", 0.3)
    (xprof.folder / "w").unlink()
    return xprof


def test_the_full_twin_names_a_stripped_recording(stripped, full):
    before = stripped.report()
    after = stripped.report("--image-path", full.parent)

    assert not before.table.symbols(image="w") & SPINNERS
    assert before.warns("unnamed in w", build_id(full), "--image-path", "DEBUGINFOD_URLS")
    after.table.assert_split({"spin_60": 60, "spin_30": 30, "spin_10": 10}, 15, image="w")
    assert not after.warns("unnamed in w")


def test_a_debug_file_alone_is_enough(stripped, full, tmp_path):
    run("objcopy", "--only-keep-debug", full, tmp_path / "w.debug")
    alone, twin = (stripped.report("--sort=symbol,srcline", "--image=w", "--image-path", folder)
                   for folder in (tmp_path, full.parent))

    assert alone.table.rows[0]["srcline"] == "split.c:4"
    assert [row for row in alone.table.rows if row["srcline"]] == [
        row for row in twin.table.rows if row["srcline"]]


def test_another_build_gives_nothing(stripped, programs, tmp_path):
    shutil.copy(programs.build("split"), tmp_path / "w")

    given, plain = stripped.report("--image-path", tmp_path), stripped.report()
    assert given.json == {**plain.json, "warnings": given.warnings}
    assert len(given.warnings) == len(plain.warnings)
    assert given.warns("unnamed in w", "not found under --image-path")
    assert_one_line(stripped.run("report", "--image-path", tmp_path / "no"), 2, "--image-path")


def test_a_plain_report_of_named_samples_opens_no_binary(xprof, programs):
    program = programs.build("split")
    xprof.record("--", program, 0.1)

    def opened(*options):
        run("strace", "-o", "calls", "-e", "trace=%file", xprof.path, "report", *options,
            cwd=xprof.folder, env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
        return (xprof.folder / "calls").read_text()

    assert str(program) not in opened() and "curl" not in opened()
    assert str(program) in opened("--sort=srcline")


def test_a_guests_programs_are_read_inside_its_root(xprof, programs, tmp_path):
    program = programs.build("split")
    addresses = instructions(program)[-40:]
    write_recording(tmp_path, program, addresses, placement=IN_FILE, path="/bin/w", guest=True)
    root = tmp_path / "root"
    (root / "bin").mkdir(parents=True)
    (root / "bin/w").symlink_to(program)
    options = ("--sort=pid,symbol", f"--guest-root=web:{root}")

    assert set(column(xprof.report(*options), "symbol")) == {None}
    assert xprof.report().warns("unnamed in image of domain 7", "--guest-root")

    (root / program.parent.relative_to("/")).mkdir(parents=True)
    shutil.copy(program, root / program.relative_to("/"))
    assert column(xprof.report(*options), "symbol") == [
        chain[-1][0] for chain in addr2line(program, addresses)]
    assert_one_line(xprof.run("report", f"--guest-root=db:{root}"), 1, "no guest db")


def test_a_guests_kernel_is_found_by_the_note_in_its_memory(xprof, programs, tmp_path):
    file = programs.build("split", "-no-pie", "-Wl,--defsym=_stext=0x400100")
    addresses, slide = instructions(file)[-40:], 0x600000
    note = int(re.search(r"build-id +NOTE +(\w+)", run("readelf", "-SW", file))[1], 16)
    truth = addr2line(file, addresses)

    def report(note_at):
        write_recording(tmp_path, file, [at + slide for at in addresses], KERNEL, AT_RUN_TIME,
                        guest=True, note_at=note_at)
        return xprof.report("--sort=pid,symbol,srcline", "--image-path", file.parent)

    found = report(note + slide)
    assert column(found, "symbol") == [chain[-1][0] for chain in truth]
    assert column(found, "srcline") == [chain[0][1] for chain in truth]
    assert set(column(report(note + slide + 8), "symbol")) == {None}


@pytest.mark.skipif(not shutil.which("dpkg"), reason="gzip is not from a Debian package here")
def test_the_remedy_names_the_package(xprof, tmp_path):
    gzip = os.path.realpath(shutil.which("gzip"))
    if os.path.exists("/usr/lib/debug/.build-id/{0:.2}/{1}.debug".format(
            build_id(gzip), build_id(gzip)[2:])):
        pytest.skip("gzip's debug package is installed")
    here = dict(placement=IN_FILE, path=gzip, host=os.uname().nodename)
    write_recording(tmp_path, gzip, instructions(gzip)[:5], **here)
    assert xprof.report().warns("unnamed in image", "gzip-dbgsym")

    write_recording(tmp_path, gzip, instructions(gzip)[:5], **{**here, "host": "another host"})
    assert not xprof.report().warns("dbgsym")

    write_recording(tmp_path, xprof.path, [0], **here)
    assert not xprof.report().warns("dbgsym")


def ask(xprof, port, cache, *options, stderr=subprocess.PIPE, **variables):
    environment = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{port}", "no_proxy": "*",
                   "DEBUGINFOD_CACHE_PATH": str(cache), **variables}
    result = subprocess.run([xprof.path, "report", "--format=json", *options], cwd=xprof.folder,
                            env=environment, stdout=subprocess.PIPE, stderr=stderr, timeout=120,
                            check=True)
    return Report(result.stdout), result.stderr


def test_debuginfod(stripped, full, xprof, programs, tmp_path):
    (tmp_path / "served").mkdir()
    run("objcopy", "--only-keep-debug", full, tmp_path / "served/w.debug")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    xprof.spawn("debuginfod", "-p", port, "-d", ":memory:", "-F", "served",
                env={"LD_PRELOAD": programs.build("loopback_only", "-shared", "-fPIC"),
                     "PATH": os.environ["PATH"]},
                stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def is_served():
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            return direct.open(f"http://127.0.0.1:{port}/buildid/{build_id(full)}/debuginfo").read()
        except OSError:
            return False

    wait_until(is_served, "debuginfod to index the file", interval=0.05)
    listening = [line.split()[1] for table in Path("/proc/net").glob("tcp*")
                 for line in table.read_text().splitlines() if line.split()[3] == "0A"]
    assert {at[-13:-5] for at in listening if at.endswith(f":{port:04X}")} == {"0100007F"}

    report, messages = ask(stripped, port, tmp_path / "cache", "--sort=symbol,srcline")
    assert (report.table.rows[0]["symbol"], report.table.rows[0]["srcline"], messages) == (
        "spin_60", "split.c:4", b"")

    screen, terminal = pty.openpty()
    report, _ = ask(stripped, port, tmp_path / "other cache", stderr=terminal)
    os.close(terminal)
    assert b"debuginfod: w: " in read_to_the_end(screen) and SPINNERS <= report.table.symbols()


def test_a_silent_server_is_given_up_on(stripped, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        report, _ = ask(stripped, silent.getsockname()[1], tmp_path, DEBUGINFOD_TIMEOUT="1")

    assert report.warns("debuginfod took too long", "DEBUGINFOD_TIMEOUT")


@contextlib.contextmanager
def serving(answer):
    """answer(request) gives the status and the body. Yields the port, and the requests so far."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self)
            status, body = answer(self)
            self.send_response(status)
            self.send_header("Location", "/moved")
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port, requests
        server.shutdown()


def test_a_servers_file_is_verified(stripped, programs, tmp_path):
    other = programs.build("split").read_bytes()
    with serving(lambda request: (200, other)) as (port, _):
        report, _ = ask(stripped, port, tmp_path)

    assert not report.table.symbols() & SPINNERS
    assert report.warns("debuginfod gave a wrong file")


def test_servers_are_asked_in_turn_and_the_cache_is_elfutils_own(stripped, full, tmp_path):
    def answer(request):
        if request.path.startswith("/broken/"):
            return 503, b"a page about the failure"
        if request.path == f"/good/buildid/{build_id(full)}/debuginfo":
            return 302, b"moved"
        return (200, full.read_bytes()) if request.path == "/moved" else (404, b"unknown")

    (tmp_path / "headers").write_text('X-Key: a "b"\n')
    with serving(answer) as (port, requests):
        urls = " ".join(f"http://127.0.0.1:{port}/{name}" for name in ("broken", "empty/", "good"))
        report, _ = ask(stripped, port, tmp_path / "cache", DEBUGINFOD_URLS=urls,
                        DEBUGINFOD_HEADERS_FILE=tmp_path / "headers")
        assert SPINNERS <= report.table.symbols() and report.warns("debuginfod failed", "503")
        assert sum(request.path.startswith("/broken/") for request in requests) == 1
        assert {request.headers["X-Key"] for request in requests} == {'a "b"'}

        requests.clear()
        assert SPINNERS <= ask(stripped, port, tmp_path / "cache")[0].table.symbols()
        theirs = run("env", f"DEBUGINFOD_CACHE_PATH={tmp_path}/cache", f"DEBUGINFOD_URLS={urls}",
                     "no_proxy=*", "debuginfod-find", "debuginfo", build_id(full))
        assert not [request for request in requests if build_id(full) in request.path]
    assert Path(theirs.strip()).read_bytes() == full.read_bytes()


def test_a_miss_is_kept_for_a_while_and_an_unused_file_is_not(stripped, tmp_path):
    old, others = tmp_path / "abcdef/debuginfo", tmp_path / "notes/debuginfo"
    for path in old, others:
        path.parent.mkdir()
        path.write_text("unused since 1970")
        os.utime(path, (0, 0))

    with serving(lambda request: (404, b"unknown")) as (port, requests):
        assert not ask(stripped, port, tmp_path)[0].warns("debuginfod failed")
        asked = len(requests)
        ask(stripped, port, tmp_path)
        assert len(requests) == asked > 0
        (tmp_path / "cache_miss_s").write_text("0\n")
        ask(stripped, port, tmp_path)
        assert len(requests) == 2 * asked
    assert not old.parent.exists() and others.exists()


def test_without_curl_there_is_a_report_and_a_remedy(stripped, tmp_path):
    with serving(lambda request: (404, b"")) as (port, _):
        report, _ = ask(stripped, port, tmp_path, PATH=str(tmp_path))

    assert report.table.rows and report.warns("cannot run curl", "install it")
