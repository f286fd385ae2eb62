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

    def console(self) -> str:
        return self._shell(f"lab-guest console {shlex.quote(self.name)}", 60).replace("\r", "")

    def destroy(self) -> None:
        self._shell(f"lab-guest destroy {shlex.quote(self.name)}", 60)

    def __enter__(self) -> "Guest":
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()


def create(shell: Shell, arguments: list[str], name: str, image: Path,
           options: dict[str, int | str | None]) -> Guest:
    command = ["lab-guest", *arguments, "--name", name, "--image", str(image)]
    for option, value in options.items():
        if value is not None:
            command += [f"--{option}", str(value)]
    return Guest(int(shell(shlex.join(command), _BOOT_TIMEOUT)), name, image, shell)
