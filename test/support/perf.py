"""Runs perf, whose files and answers xprof is compared with."""

import re
import subprocess
from collections import Counter


def perf(xprof, *arguments, **options):
    # Its own home, so that its cache of binaries neither helps nor outlives the test.
    environment = {"HOME": str(xprof.folder), "PATH": "/usr/bin:/bin"}
    return subprocess.run(["perf", *map(str, arguments)], cwd=xprof.folder, env=environment,
                          check=True, capture_output=True, **options).stdout


def perf_record(xprof, *arguments):
    return perf(xprof, "record", "-N", "--no-bpf-event", "-e", "cpu-clock", "-o", "perf.data",
                *arguments)


def perf_counts(xprof, key, *arguments):
    text = perf(xprof, "report", "--stdio", "--no-children", "-g", "none", "-t", "\t", "-F",
                f"sample,{key}", *arguments, text=True)
    counts = Counter()
    for count, name in re.findall(r"^ *(\d+) *\t(?:\[.\] )?(.*?) *$", text, re.M):
        counts[re.sub(r"@+GLIBC_.*", "", name)] += int(count)
    return counts
