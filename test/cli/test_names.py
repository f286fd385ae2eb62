"""Programs get their own names or none, wherever their files and symbols are, and whatever befalls
those. Each report is made without the files, so the names are those that record found."""

import os
import re
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.xprof import HostXprof, assert_one_line, needs_root, wait_until

SPLIT = {"spin_60", "spin_30", "spin_10"}
QUICK = ("-e", "cpu-clock", "-F", 4000)
# A user's recorders share one allowance of locked memory, so each process of tests has its own.
NOBODY = 100000 + os.getpid()
with_and_without_id = pytest.mark.parametrize("build_id", ["-Wl,--build-id=sha1",
                                                           "-Wl,--build-id=none"])


def shell(xprof, script):
    return subprocess.check_output(["sh", "-ec", script], cwd=xprof.folder, text=True)


def place(xprof, **files):
    for name, source in files.items():
        shutil.copy(source, xprof.folder / name)


def report_alone(xprof, *arguments):
    for path in xprof.folder.iterdir():
        if path.name != "xprof.data":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    return xprof.report(*arguments)


def record(xprof, script, *options, prefix=()):
    xprof.record(*QUICK, *options, "--", *prefix, "sh", "-ec", script)
    return report_alone(xprof)


def assert_named(report):
    assert report.table.symbols(image="w") >= SPLIT
    assert report.table.share({"image": "w"}, symbol=None) < 1


def assert_unnamed(report, *reason):
    assert report.table.total("samples", image="w") > 100
    assert not {name for name in report.table.symbols(image="w") if "@plt" not in name}
    assert report.warns(*reason)


def needs_namespaces():
    if subprocess.run(["unshare", "-mpf", "true"], capture_output=True).returncode:
        pytest.skip("namespaces cannot be made here")


@pytest.fixture
def nobody(xprof_path):
    """xprof for a user without privileges, who cannot use /proc/PID/map_files."""
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("kernel.perf_event_paranoid lets only root sample")
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        os.chmod(top, 0o755)
        folder = Path(top, "work")
        folder.mkdir()
        folder.chmod(0o777)
        user = HostXprof(shutil.copy(xprof_path, top), folder)
        user.identity = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}
        yield user


@with_and_without_id
@pytest.mark.parametrize("script", ["./w 0.3; rm w", "./w 0.3; mv other w", "./w 0.3 & "
                                    "until [ $(readlink /proc/$!/exe) -ef w ]; do :; done; "
                                    "mv other w; wait"])
def test_a_deleted_or_replaced_program(xprof, programs, build_id, script):
    place(xprof, w=programs.build("split", "-no-pie", build_id),
          other=programs.build("family", "-no-pie", build_id))

    assert_named(record(xprof, script))


@with_and_without_id
def test_programs_that_overwrite_each_other_never_swap_names(xprof, programs, build_id):
    place(xprof, a=programs.build("split", "-no-pie", build_id),
          b=programs.build("split", "-no-pie", build_id,
                           *(f"-D{name}=other_{name}" for name in sorted(SPLIT))))
    # All run from one inode. The link that each is started by gives its command a name.
    xprof.record(*QUICK, "--", "sh", "-ec", """
        cp a w; ln -s w first; ln -s w second; ./first 0.4; cp b w; ./second 0.4
        for i in $(seq 20); do cp a w; ./first 0.003; cp -p b w; ./second 0.003; done""")

    table = report_alone(xprof, "--sort", "comm,symbol", "--image", "w*").table
    first, second = (table.symbols(comm=comm) for comm in ("first", "second"))
    assert first >= SPLIT and not any(name.startswith("other_") for name in first)
    assert second >= {f"other_{name}" for name in SPLIT} and not second & SPLIT


@with_and_without_id
def test_a_program_overwritten_before_the_resolver_saw_it(xprof, programs, build_id):
    place(xprof, w=programs.build("split", "-no-pie", build_id),
          other=programs.build("family", "-no-pie", build_id))
    report = record(xprof, "resolver=$(pgrep -P $PPID xprof-resolver); kill -STOP $resolver; "
                           "./w 0.1; cp -p other w; kill -CONT $resolver")

    assert_unnamed(report, "another file has taken its place")


