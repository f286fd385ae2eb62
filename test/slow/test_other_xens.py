"""The one static file, on other hosts than the lab's usual one, whose headers it was built with."""

import importlib.util
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
mark = pytest.mark


def borrow(file, *names):
    """Runs tests of test/xen here too."""
    spec = importlib.util.spec_from_file_location(f"other_{file}", SOURCE / f"test/xen/{file}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    globals().update({name: getattr(module, name) for name in names})
    return module


profiles = borrow("test_profiles", "test_vcpu_recovers_the_split_with_stacks",
                  "test_vcpu_weights_are_the_cpu_time_that_xen_counts")
borrow("test_trace", "test_exits_and_hypercalls_have_tables_of_their_own")
borrow("test_hypercalls", "test_dom0s_hypercalls_are_named")
safety = borrow("test_safety", "test_the_guardian_unpauses_for_a_killed_collector")


@pytest.fixture(autouse=True, params=[
    pytest.param(("14", "5.10.", "PV"), id="xen-4.14-linux-5.10-credit-oxenstored",
                 marks=[mark.lab_xen("bullseye"), mark.lab_dom0("bullseye/amd64"),
                        mark.xen_options("sched=credit"), mark.lab_store("oxenstored")]),
    pytest.param(("20", "6.1.", "PV"), id="xen-4.20", marks=mark.lab_xen("trixie")),
    pytest.param(("17", "6.1.", "PVH"), id="pvh-dom0",
                 marks=mark.xen_options("dom0=pvh iommu=no-sharept"))])
def host(request, lab):
    minor, kind, kernel = lab.check(
        "cd /sys/hypervisor; cat version/minor guest_type; uname -r").split()
    assert (minor, kind) == request.param[::2] and kernel.startswith(request.param[1])
    return minor


def test_kill_9_at_random_moments(lab, dom0, spinner):
    safety.test_kill_9_at_random_moments(lab, dom0, spinner, "vcpu", 4)


def test_a_linux_guest_has_named_stacks(lab, dom0):
    guest = lab.linux_guest()
    profiles.record_until(dom0, [profiles.domains(guest), "-g", "--guest-freq=100", "-F", 19],
                          "cpu-clock", ["--comm", "dd"], 30)

    stacks = dom0.folded("--domain", guest.name, "--comm", "dd")
    whole = sum(count for stack, count in stacks.items()
                if "dd" in stack and "do_syscall_64" in stack and "vfs_read" in stack)
    assert whole > 0.5 * sum(stacks.values())


def test_cycles_come_from_xenoprof_only_where_it_works(lab, dom0, spinner, host):
    with lab.inject_nmis(300):
        said = dom0.record(f"--passive-domains={spinner.name}", "-e", "cycles",
                           "--duration", "1s").stderr

    assert ("using the vcpu source" in said) == (host != "14")
    table = dom0.report().tables["cycles" if host == "14" else "cpu-clock"]
    assert table.symbols(domain=spinner.domid, layer="kernel") == {"spin_other"}
