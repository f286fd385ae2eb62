"""The packages of the ordinary build and of the static file, and the unit in them."""

import platform
import re
import subprocess
from pathlib import Path

import pytest

from support.xprof import HostXprof, needs_root

ROOT = Path(__file__).resolve().parents[2]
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
    assert all(name in depends for name in ("libdw1", "libseccomp2", "libzstd1", "libxencall"))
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


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    listed = output_of(ROOT / "scripts/package", folder).split()
    assert sorted(listed) == sorted(map(str, folder.iterdir())) and len(listed) == 3
    return folder


def check_tree(prefix, installed_as, programs):
    xprof = HostXprof(prefix / "bin/xprof", prefix)
    assert xprof.path.stat().st_size < 12_000_000
    assert "NEEDED" not in output_of("readelf", "--dynamic", xprof.path)
    xprof.record("--", programs.build("split"), 0.3)
    assert xprof.report().table.rows[0]["symbol"] == "spin_60"

    unit = (prefix / "lib/systemd/system/xprof.service").read_text()
    assert f'ExecStart="{installed_as}/bin/xprof" service' in unit
    assert (prefix / "libexec/xprof/compat/opreport").resolve() == xprof.path
    assert (prefix / "share/bash-completion/completions/xprof").is_file()
    assert list(prefix.glob("share/man/man1/xprof-record.1*"))
    check_notices(prefix)


def check_notices(prefix):
    notices = (prefix / "share/doc/xprof/NOTICES").read_text()
    sources = set(re.findall(r"^  ([a-z0-9-]+)=\d", notices, re.M))
    assert sources >= {"glibc", "xen", "elfutils", "capstone", "libpfm4", "libseccomp", "libcap2",
                       "libiberty", "libzstd", "xz-utils", "zlib", "lz4", "xxhash", "bzip2"}
    for name in "LGPL-2.1", "LGPL-3", "GPL-3":
        assert Path("/usr/share/common-licenses", name).read_text() in notices


def test_the_tarball_leaves_existing_folders_alone(dist, programs, tmp_path):
    (package,) = dist.glob("*.tar.gz")
    entries = [line.split() for line in output_of("tar", "-tvf", package).splitlines()]
    assert {(mode[0], owner) for mode, owner, *_ in entries} == {("-", "root/root"),
                                                                 ("l", "root/root")}
    output_of("tar", "-xzf", package, "-C", tmp_path, "--strip-components=1")
    check_tree(tmp_path, "/usr/local", programs)


def test_the_static_deb_depends_on_nothing(dist, programs, tmp_path):
    (package,) = dist.glob("*.deb")
    assert not output_of("dpkg-deb", "-f", package, "Depends").strip()
    output_of("dpkg-deb", "-x", package, tmp_path)
    check_tree(tmp_path / "usr", "/usr", programs)


@needs_root
def test_the_static_rpm_asks_for_nothing_that_rpm_4_11_lacks(dist, programs, tmp_path):
    (package,) = dist.glob("*.rpm")
    assert {line.split()[0] for line in output_of("rpm", "-qRp", package).splitlines()} == {
        "/bin/sh", "rpmlib(CompressedFileNames)", "rpmlib(FileDigests)",
        "rpmlib(PayloadFilesHavePrefix)", "rpmlib(PayloadIsXz)"}
    digests = output_of("rpm", "-Kv", package)
    assert all(f"{name} digest: OK" in digests for name in ("MD5", "Header SHA1", "Payload SHA256"))

    output_of("rpm", "--root", tmp_path, "-i", "--force-debian", "--nodeps", "--noscripts", package)
    assert (tmp_path / "etc/xprof.conf").is_file()
    check_tree(tmp_path / "usr", "/usr", programs)


def test_the_packages_for_arm64(tmp_path):
    output_of(ROOT / "scripts/package", "--arm64", tmp_path)
    (deb,), (rpm,), (tarball,) = map(tmp_path.glob, ("*_arm64.deb", "*.aarch64.rpm",
                                                     "*-linux-aarch64.tar.gz"))
    assert output_of("dpkg-deb", "-f", deb, "Architecture") == "arm64\n"
    assert output_of("rpm", "-qp", "--queryformat=%{ARCH}", rpm) == "aarch64"
    assert FILES <= set(output_of("rpm", "-qlp", rpm).split())
    output_of("dpkg-deb", "-x", deb, tmp_path / "deb")
    output_of("tar", "-xzf", tarball, "-C", tmp_path, "--strip-components=1")

    recordings = ROOT / "test/recordings/crossing/x86_64"
    emulator = ["qemu-aarch64"] * (platform.machine() != "aarch64")
    for prefix in tmp_path, tmp_path / "deb/usr":
        check_notices(prefix)
        assert "jne " in output_of(*emulator, prefix / "bin/xprof", "annotate", "--image-path",
                                   recordings, "-i", recordings / "stripped.data", "heavy")
