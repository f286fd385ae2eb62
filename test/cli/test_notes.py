"""The recorder's notes are worded from their codes, as docs/format.md specifies them."""

from made_up import Recording

GUEST_ENDED, THREADS_MISSED, TOO_NEW = 14, 74, 9999


def test_a_note_is_worded_from_its_code_and_else_shows_its_text(xprof, tmp_path):
    recording = Recording(xen="4.17")
    recording.add(["main"], count=20)
    recording.define(10, "other words", GUEST_ENDED, 7, 0, "web", "", "")
    recording.define(10, "", THREADS_MISSED, 0, 3, "", "", "")
    recording.define(10, "from a later release", TOO_NEW, 0, 0, "", "", "")
    recording.define(10, "from release 0.1.0")
    recording.write(tmp_path)

    report = xprof.report()
    assert report.warns("domain 7 (web) ended during the recording")
    assert report.warns("3 threads started")
    assert report.warns("from a later release") and report.warns("from release 0.1.0")
    assert not report.warns("other words")
