"""A machine with many CPUs, whose stacks are copied and walked by several threads."""

from collections import Counter

from support import many_cpus
from support.xprof import needs_root

CPUS, BURSTS = 128, 40


@needs_root
def test_every_stack_of_many_cpus_arrives_whole_through_confined_threads(xprof):
    threads = many_cpus.replay(xprof.path, xprof.folder, CPUS, BURSTS, 2000)
    each = CPUS * BURSTS * many_cpus.SAMPLES_IN_BURST // many_cpus.PATHS
    table = xprof.report("--sort", "tid").table
    stacks = Counter()
    for stack, count in xprof.folded().items():
        assert "[cut]" not in stack
        stacks[stack[stack.index("walk") + 1:]] += count

    assert stacks == {many_cpus.callees_of_walk(path): each for path in range(many_cpus.PATHS)}
    assert {row["tid"]: row["samples"] for row in table.rows} == {
        many_cpus.FIRST_TID + path: each for path in range(many_cpus.PATHS)}
    assert table.lost == 0

    walkers = [thread for thread in threads if thread.process == "resolver"]
    assert len(walkers) > 1
    assert {(thread.status["Seccomp"], int(thread.status["CapPrm"], 16))
            for thread in walkers} == {("2", 0)}
