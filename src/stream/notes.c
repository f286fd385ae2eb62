/* The words for each note, on the recorder's stderr and in reports alike. */
#include <xprof/stream/notes.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define NUMBERS_BYTES offsetof(struct note, name)

/* Braces hold the name of a value. {s} makes a plural of what {number} counts. */
/* NOLINTBEGIN(bugprone-suspicious-missing-comma): each has its index */
static const char *const templates[] = {
	[NOTE_SENTENCE] = "{detail}",

	[NOTE_GUEST_NO_NAME_YET] =
		"domain {domid} is not profiled until xenstore gives its name; check xenstored",
	[NOTE_GUEST_NOT_PROFILED] = "domain {domid} ({name}) is not profiled: {detail}",
	[NOTE_GUEST_NOT_SAMPLED] = "domain {domid} ({name}) is not sampled: {detail}",
	[NOTE_GUEST_NOT_TRACED] = "domain {domid} ({name}) is not traced: {detail}",
	[NOTE_GUEST_ENDED] = "domain {domid} ({name}) ended during the recording",
	[NOTE_GUEST_NEVER_RAN] = "no domain {name} ran during the recording; see xl list",
	[NOTE_GUEST_NO_STACKS] = "domain {domid} gives no stacks: {detail}",
	[NOTE_GUEST_NO_TASKS] = "domain {domid} gives no tasks: {detail}",
	[NOTE_GUEST_NO_STACKS_OR_TASKS] = "domain {domid} gives no stacks or tasks: {detail}",
	[NOTE_GUEST_UNPAUSED_BY_GUARDIAN] =
		"xprof was held up with domain {domid} paused, so the guardian let it go on",
	[NOTE_GUEST_RATE_NOT_KEPT] =
		"dom0 was too slow for --guest-freq, and polled domain {domid} ({name}) at "
		"{number} "
		"Hz; lower the rate, profile fewer guests, or give dom0 more CPU time",
	[NOTE_GUEST_NO_OFF_CPU] = "domain {domid} gives no waits of its threads: {detail}",
	[NOTE_GUEST_THREADS_DORMANT] = "domain {domid} has {number} thread{s} that slept for the "
				       "whole recording, which off-cpu leaves out",
	[NOTE_GUEST_THREADS_LATE] =
		"reading all threads of domain {domid} took {number} ms or more, so off-cpu may "
		"lack those that seldom wake; record for longer, or fewer guests",

	[NOTE_TRACE_OVERFLOWED] = "Xen's trace buffers overflowed, so VM exits, hypercalls and the "
				  "times of vCPUs have gaps; the lost records are counted under "
				  "hypercalls; boot Xen with a larger tbuf_size",
	[NOTE_TRACE_SETTINGS_CHANGED] = "another program changed Xen's trace settings, so up to "
					"half a second of the trace is incomplete",
	[NOTE_TRACE_IN_USE] =
		"xentrace or another program is reading Xen's trace and was left alone, so there "
		"are no VM exits or hypercalls, and the times of vCPUs are sampled",
	[NOTE_TRACE_ABSENT] =
		"this Xen was built without trace buffers, so there are no counts of VM "
		"exits or hypercalls, and the times of vCPUs are sampled",
	[NOTE_TRACE_ON_ARM] =
		"Xen on Arm traces no VM exits or hypercalls, so the trace gives only "
		"the times and wake-ups of vCPUs",
	[NOTE_DOM0_WAITS_ON_ARM] = "Xen on Arm does not tell dom0 how long it waits for a CPU; for "
				   "that, add --xen-trace",
	[NOTE_XENOPROF_RESTARTED] =
		"xenoprof took no samples for {number} ms while its list of guests changed",
	[NOTE_XENOPROF_FULL] = "domain {domid} ({name}) is not sampled: xenoprof has no room for "
			       "it; use --xen-source=vcpu",
	[NOTE_XENOPROF_NO_SAMPLES] = "xenoprof ran but gave no samples, as when Xen itself has no "
				     "PMU; use --xen-source=vcpu",
	[NOTE_XENOPROF_EVENT_NO_SAMPLES] =
		"xenoprof gave no samples of {name}: there were under {number} on each CPU, or its "
		"counter cannot count it; lower the count, or give it first",
	[NOTE_XENOPROF_NO_STACKS] =
		"xenoprof gives no stacks; for those of guests, use --xen-source=vcpu",
	[NOTE_DOM0_OWN_TIMER] = "dom0's times are by its own timer, as Xen could not be asked for "
				"its counts; run as root, with xen-privcmd loaded",

	[NOTE_EVENT_MULTIPLEXED] =
		"{name} is taking turns on the counters, so its weights are estimates",
	[NOTE_EVENT_LOST_COUNTER] = "{name} lost its counter part of the way, and has no samples "
				    "from then on; leave out :D",
	[NOTE_EVENT_PARTLY_MEASURED] =
		"{name} was measured for {number}% of the threads' time, and its weights cover "
		"only that: for the rest they ran on other CPUs, or it had no counter",
	[NOTE_EVENT_NOT_MEASURED] =
		"{name} was not measured at all, as the counters were held by {detail}",
	[NOTE_EVENT_SCALED] = "{name} was measured for {number}% of the time, and its weights are "
			      "scaled up from that: it shared the counters with {detail}",
	[NOTE_EVENT_USER_ONLY] = "{name} was sampled in user space only; to see the kernel too, "
				 "run as root, or sysctl kernel.perf_event_paranoid=1",
	[NOTE_EVENT_NOT_PRECISE] = "this PMU has no precise sampling for {name}, so its samples "
				   "fall a little after their cause",
	[NOTE_EVENT_ONE_CORE_KIND] = "{name} is counted on only one kind of core, so work on the "
				     "others is not in its table",
	[NOTE_EVENT_MISSES_SHORT_TASKS] =
		"{name} misses tasks that run for less than its period; run as root",

	[NOTE_CPU_NOT_SAMPLED] = "a CPU that came online is not sampled: {detail}",
	[NOTE_CPUS_CHANGED] =
		"CPUs came or went; one that came was not sampled for its first moments",
	[NOTE_FOREIGN_PROC] =
		"programs that are running already get no names: /proc is that of another pid "
		"namespace; mount this one's, as unshare --mount-proc does",
	[NOTE_PERF_RING_DAMAGED] = "the kernel wrote records with impossible times or sizes, which "
				   "are counted as lost",
	[NOTE_THREADS_MISSED] = "{number} threads started while xprof was attaching and may be "
				"missing; -a sees all",
	[NOTE_PERF_RINGS_SMALL] = "the kernel's rings are smaller than usual, so samples are lost "
				  "sooner; raise ulimit -l",
	[NOTE_CUT_SHORT] = "the recording was cut short: {detail}",
	[NOTE_IDLE_INCLUDES_INTERRUPTS] =
		"without the kernel's names, interrupts on an idle CPU count as idle; record as "
		"root, with the sysctl kernel.kptr_restrict at 0 or 1",

	[NOTE_JIT_LATE_MAP] = "JIT code is named by {path}, which was written after the recording; "
			      "xprof archive keeps those names",
	[NOTE_JIT_ADDRESS_REUSED] = "a runtime told late that it had used an address again, so "
				    "just before this segment some JIT code may have an earlier "
				    "function's name; have it write each entry at once",
	[NOTE_GUEST_IMAGE_NOT_USED] = "the image for domain {domid} ({name}) is not used: {detail}",
	[NOTE_GUEST_IMAGE_UNCHECKED] = "{path} is used unchecked for domain {domid}, as {detail}",
	[NOTE_GUEST_LIST_DIFFERS] = "{path} differs from the table in domain {domid} in {number} "
				    "function{s}; the guest's own names are used",
	[NOTE_GUEST_KERNEL_LACKS] = "domain {domid} gives no {detail}",
	[NOTE_GUEST_ORC_UNREADABLE] = "domain {domid} gives no kernel stacks: its ORC table is in "
				      "a format that xprof does not know, or cannot be read",
	[NOTE_GUEST_ORC_NOT_FOUND] = "domain {domid} gives no kernel stacks: no symbol says where "
				     "its ORC table is; build it with CONFIG_KALLSYMS_ALL",

	[NOTE_PERF_DATA_UNFINISHED] =
		"perf was killed before it finished the file, which has no build ids",
	[NOTE_PERF_DATA_DAMAGED] =
		"the perf.data is damaged or cut short, and was read only up to there",
	[NOTE_PERF_DATA_MALFORMED] =
		"{number} records of the perf.data are malformed, and left out",
	[NOTE_PERF_DATA_NO_CLOCK] =
		"times of day are estimates, as the perf.data does not have them, and its own date "
		"may be that of a copy; run perf record with -k mono",
	[NOTE_PERF_DATA_BRANCH_STACKS] = "the branch stacks in perf's samples are left out",
	[NOTE_PERF_DATA_COUNTS] = "the counts in perf's samples name no event, and are left out",
	[NOTE_ARCHIVE_FILTERED] = "this archive has only the samples chosen by {detail}",
	[NOTE_ARCHIVE_FILTERED_NOTES] = "this archive has only the samples chosen by {detail}, and "
					"lacks the recorder's notes that named others",
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

bool note_code_is_known(uint32_t code)
{
	return code < ARRAY_LEN(templates) && templates[code];
}

struct note_text note_format(const struct note *note)
{
	char domid[16], number[24];
	const struct {
		const char *key, *text;
	} values[] = {
		{ "{domid}", domid },
		{ "{number}", number },
		{ "{s}", note->number == 1 ? "" : "s" },
		{ "{name}", note->name },
		{ "{path}", note->path },
		{ "{detail}", note->detail },
	};
	const char *rest = note_code_is_known(note->code) ? templates[note->code] : "";
	struct note_text out = { "" };

	snprintf(domid, sizeof(domid), "%" PRIu32, note->domid);
	snprintf(number, sizeof(number), "%" PRIu64, note->number);
	for (size_t used = 0; *rest; used = strlen(out.text)) {
		const int literal = (int)strcspn(rest, "{");
		const char *const key = rest + literal;
		const size_t key_length = *key ? strcspn(key, "}") + 1 : 0;
		const char *value = NULL;

		for (size_t i = 0; key_length && i < ARRAY_LEN(values); i++)
			if (strncmp(key, values[i].key, key_length) == 0)
				value = values[i].text;
		snprintf(out.text + used, sizeof(out.text) - used, "%.*s%s", literal, rest,
			 value ?: "");
		rest = key + key_length;
	}
	return out;
}

void note_pack(const struct note *note, struct buffer *out)
{
	const char *const strings[] = { note->name ?: "", note->path ?: "", note->detail ?: "" };

	buffer_append(out, note, NUMBERS_BYTES);
	for (size_t i = 0; i < ARRAY_LEN(strings); i++)
		buffer_append(out, strings[i], strlen(strings[i]) + 1);
}

struct note note_unpack(const void *packed)
{
	struct note note;

	memcpy(&note, packed, NUMBERS_BYTES);
	note.name = (const char *)packed + NUMBERS_BYTES;
	note.path = strchr(note.name, '\0') + 1;
	note.detail = strchr(note.path, '\0') + 1;
	return note;
}
