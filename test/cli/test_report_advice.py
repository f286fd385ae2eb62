"""Each remedy fits the recording, and the notes come largest first."""

import pytest

from made_up import KERNEL, Recording

END_OF_COPY, NO_TABLE, FRAME_POINTER, NO_MAPPING, NO_ROOT, NOT_IN_ROOT = 2, 3, 5, 8, 10, 11
STACKS, COPIES, FRAME_POINTERS, FIXED_PERIOD = 1, 4, 8, 16
STRIPPED, UNNAMED_NO_ROOT, UNNAMED_NOT_IN_ROOT = 11, 61, 62
BUFFER_FULL, UNSAMPLED = 0, 4
SHORT_TASKS = 6
OPTIONS = ["use -g", "raise --stack-size", "-fno-omit-frame-pointer", "--call-graph=fp",
           "--call-graph=dwarf", "-fasynchronous-unwind-tables"]
GO, NO_FILE = {"flags": 1}, {"name": "[unknown]", "path": ""}


def only_note(xprof, recording, *options):
    recording.write(xprof.folder)
    (note,) = xprof.report(*options).warnings
    return note


@pytest.mark.parametrize("cut, how, size, image, imported, advised", [
    (END_OF_COPY, COPIES, 8192, {}, False, ["raise --stack-size"]),
    (END_OF_COPY, COPIES, 8192, {}, True, ["--call-graph=dwarf"]),
    (END_OF_COPY, COPIES, 65528, {}, False, ["-fno-omit-frame-pointer"]),
    (END_OF_COPY, COPIES, 65528, {}, True, ["-fno-omit-frame-pointer", "--call-graph=fp"]),
    (END_OF_COPY, COPIES, 65528, GO, False, []),
    (END_OF_COPY, COPIES, 65528, GO, True, ["--call-graph=fp"]),
    (NO_TABLE, COPIES, 65528, {}, False, ["-fasynchronous-unwind-tables"]),
    (NO_TABLE, COPIES, 65528, NO_FILE, False, []),
    (NO_MAPPING, COPIES, 65528, NO_FILE, False, []),
    (FRAME_POINTER, FRAME_POINTERS, 0, {}, False,
     ["use -g", "-fno-omit-frame-pointer", "--call-graph=fp"]),
    (FRAME_POINTER, FRAME_POINTERS, 0, GO, False, ["use -g", "--call-graph=fp"]),
    (FRAME_POINTER, FRAME_POINTERS, 0, NO_FILE, True, ["--call-graph=dwarf"]),
    (FRAME_POINTER, COPIES, 65528, NO_FILE, False, []),
    (1, 0, 0, {}, False, []),
    (99, 0, 0, {}, False, []),
])
def test_a_cut_stack_gets_only_remedies_that_can_help(xprof, cut, how, size, image, imported,
                                                      advised):
    recording = Recording(imported=imported)
    recording.add(["f"], source=recording.source(flags=STACKS | how, stack_bytes=size),
                  image=recording.image(**image), cut=cut)
    note = only_note(xprof, recording)

    assert "cut short" in note
    assert [option for option in OPTIONS if option in note] == advised


@pytest.mark.parametrize("command, advised", [
    ("xprof record --call-graph=fp app", True), ("xprof record -g app --call-graph=fp", False),
    ("perf record --call-graph=fp app", False)])
def test_an_old_recordings_command_tells_how_it_took_stacks(xprof, command, advised):
    recording = Recording(command=command)
    recording.add(["f"], cut=1)

    assert ("use -g" in only_note(xprof, recording)) == advised


@pytest.mark.parametrize("reason", [
    {"reason": (UNNAMED_NO_ROOT, "", "")},
    {"sentence": "it is a guest's file; give the guest's files with --guest-root=DOMAIN:DIR"},
])
def test_a_root_that_the_report_was_given_is_not_asked_for(xprof, reason):
    recording = Recording(xen="4.17")
    recording.add([None], guest=True, image=recording.image(guest=True, **reason), cut=NO_ROOT)
    recording.write(xprof.folder)
    (xprof.folder / "root").mkdir()
    without, given = xprof.report().warnings, xprof.report("--guest-root=web:root").warnings

    assert ["--guest-root" in note for note in without] == [True, True]
    assert ["--guest-root" in note for note in given] == [False, False]


