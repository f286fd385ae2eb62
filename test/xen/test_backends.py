"""dom0's backends, and stub and driver domains, are charged to the guests that they serve."""

import re
import shutil

import pytest

from support import inside, xen


def served(table, **fields):
    return {(row["serves"], row["device"]) for row in table.select(**fields)}


def test_xenstore_says_who_serves_whom(lab, dom0):
    """The keys are those that libxl, xenopsd and tapback write."""
    web, stub, net = (lab.tiny_guest(profile) for profile in ("idle", "other", "other"))
    home = f"/local/domain/{web.domid}"
    disk = f"/local/domain/0/backend/vbd3/{web.domid}/768"
    for name in ("qemu-system-i386", "tapdisk", f"{web.domid}.xvda-0"):
        shutil.copy("/bin/dash", dom0.folder / name)
    result = dom0.shell(f"""
        spin() {{ ./$1 -c 'while :; do :; done' & pids="$pids $!"; }}
        spin qemu-system-i386; qemu=$!; spin tapdisk; tapdisk=$!; spin {web.domid}.xvda-0
        xenstore-write {home}/qemu-pid $qemu {disk}/kthread-pid $tapdisk {disk}/dev xvdb \\
            {home}/image/device-model-pid $! /local/domain/{stub.domid}/target {web.domid} \\
            /local/domain/{net.domid}/backend/vif/{stub.domid}/0/state 4
        xprof record --passive-domains=all --guest-freq=20 -F 99 --duration 2s; status=$?
        kill $pids; xenstore-rm /local/domain/0/backend/vbd3
        xprof record --passive-domains=all,-{web.name} -o others.data -F 19 true; exit $status""")
    assert result.status == 0, result.stderr

    report = dom0.report("--sort", "domain,comm,serves")
    assert served(report.table, comm="qemu-system-i38") - {(None, None)} == {(web.domid, "qemu")}
    assert served(report.table, comm="tapdisk") - {(None, None)} == {(web.domid, "xvdb")}
    assert served(report.table, comm=f"{web.domid}.xvda-0") == {(None, None)}
    assert served(report.table, domain=net.domid) == {(None, None)}
    domains = {each["domain"]: each for each in report.json["domains"]}
    assert [(domains[each.domid].get("role"), domains[each.domid].get("serves"))
            for each in (web, stub, net)] == [(None, None), ("stub", [web.domid]),
                                              ("driver", [web.domid])]
    assert domains[web.domid]["cost"]["backends_ns"] == (
        report.table.total(domain=stub.domid) + report.table.total(domain=0, serves=web.domid))
    assert {each["domain"] for each in dom0.report("-i", "others.data").json["domains"]} == {
        0, net.domid}


@pytest.mark.slow
def test_guests_as_xapi_names_and_moves_them(lab, dom0, programs):
    uuid = "7a35a828-4c7a-4202-afec-d0494e672cff"
    guest = lab.tiny_guest("other", config=f"uuid = '{uuid}'")
    twin, other = lab.tiny_guest("idle"), lab.tiny_guest("idle")
    set_uuid = f"{xen.xen_tool(lab, programs)} uuid {guest.domid}"
    lab.check("; ".join(f"xenstore-write /local/domain/{each.domid}/name 'web, the old one'"
                        for each in (guest, twin)))

    def chosen(selection, *command):
        dom0.record(f"--passive-domains={selection}", "-F", 19, "--", *command or ["true"])
        return [each["domain"] for each in dom0.report().json["domains"][1:]]

    assert chosen("web, the old one") == [guest.domid, twin.domid]
    assert chosen(f"{uuid.upper()},{other.name}") == [guest.domid, other.domid]
    assert len(dom0.report("--domain", uuid).json["domains"]) == 1

    leaving = uuid.replace("-", "")[:20] + "0" * 12
    assert chosen("all", "sh", "-c", f"{set_uuid} {leaving}; sleep 0.5; "
                  f"{set_uuid} {'deadbeef' * 3}{guest.domid:08x}; sleep 0.5") == [
        guest.domid, twin.domid, other.domid]


@pytest.mark.slow
def test_a_xen_without_trace_buffers_gives_the_rest(lab, dom0, programs, spinner):
    run = xen.WatchedRun(dom0, programs, f"record --passive-domains={spinner.domid} --xen-trace "
                         "-F 19 --guest-freq=20 --duration 0.5s", pretends="no-trace")

    assert run.status == 0, run.stderr
    report = dom0.report()
    assert report.warns("without trace buffers")
    assert report.table.symbols(domain=spinner.domid) == {"spin_other"}


def blkback_ns(lab, guest):
    """By the scheduler's own count."""
    return int(lab.check(f"cd /proc; thread=$(grep -lx {guest.domid}.xvda-0 [0-9]*/comm); "
                         "cat ${thread%/comm}/schedstat").split()[0])


def senders(dom0):
    table = dom0.report("--domain", 0, "--children", "--sort", "serves,symbol").table
    return {row["serves"] for row in table.select(symbol="xenvif_poll")}


@pytest.mark.slow
def test_disk_and_network_load_is_charged_to_its_guests(lab, dom0):
    # With persistent grants, blkback would map each page only once.
    lab.check("modprobe -a xen-blkback xen-netback; "
              "echo N >/sys/module/xen_blkback/parameters/feature_persistent")
    read = "dd if=/dev/xvda of=/dev/null iflag=direct bs=32k count=100 2>/dev/null"
    heavy = lab.linux_guest(root="disk", workload=f"while :; do {read}; done")
    light = lab.linux_guest(
        root="disk", modules=["xen-netfront"], config="vif = ['script=/lab/bin/lab-vif']",
        workload=f"ip address add 10.0.{heavy.domid + 1}.2/24 dev eth0; ip link set eth0 up; "
                 f"ping -q -i 0.05 -s 30000 10.0.{heavy.domid + 1}.1 & "
                 f"while :; do {read}; sleep 1; done")
    guests = (heavy, light)
    before = [blkback_ns(lab, guest) for guest in guests]
    dom0.record("--passive-domains=all", "--guest-freq=5", "-g", "-F", 300, "--duration", "12s")
    truth = [blkback_ns(lab, guest) - ns for guest, ns in zip(guests, before)]

    report = dom0.report("--sort", "domain,serves,layer,symbol")
    table = report.table
    assert truth[0] > 1.3 * truth[1]
    assert table.share({"device": "xvda"}, serves=heavy.domid) == pytest.approx(
        100 * truth[0] / sum(truth), abs=10)
    assert table.total(serves=light.domid, device=f"vif{light.domid}.0")
    assert {"grant_table_op:map_grant_ref", "grant_table_op:unmap_grant_ref",
            "grant_table_op:copy"} <= table.symbols(domain=0, layer="xen")
    # What a guest sends is handled in a softirq, which does not say for whom, or else by a thread.
    assert senders(dom0) == {None}
    assert re.search(rf"Whole cost.*\({heavy.name}\)( +(\S+ \w+|-)){{4}}\n",
                     dom0.check("report").stdout, re.S)

    heavy.destroy()
    lab.check(f"echo 1 >/sys/class/net/vif{light.domid}.0/threaded")
    inside.record_until(dom0, ["-a", "-g", "-F", 300], (30, "--comm", "napi/*"))
    assert senders(dom0) == {light.domid}
