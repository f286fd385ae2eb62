"""Whose work the backends do, from made-up recordings."""

import re

import pytest

from scheduled import BATCH, DOM0, MS, WEB, Host

STUB, NET = (8, "web-dm"), (2, "sys-net")


@pytest.fixture
def recording(xprof):
    host = Host()
    host.work(WEB, ["serve"], 500)
    host.work(WEB, [(host.image("[hypercalls]", "", 0), "sched_op:yield")], 40)
    host.work(DOM0, ["cron"], 7)
    host.serve(DOM0, WEB, "xvda", 100)
    host.serve(DOM0, (WEB[0], ""), "xvda", 10)
    host.serve(DOM0, BATCH, "xvdb", 30)
    host.serve(NET, WEB, "vif7.0", 20)
    host.serve(NET, BATCH, "vif3.0", 5)
    host.serve(STUB, WEB, "qemu", 3)
    for domain, role, guest in [(STUB, 1, WEB), (NET, 2, WEB), (NET, 2, BATCH), (NET, 2, WEB)]:
        host.event(40, domain, 0, role, *guest)
    host.write(xprof.folder)


def domains_of(report):
    return {each["domain_name"]: each for each in report.json["domains"]}


def test_rows_are_by_guest_and_device(xprof, recording):
    rows = xprof.report("--sort", "serves").table.rows

    assert {(row["serves"], row["serves_name"], row["device"]): row["samples"] for row in rows} == {
        (None, None, None): 547, (7, "web", "xvda"): 110, (3, "batch", "xvdb"): 30,
        (7, "web", "vif7.0"): 20, (3, "batch", "vif3.0"): 5, (7, "web", "qemu"): 3}
    assert re.search(r"110 ms +0 \(Domain-0\) +7 \(web\) xvda\n",
                     xprof.check("report", "--sort", "domain,serves").stdout)


@pytest.mark.parametrize("options", [[], ["--domain", "web"]])
def test_a_guests_whole_cost_has_its_backends(xprof, recording, options):
    assert domains_of(xprof.report(*options))["web"]["cost"] == {
        "own_ns": 500 * MS, "xen_ns": 40 * MS, "backends_ns": 133 * MS}
    assert re.search(r"7 \(web\) +500 ms +40\.0 ms +133 ms +673 ms\n",
                     xprof.check("report", *options).stdout)


def test_stub_and_driver_domains_are_shown_with_their_guests(xprof, recording):
    roles = {name: (domain.get("role"), domain.get("serves"))
             for name, domain in domains_of(xprof.report()).items()}

    assert roles == {"Domain-0": (None, None), "web": (None, None), "web-dm": ("stub", [7]),
                     "sys-net": ("driver", [3, 7])}
    assert re.search(r"2 \(sys-net\) +driver +3 \(batch\), 7 \(web\)\n",
                     xprof.check("report").stdout)


def test_a_filter_withholds_the_names_of_other_guests(xprof, recording):
    xprof.check("archive", "--domain", "0,sys-net,web", "-o", "part.data")

    for options in (["--domain", "sys-net,web"], ["-i", "part.data"]):
        text = xprof.check("report", "--sort", "serves", *options).stdout
        assert "7 (web) vif7.0" in text and "3 vif3.0" in text and "batch" not in text
