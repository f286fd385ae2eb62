"""The Debian and RPM packages, and the unit in them."""

import re
import subprocess
from pathlib import Path

import pytest

LINKS = {f"/usr/libexec/xprof/compat/{name}"
         for name in ("opcontrol", "opreport", "opannotate", "oparchive", "operf", "ocount")}
FILES = {"/usr/bin/xprof", "/etc/xprof.conf", "/usr/lib/systemd/system/xprof.service", *LINKS}


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def packages(xprof_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    output_of("cpack", "--config", Path(xprof_path).parent / "CPackConfig.cmake", "-G", "DEB;RPM",
              "-B", folder)
    return folder


def test_the_debian_package(packages, tmp_path):
    (package,) = packages.glob("*.deb")
    output_of("dpkg-deb", "-R", package, tmp_path)

    assert all((tmp_path / name[1:]).is_file() for name in FILES)
    assert {(tmp_path / name[1:]).resolve() for name in LINKS} == {tmp_path / "usr/bin/xprof"}
    assert list(tmp_path.glob("usr/share/man/man1/xprof-service.1*"))
    depends = output_of("dpkg-deb", "-f", package, "Depends")
    assert all(name in depends for name in ("libdw1", "libseccomp2", "libzstd1", "libxenmisc"))
    assert (tmp_path / "DEBIAN/conffiles").read_text() == "/etc/xprof.conf\n"
    assert not list(tmp_path.rglob("*.wants"))

    unit = tmp_path / "usr/lib/systemd/system/xprof.service"
    assert 'ExecStart="/usr/bin/xprof" service' in unit.read_text()
    verdict = output_of("systemd-analyze", "security", "--offline=true", "--no-pager", unit)
    assert float(re.search(r"exposure level for .*: ([\d.]+)", verdict)[1]) <= 3.0


def test_the_rpm_package(packages):
    (package,) = packages.glob("*.rpm")

    assert FILES <= set(output_of("rpm", "-qlp", package).split())
    assert output_of("rpm", "-qcp", package) == "/etc/xprof.conf\n"
    assert "libdw.so.1" in output_of("rpm", "-qRp", package)
