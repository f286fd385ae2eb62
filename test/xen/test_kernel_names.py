"""Names in dom0's own kernel: real modules and BPF programs, as they come and go."""

import re
import signal
import subprocess

import pytest

from support import inside, kaslr
from support.xen import install
from support.xprof import wait_until

# Each module provides the hash of its name, in a function that is called as given.
HASHES = {"md4": "md4_transform", "rmd160": "rmd160_transform"}
STOP_RESOLVER = ("resolver=$(pidof xprof-resolver || pgrep -P $PPID xprof-resolver); "
                 "kill -STOP $resolver")


def module_file(lab, name):
    (path,) = lab.images.dom0.modules.glob(f"kernel/crypto/{name}.ko*")
    return path


def functions_of(path):
    listing = subprocess.check_output(["nm", path], text=True)
    return set(re.findall(r" [tT] (\S+)", listing))


def build_id_of(path):
    return re.search(r"Build ID: (\w+)", subprocess.check_output(["readelf", "-n", path],
                                                                 text=True))[1]


def check(dom0, script):
    result = dom0.shell(f"set -e\n{script}")
    assert result.status == 0, result.stderr
    return result


@pytest.fixture
def hashing(lab, dom0, programs):
    """Each hash has a program of its own name, so that a sample's command says what it ran."""
    for name in HASHES:
        (dom0.folder / name).write_bytes(programs.build("hash_spin").read_bytes())
        (dom0.folder / name).chmod(0o755)
    lab.check("modprobe algif_hash")
    yield
    lab.run("for name in " + " ".join(HASHES) + "; do rmmod $name; done")


def use_each_in_turn(lab, until):
    return "".join(f"insmod {module_file(lab, name)}; grep ^{name} /proc/modules; "
                   f"until ./{name} {name} 0.3 && {until.format(name)}; do :; done; "
                   f"until rmmod {name}; do :; done; " for name in HASHES)


def test_modules_that_come_and_go_keep_their_own_names(lab, dom0, hashing):
    # In the first round each stays until the resolver has caught up, however slow that is. For the
    # second the resolver is stopped, so it learns of all that only afterwards.
    (dom0.folder / "work").write_text(
        f"{use_each_in_turn(lab, 'test -e {}.seen')}\n{STOP_RESOLVER}\n"
        f"{use_each_in_turn(lab, 'true')}\n"
        f"insmod {module_file(lab, 'md4')}; kill -CONT $resolver; sleep 0.5\n")
    job = dom0.start_recording("-F", 500, "--", "sh", "work")
    for name in HASHES:
        inside.await_samples(dom0, (101, "--comm", name, "--image", name))
        (dom0.folder / f"{name}.seen").touch()
    result = job.wait()
    said = result.stdout

    assert result.status == 0, result.stderr
    assert len(set(re.findall(r"0xffff\w+", said))) < 4, "no address was used twice"
    table = dom0.report("--sort", "comm,layer,image,symbol").table
    info = dom0.host.check("info").stdout
    for name, function in HASHES.items():
        assert table.total("samples", comm=name, layer="module", image=name) > 100
        names = table.symbols(layer="module", image=name)
        assert function in names <= functions_of(module_file(lab, name))
        assert {row["comm"] for row in table.select(symbol=function)} == {name}
        assert build_id_of(module_file(lab, name)) in info
    assert table.select(layer="kernel", image="[unknown]")
    assert dom0.report().warns("came and went")
    kaslr.assert_recording_hides_addresses(dom0.host)


def test_a_module_that_comes_back_does_not_name_the_one_between(lab, dom0, hashing):
    md4, rmd160 = (module_file(lab, name) for name in HASHES)
    (dom0.folder / "work").write_text(
        f"./md4 md4 0.5; sleep 0.5; {STOP_RESOLVER}\n"
        f"until rmmod md4; do :; done; insmod {rmd160}; ./rmd160 rmd160 0.5\n"
        f"until rmmod rmd160; do :; done; insmod {md4}; kill -CONT $resolver\n")
    check(dom0, f"insmod {md4}; xprof record -F 500 -- sh work")

    table = dom0.report("--sort", "comm,image,symbol").table
    assert {row["comm"] for row in table.select(image="md4")} == {"md4"}
    assert table.share({"comm": "rmd160"}, image="[unknown]") > 20


