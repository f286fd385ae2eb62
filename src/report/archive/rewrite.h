/* Writes recordings anew with only the chosen samples, and only the names that those use. */
#pragma once

#include <xprof/report/archive.h>
#include <xprof/stream/writer.h>

/* *end is where the last recording's numbering stopped. */
MUST_CHECK struct error *rewrite_inputs(const struct report_request *request,
					struct sample_test test, int fd,
					struct chunk_position *end);

static inline bool sample_test_passes(struct sample_test test, const struct part *part,
				      const struct sample *sample)
{
	const struct context_def *context = &part->contexts.data[sample->context];
	const struct frame_def *frame = &part->frames.data[part->stacks.data[sample->stack].frame];

	return !test.passes || test.passes(test.opaque, &part->domains.data[context->domain],
					   context, &part->images.data[frame->image]);
}
