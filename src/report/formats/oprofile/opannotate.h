/* What opannotate's source and assembly share. */
#pragma once

#include "heading.h"

/* To its symbol, whatever the application. */
MUST_CHECK struct error *post_function(const struct posting *posting, uint32_t *row);

/* Is told of a sampled frame, and of its symbol's row, while the frame's part is open. */
typedef struct error *frame_visitor(void *opaque, const struct part *part,
				    const struct frame_def *frame, uint32_t row);

/*
 * Code can be read only while its recording is open, and what is worth reading is known only
 * afterwards, so this reads the inputs again. It visits each named address once.
 */
MUST_CHECK struct error *visit_frames(struct crosstab *crosstab, frame_visitor *visit,
				      void *opaque);

/* The sums of some rows, or blanks for none. */
void put_sums(const struct crosstab *crosstab, const uint32_t *rows, size_t count, FILE *to);

/* What stands before each line. */
void put_margin(const struct crosstab *crosstab, const uint32_t *rows, size_t count, FILE *to);

/* A comment with a symbol's sums. */
void put_total(const struct crosstab *crosstab, uint32_t row, FILE *to);

void put_source_text(const uint8_t *text, size_t length, FILE *to);

/* The comment that says how an annotation was made. It has ANNOTATION_MARK. */
void put_preamble(const struct crosstab *crosstab, FILE *to);
