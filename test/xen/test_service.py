"""Privileges, a full disk and CPU hotplug, in the lab's kernel, where the settings are ours."""

import re
import shutil
import signal

import pytest

from support.xprof import assert_one_line, wait_until

USER = "/usr/bin/setpriv --reuid=1000 --regid=1000 --clear-groups"
CAP = {"dac_read_search": 2, "kill": 5, "ipc_lock": 14, "sys_ptrace": 19, "perfmon": 38}


def test_each_process_keeps_only_what_it_needs(lab, dom0):
    lab.check("echo 2 > /proc/sys/kernel/perf_event_paranoid")
    guest = lab.tiny_guest("idle")
    job = dom0.start_recording(f"--passive-domains={guest.domid}", "--xen-source=vcpu", "-F", 20)
    collector = lab.check("ls /run/xprof").split("recorder-")[1].split("-")[0]
    resolver = lab.check(f"cat /proc/{collector}/task/{collector}/children").split()[0]
    wanted = f"CapPrm:\t{sum(1 << bit for bit in CAP.values()):016x}"
    wait_until(lambda: wanted in lab.check(f"cat /proc/{collector}/status"), "the last drop")

    status = lab.check(f"cat /proc/{resolver}/status")
    assert "CapPrm:\t0000000000000000" in status and "Seccomp:\t2" in status
    assert "/dev/xen" not in lab.check(f"ls -l /proc/{resolver}/fd; cat /proc/{resolver}/maps")
    job.send_signal(signal.SIGINT)
    assert job.wait().status == 0


@pytest.mark.slow
def test_capabilities_give_a_user_samples_and_nothing_else(lab, dom0):
    shutil.copy("/usr/sbin/setcap", dom0.folder)
    assert dom0.shell(f"""set -e
        echo 3 > /proc/sys/kernel/perf_event_paranoid
        mkdir -p /tmp/caps/secret; chmod 777 /tmp/caps; chmod 700 /tmp/caps/secret
        for name in plain capable setuid; do cp {dom0.path} /tmp/caps/$name; done
        cp /usr/bin/true /tmp/caps/secret/program
        xprof record -o /tmp/caps/secret/data true
        ./setcap cap_perfmon,cap_sys_admin,cap_syslog,cap_dac_override,cap_sys_ptrace=ep \\
            /tmp/caps/capable
        chmod u+s /tmp/caps/setuid""").status == 0

    def as_user(command, options=""):
        return lab.run(f"cd /tmp/caps; {USER} {options} {command}")

    dd = "dd if=/dev/urandom of=/dev/null bs=64k count=100"
    result = as_user(f"./capable record -a -- sh -c '{dd}; grep ^Cap[PEA] /proc/self/status'")
    assert result.status == 0 and set(re.findall(r"\t(\w+)", result.stdout)) == {"0" * 16}
    assert "chacha" in as_user("./plain report").stdout

    for command, status in [("record -e cs -o secret/new true", 125),
                            ("record --vmlinux secret/program true", 125),
                            ("record -e cs secret/program", 126), ("report -i secret/data", 1),
                            ("import secret/data", 1), ("service --config secret/data", 2)]:
        assert_one_line(as_user(f"./capable {command}"), status, "Permission denied")
    assert_one_line(as_user("./setuid record true"), 125, "set-user-ID")

    ambient = "+perfmon,+sys_admin,+syslog"
    assert as_user("./plain record -a true",
                   f"--inh-caps={ambient} --ambient-caps={ambient}").status == 0


def test_a_full_disk_is_counted_loss_and_recording_resumes(lab, dom0):
    result = dom0.shell("""
        mkdir /tmp/small; mount -t tmpfs -o size=512k small /tmp/small
        xprof record -a -F 200 --rotate 500ms -o /tmp/small/log -- sh -c '
            waits() { until grep -q "$1" said; do :; done; }
            until [ -n "$(ls /tmp/small/log/*Z-* 2>/dev/null)" ]; do :; done
            cat /dev/zero > /tmp/small/filler; waits "counted as lost"
            rm /tmp/small/filler; waits "goes on"' 2> said
        status=$?; cp /tmp/small/log/* .; umount /tmp/small; exit $status""")

    assert result.status == 0 and "No space left" in (dom0.folder / "said").read_text()
    inputs = [word for path in sorted(dom0.folder.glob("*.data")) for word in ("-i", path)]
    report = dom0.report(*inputs)
    assert report.table.lost > 20 and report.table.samples > 20 and report.warns("written")
    assert not report.warns("damaged")


def test_a_step_of_the_clock_moves_later_samples_only(lab, dom0):
    spin = "timeout 1 sh -c 'while :; do :; done'"
    dom0.shell(f"""xprof record -F 200 --rotate 1h -o log -- sh -c "{spin}; sleep 1
        date -s @$(($(date +%s) - 86400)); sleep 1; {spin}"; date -s @$(($(date +%s) + 86400))""")

    (segment,) = (dom0.folder / "log").iterdir()
    earlier, later = (dom0.report("-i", segment, option, "-12h").table.samples
                      for option in ("--until", "--since"))
    assert min(earlier, later) > 50
    assert earlier + later == dom0.report("-i", segment).table.samples
    assert len(set(re.findall(r"(\d{8})T", segment.name))) == 2


@pytest.mark.slow
def test_doctor_tells_what_works_and_disturbs_no_recording(lab, dom0):
    guest = lab.tiny_guest("other")
    with lab.inject_nmis(200):
        job = dom0.start_recording(f"--passive-domains={guest.domid}", "--xen-source=xenoprof",
                                   "-F", 99)
        said = dom0.shell("xprof doctor").stdout
        assert lab.counters_run()
        job.send_signal(signal.SIGINT)
        assert job.wait().status == 0

    assert re.search(r"^no +xenoprof source +another xprof", said, re.M)
    assert re.search(r"^yes +vcpu source", said, re.M) and re.search(r"^yes +Xen +4\.", said, re.M)
    assert re.search(rf"^yes +domain {guest.domid} .* of (\d+) kernel samples, \1 named",
                     said, re.M)
    assert not dom0.report().warns("unfinished")
