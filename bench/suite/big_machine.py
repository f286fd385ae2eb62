"""What -g costs on a machine with many CPUs, by a replay of their rings on this one."""

from typing import Iterator

from support import many_cpus

from .bench import Bench
from .table import Row, figure, seconds

CPUS, HZ, BURSTS = 256, 999, 1000
PAUSE_US = 3000  # so that the resolver keeps up on a small machine


def replay(bench: Bench) -> Iterator[Row]:
    threads = many_cpus.replay(bench.xprof, bench.folder, CPUS, BURSTS, PAUSE_US)
    samples = CPUS * BURSTS * many_cpus.SAMPLES_IN_BURST
    busiest = max(thread.seconds for thread in threads) / samples

    for process in ("collector", "resolver"):
        own = [thread for thread in threads if thread.process == process]
        yield Row(f"The {process}'s CPU a sample, replaying {CPUS} CPUs", "",
                  f"{seconds(sum(thread.seconds for thread in own) / samples)}, of which "
                  f"{seconds(sum(thread.seconds for thread in own if thread.is_main) / samples)}"
                  " on its main thread", None)
    yield Row(f"Busy CPUs at {HZ} Hz that would fill the busiest thread", str(CPUS),
              figure(1 / busiest / HZ), 1 / busiest / HZ / CPUS, 1, 4)
    yield Row("Samples lost meanwhile", "", f"{bench.count('xprof.data').lost:,}", None)