@with_and_without_id
def test_programs_and_libraries_in_memory_without_privileges(nobody, programs, build_id):
    place(nobody, w=programs.build("split", build_id), loader=programs.build("loader"),
          plugin=programs.build("plugin", "-shared", "-fPIC", build_id))
    nobody.record(*QUICK, "--", "sh", "-ec",
                  "./loader memfd-exec w 0.3; ./loader memfd-dlopen plugin 0.3", **nobody.identity)

    assert report_alone(nobody, "--image", "memfd:hidden*").table.symbols() >= {*SPLIT, "in_plugin"}


@with_and_without_id
def test_a_private_tmpfs_hides_another_file_at_that_path(xprof, programs, build_id):
    needs_namespaces()
    (xprof.folder / "private").mkdir()
    place(xprof, real=programs.build("split", "-no-pie", build_id),
          **{"private/w": programs.build("family", "-no-pie", build_id)})

    assert_named(record(xprof, "mount -t tmpfs none private; cp real private/w; private/w 0.3",
                        prefix=("unshare", "-m")))


def test_a_containers_own_debug_files(xprof, programs):
    needs_namespaces()
    place(xprof, full=programs.build("split", "-static"))
    shell(xprof, """id=$(readelf -n full | sed -n 's/.*Build ID: \\(..\\)/\\1\\//p')
        link=root/usr/lib/debug/.build-id/$id.debug; mkdir -p $(dirname $link)
        strip full -o root/w; objcopy --only-keep-debug full root/symbols; ln -s /symbols $link""")

    assert_named(record(xprof, "chroot root /w 0.5"))


def test_two_libraries_at_one_address(xprof, programs):
    a, b = (programs.build("plugin", "-shared", "-fPIC", f"-DNAME=in_{name}") for name in "ab")
    said = xprof.record(*QUICK, "--", programs.build("loader"), "dlopen", a, 0.1, b, 0.3, a, 0.1)

    assert len(set(said.stdout.split())) == 1
    xprof.report().table.assert_split({"in_a": 40, "in_b": 60}, 8)


def test_a_process_whose_main_thread_has_ended(xprof, programs):
    job = xprof.spawn(programs.build("loader"), "orphan")
    wait_until(lambda: ") Z " in Path(f"/proc/{job.pid}/stat").read_text(), "the thread to end")
    xprof.record(*QUICK, "-p", job.pid, "--duration", 0.5)

    assert xprof.report().table.rows[0]["symbol"] == "in_orphan"


@pytest.mark.parametrize("flags", [("-fuse-ld=lld",), ("-fuse-ld=lld", "-Wl,--no-rosegment"),
                                   ("-fuse-ld=gold",), ("-static-pie",), ("-m32",)], ids=" ".join)
def test_other_layouts_give_names_and_stacks(xprof, programs, flags):
    place(xprof, w=programs.build("split", "-fomit-frame-pointer", *flags))

    assert_named(record(xprof, "./w 0.1", "-g"))
    assert all(stack[-3:-1] == ("main", "run_round")
               for stack in xprof.folded() if stack[-1] in SPLIT)


DETACH = "objcopy --only-keep-debug full {0}; strip full -o w; objcopy --add-gnu-debuglink={0} w"
BY_ID = """id=$(readelf -n full | sed -n 's/.*Build ID: \\(..\\)/\\1\\//p')
    mkdir -p $(dirname given/.build-id/$id); strip full -o w
    objcopy --only-keep-debug full given/.build-id/$id.debug"""
MINI = """objcopy --only-keep-debug full mini; strip --strip-debug mini; xz mini
    strip full -o w; objcopy --add-section .gnu_debugdata=mini.xz w"""


@pytest.mark.parametrize("build_id, script", [
    ("sha1", DETACH.format("w.dbg")),
    ("none", DETACH.format("symbols")),
    ("none", "mkdir .debug; " + DETACH.format(".debug/w.debug")),
    ("none", "mkdir given/deep; " + DETACH.format("given/deep/w.debug")),
    ("sha1", BY_ID),
    ("md5", "strip full -o w; mv full given/any-name"),
    ("none", MINI),
    ("sha1", "eu-elfcompress -t zlib -n .symtab -n .strtab full -o w"),
], ids=["debuglink", "checksum", "dot-debug", "image-path", "build-id", "twin", "mini", "zlib"])
def test_symbols_that_are_kept_apart(xprof, programs, build_id, script):
    place(xprof, full=programs.build("split", f"-Wl,--build-id={build_id}"))
    shell(xprof, f"mkdir given; {script}; rm -f full")

    assert_named(record(xprof, "./w 0.1", "--image-path", "given"))


