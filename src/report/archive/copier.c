/* Copies definitions to a new part when a sample first uses them. */
#include "copier.h"

#include "backends.h"
#include "redaction.h"

#define COPY_TABLE(to, from)            \
	(vec_resize(to, (from)->len) && \
	 (!(from)->len || memcpy((to)->data, (from)->data, (from)->len * sizeof(*(to)->data))))

static bool clear_ids(u32_vec *ids, size_t count)
{
	ids->len = 0;
	return vec_resize(ids, count);
}

struct error *copier_begin_part(struct part_copier *copier, struct writer *writer,
				const struct part *part, const struct filter *filter)
{
	copier->writer = writer;
	copier->part = part;
	copier->filter = filter;
	TRY_ALLOC(COPY_TABLE(&copier->image_defs, &part->images));
	TRY_ALLOC(COPY_TABLE(&copier->symbol_defs, &part->symbols));
	TRY_ALLOC(COPY_TABLE(&copier->frame_defs, &part->frames));
	TRY_ALLOC(COPY_TABLE(&copier->evidence_defs, &part->evidence));
	TRY_ALLOC(COPY_TABLE(&copier->notes, &part->notes));
	TRY_ALLOC(clear_ids(&copier->sources, part->sources.len) &&
		  clear_ids(&copier->domains, part->domains.len) &&
		  clear_ids(&copier->images, part->images.len) &&
		  clear_ids(&copier->frames, part->frames.len) &&
		  clear_ids(&copier->stacks, part->stacks.len) &&
		  clear_ids(&copier->contexts, part->contexts.len));
	return NULL;
}

uint32_t copy_source(struct part_copier *copier, uint32_t id)
{
	uint32_t *copy = &copier->sources.data[id];

	return *copy = *copy
			       ?: writer_define_source(copier->writer,
						       &copier->part->sources.data[id]);
}

uint32_t copy_domain(struct part_copier *copier, uint32_t id)
{
	uint32_t *copy = &copier->domains.data[id];

	return *copy = *copy
			       ?: writer_define_domain(copier->writer,
						       &copier->part->domains.data[id]);
}

static uint32_t copy_image(struct part_copier *copier, uint32_t id)
{
	if (copier->images.data[id])
		return copier->images.data[id];

	struct image_def image = copier->image_defs.data[id];

	image.domain = copy_domain(copier, image.domain);
	return copier->images.data[id] = writer_define_image(copier->writer, &image);
}

static uint32_t copy_frame(struct part_copier *copier, uint32_t id)
{
	const struct frame_def *frame = &copier->frame_defs.data[id];

	if (!copier->frames.data[id])
		copier->frames.data[id] = writer_define_frame(
			copier->writer, copy_image(copier, frame->image), frame->offset,
			frame->is_return,
			frame->symbol ? &copier->symbol_defs.data[frame->symbol] : NULL);
	return copier->frames.data[id];
}

static uint32_t copy_stack(struct part_copier *copier, uint32_t id)
{
	const struct stack_def *stacks = copier->part->stacks.data;
	uint32_t *copies = copier->stacks.data;
	uint32_t missing[STACK_DEPTH_MAX];
	size_t count = 0;

	for (uint32_t at = id; at && !copies[at] && count < STACK_DEPTH_MAX; at = stacks[at].caller)
		missing[count++] = at;
	while (count--) {
		const struct stack_def node = stacks[missing[count]];

		copies[missing[count]] = writer_intern_stack(copier->writer, copies[node.caller],
							     copy_frame(copier, node.frame));
	}
	return copies[id];
}

static uint32_t copy_context(struct part_copier *copier, uint32_t id)
{
	if (copier->contexts.data[id])
		return copier->contexts.data[id];

	struct context_def context = copier->part->contexts.data[id];

	context.source = copy_source(copier, context.source);
	context.domain = copy_domain(copier, context.domain);
	if (context.serves.domid)
		served_withhold_name(&context.serves, copier->filter);
	return copier->contexts.data[id] = writer_intern_context(copier->writer, &context);
}

void copy_sample(struct part_copier *copier, struct sample sample)
{
	sample.context = copy_context(copier, sample.context);
	sample.stack = copy_stack(copier, sample.stack);
	writer_add_sample(copier->writer, &sample);
}

void copy_evidence(struct part_copier *copier)
{
	vec_each(evidence, &copier->evidence_defs) {
		evidence->image = evidence->image ? copier->images.data[evidence->image] : 0;
		if (evidence->image)
			writer_define_evidence(copier->writer, evidence);
	}
}

struct error *copy_harmless_notes(const struct part_copier *copier, size_t *left_out)
{
	CLEANUP(redactor_deinit) struct redactor redactor = { 0 };
	const struct part *part = copier->part;

	TRY(redactor_add_command(&redactor, part->machine.command));
	for (size_t id = 1; id < part->domains.len; id++)
		TRY(redactor_add_domain(&redactor, &part->domains.data[id],
					copier->domains.data[id]));
	for (size_t id = 1; id < part->contexts.len; id++)
		TRY(redactor_add_name(&redactor, part->contexts.data[id].comm,
				      copier->contexts.data[id]));
	for (size_t id = 1; id < copier->image_defs.len; id++) {
		const struct image_def *image = &copier->image_defs.data[id];

		if (image->name && *image->name != '[' && image->layer >= LAYER_MODULE)
			TRY(redactor_add_name(&redactor, image->name, copier->images.data[id]));
	}
	*left_out = 0;
	vec_each(note, &copier->notes) {
		if (note->code && redactor_rejects(&redactor, note))
			++*left_out;
		else if (note->code)
			writer_add_note(copier->writer, note);
	}
	return NULL;
}

void copier_deinit(struct part_copier *copier)
{
	vec_deinit(&copier->image_defs);
	vec_deinit(&copier->symbol_defs);
	vec_deinit(&copier->frame_defs);
	vec_deinit(&copier->evidence_defs);
	vec_deinit(&copier->notes);
	vec_deinit(&copier->sources);
	vec_deinit(&copier->domains);
	vec_deinit(&copier->images);
	vec_deinit(&copier->frames);
	vec_deinit(&copier->stacks);
	vec_deinit(&copier->contexts);
}
