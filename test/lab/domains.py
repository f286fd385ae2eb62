"""A running guest. The work is done in dom0, by `lab-guest`."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

_BOOT_TIMEOUT = 300

Shell = Callable[[str, float], str]


@dataclass(frozen=True)
class Guest:
    """As a context manager, it is destroyed on the way out."""

    domid: int
    name: str
    image: Path
    _shell: Shell
    _folder: Path | None

    @property
    def root(self) -> Path:
        """A Linux guest's files, on the host."""
        assert self._folder
        return self._folder / "root"

    @property
    def dom0_root(self) -> str:
        return f"/share/guests/{self.name}/root"

    def kallsyms(self) -> str:
        """What a guest that was started with kallsyms=True read from /proc before its workload."""
        assert self._folder
        return (self._folder / "kallsyms").read_text()

    def console(self) -> str:
        return self._shell(f"lab-guest console {shlex.quote(self.name)}", 60).replace("\r", "")

    def destroy(self) -> None:
        self._shell(f"lab-guest destroy {shlex.quote(self.name)}", 60)

    def __enter__(self) -> "Guest":
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()


def create(shell: Shell, arguments: list[str], name: str, image: Path,
           options: dict[str, int | str | None], folder: Path | None = None) -> Guest:
    command = ["lab-guest", *arguments, "--name", name, "--image", str(image)]
    for option, value in options.items():
        if value is not None:
            command += [f"--{option.replace('_', '-')}", str(value)]
    return Guest(int(shell(shlex.join(command), _BOOT_TIMEOUT)), name, image, shell, folder)
