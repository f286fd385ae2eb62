"""Each rule of the findings, on a host that has its trouble and on hosts that nearly have."""

import shlex

import pytest

from made_up import XEN
from scheduled import (BATCH, CRASHED, DESTROYED, DOM0, MS, POWERED_OFF, REBOOTED, S, WATCHDOG, WEB,
                       Host, starved_host)

HVM = (9, "windows")


def findings(xprof, host, *options):
    host.write(xprof.folder)
    return xprof.report(*options).json["findings"]


def kinds(xprof, host):
    return [finding["kind"] for finding in findings(xprof, host)]


def host_with(running, waiting, holder=None, cap=0, flags=0):
    host = Host()
    host.settings(cap=cap)
    host.times(running, waiting, flags=flags)
    if holder or cap:
        host.wait(waiting, holder)
    return host


def test_the_report_opens_with_the_finding_and_its_command_works(xprof):
    host = starved_host()
    host.work(BATCH, ["crunch"], 40)
    text = "web waited 4.20 s (42%) for CPU 0; batch held it for 97% of that"

    assert findings(xprof, host) == [{"kind": "starved", "domain": 7, "domain_name": "web",
                                      "text": text, "command": "xprof report --domain 3"}]
    host.write(xprof.folder, "it's here")
    first, command = xprof.check("report", "-i", "it's here").stdout.splitlines()[:2]
    more = xprof.check(*shlex.split(command)[1:]).stdout
    assert first == text + "." and "crunch" in more and "serve" not in more


def test_a_holder_that_was_not_recorded_can_be_looked_at_live(xprof):
    assert findings(xprof, starved_host())[0]["command"] == "xprof top --passive-domains=3"


def test_no_one_cpu_is_named_for_a_guest_that_waited_for_several(xprof):
    host = host_with(5 * S, 4 * S)
    for cpu in range(2):
        host.wait(2 * S, BATCH, cpu=cpu)

    assert "(40%) for a CPU; batch held it for 100%" in findings(xprof, host)[0]["text"]


def test_idle_vcpus_do_not_hide_a_starved_one(xprof):
    host = host_with(5 * S, 5 * S, BATCH)
    for vcpu in range(1, 16):
        host.times(0, 0, vcpu=vcpu)

    assert kinds(xprof, host) == ["starved"]


def test_the_wake_ups_of_many_vcpus_do_not_add_up_to_starving(xprof):
    host = Host()
    for vcpu in range(16):
        host.times(S, 200 * MS, vcpu=vcpu)
        host.wait(200 * MS, BATCH, vcpu=vcpu)

    assert kinds(xprof, host) == []


def test_waiting_counts_where_causes_were_not_recorded(xprof):
    host = Host()
    host.times(5 * S, 5 * S, DOM0)

    assert findings(xprof, host)[0]["text"] == "Domain-0 waited 5.00 s (50%) for a CPU"


def test_a_cap_is_called_a_cap(xprof):
    (finding,) = findings(xprof, host_with(2500 * MS, 7500 * MS, cap=25))

    assert (finding["kind"], finding["text"]) == (
        "capped", "web waited 7.50 s (75%) because of its cap of 25%")


@pytest.mark.parametrize("host", [
    Host(), host_with(10 * S, 0), host_with(9300 * MS, 700 * MS, BATCH),
    host_with(10 * MS, 200 * MS, DOM0), host_with(2 * S, 100 * MS, cap=25),
    host_with(5 * S, 5 * S), host_with(5 * S, 5 * S, BATCH, flags=2),
], ids=["empty", "busy", "mostly running", "mostly idle", "within its cap", "beside an idle CPU",
        "with a bad clock"])
def test_a_healthy_host_has_none(xprof, host):
    assert kinds(xprof, host) == []
    assert xprof.check("report").stdout.startswith("Host ")


@pytest.mark.parametrize("slow, quick, holder, expected", [
    (20, 980, BATCH, ["slow_wakeups"]), (5, 995, BATCH, []), (20, 80, BATCH, []),
    (20, 980, None, [])], ids=["slow", "rarely", "too few", "nobody's fault"])
def test_slow_wakeups(xprof, slow, quick, holder, expected):
    host = host_with(S, 250 * MS, holder, flags=1)
    host.wakeups((50_000, quick, 0), (10 * MS, slow, 0))

    assert kinds(xprof, host) == expected


@pytest.mark.parametrize("ending, expected", [
    (CRASHED, ["crashed"]), (WATCHDOG, ["crashed"]), (REBOOTED, []), (POWERED_OFF, []),
    (DESTROYED, [])])
def test_only_a_crash_is_a_bad_end(xprof, ending, expected):
    host = Host()
    host.lifecycle(ending, 5 * S)

    assert kinds(xprof, host) == expected


@pytest.mark.parametrize("running, ports, found", [(5000, 1900, True), (10000, 1900, False),
                                                   (500, 300, False)])
def test_costly_exits(xprof, running, ports, found):
    host = Host()
    host.domain(HVM, kind=2)
    host.times(running * MS, 0, HVM, flags=1)
    host.exits(HVM, {("poll", "IOIO"): ports, ("tick", "MSR"): 100})

    assert [(each["text"], each["command"]) for each in findings(xprof, host)] == found * [(
        "windows spent 2.00 s (40% of its CPU time) in VM exits; IOIO took 95% of that",
        "xprof report --domain 9 --event vm-exits --callers IOIO")]


