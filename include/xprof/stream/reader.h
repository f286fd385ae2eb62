/*
 * Reads a recording part by part, salvaging what it can:
 *
 *	while (reader_next_part gives a part)
 *		while (reader_next_batch gives a batch)
 *			...
 *	reader_damage
 *
 * Every id that a batch holds, or that is reached from one, is defined and in range. Other table
 * entries may be holes (all zeroes, with NULL strings), as entry 0 always is.
 */
#pragma once

#include <xprof/arch/arch.h>
#include <xprof/base/error.h>
#include <xprof/base/vec.h>
#include <xprof/stream/domain_events.h>
#include <xprof/stream/notes.h>
#include <xprof/stream/records.h>

/* Tables are indexed by id. The caller may change them: the next part starts afresh. */
struct part {
	uint32_t recording_id; /* random; the same in all parts of a recording */
	struct machine_def machine;
	const struct arch *arch; /* the machine's; it may be arch_unknown */
	VEC(struct source_def) sources;
	VEC(struct domain_def) domains;
	VEC(struct image_def) images;	   /* a hole has no name */
	VEC(struct symbol_def) symbols;	   /* a hole has image 0 */
	VEC(struct frame_def) frames;	   /* a hole has image 0 */
	VEC(struct stack_def) stacks;	   /* a hole has frame 0 */
	VEC(struct context_def) contexts;  /* a hole has source 0 */
	VEC(struct evidence_def) evidence; /* a hole has image 0 */
	VEC(struct note) notes;		   /* a hole has code 0 */
	uint64_t end_time;		   /* 0 if the part has no end */
	const char *file; /* that it was read from, which may be an archive; or NULL */
};

struct batch {
	VEC(struct sample) samples;
	VEC(struct loss) losses;
	VEC(struct vcpu_time) vcpu_times;
	VEC(struct domain_event) domain_events;
};

/* Whether a regular file is a recording, however damaged, or is perf's: one not to overwrite. */
MUST_CHECK struct error *looks_like_recording(const char *path, bool *out);

/* The same, going only by its first bytes. */
bool starts_as_recording(const void *bytes, size_t size);

struct reader;

/* Fails if the file is not a recording. Errors here and below name the file. */
MUST_CHECK struct error *reader_open(const char *path, struct reader **out);

/* Reads copy in place of that file. An archive's files can be had only if copy stays open. */
MUST_CHECK struct error *reader_open_copy(const char *name, int copy, bool stays_open,
					  struct reader **out);
void reader_destroy(struct reader *reader);
DEFINE_CLEANUP(reader)

/* NULL at the end. What they give is valid until the same call is made again. */
MUST_CHECK struct error *reader_next_part(struct reader *reader, struct part **out);
MUST_CHECK struct error *reader_next_batch(struct reader *reader, const struct batch **out);

/* Complete once every batch of every part has been read. */
const struct damage *reader_damage(const struct reader *reader);
