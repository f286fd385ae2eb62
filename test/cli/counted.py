"""Threads that each touch a known number of pages, and only once they are being counted."""

import subprocess
from pathlib import Path

from support.xprof import wait_until


def start_threads(xprof, programs, count):
    """Each touches 50 pages once it is sent a line."""
    job = xprof.spawn(programs.build("threads"), count, stdin=subprocess.PIPE,
                      stdout=subprocess.PIPE)
    job.stdout.readline()
    return job


def count_threads(xprof, job, *arguments):
    counter = xprof.spawn(xprof.path, *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert "Ctrl-C" in counter.stderr.readline()
    wait_until(lambda: ") S" in Path(f"/proc/{counter.pid}/stat").read_text(), "counting to begin")
    job.stdin.close()
    said = counter.communicate(timeout=60)[0]
    assert counter.returncode == 0
    return said
