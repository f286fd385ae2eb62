"""Time in a hypercall is in the layer xen under that call's name, with no trace or xenoprof."""

import re
import signal

import pytest

from support import inside, xen

SEND, QUERY = "event_channel_op:send", "grant_table_op:query_size"


def in_xen(table, **fields):
    return {row["symbol"]: row["weight"] for row in table.select(layer="xen", **fields)}


def record_command_until(dom0, options, command, *wants):
    job = dom0.start_recording("-F", 300, "-e", "cpu-clock", *options, "--", command)
    inside.await_samples(dom0, *wants)
    job.send_signal(signal.SIGINT)
    result = job.wait()
    assert result.status == 128 + signal.SIGINT, result.stderr


def assert_sends(table, **fields):
    """The program makes no other hypercall, but its kernel makes a few."""
    calls = in_xen(table, **fields)
    named = sum(calls.values()) - calls.get("[unknown hypercall]", 0)
    assert calls[SEND] > 0.6 * named and calls[SEND] > 0.03 * table.total(**fields), calls
    assert not any(name.startswith("xen_hypercall") and table.share(fields, symbol=name) > 5
                   for name in table.symbols(**fields) - {"xen_hypercall_xen_version"})


@pytest.mark.parametrize("stacks", [[], pytest.param(["-g"], marks=pytest.mark.slow)])
def test_a_guest_that_loops_on_a_hypercall_is_under_its_name(lab, dom0, stacks):
    guests = [lab.tiny_guest("grants", variant=variant) for variant in ("pv", "pvh")]
    inside.record_until(dom0, ["--passive-domains=all", "--guest-freq=100", "-F", 19, *stacks],
                        *((100, "--domain", guest.name, "--symbol", QUERY) for guest in guests))

    table = dom0.report().table
    for guest in guests:
        calls = in_xen(table, domain=guest.domid)
        sampled = table.total(domain=guest.domid) - table.total(domain=guest.domid,
                                                                symbol="[unsampled]")
        assert calls[QUERY] > 0.5 * sampled, table.rows
        assert set(calls) <= {QUERY, "[unknown hypercall]"}
    if stacks:
        assert {each["domain"] for each in dom0.report().json["findings"]
                if each["kind"] == "hypercall" and QUERY in each["text"]} == {
            guest.domid for guest in guests}
        assert {stack[-3:] for stack in dom0.folded("--symbol", QUERY)} == {
            ("ask_grant_table_size", "hypercall", QUERY)}


def test_dom0s_hypercalls_are_named(lab, dom0, programs):
    notifier = xen.install(lab, programs, "notifier")
    # Of 40 samples, a share of 8% is ten standard deviations above the 3% that is asked for.
    for stacks in ([], ["-g"]):
        record_command_until(dom0, stacks, notifier, (40, "--symbol", SEND))
        assert_sends(dom0.report().table)
    # The registers come after the copy of the program's stack, and must not cost it.
    stacks = dom0.folded("--symbol", SEND, "--comm", "notifier")
    assert inside.share_of(stacks, lambda stack: "main" in stack and (
        "evtchn_ioctl" in stack or stack[-3] == "[cut]")) > 0.7
    # Where Linux cannot unwind from a hypercall page, libc must not seem to have called that.
    assert not any(re.fullmatch(r"(__\w*)?ioctl", stack[-3]) for stack in stacks), stacks


@pytest.mark.slow
def test_a_hypercall_that_a_program_asks_for_is_named(lab, dom0, programs):
    name = "memory_op:maximum_ram_page"
    record_command_until(dom0, ["-g"], xen.install(lab, programs, "privcmd_caller", "-lxencall"),
                         (100, "--symbol", name))

    calls = in_xen(dom0.report("--comm", "privcmd_caller").table)
    assert calls[name] > 0.8 * sum(calls.values()), calls
    assert inside.share_of(dom0.folded("--symbol", name), lambda stack: "xencall2" in stack) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("kind, kernel", [("pv", "6.1"), ("pvh", "6.1"), ("hvm", "6.1"),
                                          ("pv", "bullseye/amd64")])
def test_a_linux_guests_hypercalls_are_named(lab, dom0, programs, kind, kernel):
    guest = lab.linux_guest(kind, kernel=kernel, files=[xen.install(lab, programs, "notifier")],
                            modules=["xen-evtchn"], workload="notifier",
                            **{"memory": 384, "config": "viridian = 1"} if kind == "hvm" else {})
    for stacks in ([], ["-g"]):
        inside.record_until(
            dom0, [f"--passive-domains={guest.domid}", "--guest-freq=100", "-F", 19, *stacks],
            (40, "--domain", guest.name, "--symbol", SEND))
        assert_sends(dom0.report().table, domain=guest.domid)
    assert all("evtchn_ioctl" in stack
               for stack in dom0.folded("--domain", guest.name, "--symbol", SEND,
                                        "--comm", "notifier") if "do_syscall_64" in stack)
