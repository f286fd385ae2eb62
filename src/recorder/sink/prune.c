/* Deletes a folder's oldest segments, those that have been shipped first. */
#include "prune.h"

#include <fcntl.h>
#include <string.h>
#include <sys/statvfs.h>

#include <xprof/stream/segments.h>

#define SPARE_DISK_BYTES (UINT64_C(1) << 30) /* or a tenth of a small disk */

struct pruning {
	const struct recorder_options *options;
	int folder;
	struct hook *hook;
	u64_vec *numbers;
	uint64_t total, now;
};

static bool is_disk_nearly_full(int folder)
{
	struct statvfs disk;

	return fstatvfs(folder, &disk) == 0 &&
	       disk.f_bavail * disk.f_frsize <
		       MIN(disk.f_blocks / 10 * disk.f_frsize, SPARE_DISK_BYTES);
}

static void forget_number(u64_vec *numbers, uint64_t number)
{
	for (size_t i = 0; i < numbers->len && numbers->data[i] <= number; i++)
		if (numbers->data[i] == number)
			memmove(numbers->data + i, numbers->data + i + 1,
				(--numbers->len - i) * sizeof(number));
}

/* A segment that awaits the hook may be the only copy, so age alone does not cost it. */
static void consider(struct pruning *pruning, struct segment_file *segment, bool takes_pending)
{
	const struct recorder_options *options = pruning->options;
	const bool too_many = options->sink.keep_bytes && pruning->total > options->sink.keep_bytes;
	const bool too_old =
		options->sink.keep_ns && segment->end + options->sink.keep_ns < pruning->now;

	if ((!too_many && !too_old) ||
	    hook_is_pending(pruning->hook, segment->name) != takes_pending ||
	    (takes_pending && !too_many && !is_disk_nearly_full(pruning->folder)))
		return;
	if (segment_is_own(pruning->folder, segment) &&
	    !hook_is_running_on(pruning->hook, segment->name)) {
		if (unlinkat(pruning->folder, segment->name, 0) < 0)
			return;
		forget_number(pruning->numbers, segment->number);
		hook_forget(pruning->hook, segment->name);
		if (takes_pending)
			sink_tell(options,
				  "%s is deleted before --on-rotate has succeeded for it, as %s; "
				  "mend the command",
				  segment->name,
				  too_many ? "--keep-size has no room" : "the disk is nearly full");
	}
	pruning->total -= segment->size;
}

/* The newest finished segment always stays: it may be all that there is to read. */
void prune_segments(const struct recorder_options *options, int folder, struct hook *hook,
		    u64_vec *numbers)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };
	struct pruning pruning = { .options = options,
				   .folder = folder,
				   .hook = hook,
				   .numbers = numbers,
				   .total = options->sink.keep_bytes / SEGMENTS_IN_LIMIT,
				   .now = clock_ns(CLOCK_REALTIME) };

	if (!options->sink.keep_bytes && !options->sink.keep_ns)
		return;
	error_destroy(segments_list(folder, &segments));
	vec_each(segment, &segments)
		pruning.total += segment->size;
	for (int takes_pending = 0; takes_pending < 2; takes_pending++)
		for (size_t i = 0; segments.data && i + 1 < segments.len; i++)
			consider(&pruning, &segments.data[i], takes_pending);
}
