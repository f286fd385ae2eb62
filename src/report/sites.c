/* Looks up addresses and lines only for samples that count, as debug files are dear to read. */
#include "sites.h"

#include "namesakes.h"

static struct error *find_line(const struct translator *translator, const struct frame_def *frame,
			       bool is_outermost, struct source_line *line)
{
	const struct report_request *request = translator->profile->request;
	struct source_chain chain = { 0 };

	if (request->with_lines)
		TRY(symbolizer_find_source(request->symbolizer, translator->part, frame, &chain));
	if (!chain.count || chain.why_missing.code)
		return NULL;

	const struct source_place *found = &chain.places[is_outermost ? chain.count - 1 : 0];

	*line = (struct source_line){ found->file, found->line };
	return line->file ? profile_keep(translator->profile, &line->file) : NULL;
}

static struct error *add_site(const struct translator *translator, const struct frame_def *frame,
			      uint32_t function)
{
	const struct profile *profile = translator->profile;
	const struct part *part = translator->part;
	struct function_site *site = BY_ID(profile->sites, function);

	if (site->is_known)
		return NULL;
	site->is_known = true;
	if (profile_function(profile, function)->linkage) {
		site->start = part->symbols.data[frame->symbol].start;
		TRY(find_line(
			translator,
			&(struct frame_def){ frame->image, frame->symbol, site->start, false },
			true, &site->first_line));
	}
	site->address = file_address(&part->images.data[frame->image], site->start);
	return profile->request->with_addresses ? find_line(translator, frame, false, &site->line)
						: NULL;
}

struct error *sites_add_sample(const struct translator *translator, const struct sample *sample,
			       uint32_t id)
{
	struct profile *profile = translator->profile;
	const struct part *part = translator->part;
	const struct entry *entry = BY_ID(profile->entries, id);

	if (entry->tally.samples > 1) {
		if (*BY_ID(profile->periods, id) != sample->weight)
			*BY_ID(profile->periods, id) = 0;
		return NULL;
	}
	TRY_ALLOC(vec_resize(&profile->periods, profile->entries.len) &&
		  vec_resize(&profile->sites, profile->functions.keys.len));
	*BY_ID(profile->periods, id) = sample->weight;

	const uint32_t depth = entry_recording(profile, entry)->machine.oprofile.depth;

	for (uint32_t node = entry->node, stack = sample->stack, i = 0; node && i <= depth; i++) {
		TRY(add_site(translator, &part->frames.data[part->stacks.data[stack].frame],
			     BY_ID(profile->nodes, node)->function));
		node = BY_ID(profile->nodes, node)->caller;
		stack = part->stacks.data[stack].caller;
	}
	return NULL;
}
