"""The Debian package's unit, under a real systemd in the lab's dom0.

systemd is the first process of a namespace of its own, with dom0's /usr under an overlay. It
knows no other unit, which would take minutes to load under emulation.
"""

import shutil
import subprocess
from pathlib import Path

from support import xen
from support.xprof import wait_until

BOOT = """set -e
root=/tmp/systemd/root
mkdir -p /tmp/systemd && mount -t tmpfs root /tmp/systemd && cd /tmp/systemd
mkdir -p upper work root/usr root/etc root/var/lib/xprof root/var/lib/dpkg root/var/tmp
mount --bind root root && cd root
mkdir dev proc sys run tmp root lab
for name in bin sbin lib lib64; do ln -s usr/$name $name; done
modprobe overlay
mount -t overlay -o lowerdir=/usr,upperdir=../upper,workdir=../work overlay usr
mount --rbind /dev dev; mount --rbind /sys sys; mount -t proc proc proc; mount -t tmpfs run run
mount -t xenfs xenfs proc/xen
for name in xenstored xprof; do
    mkdir -p -m 700 /run/$name run/$name; mount --bind /run/$name run/$name
done
ln -s ../run var/run; mount --bind {segments} var/lib/xprof
echo root:x:0:0::/root:/bin/sh > etc/passwd; echo root:x:0: > etc/group; : > var/lib/dpkg/status
cp {package} tmp/xprof.deb
/usr/sbin/chroot . /usr/bin/env PATH=/usr/bin:/usr/sbin \\
    dpkg -i --force-depends /tmp/xprof.deb 2> /dev/null
printf 'rotate = 1h\\r\\nexclude-guests = private\\r\\n' >> etc/xprof.conf
mkdir -p etc/systemd/system
printf '[Unit]\\nDefaultDependencies=no\\n' > etc/systemd/system/lab.target
cp etc/systemd/system/lab.target etc/systemd/system/sysinit.target
cp etc/systemd/system/lab.target etc/systemd/system/basic.target
test -z "$(find etc usr/lib/systemd/system/*.wants -name xprof.service)"
ln -s /usr/lib/systemd/system/xprof.service etc/systemd/system
mkdir etc/systemd/system/xprof.service.d
printf '[Service]\\nWatchdogSec=15\\n' > etc/systemd/system/xprof.service.d/sooner.conf
echo 0123456789abcdef0123456789abcdef > etc/machine-id
cp {kernel} tmp/kernel; mkdir -p .$(dirname {kernel}); mv tmp/kernel .{kernel}
mount --move . /
exec /usr/sbin/chroot . /usr/bin/env -i container=lab SYSTEMD_GENERATOR_PATH=/none \\
    SYSTEMD_UNIT_PATH=/etc/systemd/system /usr/lib/systemd/systemd --unit=lab.target
"""


def test_the_unit_profiles_a_guest_survives_kill_9_and_leaves_xen_as_it_was(lab, dom0, programs):
    subprocess.run(["cpack", "--config", Path(dom0.path).parent / "CPackConfig.cmake", "-B", "deb"],
                   cwd=dom0.folder, check=True, stdout=subprocess.DEVNULL)
    shutil.copy(next(dom0.folder.glob("deb/*.deb")), dom0.folder / "xprof.deb")
    shared, segments = f"/share/{dom0.folder.name}", dom0.folder / "segments"
    segments.mkdir()
    (dom0.folder / "boot").write_text(BOOT.format(package=f"{shared}/xprof.deb",
                                                  segments=f"{shared}/segments",
                                                  kernel=lab.images.tiny("pv")))
    guest, private = lab.tiny_guest("split"), lab.tiny_guest("idle", name="private")
    lab.check("echo 3 > /proc/sys/kernel/perf_event_paranoid")
    boot = lab.start(f"exec /usr/bin/unshare --mount --pid --cgroup --kill-child sh {shared}/boot")

    def inside(command):
        return lab.run("/usr/bin/nsenter -a -r -w -t $(pidof systemd) /usr/bin/env PATH=/usr/bin "
                       + command)

    def show(name):
        return inside(f"systemctl show --value -p {name} xprof").stdout.strip()

    def guest_functions(segment):
        result = dom0.run("report", "-i", segment, "--domain", guest.name, "--format=folded")
        return result.stdout if result.status == 0 else ""

    def newest():
        return sorted(segments.iterdir())[-1]

    def see_a_hypercall():
        """Only with /proc/kcore can dom0's hypercalls be told apart."""
        notifier = lab.start(f"exec {xen.install(lab, programs, 'notifier')}")
        wait_until(lambda: "event_channel_op:send" in dom0.run(
            "report", "-i", newest(), "--domain", 0, "--format=folded").stdout, "dom0's hypercall")
        notifier.send_signal(9)
        assert "cap_sys_rawio" not in show("CapabilityBoundingSet")
        assert show("NFileDescriptorStore") == "1"

    try:
        wait_until(lambda: show("ActiveState") == "inactive", "systemd", timeout=120, interval=1)
    except AssertionError:
        boot.send_signal(9)
        raise AssertionError(boot.wait()) from None
    started = inside("systemctl start xprof")
    assert started.status == 0, inside("systemctl status xprof").stdout + lab.console()[-3000:]
    wait_until(lambda: list(segments.iterdir()), "the first segment")
    wait_until(lambda: "run_round;spin_60" in guest_functions(newest()), "the guest's stacks")
    see_a_hypercall()

    assert inside("systemctl reload xprof").status == 0
    wait_until(lambda: len(list(segments.iterdir())) == 2, "a second segment")
    domains = dom0.report("-i", min(segments.iterdir())).json["domains"]
    assert private.name not in [domain["domain_name"] for domain in domains]

    # A stopped collector stands for one that hangs: only the watchdog can notice it.
    for restarts, how in enumerate(["--signal=KILL", "--signal=STOP --kill-whom=main"], 1):
        assert inside(f"systemctl kill {how} xprof").status == 0
        wait_until(lambda: (show("NRestarts"), show("ActiveState")) == (str(restarts), "active"),
                   "the restart", timeout=150, interval=1)
        wait_until(lambda: len(list(segments.iterdir())) == 2 + restarts, "another segment")
        wait_until(lambda: "spin_60" in guest_functions(newest()), "samples after the restart")
    see_a_hypercall()

    assert inside("systemctl stop xprof").status == 0
    assert (show("Result"), show("ExecMainStatus")) == ("success", "0")
    assert not dom0.check("info", "--verify", newest()).stderr
    assert "recorder" not in lab.check("ls /run/xprof")
    assert "p" not in lab.check(f"xl list {guest.domid}").split()[-2]
