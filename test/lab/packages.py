"""Finding, downloading and unpacking Debian packages. Nothing is ever installed."""

import re
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from .errors import LabError
from .host import say, tool


def dependencies(*packages: str) -> list[str]:
    """The real packages that these depend on directly."""
    listing = tool("apt-cache", "depends", *packages)
    return sorted(set(re.findall(r"^\s+Depends: ([a-z0-9][^\s:]*)", listing, re.MULTILINE)))


def installed_dependencies(package: str) -> str:
    """The Depends field of an installed package; empty if it is not installed."""
    try:
        return tool("dpkg-query", "--show", "--showformat=${Depends}", package)
    except LabError:
        return ""


@contextmanager
def _downloaded(packages: list[str], parent: Path) -> Iterator[list[Path]]:
    say(f"downloading {' '.join(packages)}")
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        try:
            tool("apt-get", "-o", "Acquire::Retries=3", "download", *packages, cwd=Path(folder))
        except LabError as error:
            raise LabError(f"{error}\nCheck the network and run apt-get update.") from None
        yield sorted(Path(folder).glob("*.deb"))


def unpack(packages: list[str], folder: Path) -> None:
    with _downloaded(packages, folder) as archives:
        for archive in archives:
            tool("dpkg", "-x", archive, folder)


def extract(package: str, member: str, output: Path) -> None:
    """Take one file from a package, and stop there: debug packages unpack to gigabytes."""
    with _downloaded([package], output.parent) as (archive,):
        with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", archive], stdout=subprocess.PIPE,
                              stderr=subprocess.DEVNULL) as dpkg:
            with tarfile.open(fileobj=dpkg.stdout, mode="r|", bufsize=1 << 20) as tar:
                for item in tar:
                    if item.name == member and (source := tar.extractfile(item)):
                        with open(output, "wb") as target:
                            shutil.copyfileobj(source, target, 1 << 20)
                        return
    raise LabError(f"{package} has no {member}")
