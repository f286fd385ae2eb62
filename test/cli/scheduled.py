"""Made-up recordings of how Xen scheduled its domains, written from docs/format.md."""

from made_up import XEN, Recording
from test_format import MS, START_US, fields, optional, record

S = 1000 * MS
START = START_US * 1000
DOM0, WEB, BATCH = (0, "Domain-0"), (7, "web"), (3, "batch")
STARTED, POWERED_OFF, REBOOTED, CRASHED, WATCHDOG, DESTROYED = 0, 2, 3, 5, 6, 8
WAITS = {"disk": 2, "network": 3, "lock": 4, "timer": 5, "runnable": 6}


class Host(Recording):
    """Ten seconds of dom0 and web. Other domains are recorded once something is said of them."""

    def __init__(self):
        super().__init__(xen="4.17")
        self.domains = {DOM0: 1, WEB: 2}
        self.off_cpu = None

    def domain(self, domain, kind=1):
        if domain not in self.domains:
            self.domains[domain] = self.define(3, domain[0], kind, domain[1], "")
        return self.domains[domain]

    def event(self, kind, domain, at, *values):
        self.accounts.append(record(kind, fields(START + at, self.domain(domain), *values)))

    def times(self, running, waiting, domain=WEB, vcpu=0, at=10 * S, length=10 * S, flags=0):
        self.event(34, domain, at, vcpu, running, waiting, length - running - waiting, flags)

    def wait(self, ns, holder=None, domain=WEB, vcpu=0, cpu=0, at=10 * S, length=10 * S):
        """Without a holder, it is for the cap."""
        cause = (1, optional(holder[0]), holder[1]) if holder else (2, 0, "")
        self.event(36, domain, at, vcpu, optional(cpu), length, ns, *cause)

    def wakeups(self, *groups, domain=WEB, at=10 * S):
        """Each is a latency, a count and an age."""
        self.event(37, domain, at, 0, len(groups), *(field for each in groups for field in each))

    def settings(self, domain=WEB, at=0, weight=256, cap=0, hard="0", soft="0-3"):
        self.event(38, domain, at, "credit2", weight, cap, hard, soft)

    def lifecycle(self, what, at, domain=WEB):
        self.event(39, domain, at, what)

    def work(self, domain, stack, count, each=MS, source=None, image=None, cpu=None, more=(0, "")):
        """Samples, which have a physical CPU if one is given. More is a context's flags on."""
        node = 0
        for function in stack:
            where, name = function if isinstance(function, tuple) else (image, function)
            node = self.define(7, node, 1, self.frame(where or self.usual_image, name))
        rest = more if cpu is None else (8, "", 0, optional(cpu))
        source = source or self.usual_source
        context = self.define(8, source, self.domain(domain), 0, 0, 0, 1, *rest)
        self.rows += [(1000, context, node, each - MS)] * count

    def sleep(self, wait, stack, count, each, comm="app"):
        self.off_cpu = self.off_cpu or self.source("threads", "off-cpu", flags=1 | 32)
        self.work(WEB, stack, count, each, self.off_cpu, more=(WAITS[wait] << 8, comm))

    def serve(self, backend, guest, device, count):
        self.work(backend, ["backend"], count, more=(16, "", 0, *guest, device))

    def exits(self, domain, stacks):
        """Stacks map to their milliseconds, and end with the reason."""
        source = self.source("trace", "vm-exits", flags=0)
        image = self.image("[vm exits]", "", XEN)
        for stack, count in stacks.items():
            self.work(domain, [*stack[:-1], (image, stack[-1])], count, source=source)


def starved_host():
    host = Host()
    host.settings()
    host.times(5 * S, 4200 * MS)
    host.wait(4074 * MS, BATCH)
    host.wait(100 * MS, DOM0)
    host.work(WEB, ["serve"], 50, 100 * MS)
    return host


def web_of(report):
    return next(domain for domain in report.json["domains"] if domain["domain"] == WEB[0])
