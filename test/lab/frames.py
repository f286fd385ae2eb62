"""The messages of dom0's agent, which `lab exec` uses too. Keep in step with dom0/agent.c."""

import enum
import socket
import struct
from typing import Iterator

_HEADER = struct.Struct("<III")  # Kind, job, length of what follows.


class Kind(enum.IntEnum):
    READY = 0
    RUN = 1
    SIGNAL = 2
    STDOUT = 3
    STDERR = 4
    EXIT = 5
    # Between `lab up` and its clients only.
    FAILED = 6
    DOWN = 7


def send(connection: socket.socket, kind: Kind, data: bytes = b"", job: int = 0) -> None:
    connection.sendall(_HEADER.pack(kind, job, len(data)) + data)


def receive(connection: socket.socket) -> Iterator[tuple[Kind, int, bytes]]:
    """Yield (kind, job, data) until the other side goes away."""
    try:
        with connection.makefile("rb") as stream:
            while len(header := stream.read(_HEADER.size)) == _HEADER.size:
                kind, job, length = _HEADER.unpack(header)
                if len(data := stream.read(length)) < length:
                    return
                yield Kind(kind), job, data
    except OSError:
        return
