/* Defines in a new part what is used of an old one, and nothing else. */
#pragma once

#include <xprof/report/report.h>
#include <xprof/stream/reader.h>
#include <xprof/stream/writer.h>

/* All zeroes is a new one. */
struct part_copier {
	struct writer *writer;
	const struct part *part;
	const struct filter *filter;

	/* As they were recorded, since a symbolizer changes the part's. */
	VEC(struct image_def) image_defs;
	VEC(struct symbol_def) symbol_defs;
	VEC(struct frame_def) frame_defs;
	VEC(struct evidence_def) evidence_defs;
	VEC(struct note) notes;

	u32_vec sources, domains, images, frames, stacks, contexts; /* new ids by old; 0: unused */
};

MUST_CHECK struct error *copier_begin_part(struct part_copier *copier, struct writer *writer,
					   const struct part *part, const struct filter *filter);

/* Each gives the new id. */
uint32_t copy_source(struct part_copier *copier, uint32_t id);
uint32_t copy_domain(struct part_copier *copier, uint32_t id);

void copy_sample(struct part_copier *copier, struct sample sample);

/* That of the images which were used, so call it last. */
void copy_evidence(struct part_copier *copier);

/*
 * Copies the notes that have no name of an unused guest, task or image in them, and counts the
 * others. Call it last too.
 */
MUST_CHECK struct error *copy_harmless_notes(const struct part_copier *copier, size_t *left_out);

void copier_deinit(struct part_copier *copier);