@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_compressed_call_frame_information_in_a_debug_file(xprof, programs, method):
    place(xprof, full=programs.build("split", "-fomit-frame-pointer",
                                     "-fno-asynchronous-unwind-tables"))
    sections = shell(xprof, DETACH.format("w.debug") + f"""
        objcopy --compress-debug-sections={method} w.debug; readelf -SW w.debug 2>&1""")

    assert re.search(r"\.debug_frame .* C ", sections)
    assert_named(record(xprof, "./w 0.1", "-g"))
    assert all(stack[-3:-1] == ("main", "run_round")
               for stack in xprof.folded() if stack[-1] in SPLIT)


@with_and_without_id
def test_the_debug_file_of_another_build_is_not_used(xprof, programs, build_id):
    place(xprof, full=programs.build("split", build_id), other=programs.build("family", build_id))
    shell(xprof, DETACH.format("w.debug") + "; objcopy --only-keep-debug other w.debug")
    known = re.findall(r"Build ID: (\w+)", shell(xprof, "readelf -n w 2>&1"))

    assert_unnamed(record(xprof, "./w 0.1"), "stripped", *(known or ["no build id"]))


def faults_in_stubs(xprof, programs, flags, function):
    place(xprof, w=programs.build("stubs", "-fno-builtin", *flags))
    xprof.record("-e", "page-faults:u", "-c", 1, "--", "./w", function)
    return {row["symbol"]: row["samples"] for row in report_alone(xprof).table.select(image="w")
            if row["samples"] > 50}


@pytest.mark.parametrize("flags", [
    (), ("-fcf-protection", "-Wl,-z,ibtplt"), ("-Wl,-z,now",), ("-fuse-ld=lld",),
    ("-fuse-ld=lld", "-fcf-protection", "-Wl,-z,force-ibt"), ("-fuse-ld=gold",),
    ("-m32",), ("-m32", "-no-pie", "-fno-pie"), ("-m32", "-fcf-protection", "-Wl,-z,ibtplt"),
], ids=" ".join)
def test_plt_stubs(xprof, programs, flags):
    assert faults_in_stubs(xprof, programs, flags, "labs") == {"labs@plt": 100}


@pytest.mark.parametrize("flags", [("-static",), ("-static", "-m32"), ()], ids=" ".join)
def test_the_stub_of_an_indirect_function(xprof, programs, flags):
    assert faults_in_stubs(xprof, programs, flags, "indirect") == {"indirect@plt": 100}


@pytest.mark.parametrize("flags", [(), ("-m32",)], ids=" ".join)
def test_the_vdso(xprof, programs, flags):
    place(xprof, w=programs.build("stubs", "-fomit-frame-pointer", *flags))
    table = record(xprof, "./w clock 0.3", "-g").table

    assert any(re.search("clock_gettime|vsyscall", name) for name in table.symbols(image="[vdso]"))
    stacks = xprof.folded("--image", "[[]vdso]")
    assert sum(n for stack, n in stacks.items() if "main" in stack) > 0.99 * sum(stacks.values())


@pytest.mark.skipif(not os.path.exists("/proc/sys/kernel/ns_last_pid"),
                    reason="this kernel lacks CONFIG_CHECKPOINT_RESTORE")
@pytest.mark.parametrize("user", ["xprof", "nobody"])
def test_a_32_bit_vdso_whose_process_ended_before_the_resolver_saw_it(request, programs, user):
    xprof = request.getfixturevalue(user)
    place(xprof, w=programs.build("stacks", "-fomit-frame-pointer", "-m32"))
    record(xprof, "resolver=$(pgrep -P $PPID xprof-resolver); kill -STOP $resolver; "
                  "./w signal 0.05; kill -CONT $resolver", "-g")

    (stack,) = (stack for stack in xprof.folded() if stack[-1] == "leaf")
    assert stack[1] == "_start"
    assert stack[-5:] == ("__kernel_vsyscall", "__kernel_sigreturn", "handler", "spin", "leaf")


