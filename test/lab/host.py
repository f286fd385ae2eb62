"""Running the host's tools."""

import os
import subprocess
import sys
from pathlib import Path

from .errors import LabError


def say(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)


def tool(*command: str | Path, cwd: Path | None = None) -> str:
    """Run a command and return its output, which is in English so that it can be parsed."""
    try:
        done = subprocess.run(command, cwd=cwd, env={**os.environ, "LC_ALL": "C"},
                              stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except FileNotFoundError:
        raise LabError(f"{command[0]} is not installed; run scripts/deps") from None
    if done.returncode:
        raise LabError(f"{' '.join(map(str, command))} failed:\n{done.stderr.strip()}")
    return done.stdout
