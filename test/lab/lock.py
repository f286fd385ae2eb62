"""One lab at a time: two would starve each other of CPU time and skew their profiles."""

import fcntl
import os
import threading
from contextlib import contextmanager
from typing import Iterator

from .errors import LabError
from .host import say

# Not under $TMPDIR, which differs between users.
_PATH = "/tmp/xprof-lab.lock"
_held_here = threading.Lock()


def _open() -> int:
    # O_CREAT is refused on another user's file in a sticky folder, even though it exists.
    try:
        fd = os.open(_PATH, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(_PATH, os.O_RDONLY | os.O_NOFOLLOW)
    os.fchmod(fd, 0o444)
    return fd


@contextmanager
def held() -> Iterator[int]:
    """Wait for the host-wide lock, and yield its descriptor for QEMU to inherit."""
    if not _held_here.acquire(blocking=False):
        raise LabError("this process already runs a lab, and would wait for it for ever")
    try:
        with open(_open(), "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say("waiting for another lab to finish")
                fcntl.flock(file, fcntl.LOCK_EX)
            yield file.fileno()
    finally:
        _held_here.release()
