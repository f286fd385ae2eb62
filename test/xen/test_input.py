"""Images and bad input, in a real dom0."""

import re
import shutil
import subprocess

import pytest

from support.xprof import assert_one_line

QUICK = ("--xen-source=vcpu", "--guest-freq=100", "-F", 99, "--duration", "0.5s")


def build_id(path):
    notes = subprocess.run(["readelf", "-n", path], capture_output=True, text=True).stdout
    return re.search(r"Build ID: (\w+)", notes)[1]


@pytest.mark.slow
def test_bad_input_gets_one_line_and_destroys_nothing(lab, dom0, programs):
    guest, images = lab.tiny_guest("other"), lab.images
    one = f"--passive-domains={guest.domid}"
    rebuilt = images.tiny("pv-rebuilt")
    (dom0.folder / "xprof.data").write_text("precious")

    for arguments, phrases in [
        (["--passive-domains=30000"], ["no domain 30000", "xl list"]),
        (["--passive-domains=later,later"], ["twice"]),
        (["--passive-domains=later", "--passive-images=/missing"], ["/missing", "No such file"]),
        ([one, "--guest-root=other:/tmp"], ["not being profiled"]),
        ([f"--passive-domains=0,{guest.domid}"], ["domain 0"]),
        ([f"{one},{guest.name}"], ["twice"]),
        ([one, f"--passive-images={guest.image},{guest.image}"], ["2 images for 1 guest"]),
        ([one, f"--passive-images=30000:{guest.image}"], ["not being profiled"]),
        ([one, "--passive-images=/missing"], ["/missing", "No such file"]),
        ([one, f"--passive-images={images.dom0.vmlinux}"], [build_id(images.dom0.vmlinux)]),
        ([one, "--passive-images=/usr/bin/true"], ["no symbol table"]),
        ([one, f"--passive-images={rebuilt}"],
         [str(rebuilt), build_id(rebuilt), build_id(guest.image)]),
        ([one, f"--passive-images={images.xen.syms}"], ["is not what domain"]),
        ([one, f"--xen={rebuilt}"], [build_id(rebuilt), build_id(images.xen.syms)]),
        ([f"--vmlinux={rebuilt}"], [build_id(rebuilt), build_id(images.dom0.vmlinux)]),
        ([one, "-e", "cycles", "-c", "1000"], ["storm", "-c 100000"]),
        ([one, "--xen-source=xenoprof", "-F", "90000"], ["storm"]),
        ([one, "-e", "LLC-loads"], ["xenoprof cannot count LLC-loads"]),
    ]:
        assert_one_line(dom0.run("record", *arguments, "--", "touch", "ran"), 125, *phrases)

    shutil.copy(programs.build("other_release", "-shared", "-fPIC"), lab.share / "other.so")
    for difference, phrase in [("release", "this is Xen 4.99, and xprof knows only 4.13 to"),
                               ("sysctl", "does not have the control interface"),
                               ("domaininfo", "does not have the control interface")]:
        on_other = f"XEN_DIFFERS={difference} LD_PRELOAD=/share/other.so xprof record"
        assert_one_line(dom0.shell(f"{on_other} {one} true"), 125, phrase, "but dom0 can")
    assert dom0.shell(f"{on_other} -o /tmp/host.data -a true").status == 0
    assert [file.read_text() for file in dom0.folder.iterdir()] == ["precious"]
    assert not lab.counters_run()


def test_too_little_privilege(lab, dom0, programs):
    guest = lab.tiny_guest("idle")
    shutil.copy(programs.build("split"), dom0.folder)
    dom0.shell(f"mkdir -m 777 /tmp/user && cp {dom0.path} split /tmp/user")

    def as_user(paranoid, command):
        return lab.run(f"echo {paranoid} > /proc/sys/kernel/perf_event_paranoid; cd /tmp/user; "
                       "/usr/bin/setpriv --reuid=1000 --regid=1000 --clear-groups "
                       f"sh -c '{command}'")

    assert_one_line(as_user(2, f"./xprof record --passive-domains={guest.domid} true"), 125,
                    "run as root")
    assert_one_line(as_user(2, "./xprof record -a true"), 125, "perf_event_paranoid=0")
    assert_one_line(as_user(3, "./xprof record true"), 125, "perf_event_paranoid=2")

    allowed = as_user(2, "./xprof record ./split 0.3 && ./xprof report")
    assert "user space only" in allowed.stderr and "spin_60" in allowed.stdout


