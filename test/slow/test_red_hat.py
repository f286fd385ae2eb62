"""The source compiles against RHEL 8's headers, which conda-forge has as a sysroot."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# The other libraries' headers are Debian's, with libiberty's where Red Hat keeps them.
LIBRARIES = """capstone dwarf.h elfutils gelf.h libelf.h lz4*.h lzma* perfmon seccomp*.h xen*
    xxhash.h zconf.h zlib.h zstd*.h libiberty/*.h""".split()


@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba fetches the headers")
def test_every_file_compiles_against_glibc_2_28(tmp_path):
    subprocess.run(["micromamba", "create", "-qy", "-p", tmp_path / "conda", "--override-channels",
                    "-c", "conda-forge", "sysroot_linux-64=2.28"], check=True)
    (system,) = tmp_path.glob("conda/*/sysroot/usr/include")
    (tmp_path / "others/sys").mkdir(parents=True)
    shutil.copy("/usr/include/sys/capability.h", tmp_path / "others/sys")
    for pattern in LIBRARIES:
        for header in Path("/usr/include").glob(pattern):
            (tmp_path / "others" / header.name).symlink_to(header)
    compiler = subprocess.check_output(["gcc", "-print-file-name=include"], text=True).strip()

    for folder in [*(ROOT / "src").iterdir(), ROOT / "cmd"]:
        subprocess.run(["gcc", "-std=gnu11", "-fsyntax-only", "-Wall", "-Werror", "-nostdinc",
                        "-isystem", compiler, "-isystem", system, "-isystem", tmp_path / "others",
                        "-D_GNU_SOURCE", '-DXPROF_VERSION="0"', "-I", ROOT / "include",
                        "-I", folder, *folder.rglob("*.c")], check=True)
