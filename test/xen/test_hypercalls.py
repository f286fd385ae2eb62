"""Time in a hypercall is in the layer xen under that call's name, with no trace or xenoprof."""

import pytest

from support import xen

SEND = "event_channel_op:send"


def in_xen(table, **fields):
    return {row["symbol"]: row["weight"] for row in table.select(layer="xen", **fields)}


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
    dom0.record("--passive-domains=all", "--guest-freq=100", "-F", 19, "--duration", "3s", *stacks)

    table = dom0.report().table
    for guest in guests:
        calls = in_xen(table, domain=guest.domid)
        sampled = table.total(domain=guest.domid) - table.total(domain=guest.domid,
                                                                symbol="[unsampled]")
        assert calls["grant_table_op:query_size"] > 0.5 * sampled, table.rows
        assert set(calls) <= {"grant_table_op:query_size", "[unknown hypercall]"}
    if stacks:
        assert {stack[-3:] for stack in dom0.folded("--symbol", "grant_table_op:query_size")} == {
            ("ask_grant_table_size", "hypercall", "grant_table_op:query_size")}


def test_dom0s_hypercalls_are_named(lab, dom0, programs):
    notifier = xen.install(lab, programs, "notifier")
    for stacks in ("", "-g"):
        result = dom0.shell(f"xprof record -F 300 -e cpu-clock {stacks} -- "
                            f"timeout --preserve-status 1.5 {notifier}")
        assert result.status == 143, result.stderr
        assert_sends(dom0.report().table)
    # The registers come after the copy of the program's stack, and must not cost it.
    stacks = dom0.folded("--symbol", SEND, "--comm", "notifier")
    # Linux itself cannot unwind from a hypercall page, so the caller is sure only without one.
    whole = sum(count for stack, count in stacks.items() if "main" in stack
                and ("evtchn_ioctl" in stack or "xen_hypercall_event_channel_op" in stack))
    assert whole > 0.7 * sum(stacks.values())


@pytest.mark.slow
@pytest.mark.parametrize("kind, kernel", [("pv", "6.1"), ("pvh", "6.1"),
                                          ("pv", "bullseye/amd64")])
def test_a_linux_guests_hypercalls_are_named(lab, dom0, programs, kind, kernel):
    guest = lab.linux_guest(kind, kernel=kernel, files=[xen.install(lab, programs, "notifier")],
                            modules=["xen-evtchn"], workload="notifier")
    for stacks in ([], ["-g"]):
        dom0.record(f"--passive-domains={guest.domid}", "--guest-freq=100", "-F", 19,
                    "--duration", "3s", *stacks)
        assert_sends(dom0.report().table, domain=guest.domid)
    assert all("evtchn_ioctl" in stack
               for stack in dom0.folded("--domain", guest.name, "--symbol", SEND,
                                        "--comm", "notifier") if "do_syscall_64" in stack)
