"""Writing the "newc" archives that Linux takes as an initramfs, without privileges."""

import stat
from pathlib import Path, PurePosixPath


class Archive:
    def __init__(self) -> None:
        self._entries: dict[str, tuple[int, bytes]] = {}

    def _add(self, name: str, mode: int, data: bytes) -> None:
        for parent in reversed(PurePosixPath(name).parents[:-1]):
            self._entries.setdefault(str(parent), (stat.S_IFDIR | 0o755, b""))
        self._entries[name] = (mode, data)

    def folder(self, name: str) -> None:
        self._add(name, stat.S_IFDIR | 0o755, b"")

    def text(self, name: str, text: str, mode: int = 0o644) -> None:
        self._add(name, stat.S_IFREG | mode, text.encode())

    def copy(self, name: str, source: Path) -> None:
        self._add(name, stat.S_IFREG | 0o755, source.read_bytes())

    def link(self, name: str, target: str | Path) -> None:
        self._add(name, stat.S_IFLNK | 0o777, bytes(Path(target)))

    def __bytes__(self) -> bytes:
        out = bytearray()
        entries = [*self._entries.items(), ("TRAILER!!!", (0, b""))]
        for inode, (name, (mode, data)) in enumerate(entries, 1):
            path = name.encode() + b"\0"
            fields = (inode, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(path), 0)
            for part in (b"070701" + b"".join(b"%08x" % field for field in fields) + path, data):
                out += part
                out += bytes(-len(out) % 4)
        return bytes(out)
