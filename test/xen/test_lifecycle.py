"""Guests that come and go during a recording."""

import shutil
import signal

import pytest

from support.xprof import wait_until

# Stacks, so that pages of the guests are mapped; by frame pointers, which cost dom0 least.
CHEAP = ("--call-graph=fp", "--guest-freq=30", "-F", 9)


def samples(dom0, event, domid):
    table = dom0.report().tables.get(event)
    return table.total("samples", domain=domid) if table else 0


def await_samples(dom0, domid, event="cpu-clock", more=15):
    wait_until(lambda: dom0.run("report").status == 0, "the first chunk")
    goal = samples(dom0, event, domid) + more
    wait_until(lambda: samples(dom0, event, domid) >= goal, f"samples of {domid}", interval=0.2)


def await_no_guests(lab):
    wait_until(lambda: len(lab.check("xl list").splitlines()) == 2, "all zombies to go")


def finish(job):
    job.send_signal(signal.SIGINT)
    result = job.wait()
    assert result.status == 0, result.stderr
    return result.stderr


def reboot(lab, programs, guest):
    shutil.copy(programs.build("reboot_domain", "-lxenctrl"), lab.share)
    return int(lab.check(f"""/share/reboot_domain {guest.domid}
        until id=$(xl domid {guest.name} 2>/dev/null) && [ $id != {guest.domid} ]; do
            sleep 0.3
        done
        echo $id"""))


@pytest.mark.parametrize("source, event", [
    ("auto", "cpu-clock"), pytest.param("xenoprof", "cycles", marks=pytest.mark.slow)])
def test_a_name_is_waited_for_and_followed_through_a_reboot(lab, dom0, programs, source, event):
    image = lab.images.tiny("pv")
    with lab.inject_nmis(200):
        job = dom0.start_recording("--passive-domains=web,never", f"--passive-images=web:{image}",
                                   f"--xen-source={source}", *CHEAP)
        first = lab.tiny_guest("other", name="web", on_reboot="restart")
        await_samples(dom0, first.domid, event)
        second = reboot(lab, programs, first)
        await_samples(dom0, second, event)
        first.destroy()
        await_no_guests(lab)
        said = finish(job)

    report = dom0.report()
    assert "no domain web yet; waiting" in said
    assert ("xenoprof" in report.tables[event].sources) == (source == "xenoprof")
    assert [(each["domain"], each["domain_name"]) for each in report.json["domains"]] == [
        (0, "Domain-0"), (first.domid, "web"), (second, "web")]
    for domid in (first.domid, second):
        hottest = report.tables[event].select(domain=domid, layer="kernel")[0]
        assert hottest["symbol"] == "spin_other"
    assert report.warns("no domain never ran") and not report.warns("no domain web")
    assert not lab.counters_run()


def test_all_follows_guests_and_holds_nothing_of_those_that_have_gone(lab, dom0):
    wrong = lab.images.tiny("pv-rebuilt")
    job = dom0.start_recording("--passive-domains=all,-private", f"--passive-images=odd:{wrong}",
                               *CHEAP)
    collector = lab.check("ls /run/xprof").split("recorder-")[1].split("-")[0]

    def holdings():
        """Descriptors for Xen, xenstore and guests' images, and mappings of Xen's memory."""
        return lab.check(f"""for pid in {collector} $(cat /proc/{collector}/task/*/children); do
                                 ls -l /proc/$pid/fd | grep -cE '/xen/|socket:|tiny-'; done
                             grep -c privcmd /proc/{collector}/maps || true""")

    before = holdings()
    private = lab.tiny_guest("idle", name="private")
    odd = lab.tiny_guest("other", name="odd")
    pvh = lab.tiny_guest("split", variant="pvh")
    await_samples(dom0, pvh.domid)
    lab.check(f"xl pause {pvh.domid}")
    await_samples(dom0, odd.domid)
    lab.check(f"xl unpause {pvh.domid}")
    await_samples(dom0, pvh.domid)
    lab.check("lab-guest destroy --all")
    await_no_guests(lab)
    wait_until(lambda: holdings() == before, f"xprof to hold only {before!r}", timeout=20)
    finish(job)

    report = dom0.report()
    domains = {each["domain"]: each for each in report.json["domains"]}
    assert set(domains) == {0, odd.domid, pvh.domid} and private.domid not in domains
    assert "spin_60" in report.table.symbols(domain=pvh.domid)
    assert domains[pvh.domid]["vcpus"][0]["blocked_ns"] > 0
    assert not report.table.symbols(domain=odd.domid)
    assert report.warns(str(wrong), "has build id")


def test_all_is_quiet_on_a_host_without_guests(lab, dom0):
    said = dom0.record("--passive-domains=all", "--duration", "0.3s").stderr

    assert len(said.splitlines()) == 1 and "wrote" in said
    assert not dom0.report().warns("guest")
