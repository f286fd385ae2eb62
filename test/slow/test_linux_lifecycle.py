"""What needs a guest's cooperation, and so a Linux guest's long boot."""

import signal

from support.xprof import wait_until

RECORD = ("--guest-freq=100", "-F", 19)
# Busybox has no udev to bring a new vCPU up.
ON_EVERY_VCPU = """dd if=/dev/urandom of=/dev/null bs=64k &
    until echo 1 > /sys/devices/system/cpu/cpu1/online; do sleep 1; done 2>/dev/null
    taskset 2 dd if=/dev/urandom of=/dev/null bs=64k"""


def await_samples(dom0, count, **fields):
    def enough():
        table = dom0.report("--sort", "domain,vcpu,symbol").tables.get("cpu-clock")
        return table and sum(row["samples"] for row in table.select(**fields)
                             if "chacha" in (row["symbol"] or "")) >= count

    wait_until(enough, f"{count} named samples of {fields}", timeout=120, interval=0.5)


def finish(job):
    job.send_signal(signal.SIGINT)
    assert job.wait().status == 0


def test_a_boot_a_new_vcpu_a_save_and_a_restore_are_followed(lab, dom0):
    job = dom0.start_recording("--passive-domains=web", *RECORD)
    guest = lab.linux_guest(name="web", maxvcpus=2, workload=ON_EVERY_VCPU)
    await_samples(dom0, 20, domain=guest.domid, vcpu=0)
    lab.check("xl vcpu-set web 2")
    await_samples(dom0, 20, domain=guest.domid, vcpu=1)
    restored = int(lab.check("xl save web /tmp/web >&2 && xl restore /tmp/web >&2 && rm /tmp/web"
                             " && xl domid web", timeout=300))
    await_samples(dom0, 20, domain=restored)
    guest.destroy()
    wait_until(lambda: len(lab.check("xl list").splitlines()) == 2, "all zombies to go")
    finish(job)

    report = dom0.report()
    _, first, second = report.json["domains"]
    assert (first["domain"], second["domain"]) == (guest.domid, restored)
    assert second["domain_name"] == "web"
    lives = [vcpu["running_ns"] + vcpu["waiting_ns"] + vcpu["blocked_ns"]
             for vcpu in first["vcpus"]]
    assert lives[0] > lives[1] > 0
