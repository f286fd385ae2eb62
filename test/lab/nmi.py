"""Injecting NMIs through QEMU's monitor. They stand in for the overflows of a PMU."""

import json
import random
import socket
import threading
import time

from .errors import LabError

DEFAULT_RATE = 200.0


class Injector:
    def __init__(self, monitor: socket.socket) -> None:
        self.count = 0
        self._monitor = monitor
        self._replies = monitor.makefile("rb")
        self._switch = threading.RLock()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._execute("qmp_capabilities")

    def _execute(self, command: str) -> None:
        self._monitor.sendall(json.dumps({"execute": command}).encode())
        for line in self._replies:
            reply = json.loads(line)
            if "return" in reply:
                return
            if "error" in reply:
                raise LabError(f"QEMU refused {command}: {reply['error']['desc']}")
        raise ConnectionResetError("QEMU has ended")

    def _inject(self, rate: float) -> None:
        due = time.monotonic()
        while True:
            # Jitter, or a periodic guest could alias. No catching up, or there would be bursts.
            due = max(due + random.uniform(0.5, 1.5) / rate, time.monotonic())
            if self._stopping.wait(due - time.monotonic()):
                return
            try:
                self._execute("inject-nmi")
            except OSError:
                return  # The next script reports the lab's death, with the console log.
            self.count += 1

    def start(self, rate: float = DEFAULT_RATE) -> None:
        if not 0 < rate <= 10000:
            raise LabError("the rate of NMIs must be above 0 and at most 10000 a second")
        with self._switch:
            self.stop()
            self._stopping.clear()
            self._thread = threading.Thread(target=self._inject, args=(rate,), daemon=True)
            self._thread.start()

    def stop(self) -> None:
        with self._switch:
            self._stopping.set()
            if self._thread:
                self._thread.join()
            self._thread = None
