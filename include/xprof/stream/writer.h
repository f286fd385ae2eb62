/*
 * Writes a recording with plain appends. Definitions get ids that hold until the part ends, which
 * happens only when asked for: whoever keeps an id keeps writer_part beside it.
 *
 * Errors stay: after the first, nothing more is written, ids may be 0, and writer_flush and
 * writer_finish return it.
 */
#pragma once

#include <xprof/arch/arch.h>
#include <xprof/base/error.h>
#include <xprof/stream/domain_events.h>
#include <xprof/stream/notes.h>
#include <xprof/stream/records.h>

struct writer;

/* Borrows fd. The machine's strings must outlive the writer. */
MUST_CHECK struct error *writer_create(int fd, const struct machine_def *machine,
				       struct writer **out);
void writer_destroy(struct writer *writer);
DEFINE_CLEANUP(writer)

/* Corrects the machine's start time, before the first flush. */
void writer_set_start(struct writer *writer, uint64_t time);

/* Never 0. */
uint32_t writer_part(const struct writer *writer);

/* That of the recorded machine. */
const struct arch *writer_arch(const struct writer *writer);

/* Each call defines a new one. */
uint32_t writer_define_source(struct writer *writer, const struct source_def *source);
uint32_t writer_define_domain(struct writer *writer, const struct domain_def *domain);
uint32_t writer_define_image(struct writer *writer, const struct image_def *image);
void writer_define_evidence(struct writer *writer, const struct evidence_def *evidence);

/* For the rest of the part, whatever has a domain gives it by alias. */
void writer_define_domain_as(struct writer *writer, uint32_t alias,
			     const struct domain_def *domain);

/* These return the earlier id if there is one. */
uint32_t writer_intern_context(struct writer *writer, const struct context_def *context);
uint32_t writer_intern_stack(struct writer *writer, uint32_t caller, uint32_t frame);

/* Does nothing if the part has that note already. */
void writer_add_note(struct writer *writer, const struct note *note);

/* 0 if the frame is new: then name it, once, with writer_define_frame. symbol may be NULL. */
uint32_t writer_find_frame(const struct writer *writer, uint32_t image, uint64_t offset,
			   bool is_return);
uint32_t writer_define_frame(struct writer *writer, uint32_t image, uint64_t offset, bool is_return,
			     const struct symbol_def *symbol);

/* For JIT code: takes back the name of the image's symbols that have this start. */
void writer_withdraw_symbol(struct writer *writer, uint32_t image, uint64_t start);

void writer_add_sample(struct writer *writer, const struct sample *sample);
/* Quicker than interning the stack first. Its frames are innermost first. */
void writer_add_sample_of(struct writer *writer, const struct sample *sample,
			  const uint32_t *frames, size_t count);
void writer_add_loss(struct writer *writer, const struct loss *loss);
void writer_add_vcpu_time(struct writer *writer, const struct vcpu_time *time);
void writer_add_domain_event(struct writer *writer, const struct domain_event *event);
/* Of the file that this one is made from. Its being unfinished goes in the ending instead. */
void writer_add_damage(struct writer *writer, const struct damage *damage);

/* Writes all that is pending. The writer also does so by itself when a chunk is full. */
MUST_CHECK struct error *writer_flush(struct writer *writer);

/* Ask between samples: the tables have reached their bound, and the next part should begin. */
bool writer_part_is_full(const struct writer *writer);
void writer_next_part(struct writer *writer, uint64_t time);

/*
 * Begins another recording, and so another part, in another file. What is pending is dropped, and
 * an error forgotten. The notes that there were at writer_pin_notes are in each.
 */
void writer_begin_file(struct writer *writer, int fd, uint64_t time);
void writer_pin_notes(struct writer *writer);

MUST_CHECK struct error *writer_finish(struct writer *writer, uint64_t time, enum ending ending);

struct chunk_position {
	uint32_t recording_id, part, sequence;
};

/* How the next chunk would be numbered, for an archive's files to go on from. */
struct chunk_position writer_position(const struct writer *writer);

uint64_t writer_bytes_written(const struct writer *writer);
