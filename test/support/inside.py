"""One Linux guest with a known mix of work, and what a recording of it must show."""

import re
import shutil
import signal
import subprocess
from collections import Counter

from . import kaslr
from .xprof import wait_until

SPLIT = {"spin_60": 60, "spin_30": 30, "spin_10": 10}
VCPU = ("--xen-source=vcpu", "--guest-freq=200", "-F", 19)
HASHES = ("wp512", "rmd160")
# The two modules take turns, and so may lie at one address. Each has a process of its own.
WORKLOAD = """
guest_split &
renice -n 7 -p $$
dd if=/dev/urandom of=/dev/null bs=64k &
cp /bin/guest_hasher /tmp/wp512
cp /bin/guest_hasher /tmp/rmd160
hash() {
    insmod /later/$1.ko
    timeout 5 /tmp/$1 $1
    rmmod $1
}
while :; do hash wp512; hash rmd160; done 2>/dev/null
"""


def into_dom0(dom0, path):
    shutil.copy(path, dom0.folder)
    return f"/share/{dom0.folder.name}/{path.name}"


def build_split(programs, *flags):
    """A PIE and its library, neither with frame pointers."""
    library = programs.build("guest_split", "-DLIBRARY", "-shared", "-fPIC", "-fomit-frame-pointer",
                             "-Wl,-soname,libspin.so")
    shutil.copy(library, library.parent / "libspin.so")
    return programs.build("guest_split", "-fomit-frame-pointer", "-pie", f"-L{library.parent}",
                          "-lspin", f"-Wl,-rpath,{library.parent}", *flags)


def start_guest(lab, dom0, programs, kind, kernel, **options):
    """It runs a stripped program, whose symbols are only in the copy in its root."""
    files = [into_dom0(dom0, path)
             for path in (build_split(programs), programs.build("guest_hasher"))]
    subprocess.run(["strip", dom0.folder / "guest_split"], check=True)
    guest = lab.linux_guest(kind, kernel=kernel, workload=WORKLOAD, files=files, kallsyms=True,
                            modules=["algif_hash", *(f"later:{name}" for name in HASHES)],
                            **options)
    shutil.copy(build_split(programs), guest.root / "bin")
    return guest


def unnamed_row(program, function, name=None):
    """What that function is called in a stripped copy of a PIE, by nm."""
    listing = subprocess.run(["nm", program], capture_output=True, text=True, check=True).stdout
    address = int(re.search(rf"(.+) [tT] {function}$", listing, re.M)[1], 16)
    return f"{name or program.name}+{address:#x}"


def record_until(dom0, arguments, *wants):
    return finish_when(dom0, dom0.start_recording(*arguments), *wants)


def await_samples(dom0, *wants, timeout=150):
    """Each want is a count of samples, and the filters that they must pass."""
    def has(count, *filters):
        result = dom0.run("report", "--format=json", *filters)
        return sum(map(int, re.findall(r'"samples": (\d+), "lost"', result.stdout))) >= count

    wait_until(lambda: all(has(*want) for want in wants), f"samples {wants}", timeout=timeout,
               interval=0.5)


def finish_when(dom0, job, *wants):
    await_samples(dom0, *wants)
    job.send_signal(signal.SIGINT)
    result = job.wait()
    assert result.status == 0, result.stderr
    return result.stderr


def build_id(path):
    notes = subprocess.run(["readelf", "-n", path], capture_output=True, text=True).stdout
    return re.search(r"Build ID: (\w+)", notes)[1]


def share_of(stacks, wanted):
    return sum(count for stack, count in stacks.items() if wanted(stack)) / sum(stacks.values())


def check_kernel(table, said, guest, image):
    kernel = {"layer": "kernel"}
    assert table.share(kernel, image="vmlinux") >= 99 and table.share(kernel, symbol=None) <= 1

    own = [line.split() for line in guest.kallsyms().splitlines() if "\t" not in line]
    start = next(address for address, _, name in own if name == "_stext")
    assert (f"runs Linux {image.release}, with "
            f"{len(own)} symbols and build id {build_id(image.vmlinux)}") in said
    # Only functions that share their name have an address after it.
    listed = Counter(name for _, _, name in own)
    labels = [re.sub(r" \| \[\d+ more\]$", "", row).split(" | ")
              for row in table.symbols(**kernel)]
    strangers = {label for names in labels for label in names
                 if listed[label.split("@0x")[0]] < 1 + ("@0x" in label)}
    assert not strangers, strangers
    # Several names are one row only where they are one address.
    for names in labels:
        assert len(names) == 1 or set.intersection(*(
            {address for address, _, name in own if name == label.split("@0x")[0]}
            for label in names)), names
    return int(start, 16)


