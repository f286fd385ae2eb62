/* The records of perf_events as messages, whether they come from the kernel or from a perf.data. */
#pragma once

#include <linux/perf_event.h>

#include <xprof/base/cursor.h>
#include <xprof/stream/message.h>

#define FORMAT_LOST (1U << 4) /* PERF_FORMAT_LOST, which older headers lack */

struct perf_pending_copy {
	void *to;
	const void *from;
	size_t size;
};

/* The cursors are into the record. */
struct perf_sample {
	uint64_t ip, time, id, period;
	uint32_t pid, tid, cpu; /* NO_NUMBER if the record lacks them */
	uint16_t misc;
	struct cursor counts; /* all of PERF_SAMPLE_READ */
	struct cursor chain;
	uint64_t register_abi, register_mask;
	struct cursor registers, stack;
	uint64_t interrupted_mask; /* of the registers where the sample was taken; or 0 */
	struct cursor interrupted;
	bool has_full_stack;	 /* the kernel copied as much as it could be asked for */
	const struct arch *arch; /* the host's; set it if the record is from another machine */
	bool lends_stack;  /* set it if the record outlasts its message, in the same process */
	bool in_namespace; /* set it if the recorder had a pid namespace of its own */
	struct perf_pending_copy
		*defers_stack; /* set it to be told what to copy, and do that later */
};

/* The body fails if it is too short for what the attribute promises. */
void perf_parse_sample(const struct perf_event_attr *attr, uint16_t misc, struct cursor *body,
		       struct perf_sample *sample);

/* The program's stack pointer, from which the stack was copied; 0 if it is not there. */
uint64_t perf_sample_stack_pointer(const struct perf_sample *sample);

/* The most that its message can take. */
size_t perf_sample_room(const struct perf_sample *sample);

/* Returns the message's size, and only ever writes to it. A chain of max_chain frames was cut. */
size_t perf_sample_to_message(const struct perf_sample *sample, uint32_t source, uint32_t max_chain,
			      struct sample_message *out);

/*
 * Some kernels leave in a record's header what they set for an earlier listener: a larger size, and
 * so stale bytes after the time, or the flag for a build id. This undoes both, given the attribute
 * of the event that asked for the record. Call it before anything else reads either.
 */
void perf_repair_record(const struct perf_event_attr *attr, struct perf_event_header *header,
			struct cursor *body);

/* The message for a sideband record, and the text that follows it, if any. */
struct perf_sideband {
	union {
		struct message header;
		struct task_message task;
		uint8_t mapping[offsetof(struct mapping_message, path)];
		uint8_t kernel_symbol[offsetof(struct kernel_symbol_message, name)];
	};
	size_t size;
	const char *text;
};

/* False if it is malformed, or not about a task, an executable mapping or a kernel symbol. */
bool perf_parse_sideband(const struct perf_event_header *record, uint64_t time, struct cursor body,
			 struct perf_sideband *sideband);
