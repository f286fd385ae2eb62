"""The guest's function, and the port, MSR or MMIO address, of each traced exit."""

import pytest

from support.inside import into_dom0

TRACE = ("--passive-domains=all", "--xen-trace", "-F", 9)


def callers(dom0, reason):
    """The percentage of those exits that each function and operand has."""
    table = dom0.report("--event=vm-exits", "--callers", reason).table.callers
    return {(row["symbol"], row.get("operand")): 100 * row["samples"] / table["samples"]
            for row in table["rows"]}


def test_each_exit_has_the_function_and_the_operand_that_caused_it(lab, dom0):
    guest = lab.tiny_guest("exits", variant="pvh")
    dom0.record(*TRACE, "--guest-freq=20", "--duration", "1s")

    assert callers(dom0, "CPUID") == {("ask_cpuid", None): 100}
    assert callers(dom0, "MSR") == {("read_msr", "MSR 0x1b"): 100}
    assert callers(dom0, "NPF") == {("read_mmio", "MMIO 0xfee00030"): 100}
    assert callers(dom0, "IOIO") == pytest.approx(
        {("poll_port", "port 0x2fd"): 75, ("poll_port", "port 0x3fd"): 25}, abs=3)
    stacks = dom0.folded("--event=vm-exits")
    assert (f"domain{guest.domid}", "poll_port", "port 0x2fd", "IOIO") in stacks
    assert "port 0x2fd" in dom0.check("report", "--callers", "IOIO").stdout


@pytest.mark.slow
def test_a_program_in_an_hvm_guest_is_named_with_its_port(lab, dom0, programs):
    poller = into_dom0(dom0, programs.build("port_poller"))
    guest = lab.linux_guest("hvm", workload="port_poller", files=[poller], memory=384)
    dom0.record(*TRACE, "--guest-freq=100", f"--guest-root={guest.name}:{guest.dom0_root}",
                "--duration", "6s")

    assert callers(dom0, "IOIO")["poll_keyboard", "port 0x64"] > 70
    assert callers(dom0, "CPUID")["ask_cpu", None] > 70
    assert "starved" not in {each["kind"] for each in dom0.report().json["findings"]}
