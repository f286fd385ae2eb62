"""What Xen itself says, and what xprof asks of it, seen by programs other than xprof."""

import shutil
from collections import Counter

XENOPROF_INIT, XENOPROF_SHUTDOWN, XENOPROF_GET_IBS_CAPS = 0, 13, 16


def install(lab, programs, name, *flags):
    """The path in dom0 of one of test/programs."""
    if not (lab.share / name).exists():
        shutil.copy(programs.build(name, *flags), lab.share / name)
    return f"/share/{name}"


def xen_tool(lab, programs):
    return install(lab, programs, "xen_tool", "-lxenctrl", "-lxencall")


def trace_state(lab, programs, arguments=""):
    """Xen's event mask and whether it traces; with arguments, after setting them."""
    program = install(lab, programs, "trace_state", "-lxenctrl", "-lxenforeignmemory")
    return lab.check(f"{program} {arguments}").strip()


class WatchedRun:
    """Runs xprof in dom0, and notes its pauses, its mappings of domains and its xenoprof calls."""

    def __init__(self, dom0, programs, arguments, pretends=""):
        library = install(dom0.lab, programs, "xen_calls", "-shared", "-fPIC")
        result = dom0.shell(f": > /tmp/calls; XEN_CALLS=/tmp/calls LD_PRELOAD={library} "
                            f"XEN_PRETENDS={pretends} xprof {arguments}")
        self.status, self.stdout, self.stderr = result.status, result.stdout, result.stderr
        calls = [line.split() for line in dom0.lab.check("cat /tmp/calls").splitlines()]
        self.pauses = Counter(int(number) for what, number in calls if what == "pause")
        self.mappings = Counter(int(number) for what, number in calls if what == "map")
        self.xenoprof_ops = {int(number) for what, number in calls if what == "xenoprof"}

    @property
    def only_asked_about_xenoprof(self):
        return self.xenoprof_ops == {XENOPROF_GET_IBS_CAPS}
