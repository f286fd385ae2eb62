"""Finding, downloading and unpacking Debian packages. Nothing is ever installed.

A `suite`, such as bullseye or sid, is another release of Debian than the host's. ARM64 is the
host's release for that architecture, and sid-arm64 and the like are others.
"""

import functools
import re
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from . import cache
from .errors import LabError
from .host import say, tool

ARM64 = "arm64"

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def _of_hosts_debian(field: str) -> str:
    values = tool("apt-get", "indextargets", "--format", f"$({field})", "Label: Debian").split()
    if not values:
        raise LabError("apt knows no Debian mirror; run apt-get update")
    return values[0]


@functools.cache
def _apt_options(suite: str | None) -> list[str]:
    """Point apt at lists of that suite alone, in the cache, and bring them up to date."""
    if not suite:
        return []
    folder = cache.root() / f"apt-{suite}"
    architecture, release = ("amd64", suite)
    if suite.endswith(ARM64):
        architecture, release = ARM64, suite.rpartition("-")[0] or _of_hosts_debian("CODENAME")
    settings = {"APT::Architecture": architecture, "APT::Architectures": architecture,
                "Dir::Etc::SourceList": folder / "sources.list", "Dir::Etc::SourceParts": "-",
                "Dir::State::Lists": folder / "lists", "Dir::State::status": "/dev/null",
                "Dir::Cache": folder, "Acquire::Languages": "none", "Acquire::PDiffs": "false"}
    options = [f"-o{name}={value}" for name, value in settings.items()]
    with cache.locked(folder.name):
        say(f"reading the list of Debian {suite}'s packages")
        (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
        (folder / "sources.list").write_text(
            f"deb [arch={architecture} signed-by={_KEYRING}] {_of_hosts_debian('REPO_URI')} "
            f"{release} main\n")
        tool("apt-get", *options, "--error-on=any", "update")
    return options


def dependencies(*packages: str, suite: str | None = None, recurse: bool = False,
                 pre: bool = False) -> list[str]:
    """The real packages that these depend on; with `pre`, also by Pre-Depends."""
    listing = tool("apt-cache", *_apt_options(suite), "depends", "--important",
                   *["--recurse"] * recurse, *packages)
    field = "(?:Pre)?Depends" if pre else "Depends"
    return sorted(set(re.findall(rf"^\s+{field}: ([a-z0-9][^\s:]*)", listing, re.MULTILINE)))


def installed_dependencies(package: str) -> str:
    """The Depends field of an installed package; empty if it is not installed."""
    try:
        return tool("dpkg-query", "--show", "--showformat=${Depends}", package)
    except LabError:
        return ""


@contextmanager
def _downloaded(packages: list[str], parent: Path, suite: str | None) -> Iterator[list[Path]]:
    say(f"downloading {' '.join(packages)}")
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        try:
            tool("apt-get", *_apt_options(suite), "-o", "Acquire::Retries=3", "download", *packages,
                 cwd=Path(folder))
        except LabError as error:
            raise LabError(f"{error}\nCheck the network and run apt-get update.") from None
        yield sorted(Path(folder).glob("*.deb"))


def unpack(packages: list[str], folder: Path, suite: str | None = None) -> None:
    with _downloaded(packages, folder, suite) as archives:
        for archive in archives:
            tool("dpkg", "-x", archive, folder)


def unpack_with_records(packages: list[str], folder: Path, suite: str | None = None) -> None:
    """Also write what `dpkg-query --root` needs to tell a file's package, and its version."""
    records = folder / "var/lib/dpkg"
    (records / "info").mkdir(parents=True, exist_ok=True)
    with _downloaded(packages, folder, suite) as archives, open(records / "status", "a") as status:
        for archive in archives:
            files = tool("dpkg-deb", "--vextract", archive, folder).splitlines()
            fields = tool("dpkg-deb", "--field", archive, "Package", "Source", "Version",
                          "Architecture", "Maintainer", "Description")
            status.write(f"{fields}Status: install ok installed\n\n")
            (records / f"info/{archive.name.partition('_')[0]}.list").write_text(
                "".join(f"{name[1:]}\n" for name in files if not name.endswith("/")))


def extract(package: str, member: str, output: Path, suite: str | None = None) -> None:
    """Take one file from a package, and stop there: debug packages unpack to gigabytes."""
    with _downloaded([package], output.parent, suite) as (archive,):
        with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", archive], stdout=subprocess.PIPE,
                              stderr=subprocess.DEVNULL) as dpkg:
            with tarfile.open(fileobj=dpkg.stdout, mode="r|", bufsize=1 << 20) as tar:
                for item in tar:
                    if item.name == member and (source := tar.extractfile(item)):
                        with open(output, "wb") as target:
                            shutil.copyfileobj(source, target, 1 << 20)
                        return
    raise LabError(f"{package} has no {member}")
