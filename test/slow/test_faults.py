"""A power cut, a disk or a xenstored that stalls, and CPUs that come and go, in the lab."""

import base64
import re
import signal

import pytest

from support import inside
from support.xprof import wait_until

SPIN = "sh -c 'while :; do :; done'"


@pytest.fixture
def disk(lab):
    """ext4 at /tmp/disk. Its image, /tmp/image, has only what has been written out."""
    lab.check("""set -e
        modprobe crc32c_generic; modprobe ext4; modprobe loop
        truncate -s 32M /tmp/image; /usr/sbin/mkfs.ext4 -q /tmp/image
        mkdir -p /tmp/disk; /usr/bin/mount -o loop,commit=600 /tmp/image /tmp/disk
        echo 0 > /proc/sys/vm/dirty_writeback_centisecs""")
    yield "/tmp/disk"
    lab.run("/usr/sbin/fsfreeze -u /tmp/disk")
    lab.reset()
    wait_until(lambda: lab.run("/usr/bin/umount /tmp/disk").status == 0, "the disk to be let go")
    lab.check("rm /tmp/image; echo 500 > /proc/sys/vm/dirty_writeback_centisecs")


@pytest.mark.parametrize("options, warning", [("", "unfinished"), ("--rotate 1h", "still open")])
def test_a_power_cut_costs_only_the_time_since_the_last_sync(dom0, disk, options, warning):
    result = dom0.shell(f"""set -e
        xprof record -F 100 {options} -o {disk}/data -- {SPIN} &
        until [ -e {disk}/data ]; do sleep 0.1; done
        sleep 26; cp /tmp/image /tmp/cut; kill $!; wait
        mkdir -p /tmp/after; /usr/bin/mount -o loop /tmp/cut /tmp/after
        cp -r /tmp/after/data cut; cp -r {disk}/data whole
        /usr/bin/umount /tmp/after; rm /tmp/cut""")
    assert result.status == 0, result.stderr

    cut, whole = (dom0.report("-i", name) for name in ("cut", "whole"))
    assert cut.warns(warning) and not whole.warns(warning)
    # Two syncs lie within the 26 s, and the third does not.
    assert 0.55 < cut.table.samples / whole.table.samples < 0.95
    assert cut.table.symbols() and cut.table.symbols() <= whole.table.symbols()


def freeze_under_a_recorder(lab, dom0, disk):
    job = lab.start(f"""{dom0.enter}
        exec xprof record -g -F 950 --rotate 1h -o {disk}/log -- sh -c '
            while [ ! -e /tmp/enough ]; do :; done; rm /tmp/enough'""")
    lab.check(f"""until [ -s {disk}/log/*.data ]; do sleep 0.1; done
                  /usr/sbin/fsfreeze -f {disk}""")
    return job


def test_a_stalled_disk_is_counted_loss(lab, dom0, disk):
    job = freeze_under_a_recorder(lab, dom0, disk)
    lab.check(f"sleep 40; /usr/sbin/fsfreeze -u {disk}; touch /tmp/enough")
    result = job.wait()

    assert result.status == 0, result.stderr
    dom0.shell(f"cp -r {disk}/log .")
    report = dom0.report("-i", "log")
    assert f"; {report.table.lost} more were lost" in result.stderr
    assert report.table.lost and report.warns("lost") and not report.warns("damaged")


def test_a_disk_that_stays_stalled_is_a_clear_failure(lab, dom0, disk):
    job = freeze_under_a_recorder(lab, dom0, disk)
    lab.check("sleep 2; touch /tmp/enough")
    result = job.wait(120)

    assert result.status == 125 and "check the disk" in result.stderr


def test_a_stopped_xenstored_hangs_nothing_and_exposes_no_guest_that_is_left_out(lab, dom0):
    lab.tiny_guest("other", name="early")
    job = dom0.start_recording("--passive-domains=all,-private", "--xen-source=vcpu", "-F", 19)
    wait_until(lambda: "spin_other" in dom0.run("report").stdout, "a sample", interval=0.5)
    job.send_signal(signal.SIGSTOP)
    private, late = (lab.tiny_guest("split", name=name) for name in ("private", "late"))
    lab.check("kill -STOP $(cat /run/xenstored.pid)")
    try:
        job.send_signal(signal.SIGCONT)
        wait_until(lambda: dom0.report().warns(f"domain {late.domid} is not", "xenstore"),
                   "the warning", interval=0.5)
        before = dom0.report().table.total("samples", symbol="spin_other")
        wait_until(lambda: dom0.report().table.total("samples", symbol="spin_other") > before + 50,
                   "samples of the guest that was known", interval=0.5)
    finally:
        lab.check("kill -CONT $(cat /run/xenstored.pid)")
    inside.finish_when(dom0, job, (20, "--domain", "late"))

    assert [domain["domain_name"] for domain in dom0.report().json["domains"]] == [
        "Domain-0", "early", "late"]
    assert dom0.report().warns(f"domain {private.domid} is not", "xenstore")


def test_cpus_that_come_and_go_are_sampled_while_they_are_there(lab, dom0, programs):
    """In a guest, since dom0 has one CPU."""
    split = inside.into_dom0(dom0, programs.build("split"))
    guest = lab.linux_guest(vcpus=2, memory=256, files=[dom0.path, split], workload="""
        plug() { echo $1 > /sys/devices/system/cpu/cpu1/online; sleep $2; }
        work() { cp /bin/split /tmp/$2; taskset $1 /tmp/$2 1; }
        plug 0 0
        xprof record -a -F 100 -o /tmp/data &
        until [ -e /tmp/data ]; do sleep 1; done
        plug 1 4; work 2 came
        plug 0 4; work 1 alone
        plug 1 4; work 2 returned
        plug 0 0; plug 1 4; work 2 blinked
        kill $!; wait $!; echo "status $? recording $(base64 -w 0 /tmp/data)" """)
    wait_until(lambda: "workload exited" in guest.console(), "the workload", 200, interval=3)

    status, data = re.search(r"status (\d+) recording (\S+)", guest.console()).groups()
    (dom0.folder / "xprof.data").write_bytes(base64.b64decode(data))
    report = dom0.report("--sort", "comm,cpu,symbol")
    assert status == "0" and report.warns("CPUs came or went")
    for comm, cpu in ("came", 1), ("alone", 0), ("returned", 1), ("blinked", 1):
        assert report.table.total("samples", comm=comm, cpu=cpu, symbol="spin_60") > 20
