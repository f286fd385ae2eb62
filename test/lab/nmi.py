"""Injecting NMIs through QEMU's monitor. They stand in for the overflows of a PMU."""

import json
import random
import re
import socket
import threading
import time

from .errors import LabError

DEFAULT_RATE = 200.0
_MASK_AND_MODE = 0x10700
_UNMASKED_NMI = 0x400


class Injector:
    def __init__(self, monitor: socket.socket) -> None:
        self.count = 0
        self._monitor = monitor
        self._replies = monitor.makefile("rb")
        self._asking = threading.Lock()
        self._switch = threading.RLock()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._execute("qmp_capabilities")

    def _execute(self, command: str, arguments: dict[str, str] | None = None) -> object:
        request = {"execute": command, "arguments": arguments or {}}
        self._monitor.sendall(json.dumps(request).encode())
        for line in self._replies:
            reply = json.loads(line)
            if "return" in reply:
                return reply["return"]
            if "error" in reply:
                raise LabError(f"QEMU refused {command}: {reply['error']['desc']}")
        raise ConnectionResetError("QEMU has ended")

    def counters_run(self) -> bool:
        """Whether CPU 0 would take an NMI from its PMU: from xenoprof's start to its stop."""
        with self._asking:
            registers = self._execute("human-monitor-command", {"command-line": "info lapic 0"})
        entry = re.search(r"LVTPC\s+0x([0-9a-f]+)", str(registers))
        return entry is not None and int(entry[1], 16) & _MASK_AND_MODE == _UNMASKED_NMI

    def _inject(self, rate: float) -> None:
        due = time.monotonic()
        while True:
            # Jitter, or a periodic guest could alias. No catching up, or there would be bursts.
            due = max(due + random.uniform(0.5, 1.5) / rate, time.monotonic())
            if self._stopping.wait(due - time.monotonic()):
                return
            try:
                # A stopped PMU is silent, and Xen relies on that: release_counters frees what the
                # NMI handler reads before it removes the handler.
                if not self.counters_run():
                    continue
                with self._asking:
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