def check_tasks_and_modules(table):
    def commands(**fields):
        return {row["comm"] for row in table.select(**fields)}

    assert commands(symbol="spin_60") == commands(symbol="spin_30") == {"guest_split"}
    assert table.share({"symbol": "chacha_permute"}, comm="dd") > 95
    (split,), (dd,) = ({(row["pid"], row["tid"]) for row in table.select(comm=comm)}
                       for comm in ("guest_split", "dd"))
    assert 1 < split[0] == split[1] < dd[0] == dd[1]
    for module, function in zip(HASHES, ("wp512_process_buffer", "rmd160_transform")):
        assert function in table.symbols(layer="module", image=module, comm=module)
        assert not commands(image=module, layer="module") & set(HASHES) - {module}


def in_system_call(stack):
    return any("entry_SYSCALL_64" in frame for frame in stack)


def check_stacks(dom0, guest):
    mine = ("--domain", guest.name)
    table = dom0.report(*mine, "--comm", "dd").table
    in_kernel = table.symbols(layer="kernel")
    stacks = {stack: count for stack, count in dom0.folded(*mine, "--comm", "dd").items()
              if stack[-1] in in_kernel}
    # An interrupt of dd's own code, or of the way back to it, has no system call beneath it.
    in_a_call = {stack: count for stack, count in stacks.items()
                 if in_system_call(stack) or "[busybox]" not in stack}
    assert sum(in_a_call.values()) > 100 and share_of(in_a_call, in_system_call) >= 0.95

    stacks = dom0.folded(*mine, "--symbol", "spin_*")
    assert share_of(stacks, lambda stack: stack[1:3] == ("guest_split", "_start")
                    and stack[-3:-1] == ("main", "run_round")) > 0.98
    stacks = dom0.folded(*mine, "--symbol", "wp512_process_buffer")
    assert share_of(stacks, lambda stack: in_system_call(stack) and "hash_sendmsg" in stack) > 0.95


def check_everything(lab, dom0, guest, kernel):
    """Returns the address of the kernel's code."""
    # Of 1,400 samples the standard error is 1.3 points: a quarter of 5.
    job = dom0.start_recording("--passive-domains=all", "-g", *VCPU,
                               f"--guest-root={guest.name}:{guest.dom0_root}")
    await_samples(dom0, (1400, "--symbol", "spin_*"), (250, "--comm", "dd"),
                  (20, "--symbol", "wp512_process_buffer"), (10, "--symbol", "rmd160_transform"))
    # The quicker the machine, the fewer samples fall in an interrupt.
    wait_until(lambda: any(in_system_call(stack) and "hrtimer_interrupt" in stack
                           for stack in dom0.folded("--domain", guest.name, "--comm", "dd")),
               "a stack that goes through an interrupt", interval=0.5)
    said = finish_when(dom0, job)
    table = dom0.report("--domain", guest.name, "--sort", "comm,pid,tid,layer,image,symbol").table

    start = check_kernel(table, said, guest, lab.images.linux(kernel))
    assert not kaslr.addresses_in(said.encode())
    kaslr.assert_recording_hides_addresses(dom0.host)
    check_tasks_and_modules(table)
    table.assert_split(SPLIT, 5, layer="user")
    assert all(row["image"].endswith("libspin.so") for row in table.select(symbol="spin_30"))
    check_stacks(dom0, guest)

    # Every function of the guest's own list is held against the decoded table.
    (dom0.folder / "kallsyms").write_text(guest.kallsyms())
    said = dom0.record(f"--passive-domains={guest.name}", "--passive-images=kallsyms", *VCPU,
                       "--", "true").stderr
    assert "runs Linux" in said and "differs" not in said and "trust" not in said
    return start
