"""Builds the workloads in test/programs, once for each set of flags."""

import subprocess
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "programs"


class Programs:
    def __init__(self, folder, compiler="gcc"):
        self._compiler = compiler
        self._folder = folder
        self._built = {}

    def build(self, name, *flags):
        """The path of the program. It has frame pointers unless the flags say otherwise."""
        if (name, flags) not in self._built:
            output = self._folder / str(len(self._built)) / name
            output.parent.mkdir()
            subprocess.run([self._compiler, "-O1", "-g", "-D_GNU_SOURCE", "-pthread",
                            "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls",
                            "-o", output, SOURCES / f"{name}.c", *flags], check=True)
            self._built[name, flags] = output
        return self._built[name, flags]
