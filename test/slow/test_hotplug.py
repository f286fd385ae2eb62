"""stat, and the recording of a command's short tasks, while a CPU comes and goes."""

import base64
import json
import re

from support import inside
from support.xprof import wait_until


def test_counts_and_short_tasks_on_a_cpu_that_returns(lab, dom0, programs):
    """In a guest, since dom0 has one CPU."""
    faults = inside.into_dom0(dom0, programs.build("faults"))
    guest = lab.linux_guest(vcpus=2, memory=256, files=[dom0.path, faults], workload="""
        cat > /tmp/work <<'END'
        plug() { echo $1 > /sys/devices/system/cpu/cpu1/online; sleep $2; }
        work() { for i in $(seq 10); do taskset $1 faults 1000; done; }
        work 1
        plug 1 3; work 2
        plug 0 0; plug 1 4; work 2
        plug 0 0
END
        echo 0 > /sys/devices/system/cpu/cpu1/online
        xprof stat -a --per-cpu -e page-faults --format=json -o /tmp/counts -- \\
            xprof record -e page-faults -c 5003 -o /tmp/data -- sh /tmp/work
        echo "counts $(base64 -w 0 /tmp/counts) recording $(base64 -w 0 /tmp/data)" """)
    wait_until(lambda: "workload exited" in guest.console(), "the workload", 200, interval=3)

    counts, data = re.search(r"counts (\S+) recording (\S+)", guest.console()).groups()
    (dom0.folder / "xprof.data").write_bytes(base64.b64decode(data))
    by_cpu = {event["cpu"]: event["count"]
              for event in json.loads(base64.b64decode(counts))["events"]}
    assert 20000 < by_cpu[1] < 30000
    # No task has as many faults as a period, and the CPU has two periods' worth each time.
    assert dom0.report("--sort", "cpu").table.total("samples", cpu=1) == 4
