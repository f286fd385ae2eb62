"""Running scripts in dom0, any number at once, through its agent."""

import itertools
import math
import queue
import signal
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Iterator

from . import frames
from .errors import LabError
from .frames import Kind
from .qemu import Qemu

_MAX_SCRIPT = 128 * 1024 - 1  # The longest argument that Linux passes to a program.


@dataclass(frozen=True)
class Result:
    status: int  # 128 + N after signal N.
    stdout: str
    stderr: str


class Job:
    """A script that has been started. It leads a session and a process group of its own."""

    def __init__(self, channel: "Channel", number: int, script: str) -> None:
        self.script = script
        self.status: int | None = None
        self.events: queue.SimpleQueue[tuple[Kind, bytes]] = queue.SimpleQueue()
        self._channel = channel
        self._number = number
        self._output = {Kind.STDOUT: bytearray(), Kind.STDERR: bytearray()}

    def send_signal(self, number: int) -> None:
        """Signal the whole process group, as a terminal does. Does nothing once the job ended."""
        self._channel.send(Kind.SIGNAL, self._number, b"%d" % number)

    def stream(self, timeout: float = math.inf) -> Iterator[tuple[Kind, bytes]]:
        """Yield output as it arrives, until the script ends. At the timeout, kill it and raise."""
        deadline = time.monotonic() + timeout
        while self.status is None:
            left = min(deadline - time.monotonic(), threading.TIMEOUT_MAX)
            try:
                if left <= 0:
                    raise queue.Empty
                kind, data = self.events.get(timeout=left)
            except queue.Empty:
                self.send_signal(signal.SIGKILL)
                raise self._failure(f"no end within {timeout:g} s to", timeout=True) from None
            if kind == Kind.FAILED:
                self.events.put((kind, data))  # For whoever waits next.
                raise self._failure("the lab stopped while running")
            if kind == Kind.EXIT:
                self.status = int(data)
            else:
                yield kind, data

    def wait(self, timeout: float = 120) -> Result:
        for kind, data in self.stream(timeout):
            self._output[kind] += data
        assert self.status is not None
        return Result(self.status, self._text(Kind.STDOUT), self._text(Kind.STDERR))

    def _text(self, kind: Kind) -> str:
        return self._output[kind].decode(errors="replace")

    def _failure(self, what: str, timeout: bool = False) -> LabError:
        message = f"{what} {self.script[:300]!r}"
        for kind in self._output:
            if text := self._text(kind):
                message += f"\nIts {kind.name.lower()} ends: {text[-2000:]!r}"
        return self._channel.qemu.failure(message, timeout)


class Channel:
    def __init__(self, qemu: Qemu) -> None:
        self.qemu = qemu
        self.ended = threading.Event()
        self._booted = threading.Event()
        self._jobs: dict[int, Job] = {}
        self._numbers = itertools.count(1)
        self._sending = threading.Lock()
        threading.Thread(target=self._dispatch, daemon=True).start()

    def _dispatch(self) -> None:
        for kind, number, data in frames.receive(self.qemu.sockets["agent"]):
            if kind == Kind.READY:
                self._booted.set()
            elif job := self._jobs.get(number):  # What a script left running may still write.
                if kind == Kind.EXIT:
                    del self._jobs[number]
                job.events.put((kind, data))
        self.ended.set()
        self._booted.set()
        for job in self.jobs():
            job.events.put((Kind.FAILED, b""))

    def wait_for_boot(self, timeout: float) -> None:
        if not self._booted.wait(timeout):
            raise self.qemu.failure(f"dom0 did not boot within {timeout:g} s", timeout=True)
        if self.ended.is_set():
            raise self.qemu.failure("dom0 did not boot")

    def jobs(self) -> list[Job]:
        """Those that have not ended."""
        return list(self._jobs.values())

    def send(self, kind: Kind, number: int, data: bytes) -> None:
        # If QEMU is gone, the jobs learn of it from the reading side.
        with self._sending, suppress(OSError):
            frames.send(self.qemu.sockets["agent"], kind, data, number)

    def start(self, script: str) -> Job:
        data = script.encode(errors="surrogateescape")
        if len(data) > _MAX_SCRIPT:
            raise LabError("the script is longer than 128 KiB; put it in the shared folder")
        number = next(self._numbers)
        job = self._jobs[number] = Job(self, number, script)
        if self.ended.is_set():
            job.events.put((Kind.FAILED, b""))
        self.send(Kind.RUN, number, data)
        return job