def test_rust_and_cxx_names(xprof, programs):
    place(xprof, w=programs.build("mangled"))
    names = {"mycrate::inner::spin", "mycrate::Foo<T>::spin",
             "std::function<void (int)>::operator()"}

    assert record(xprof, "./w").table.symbols(image="w") >= names
    assert {stack[-1] for stack in xprof.folded()} >= names


@needs_root
def test_a_vmlinux_of_another_build_is_refused_with_both_ids(xprof, programs):
    other = programs.build("split")
    (its_id,) = re.findall(r"Build ID: (\w+)", shell(xprof, f"readelf -n {other}"))
    xprof.record("--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=300")

    for arguments in (("record", f"--vmlinux={other}", "--", "true"),
                      ("report", f"--vmlinux={other}")):
        result = xprof.run(*arguments)
        ids = re.findall(r"\b[0-9a-f]{32,}\b", result.stderr)
        assert result.status and str(other) in result.stderr and ids[0] == its_id
        assert bytes.fromhex(ids[1]) in Path("/sys/kernel/notes").read_bytes()


@needs_root
def test_a_vmlinux_is_moved_to_where_the_kernel_lies(xprof):
    """The file is made from kallsyms, with other names, and linked at another address."""
    lines = [line.split() for line in Path("/proc/kallsyms").read_text().splitlines()]
    start, end = (next(int(line[0], 16) for line in lines if line[2] == name)
                  for name in ("_stext", "_etext"))
    functions = {int(line[0], 16) - start: line[2] for line in lines
                 if len(line) == 3 and start < int(line[0], 16) < end}
    aliases = {(line[2], functions.get(int(line[0], 16) - start)) for line in lines}
    (xprof.folder / "k.s").write_text(f"_stext: .skip {end - start}\n" + "".join(
        f'.set "file_{offset}_{name}", _stext + {offset}\n' for offset, name in functions.items()))
    notes = Path("/sys/kernel/notes").read_bytes()
    build_id = re.search(rb"\x14\0\0\0\x03\0\0\0GNU\0(.{20})", notes, re.DOTALL)[1].hex()
    shell(xprof, f"as k.s -o k.o; ld k.o -e 0 --build-id=0x{build_id} -o vmlinux "
                 "-Ttext-segment=0xffffffff80200000")
    work = ("--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=1000")

    xprof.record(*work)
    own = {row["symbol"]: row["samples"] for row in xprof.report().table.select(image="vmlinux")}
    later = xprof.report("--vmlinux=vmlinux").table.select(image="vmlinux")
    assert sorted(own.values()) == sorted(row["samples"] for row in later)
    hottest = max(own, key=own.get)
    assert (hottest, later[0]["symbol"].split("_", 2)[2]) in aliases

    xprof.record("--vmlinux=vmlinux", *work)
    top = xprof.report().table.rows[0]["symbol"]
    assert top.startswith("file_") and "chacha" in top


def test_little_lockable_memory_means_smaller_rings_and_a_note(nobody, programs):
    place(nobody, w=programs.build("split"))
    said = nobody.record("-g", "--", "./w", 0.3, **nobody.identity,
                         preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0)))

    assert "ulimit -l" in said.stderr
    assert nobody.report().table.symbols(image="w") >= SPLIT


@needs_root
def test_a_ring_too_small_for_one_sample_is_refused(nobody, programs):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 0:
        pytest.skip("kernel.perf_event_paranoid lifts the limit on rings")
    place(nobody, w=programs.build("split"), hog=programs.build("ring_hog"))
    # 24 pages a CPU do for plain samples, and hold no two stacks of 64 KiB.
    user = {**nobody.identity,
            "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0))}
    hog = nobody.spawn("./hog", 24, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **user)
    try:
        assert hog.stdout.readline() == "ready\n"
        refused = nobody.run("record", "-e", "cpu-clock:u", "-g", "--", "./w", 0.3, **user)
        nobody.record("-e", "cpu-clock:u", "--", "./w", 0.3, **user)
    finally:
        hog.communicate()

    assert_one_line(refused, 125, "ulimit -l")
    assert nobody.report().table.symbols(image="w") >= SPLIT
