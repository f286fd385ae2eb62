/* What the collector copies of a paused vCPU by its guest's plan, besides the stack. */
#pragma once

#include <xprof/stream/message.h>

#define LINUX_PID_LIMIT (1U << 22)

struct guest_snapshot {
	uint64_t syscall_entry;
	uint64_t banner_hash; /* 0 if it was not read */
	uint32_t modules_stamp;
	uint32_t bpf_stamp; /* 0 if unknown */
	bool has_modules_stamp, has_task, wants_stack, is_pv;

	uint64_t task; /* its address */
	uint32_t pid, tid;
	char comm[COMM_BYTES]; /* it may lack a NUL */
	uint64_t saved_sp;     /* as of when it was last switched away from */
	uint64_t mm, mm_id, mm_flushes;
};

static inline const struct guest_snapshot *sample_snapshot(const struct sample_message *sample)
{
	const void *end = (const uint8_t *)sample + sample->header.size;

	return sample->flags & SAMPLE_HAS_SNAPSHOT ? (const struct guest_snapshot *)end - 1 : NULL;
}

/* Whether its stack copy is one to show. Without -g, the idle task's has only its innermost frames.
 */
static inline bool sample_has_guest_stack(const struct sample_message *sample)
{
	const struct guest_snapshot *snapshot = sample_snapshot(sample);

	return snapshot && snapshot->wants_stack && !(sample->flags & SAMPLE_STALE_STACK);
}