@pytest.mark.parametrize("variant, wrong, cause", [
    ("pv", "pv-rebuilt", "has build id"),
    pytest.param("pv-noid", "pv-rebuilt-noid", "code differs", marks=pytest.mark.slow)])
def test_an_image_is_checked_at_record_and_at_report(lab, dom0, variant, wrong, cause):
    right, wrong = lab.images.tiny(variant), lab.images.tiny(wrong)
    booted = lab.share / f"booted-{variant}"
    shutil.copy(right, booted)
    domid = int(lab.check(f"lab-guest tiny --profile other --image /share/{booted.name}"))
    record = ("record", f"--passive-domains={domid}", *QUICK)

    dom0.check(*record)
    assert dom0.report().table.symbols(domain=domid) == {"spin_other"}
    assert_one_line(dom0.run(*record, f"--passive-images={wrong}"), 125, str(wrong), cause)

    # The file that xenstore names has been rebuilt since the guest booted.
    shutil.copy(wrong, booted)
    dom0.check(*record)
    report = dom0.report()
    assert report.table.total(domain=domid) and not report.table.symbols(domain=domid)
    assert report.warns(cause, "--passive-images")

    assert dom0.report(f"--passive-images={right}").table.symbols(domain=domid) == {"spin_other"}
    assert_one_line(dom0.run("report", f"--passive-images={wrong}"), 1, str(wrong), cause)
    assert_one_line(dom0.run("report", f"--passive-images=77:{right}"), 1, "no guest 77")
    assert_one_line(dom0.run("report", f"--xen={lab.images.xen.syms}", "--vmlinux", right), 1,
                    "the recorded kernel")


def test_guest_memory_off_reads_registers_only(lab, dom0):
    guest = lab.tiny_guest("other")
    dom0.record(f"--passive-domains=all,-{lab.tiny_guest('split').name}", "--guest-memory=off",
                "-g", *QUICK)

    report = dom0.report(f"--passive-images={guest.image}")
    assert [each["domain"] for each in report.json["domains"]] == [0, guest.domid]
    assert report.warns("is used unchecked")
    assert set(dom0.folded(f"--passive-images={guest.image}", "--domain", guest.domid)) - {
        (f"domain{guest.domid}", "[unsampled]")} == {
            (f"domain{guest.domid}", "[cut]", "spin_other")}


def test_dom0s_modules_have_their_own_images_and_idle_is_apart(lab, dom0):
    # A fixed sleep would not do: under emulation, xprof may be reading symbols for all of it.
    dom0.record("-a", "-F", 2000, "--", "sh", "-c", """
        idle_ticks() { read -r _ _ _ _ idle _ < /proc/stat; }
        for i in $(seq 150); do echo $i > file; done
        idle_ticks; enough=$((idle + 100))
        while [ $idle -lt $enough ]; do sleep 0.5; idle_ticks; done""")

    table = dom0.report().table
    assert any(name.startswith("p9_") for name in table.symbols(layer="module", image="9pnet"))
    assert any(name.startswith("v9fs_") for name in table.symbols(layer="module", image="9p"))
    assert table.idle_weight > 0.3e9


def test_throttling_is_counted(lab, dom0):
    limit = "/proc/sys/kernel/perf_event_max_sample_rate"
    result = dom0.shell(f"old=$(cat {limit}); echo 250 > {limit}; "
                        "xprof record -e cpu-clock -c 500000 -- "
                        f"timeout 1 sh -c 'while :; do :; done'; echo $old > {limit}")

    assert "wrote" in result.stderr
    assert dom0.report().warns("throttled")
