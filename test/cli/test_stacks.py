"""-g gives whole stacks without frame pointers, or says that they are cut."""

from collections import Counter

import pytest
import zstandard

from support.xprof import needs_root

BARE = ("-fomit-frame-pointer",)
ONLY_DEBUG_FRAME = (*BARE, "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
OWN = {"_start", "main", "spin", "leaf", "descend", "compare", "handler", "interrupted",
       "realigned", "thread_main", "undescribed", "[cut]", "coroutine", "switcher", "switching",
       "interrupted_elsewhere", "unchained", "hidden", "bare", "calls_bare"}


def stacks_of(xprof, programs, kind, flags=BARE, options=()):
    """The program's own frames in each stack that ends in its leaf."""
    xprof.record("-e", "cpu-clock", "-g", *options, "--", programs.build("stacks", *flags), kind,
                 0.15)
    counts = Counter()
    for stack, count in xprof.folded().items():
        if stack[-1] == "leaf":
            counts[tuple(frame for frame in stack if frame in OWN)] += count
    assert counts
    # The kernel cannot read a page that it is moving or reclaiming, and a deep stack has many that
    # lie unused. The odd sample then ends there: it must be marked as cut, and right that far.
    usual = counts.most_common(1)[0][0]
    odd = {stack for stack in counts if kind.startswith("deep") and stack[0] == "[cut]"
           and len(stack) < len(usual) and stack[1:] == usual[len(usual) - len(stack) + 1:]}
    assert sum(counts[stack] for stack in odd) <= 0.05 * sum(counts.values()), counts
    return set(counts) - odd


@pytest.mark.parametrize("flags", [BARE, (*BARE, "-m32"), (*BARE, "-fuse-ld=lld"),
                                   (*BARE, "-static"), ONLY_DEBUG_FRAME,
                                   (*ONLY_DEBUG_FRAME, "-gz", "-m32")], ids=" ".join)
@pytest.mark.parametrize("kind, middle", [("libc", ["compare"]),
                                          ("signal", ["interrupted", "handler"]),
                                          ("realigned", ["realigned"]),
                                          ("deep20", ["descend"] * 20)])
def test_awkward_stacks_are_whole(xprof, programs, flags, kind, middle):
    assert stacks_of(xprof, programs, kind, flags) == {("_start", "main", *middle, "spin", "leaf")}


def test_a_thread_ends_at_its_own_root(xprof, programs):
    assert stacks_of(xprof, programs, "thread") == {("thread_main", "spin", "leaf")}


def test_code_without_tables_is_walked_by_its_frame_pointer(xprof, programs):
    assert stacks_of(xprof, programs, "undescribed") == {
        ("_start", "main", "undescribed", "spin", "leaf")}


def test_a_stack_beyond_the_copy_is_marked_and_counted(xprof, programs):
    assert stacks_of(xprof, programs, "deep40") == {
        ("_start", "main", *["descend"] * 40, "spin", "leaf")}

    for kind, options, kept in [("deep100", [], 62), ("deep40", ["--stack-size", "16K"], 15)]:
        (stack,) = stacks_of(xprof, programs, kind, options=options)
        assert stack[0] == "[cut]" and "main" not in stack
        assert stack.count("descend") == pytest.approx(kept, abs=2)
        assert xprof.report().warns("cut", "--stack-size")


@pytest.mark.parametrize("flags, kind, middle", [
    ((), "deep100", ["descend"] * 100),
    (("-m32",), "deep100", ["descend"] * 100),
    ((), "switched", ["switching", "switcher"]),
    ((), "sigaltstack", ["interrupted_elsewhere", "handler"]),
])
def test_frame_pointers_lead_on_where_tables_cannot(xprof, programs, flags, kind, middle):
    """They end in the C library's caller of main, unless that library keeps them too."""
    (stack,) = stacks_of(xprof, programs, kind, flags)

    assert stack[1:] == ("main", *middle, "spin", "leaf") and stack[0] in ("[cut]", "_start")


def test_frames_that_the_chain_skips_are_marked_in_their_place(xprof, programs):
    (stack,) = stacks_of(xprof, programs, "unchained", ())

    assert stack[1:] == ("main", "undescribed", "[cut]", "unchained", "switching", "switcher",
                         "spin", "leaf")


def test_code_with_neither_a_table_nor_a_frame_pointer_hides_no_caller_unmarked(xprof, programs):
    (stack,) = stacks_of(xprof, programs, "bare", ())

    assert stack[1:] == ("main", "[cut]", "bare", "spin", "leaf")


def test_a_chain_that_the_kernel_cut_short_says_so(xprof, programs):
    (stack,) = stacks_of(xprof, programs, "deep2000", ())

    assert stack[0] == "[cut]" and stack.count("descend") > 100
    assert xprof.report().warns("cut", "perf_event_max_stack")


@pytest.mark.parametrize("flags", [BARE, (*BARE, "-static")], ids=" ".join)
def test_a_coroutine_is_whole(xprof, programs, flags):
    assert stacks_of(xprof, programs, "coroutine", flags) == {("coroutine", "spin", "leaf")}


def test_through_the_vdso_and_the_plt(xprof, programs):
    xprof.record("-e", "cpu-clock", "-g", "--", programs.build("stacks", *BARE), "vdso", 0.4)

    inside = xprof.folded("--image", "[[]vdso[]]")
    assert sum(inside.values()) > 50
    assert all("main" in stack and "[cut]" not in stack for stack in inside)


@needs_root
def test_across_the_kernel_boundary(xprof, programs):
    xprof.record("-e", "cpu-clock", "-g", "--", programs.build("faults", *BARE), 100000)

    assert any(stack[1] == "_start" and stack.index("main") + 1 == stack.index("touch_pages")
               < stack.index("handle_mm_fault")
               for stack in xprof.folded() if {"touch_pages", "handle_mm_fault"} <= set(stack))


def test_no_stack_bytes_reach_the_recording(xprof, programs):
    secret = "a secret that lies on the stack"
    xprof.record("-e", "cpu-clock", "-g", "--", programs.build("stacks", *BARE), "libc", 0.1,
                 env={"SECRET": secret})

    chunks = (xprof.folder / "xprof.data").read_bytes().split(b"XPROF\r\n\x1a")[1:]
    contents = b"".join(zstandard.decompress(chunk[40:], 1 << 24) for chunk in chunks)
    assert b"compare" in contents and secret.encode() not in contents


def whole_percent(xprof, command):
    """Of the stacks that begin in the program, not in the kernel's exec or exit."""
    stacks = xprof.folded("--comm", command)
    assert sum(stacks.values()) > 1000
    assert len({stack[1] for stack in stacks if "[cut]" not in stack}) <= 3
    return 100 * sum(count for stack, count in stacks.items()
                     if "[cut]" not in stack) / sum(stacks.values())


def test_debians_python_reaches_its_entry_point(xprof):
    xprof.record("-e", "cpu-clock:u", "-g", "--", "/usr/bin/python3", "-c", """if 1:
        import asyncio, decimal, json, re, time, unittest
        while time.process_time() < 1.8:
            rows = json.loads(json.dumps([{"n": str(decimal.Decimal(n))} for n in range(3000)]))
            sorted(rows, key=lambda row: re.sub("1", "2", row["n"]))""")

    assert whole_percent(xprof, "python3") >= 99


def test_gcc_reaches_its_entry_point(xprof):
    (xprof.folder / "large.c").write_text("#include <stdio.h>\n#include <string.h>\n" + "".join(
        f"int f{n}(char *s, int k) {{ int t = {n}; for (int i = 0; i < k; i++) {{ "
        f"switch (s[i] & 3) {{ case 0: t += strlen(s + i); break; case 1: t ^= i * {n}; break; "
        f'default: t += printf("%d", t); }} }} return t; }}\n' for n in range(700)))
    xprof.record("-e", "cpu-clock:u", "-g", "--", "gcc", "-O2", "-g", "-S", "large.c")

    assert whole_percent(xprof, "cc1") >= 99