def assert_command_shows(xprof, finding, text):
    assert text in xprof.check(*shlex.split(finding["command"])[1:]).stdout.split("Host ")[1]


MUTEX = ["update", "___pthread_mutex_lock", "__GI___lll_lock_wait", "do_futex", "futex_wait_queue"]
RECEIVE = ["ask", "recv", "tcp_recvmsg", "sk_wait_data", "wait_woken"]


def test_a_contended_lock_is_named_with_its_program_and_its_caller(xprof):
    host = host_with(100 * MS, 0)
    host.sleep("lock", MUTEX, 270, 100 * MS, "my ledger")
    host.sleep("lock", ["ext4_write", "down_write", "rwsem_down_write_slowpath"], 30, 100 * MS)
    host.sleep("timer", ["update", "do_nanosleep"], 100, 100 * MS, "my ledger")

    (finding,) = findings(xprof, host)
    assert (finding["kind"], finding["text"]) == (
        "lock_waits", "web's threads waited 30.0 s (3.0 s a second) for locks; "
                      "90% of that was my ledger, in update")
    assert finding["command"].endswith("--callers ___pthread_mutex_lock --comm 'my ledger'")
    assert_command_shows(xprof, finding, "update")
    assert findings(xprof, host, "--children") == [finding]
    assert findings(xprof, host, "--domain", "0") == []


@pytest.mark.parametrize("running, wait, stack, count, each, expected", [
    (0, "lock", MUTEX, 3, S, ["lock_waits"]),
    (0, "lock", MUTEX, 2, S, []),
    (8, "lock", MUTEX, 15, S, []),
    (0, "lock", ["pool", "pthread_cond_timedwait", "futex_wait_queue"], 800, 50 * MS, []),
    (0, "disk", ["read", "submit_bio_wait"], 3, S, ["disk_waits"]),
    (0, "disk", ["read", "submit_bio_wait"], 2, S, []),
    (0, "disk", ["io_getevents", "read_events"], 40, 500 * MS, []),
    (0, "network", RECEIVE, 90, 100 * MS, ["network_waits"]),
    (0, "network", RECEIVE, 90, S, []),
    (0, "network", ["send", "sk_stream_wait_memory"], 9, S, ["network_waits"]),
    (0, "network", ["accept", "inet_csk_accept"], 90, 100 * MS, []),
    (0, "timer", ["sleep", "do_nanosleep"], 90, S, []),
    (1, "runnable", ["spin"], 20, S, ["run_queue"]),
    (1, "runnable", ["spin"], 10, S, [])])
def test_threads_that_are_held_up_are_told_from_idle_ones(xprof, running, wait, stack, count, each,
                                                          expected):
    """Running is the number of its vCPUs that never rest."""
    host = host_with(10 * S if running else 100 * MS, 0)
    for vcpu in range(1, running):
        host.times(10 * S, 0, vcpu=vcpu)
    host.sleep(wait, stack, count, each)

    assert kinds(xprof, host) == expected


@pytest.mark.parametrize("running, name, ms, found", [
    (6000, "grant_table_op:copy", 3000, True), (10000, "grant_table_op:copy", 2200, False),
    (1500, "grant_table_op:copy", 1400, False), (6000, "[unknown hypercall]", 3000, False)])
@pytest.mark.parametrize("domain", [WEB, DOM0])
def test_much_time_in_one_hypercall(xprof, domain, running, name, ms, found):
    host = Host()
    host.times(running * MS, 0, domain)
    image = host.image("[hypercalls]", "", XEN)
    host.work(domain, ["copier", (image, name)], 100, ms * MS // 100)
    host.work(domain, [(image, "mmu_update")], 100, 10 * MS)

    assert [each["text"] for each in findings(xprof, host)] == found * [
        f"{domain[1]} spent 3.00 s (50% of its CPU time) in the hypercall grant_table_op:copy"]
    for finding in findings(xprof, host):
        assert_command_shows(xprof, finding, "copier")


@pytest.mark.parametrize("guest, ms, expected", [
    (WEB, 2700, "web's backends used 3.00 s (30% of a CPU); xvda took 90% of that"),
    (BATCH, 2700,
     "Domain-0 spent 2.70 s (27% of a CPU) as the backend of domain 3 (batch) xvda"),
    (WEB, 1500, None), (BATCH, 1500, None)])
def test_busy_backends(xprof, guest, ms, expected):
    host = host_with(S, 0)
    host.serve(DOM0, guest, "xvda", ms)
    host.serve(DOM0, guest, "vif7.0", 300)

    found = findings(xprof, host)
    assert [(each["kind"], each["text"]) for each in found] == [("backends", expected)] * bool(
        expected)
    for finding in found:
        assert_command_shows(xprof, finding, f"({guest[1]}) xvda")


def test_there_are_five_at_most_and_the_worst_is_first(xprof):
    host = Host()
    host.lifecycle(CRASHED, 5 * S)
    for number in range(1, 9):
        guest = (10 + number, f"guest{number}")
        host.times(S, number * S, guest)
        host.wait(number * S, BATCH, guest)

    assert [each["domain"] for each in findings(xprof, host)] == [WEB[0], 18, 17, 16, 15]
    assert [each["domain"] for each in findings(xprof, host, "--domain", "guest2")] == [12]
