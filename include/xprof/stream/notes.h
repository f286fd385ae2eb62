/*
 * Notes: warnings that a recording keeps for whoever reads its report. A note is a code with
 * values. Its words, which show what values it has, are in src/stream/notes.c. The numbers are part
 * of docs/format.md: add codes, and never change one.
 */
#pragma once

#include <xprof/base/buffer.h>

enum note_code {
	NOTE_NONE = 0,
	NOTE_SENTENCE = 1, /* detail: a note of xprof 0.1, or one whose code is too new */

	/* Xen's guests. */
	NOTE_GUEST_NO_NAME_YET = 10,
	NOTE_GUEST_NOT_PROFILED = 11,
	NOTE_GUEST_NOT_SAMPLED = 12,
	NOTE_GUEST_NOT_TRACED = 13,
	NOTE_GUEST_ENDED = 14,
	NOTE_GUEST_NEVER_RAN = 15,
	NOTE_GUEST_NO_STACKS = 16,
	NOTE_GUEST_NO_TASKS = 17,
	NOTE_GUEST_NO_STACKS_OR_TASKS = 18,
	NOTE_GUEST_UNPAUSED_BY_GUARDIAN = 19,
	NOTE_GUEST_RATE_NOT_KEPT = 20,
	NOTE_GUEST_NO_OFF_CPU = 27,
	NOTE_GUEST_THREADS_DORMANT = 28,
	NOTE_GUEST_THREADS_LATE = 29,

	/* Xen's sources. */
	NOTE_TRACE_OVERFLOWED = 30,
	NOTE_TRACE_SETTINGS_CHANGED = 31,
	NOTE_TRACE_IN_USE = 32,
	NOTE_XENOPROF_RESTARTED = 33,
	NOTE_XENOPROF_FULL = 34,
	NOTE_XENOPROF_NO_SAMPLES = 35,
	NOTE_XENOPROF_EVENT_NO_SAMPLES = 36,
	NOTE_XENOPROF_NO_STACKS = 37,
	NOTE_DOM0_OWN_TIMER = 38,
	NOTE_TRACE_ABSENT = 39,
	NOTE_TRACE_ON_ARM = 40,
	NOTE_DOM0_WAITS_ON_ARM = 41,

	/* The perf source's events. */
	NOTE_EVENT_MULTIPLEXED = 50,
	NOTE_EVENT_LOST_COUNTER = 51,
	NOTE_EVENT_PARTLY_MEASURED = 52,
	NOTE_EVENT_NOT_MEASURED = 53,
	NOTE_EVENT_SCALED = 54,
	NOTE_EVENT_USER_ONLY = 55,
	NOTE_EVENT_NOT_PRECISE = 56,
	NOTE_EVENT_ONE_CORE_KIND = 57,
	NOTE_EVENT_MISSES_SHORT_TASKS = 58,

	/* The host. */
	NOTE_CPU_NOT_SAMPLED = 70,
	NOTE_CPUS_CHANGED = 71,
	NOTE_FOREIGN_PROC = 72,
	NOTE_PERF_RING_DAMAGED = 73,
	NOTE_THREADS_MISSED = 74,
	NOTE_PERF_RINGS_SMALL = 75,
	NOTE_CUT_SHORT = 76,
	NOTE_IDLE_INCLUDES_INTERRUPTS = 77,

	/* Names. */
	NOTE_JIT_LATE_MAP = 89,
	NOTE_JIT_ADDRESS_REUSED = 90,
	NOTE_GUEST_IMAGE_NOT_USED = 91,
	NOTE_GUEST_IMAGE_UNCHECKED = 92,
	NOTE_GUEST_LIST_DIFFERS = 93,
	NOTE_GUEST_KERNEL_LACKS = 94,
	NOTE_GUEST_ORC_UNREADABLE = 95,
	NOTE_GUEST_ORC_NOT_FOUND = 96,

	/* Imports and archives. */
	NOTE_PERF_DATA_UNFINISHED = 110,
	NOTE_PERF_DATA_DAMAGED = 111,
	NOTE_PERF_DATA_MALFORMED = 112,
	NOTE_PERF_DATA_NO_CLOCK = 113,
	NOTE_PERF_DATA_BRANCH_STACKS = 114,
	NOTE_PERF_DATA_COUNTS = 115,
	NOTE_ARCHIVE_FILTERED = 116,
	NOTE_ARCHIVE_FILTERED_NOTES = 117,
};

/* A string that the code does not use may be NULL. None is after note_unpack or the reader. */
struct note {
	uint32_t code;
	uint32_t domid; /* Xen's number for the guest that it is about, or 0 */
	uint64_t number;
	const char *name; /* of that guest, or of an event */
	const char *path;
	const char *detail; /* a cause from elsewhere, to show and never to match */
};

/* As in feed_note(feed, NOTE(NOTE_EVENT_USER_ONLY, .name = event->name)). */
#define NOTE(...) (&(const struct note){ .code = __VA_ARGS__ })

bool note_code_is_known(uint32_t code);

struct note_text {
	char text[2048];
};

/* One line, cut to fit. */
struct note_text note_format(const struct note *note);

/* A note as one run of bytes, for the ring or as a key. The unpacked strings point into it. */
void note_pack(const struct note *note, struct buffer *out);
struct note note_unpack(const void *packed);