@pytest.mark.parametrize("stacks", [[], ["-g"]])
def test_a_hypercall_of_the_idle_task_is_idle_only_if_it_blocks(lab, dom0, stacks):
    def has_been_idle():
        result = dom0.run("info", "--format=json")
        return sum(map(int, re.findall(r'"idle_samples": (\d+)', result.stdout))) > 100

    job = dom0.start_recording("-a", "-F", 99, *stacks)
    wait_until(has_been_idle, "dom0 to be idle", interval=0.3)
    job.send_signal(signal.SIGINT)
    assert job.wait().status == 0

    table = dom0.report("--sort", "comm,symbol").table
    assert table.idle_samples > 2 * table.total("samples", comm="swapper")
    assert stacks or all(len(stack) <= 2 for stack in dom0.folded())


def test_bpf_programs_from_before_and_during_the_recording(lab, dom0, programs):
    for name in ("early", "late"):
        (dom0.folder / name).write_bytes(programs.build("bpf_spin").read_bytes())
        (dom0.folder / name).chmod(0o755)
    check(dom0, "./early before 60 >loaded & until [ -s loaded ]; do sleep 0.1; done\n"
                "xprof record -a -F 500 -- ./late first 0.3 second 0.9\n"
                "xprof record -F 500 -p $! --duration 1 -o one.data; kill $!")

    table = dom0.report("--sort", "comm,image,symbol").table
    rows = {row["symbol"].split("_")[-1]: row for row in table.select(image="[bpf]")}
    assert {name: row["comm"] for name, row in rows.items()} == {
        "before": "early", "first": "late", "second": "late"}
    assert 1.5 < rows["second"]["samples"] / rows["first"]["samples"] < 6
    assert not kaslr.addresses_in((dom0.folder / "xprof.data").read_bytes())
    assert dom0.report("-i", "one.data").table.symbols(image="[bpf]") == {rows["before"]["symbol"]}


@pytest.mark.slow
def test_bpf_programs_on_a_kernel_that_does_not_tell_of_them(lab, dom0, programs):
    old, spin = (install(lab, programs, name) for name in ("linux_4_19", "bpf_spin"))
    check(dom0, f"{old} xprof record -a -F 500 -- {spin} first 2 second 2")

    assert "ksymbol" in (dom0.folder / "refused").read_text()
    names = dom0.report().table.symbols(image="[bpf]")
    assert {name.split("_")[-1] for name in names} == {"first", "second"}


@pytest.mark.slow
def test_a_trampoline_that_is_made_during_the_recording(lab, dom0):
    check(dom0, "mkdir t; mount -t tracefs none t\n"
                "trap 'echo nop >t/current_tracer; echo >t/set_ftrace_filter; umount t' EXIT\n"
                "echo ksys_read ksys_write vfs_read vfs_write >t/set_ftrace_filter\n"
                "xprof record -a -- sh -c 'echo function >t/current_tracer\n"
                "timeout 5 dd if=/dev/zero of=/dev/null bs=1; true'")

    table = dom0.report("--sort", "comm,image,symbol").table
    assert table.symbols(comm="dd", image="[trampolines]") == {"ftrace_trampoline"}


def test_the_vdsos_entry_points_name_the_bodies_that_they_jump_to(lab, dom0, programs):
    (dom0.folder / "w").write_bytes(programs.build("stubs").read_bytes())
    check(dom0, "chmod +x w; xprof record -e cpu-clock:u -- ./w clock 1")

    table = dom0.report().table
    assert table.share({"image": "[vdso]"}, symbol="__vdso_clock_gettime") > 50


def test_hidden_addresses_are_explained(lab, dom0):
    setting = "/proc/sys/kernel/kptr_restrict"
    check(dom0, f"old=$(cat {setting}); trap 'echo $old > {setting}' EXIT; echo 2 > {setting}\n"
                "xprof record -- dd if=/dev/urandom of=/dev/null bs=64k count=100")

    report = dom0.report()
    assert report.table.total("samples", image="vmlinux") > 10
    assert not report.table.symbols(layer="kernel") | report.table.symbols(layer="module")
    assert report.warns("vmlinux", "kptr_restrict")
