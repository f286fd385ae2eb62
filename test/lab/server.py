"""A lab that stays up for other commands, and their side of its socket."""

import os
import signal
import socket
import threading
from contextlib import contextmanager, suppress
from typing import Iterator

from . import cache, frames
from .errors import LabError
from .frames import Kind
from .machine import Lab


@contextmanager
def _address() -> Iterator[str]:
    # The cache's own path may be too long for a socket address.
    folder = os.open(cache.root(), os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/lab.socket"
    finally:
        os.close(folder)


def _serve_client(lab: Lab, client: socket.socket, down: threading.Event) -> None:
    with client, suppress(OSError, StopIteration):
        messages = frames.receive(client)
        kind, _, script = next(messages)
        if kind == Kind.DOWN:
            client.detach()  # It closes when this process ends, which the client waits for.
            down.set()
            return
        job = lab.start(script.decode(errors="surrogateescape"))

        def kill_on_hangup() -> None:
            next(messages, None)
            job.send_signal(signal.SIGKILL)

        threading.Thread(target=kill_on_hangup, daemon=True).start()
        try:
            for kind, data in job.stream():
                frames.send(client, kind, data)
            frames.send(client, Kind.EXIT, str(job.status).encode())
        except LabError as error:
            frames.send(client, Kind.FAILED, str(error).encode())


def serve(lab: Lab) -> None:
    """Return when a client asks for the end; raise if the lab stops first."""
    down = threading.Event()
    with _address() as address, socket.socket(socket.AF_UNIX) as listener:
        with suppress(FileNotFoundError):
            os.unlink(address)  # Stale, since we hold the lock on labs.
        listener.bind(address)
        try:
            os.chmod(address, 0o600)
            listener.listen()
            listener.settimeout(0.2)
            while not down.is_set():
                lab.ensure_running()
                with suppress(TimeoutError):
                    threading.Thread(target=_serve_client, args=(lab, listener.accept()[0], down),
                                     daemon=True).start()
        finally:
            os.unlink(address)


def request(kind: Kind, data: bytes = b"") -> Iterator[tuple[Kind, int, bytes]]:
    """Send one message to the lab that is up, and yield its replies."""
    with _address() as address, socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(address)
        except (FileNotFoundError, ConnectionRefusedError):
            raise LabError("no lab is up; start one with `lab up`") from None
        frames.send(connection, kind, data)
        yield from frames.receive(connection)