@pytest.mark.parametrize("reason", [
    {"reason": (UNNAMED_NOT_IN_ROOT, "/mnt/web", "another build")},
    {"sentence": "/a in /mnt/web: another build; give --guest-root a copy of the guest's files"},
])
def test_a_root_that_the_recorder_was_given_is_not_asked_for(xprof, reason):
    recording = Recording(xen="4.17")
    image = recording.image(guest=True, **reason)
    recording.add([None], guest=True, image=image, cut=NOT_IN_ROOT)
    recording.write(xprof.folder)
    report = xprof.report()

    assert report.warns("unnamed", "/mnt/web", "another build") and report.warns("cut short")
    assert not report.warns("--guest-root")


@pytest.mark.parametrize("reason", [None, *range(6), 99])
def test_a_higher_rate_is_advised_only_where_the_rate_was_reached(xprof, reason):
    recording = Recording(xen="4.17")
    source = recording.source("vcpu")
    recording.add(["f"], source=source, guest=True, count=100)
    recording.lose(UNSAMPLED, source=source, guest=True, ns=10**8, reason=reason)
    note = only_note(xprof, recording)

    assert "domain 7 (web) ran for 100 ms (50.0% of its time)" in note
    assert ("--guest-freq" in note) == (reason == 1)


@pytest.mark.parametrize("source, advised", [
    ({}, "-F"), ({"flags": FIXED_PERIOD}, "-c"), ({"name": "vcpu"}, "--guest-freq"),
    ({"name": "xenoprof", "event": "cycles", "unit": "cycles"}, "-c")])
def test_lost_samples_name_the_option_that_sets_their_rate(xprof, source, advised):
    recording = Recording()
    source = recording.source(**source)
    recording.add(["f"], source=source)
    recording.lose(BUFFER_FULL, source=source, count=5)
    note = only_note(xprof, recording)

    assert [option for option in ("-F", "-c", "--guest-freq") if option in note] == [advised]


def test_notes_of_all_kinds_come_largest_first_below_the_urgent(xprof):
    recording = Recording(xen="4.17")
    recording.add(["f"], count=400)
    recording.add(["f"], count=20, cut=END_OF_COPY)
    recording.add([None], count=300, image=recording.image("vmlinux", layer=KERNEL))
    recording.add([None], count=5)
    recording.lose(BUFFER_FULL, count=60)
    recording.lose(UNSAMPLED, ns=200 * 10**6, reason=5)
    recording.spend(running=925 * 10**6, flags=2)
    recording.write(xprof.folder)
    phrases = ["too low", "300 samples", "200 ms", "60 samples lost", "20 of", "5 samples"]
    notes = xprof.report().warnings

    assert len(notes) == len(phrases)
    assert all(phrase in note for phrase, note in zip(phrases, notes)), notes


def test_a_folder_that_was_given_is_not_asked_for_again(xprof):
    recording = Recording()
    recording.add([None], image=recording.image(reason=(STRIPPED, "", "")))
    (xprof.folder / "empty").mkdir()

    assert "give report a folder" in only_note(xprof, recording)
    assert "not found under --image-path" in only_note(xprof, recording, "--image-path", "empty")


def test_a_filter_says_that_it_leaves_out_the_time_of_short_tasks(xprof):
    recording = Recording()
    recording.add(["f"], count=20, comm="true")
    recording.lose(UNSAMPLED, ns=30_000_000, reason=SHORT_TASKS)

    assert "30.0 ms of tasks that ended" in only_note(xprof, recording, "--comm", "true")


def test_unnamed_code_has_callers(xprof):
    recording = Recording()
    recording.add(["main", None], count=3)
    recording.write(xprof.folder)

    assert " main\n" in xprof.check("report", "--callers", "[unknown]").stdout
