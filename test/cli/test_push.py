"""xprof push and the service's settings for it, against the stand-in in stores.py."""

import base64
import signal
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from made_up import KERNEL, Recording, run
from stores import Store
from support.xprof import assert_one_line, needs_root, wait_until
from test_format import MS, START_US

AT_ONCE = {"Retry-After": "0"}
SECRET = 'pa"ss#wo\\rd'


@pytest.fixture
def store(xprof, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    recording = Recording(xen="4.17")
    recording.add(["main", "work"], 3, comm="app")
    recording.add(["idle", "\x1b[2J"], 2, guest=True,
                  image=recording.image("vmlinux", layer=KERNEL, guest=True))
    recording.add(["main"], 5, source=recording.source(event="page-faults:u", unit="events"))
    recording.lose(4, guest=True, ns=7 * MS, reason=0)
    recording.write(xprof.folder)
    with Store() as server:
        yield server


def credentials(xprof, text, mode=0o600):
    (xprof.folder / "secrets").write_text(text)
    (xprof.folder / "secrets").chmod(mode)
    return "--credentials=secrets"


@pytest.mark.parametrize("kind", ["--pyroscope", "--parca"])
def test_every_table_arrives_by_host_domain_and_layer(xprof, store, kind):
    xprof.check("push", kind, store.url + "/", "xprof.data")

    cpu = {"__name__": "process_cpu", "host": "rack4"}
    assert store.stacks(**cpu, domain="0", layer="user") == {("app", "main", "work"): 3 * MS}
    assert store.stacks(**cpu, domain="7", domain_name="web", layer="kernel") == {
        ("idle", "\\x1b[2J"): 2 * MS}
    assert store.stacks(**cpu, domain="7", layer="unknown") == {("[unsampled]",): 7 * MS}
    assert store.stacks(__name__="page_faults_u", event="page-faults:u") == {("main",): 5 * MS}
    assert {(profile.time, profile.duration) for profile in store.profiles} == {
        (START_US * 1000, 10000 * MS)}
    assert (len(store.profiles), len(store.requests)) == (4, 1)
    assert store.profiles[0].types == [("samples", "count"), *[("cpu", "nanoseconds")] * 2]


def test_a_long_recording_goes_by_the_minute(xprof, store):
    recording = Recording()
    recording.add(["early"], 2)
    recording.add(["late"], 3)
    recording.rows[2:] = [(125_000_000 + i, *row[1:]) for i, row in enumerate(recording.rows[2:])]
    recording.write(xprof.folder)
    xprof.check("push", "--pyroscope", store.url)

    assert [(profile.time // MS - START_US // 1000, profile.stacks)
            for profile in store.profiles] == [
        (0, {("early",): 2 * MS}), (120_000, {("late",): 3 * MS})]


def test_a_filter_keeps_other_tenants_at_home(xprof, store):
    xprof.check("push", "--parca", store.url, "--domain", 0)

    assert {profile.labels["domain"] for profile in store.profiles} == {"0"}


def test_what_one_tenant_or_filter_got_is_not_kept_from_another(xprof, store):
    def push(*options):
        store.profiles.clear()
        xprof.check("push", "--parca", store.url, *options)
        return sum(store.stacks(__name__="process_cpu", domain="0").values())

    (xprof.folder / ".xprof.data.unshipped").touch()
    assert [push(), push()] == [3 * MS, 0]
    assert push(credentials(xprof, "tenant = other")) == 3 * MS
    assert [push("--symbol=work"), push("--symbol=work")] == [3 * MS, 0]


def write_large(xprof):
    """Over each of Pyroscope's limits: 1.4 MB of names, 17,000 stacks, and one 1,200 deep."""
    recording = Recording()
    for i in range(17000):
        recording.add([f"f{i % 130}", f"g{i // 130}"])
    for i in range(70):
        recording.add([f"{i:x>40000}"], image=recording.image(layer=KERNEL) if not i else 2)
    recording.add([*["outer"] * 1199, "innermost"])
    recording.write(xprof.folder)


@pytest.mark.slow
def test_a_large_profile_is_split_and_a_second_try_sends_only_the_rest(xprof, store):
    write_large(xprof)
    xprof.check("push", "--pyroscope", store.url)
    whole = store.stacks()
    assert sum(whole.values()) == 17071 * MS and len(store.requests) > 2
    assert [(stack[0], stack[-1]) for stack in whole if len(stack) > 2] == [("[cut]", "innermost")]

    # Parca would count twice what it got twice.
    store.profiles.clear()
    (xprof.folder / ".xprof.data.unshipped").touch()
    store.faults = [None, (400, '{"message": "not this one"}'), None, (503, "", AT_ONCE)]
    assert xprof.run("push", "--parca", store.url, "--retries=0").status == 1
    assert 0 < sum(store.stacks().values()) < 17071 * MS
    xprof.check("push", "--parca", store.url)
    assert store.stacks() == whole


def test_it_backs_off_and_heeds_retry_after(xprof, store):
    store.faults = ["hang up", (503, "busy"), (429, "slow down", AT_ONCE)]
    said = xprof.check("push", "--pyroscope", store.url).stderr

    times = [time for time, _ in store.requests]
    assert times[1] - times[0] >= 0.5 and times[2] - times[1] >= 1 and len(times) == 4
    assert "429: slow down; trying again in 0.0 s" in said and len(store.profiles) == 4


@pytest.mark.parametrize("fault, tries, phrase", [
    ((400, '{"message": "outside of ingestion window"}'), 1, "reject-older-than"),
    ((401, "no org id\n"), 1, "401: no org id; check the credentials"),
    ((302, "", {"Location": "/push.v1.PusherService/Push"}), 1, "check the URL"),
    ((200, "<html>", {"Content-Type": "text/html"}), 1, "a web page"),
    ((500, "\x1b[2J" + "x" * 100000, AT_ONCE), 6, "see its log")],
    ids=["old", "unknown", "moved", "page", "broken"])
def test_a_refusal_is_a_failure_with_its_cause(xprof, store, fault, tries, phrase):
    store.faults = [fault] * 9
    result = xprof.run("push", "--pyroscope", store.url)

    assert (result.status, len(store.requests)) == (1, tries)
    assert phrase in result.stderr.splitlines()[-1] and "\x1b" not in result.stderr


def test_a_server_that_is_down_or_no_curl(xprof, store):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert_one_line(xprof.run("push", "--parca", url, "--retries=0"), 1, f"Parca at {url}")
    assert_one_line(xprof.run("push", "--parca", store.url, env={"PATH": str(xprof.folder)}), 1,
                    "cannot run curl")


def test_secrets_reach_only_the_server_and_curl_has_no_privileges(xprof, store):
    seen = {}

    def look_at_curl(_):
        (curl,) = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        seen.update({name: Path("/proc", curl, name).read_text()
                     for name in ("cmdline", "environ", "status")})

    store.faults = [look_at_curl]
    option = credentials(xprof, f"user = me\r\npassword = {SECRET}\r\ntenant = 'pool 1'\r\n")
    job = xprof.spawn(xprof.path, "push", "--pyroscope", store.url, option, stderr=subprocess.PIPE)
    said = job.communicate(timeout=60)[1]

    ((_, headers),) = store.requests
    assert headers["Authorization"] == "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert (job.returncode, headers["X-Scope-OrgID"]) == (0, "pool 1")
    assert "ss#wo" not in said + seen["cmdline"] + seen["environ"]
    assert "CapPrm:\t0000000000000000" in seen["status"] and "NoNewPrivs:\t1" in seen["status"]


def test_secrets_for_loopback_do_not_go_to_a_proxy(xprof, store, monkeypatch):
    with Store() as proxy:
        monkeypatch.delenv("no_proxy")
        monkeypatch.delenv("NO_PROXY", raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        xprof.check("push", "--parca", store.url, credentials(xprof, "token = hunter2"))

        assert store.profiles and not proxy.requests


def test_certificates_are_checked_whatever_curlrc_says(xprof, store, monkeypatch):
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=store", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key", "-out",
        "cert", cwd=xprof.folder, stderr=subprocess.DEVNULL)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(xprof.folder / "cert", xprof.folder / "key")
    (xprof.folder / ".curlrc").write_text("insecure\n")
    monkeypatch.setenv("CURL_HOME", str(xprof.folder))

    with Store(tls) as secure:
        assert_one_line(xprof.run("push", "--parca", secure.url), 1, "certificate")
        assert not secure.requests
        xprof.check("push", "--parca", secure.url, credentials(xprof, "token=t0k=\nca-file=cert"))
        assert secure.requests[0][1]["Authorization"] == "Bearer t0k="


@pytest.mark.parametrize("url, text, mode, phrase", [
    ("http://me:hunter2@127.0.0.1:{}", "", 0o600, "file of credentials"),
    ("127.0.0.1:{}", "", 0o600, "write it like http://server:4040"),
    ("file:///{}", "", 0o600, "is no URL"),
    ("http://127.0.0.1:{}", "token = hunter2", 0o644, "chmod 600"),
    ("http://127.0.0.1:{}", "hunter2==", 0o600, "NAME = VALUE"),
    ("http://127.0.0.1:{}", "password = hunter2", 0o600, "a user with a password")])
def test_what_would_expose_a_secret_is_refused_without_it(xprof, store, url, text, mode, phrase):
    result = xprof.run("push", "--pyroscope", url.format(store.server_port),
                       credentials(xprof, text, mode))

    assert_one_line(result, 2, phrase)
    assert "hunter2" not in result.stderr and not store.requests


def test_the_settings_are_checked_and_nothing_is_sent(xprof, store):
    def check(text):
        (xprof.folder / "conf").write_text(text)
        return xprof.run("service", "--config", "conf", "--check")

    credentials(xprof, "token = hunter2")
    shown = check(f"pyroscope = {store.url} # ours\npush-credentials = secrets").stdout
    assert f"push --pyroscope {store.url} --credentials secrets" in shown
    # The stand-in again, by an address that is not loopback's.
    afar = f"http://0.0.0.0:{store.server_port}"
    assert_one_line(check(f"parca = {afar}\npush-credentials = secrets"), 2, "in the clear")
    assert_one_line(check(f"parca = 127.0.0.1:{store.server_port}"), 2, "is no URL")
    assert_one_line(check("push-credentials = secrets"), 2, "goes with")
    assert not store.requests


@needs_root
def test_a_unit_without_a_network_is_told_so(xprof, store):
    (xprof.folder / "conf").write_text(f"parca = {store.url}")
    result = subprocess.run(["unshare", "--net", "env", "NOTIFY_SOCKET=unused", xprof.path,
                             "service", "--config", "conf", "--check"], cwd=xprof.folder,
                            capture_output=True)

    assert result.returncode == 2 and b"the unit has no network" in result.stderr


@needs_root
@pytest.mark.slow
def test_the_service_ships_each_sample_once_after_an_outage_and_a_restart(xprof, store, programs):
    (xprof.folder / "conf").write_text(
        f"output = log\nfreq = 499\ncall-graph = fp\nparca = {store.url}\n"
        "on-rotate = echo >> after")
    xprof.spawn(programs.build("split"), 100)

    def serve(until):
        earlier = set(xprof.folder.glob("log/*.data"))
        job = xprof.spawn(xprof.path, "service", "--config", "conf", stderr=subprocess.DEVNULL)
        wait_until(lambda: any("spin_60" in xprof.run("report", "-i", path).stdout
                               for path in set(xprof.folder.glob("log/*.data")) - earlier),
                   "samples", interval=0.1)
        job.send_signal(signal.SIGHUP)
        wait_until(until, "the push")
        job.terminate()
        assert job.wait(60) == 0

    store.faults = [(403, "not yet")] * 9
    serve(lambda: store.requests)
    assert list(xprof.folder.glob("log/.*.unshipped")) and not (xprof.folder / "after").exists()
    store.faults = []
    serve(lambda: store.profiles)

    segments = list(xprof.folder.glob("log/*.data"))
    assert not list(xprof.folder.glob("log/.*.unshipped")) and len(segments) > 2
    assert len((xprof.folder / "after").read_text().split()) == len(segments)
    assert sum(store.stacks().values()) == xprof.report("-i", "log").table.total() > 0
    moments = [(str(profile.labels), profile.time // MS) for profile in store.profiles]
    assert len(set(moments)) == len(moments)
