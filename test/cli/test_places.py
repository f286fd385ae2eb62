"""Kernels, modules and Xen are found where distributions put them, and only the right build."""

import subprocess

import pytest

from made_up import AS_LINKED, IN_MODULE, KERNEL, MODULE, XEN, run, write_recording
from support.xprof import Report

TEXT = 0x100000
# Lays the test's files over the machine's, for one command.
MOUNTS = "mount -t overlay -o lowerdir=root/usr:/usr none /usr; mount --bind root/boot /boot"
# The recordings are of Linux 6.1.0 and Xen 4.17.
PLACES = [
    (KERNEL, "usr/lib/debug/boot/vmlinux-6.1.0"),
    (KERNEL, "usr/lib/debug/lib/modules/6.1.0/vmlinux"),
    (KERNEL, "usr/lib/debug/boot/vmlinux-6.1.0.debug"),
    (KERNEL, "boot/vmlinux-6.1.0"),
    (KERNEL, "usr/lib/modules/6.1.0/build/vmlinux"),
    (MODULE, "usr/lib/debug/lib/modules/6.1.0/kernel/fs/my-module.ko"),
    (MODULE, "usr/lib/debug/lib/modules/6.1.0/kernel/fs/my-module.ko.debug"),
    (MODULE, "usr/lib/modules/6.1.0/updates/dkms/my_module.ko"),
    (XEN, "usr/lib/debug/boot/xen-syms-4.17-amd64"),
    (XEN, "usr/lib/debug/xen-syms-4.17"),
    (XEN, "boot/xen-syms-4.17.5"),
]
NAMES = {KERNEL: "vmlinux", MODULE: "my_module", XEN: "xen"}


def build(path, layer, function):
    path.parent.mkdir(parents=True, exist_ok=True)
    run("gcc", "-x", "c", "-", "-g", "-nostdlib", "-Wl,--build-id", "-o", path,
        *(["-r"] if layer == MODULE else ["-static", f"-Wl,-Ttext={TEXT:x},-e,{function}"]),
        input=f"int {function}(int x) {{ return x + {len(function)}; }}")


@pytest.mark.parametrize("layer, place", PLACES, ids=[place for _, place in PLACES])
def test_a_file_is_found_with_no_option(xprof, layer, place):
    def unshared(*command):
        return subprocess.run(["unshare", "-m", "sh", "-ec", f'{MOUNTS}; "$@"', "sh", *command],
                              cwd=xprof.folder, capture_output=True, text=True)

    def names():
        result = unshared(xprof.path, "report", "--format=json")
        assert result.returncode == 0, result.stderr
        return Report(result.stdout).table.symbols()

    for top in ("usr", "boot"):
        (xprof.folder / "root" / top).mkdir(parents=True)
    if unshared("true").returncode:
        pytest.skip("an overlay cannot be mounted here")
    file = xprof.folder / "root" / place
    build(file, layer, "sampled")
    write_recording(xprof.folder, file, [1 if layer == MODULE else TEXT + 1], layer,
                    IN_MODULE if layer == MODULE else AS_LINKED, name=NAMES[layer])

    assert names() == {"sampled"}
    build(file, layer, "of_another_build")
    assert not names()
