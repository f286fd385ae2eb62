"""doctor --self-test passes where xprof is right, and fails where it is made to be wrong."""

import os
import subprocess
import time

from made_up import run
from support.xprof import needs_root, self_test_results


@needs_root
def test_a_stripped_xprof_passes_and_one_that_swaps_two_names_fails(xprof):
    right, wrong = xprof.folder / "right", xprof.folder / "wrong"
    run("strip", "-o", right, xprof.path)
    code = right.read_bytes()
    at = {name: code.index(name) for name in (b"self_test_60\0", b"self_test_10\0")}
    assert max(at.values()) < 65536, "these are to be the names in .dynstr"
    swapped = bytearray(code)
    for name, place in zip(at, reversed(at.values())):
        swapped[place:place + len(name)] = name
    wrong.write_bytes(swapped)
    wrong.chmod(0o755)

    began = time.monotonic()
    jobs = [xprof.spawn(program, "doctor", "--self-test", stdout=subprocess.PIPE)
            for program in (right, wrong)]
    passed, failed = (job.communicate(timeout=60)[0] for job in jobs)

    assert time.monotonic() - began < 30
    assert [job.returncode for job in jobs] == [0, 1], passed + failed
    for text, split in (passed, "pass"), (failed, "fail"):
        results = self_test_results(text)
        assert (results["cpu-clock split"], results["cpu-clock stacks"]) == (split, "pass")
    assert os.uname().release in passed and xprof.check("--version").stdout.split()[1] in passed
    assert os.uname().nodename not in passed.split()
    assert sorted(xprof.folder.iterdir()) == [right, wrong]


def test_without_perf_events_it_fails_and_says_why(xprof):
    result = subprocess.run(["strace", "-f", "-o", "/dev/null", "-e", "trace=perf_event_open", "-e",
                             "inject=perf_event_open:error=ENOSYS", xprof.path, "doctor",
                             "--self-test"], capture_output=True, text=True,
                            env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})

    assert result.returncode == 1 and "CONFIG_PERF_EVENTS" in result.stdout
    assert self_test_results(result.stdout)["cpu-clock split"] == "fail"
