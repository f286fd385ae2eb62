"""Linux as other distributions build it: with frame pointers, without some tables, and newer."""

import pytest

from support import inside
from support.inside import VCPU, record_until, share_of

DD = "/bin/dd if=/dev/urandom of=/dev/null bs=64k"


def record_stacks(dom0, guest, *wants):
    return record_until(dom0, [f"--passive-domains={guest.name}", "-g", *VCPU,
                               f"--guest-root={guest.name}:{guest.dom0_root}"], *wants)


def has(stack, *frames):
    """Whether it has frames that begin so, in this order."""
    rest = iter(stack)
    return all(any(frame.startswith(wanted) for frame in rest) for wanted in frames)


def is_whole(stack):
    return "[cut]" not in stack


def reader_32(dom0, programs):
    return inside.into_dom0(dom0, programs.build("guest_reader", "-m32", "-fomit-frame-pointer"))


def check_reader(dom0):
    stacks = dom0.folded("--comm", "guest_reader", "--symbol", "spin_alone")
    assert share_of(stacks, lambda stack: is_whole(stack) and stack[-2] == "main") > 0.95
    stacks = dom0.folded("--comm", "guest_reader", "--symbol", "chacha_permute")
    assert share_of(stacks, lambda stack: is_whole(stack) and has(
        stack, "_start", "main", "read_some", "__kernel_vsyscall", "vfs_read")) > 0.95


READER_WANTS = ((60, "--comm", "guest_reader", "--symbol", "spin_alone"),
                (60, "--comm", "guest_reader", "--symbol", "chacha_permute"))


def test_the_newest_kernel_of_debian(lab, dom0, programs):
    kernel = "sid/cloud-amd64"
    assert int(lab.images.linux(kernel).release.split(".")[0]) >= 7
    guest = inside.start_guest(lab, dom0, programs, "pvh", kernel, memory=384)
    inside.check_everything(lab, dom0, guest, kernel)


@pytest.mark.parametrize("kind", ["pv", "pvh"])
def test_frame_pointers(lab, dom0, programs, kind):
    guest = lab.linux_guest(kind, kernel="small", modules=["spinner"],
                            files=["/usr/bin/dd", reader_32(dom0, programs)],
                            workload=f"{DD} & guest_reader")
    said = record_stacks(dom0, guest, (400, "--comm", "dd"),
                         (10, "--comm", "dd", "--symbol", "copy_user_*"), *READER_WANTS)
    assert "gives no" not in said

    stacks = dom0.folded("--comm", "dd")
    reach = share_of(stacks, lambda stack: is_whole(stack) and has(stack, "__libc_start"))
    print(f"{reach:.1%} of dd's stacks reach the program")
    assert reach >= 0.95
    assert any(is_whole(stack) and has(stack, "entry_SYSCALL_64", "vfs_read", "hrtimer_interrupt")
               for stack in stacks)
    # It is in assembly, and makes no frame.
    copies = dom0.folded("--comm", "dd", "--symbol", "copy_user_*")
    assert share_of(copies, lambda stack: has(stack[-2:], "copyout")
                    or has(stack[-2:], "_copy_to_iter")) > 0.95
    check_thread(dom0)
    check_reader(dom0)


def check_thread(dom0):
    assert share_of(dom0.folded("--symbol", "spin_in_module"), lambda stack: stack[1:] == (
        "spinner", "ret_from_fork", "kthread", "spinner_main", "spin_in_module")) > 0.95


@pytest.mark.parametrize("kernel", ["small-no-data-symbols", "small+no-btf",
                                    "small-no-data-symbols+no-btf"])
def test_a_small_kernel_without_some_tables(lab, dom0, kernel):
    guest = lab.linux_guest("pv", kernel=kernel, modules=["spinner"], files=["/usr/bin/dd"],
                            workload=DD, kallsyms=True)
    assert (" init_task\n" in guest.kallsyms()) == ("no-data-symbols" not in kernel)
    said = record_stacks(dom0, guest, (100, "--comm", "dd"), (100, "--symbol", "spin_in_module"))

    check_thread(dom0)
    stacks = dom0.folded("--comm", "dd", "--symbol", "chacha_permute")
    assert share_of(stacks, lambda stack: has(stack, "entry_SYSCALL_64", "vfs_read")) > 0.95
    if "no-btf" in kernel:
        assert "gives no programs" in said and "CONFIG_DEBUG_INFO_BTF" in said
    else:
        assert "gives no" not in said and share_of(stacks, is_whole) > 0.95


def test_debians_kernel_without_btf(lab, dom0, programs):
    guest = inside.start_guest(lab, dom0, programs, "pv", "6.1+no-btf")
    record_stacks(dom0, guest, (60, "--comm", "dd"), (20, "--symbol", "wp512_process_buffer"))

    table = dom0.report("--domain", guest.name, "--sort", "comm,pid,tid,layer,image,symbol").table
    assert table.share({"symbol": "chacha_permute"}, comm="dd") > 95
    assert table.share({"layer": "user"}, comm="guest_split") > 90
    assert table.share({"symbol": "wp512_process_buffer"}, comm="wp512", image="wp512") == 100
    assert all(1 < row["pid"] == row["tid"] for row in table.select(comm="dd"))
    assert share_of(dom0.folded("--symbol", "wp512_process_buffer"),
                    lambda stack: has(stack, "entry_SYSCALL_64", "hash_sendmsg")) > 0.95


def test_a_32_bit_program(lab, dom0, programs):
    guest = lab.linux_guest("pv", files=[reader_32(dom0, programs)], workload="guest_reader")
    record_stacks(dom0, guest, *READER_WANTS)
    check_reader(dom0)


@pytest.mark.parametrize("xpti", ["no", "yes"])
def test_pv_under_the_shim(lab, dom0, programs, xpti):
    shim = lab.images.xen.hvmloader.with_name("xen-shim")
    guest = lab.linux_guest(
        "pvh", memory=256, files=[inside.into_dom0(dom0, programs.build("guest_reader"))],
        workload="guest_reader",
        config=f"pvshim = 1; pvshim_path = '{shim}'; pvshim_extra = 'xpti={xpti}'")
    said = record_stacks(dom0, guest, *READER_WANTS)

    assert f"runs Linux {lab.images.guest.release}" in said
    table = dom0.report("--domain", guest.name, "--sort", "comm,layer,image,symbol").table
    assert table.share({"symbol": "spin_alone"}, comm="guest_reader", layer="user") > 95
    assert table.share({"symbol": "chacha_permute"}, comm="guest_reader", layer="kernel") > 95
    assert table.select(image="[shim]") and table.share(image="[unknown]") < 2
    stacks = dom0.folded("--comm", "guest_reader", "--symbol", "chacha_permute")
    assert share_of(stacks, lambda stack: is_whole(stack) and has(stack, "main", "vfs_read")) > 0.95
