/* Listens to the loading of a profile, and keeps what OProfile's reports tell apart. */
#include "sheet.h"

#include <string.h>

#include <xprof/symbolize/demangle.h>

#include "namesakes.h"

#define UNKNOWN_BASE UINT64_MAX

/* In a file's own addresses where the recording has them. A kernel's are offsets. */
static uint64_t address_of(const struct image_def *image, uint64_t offset)
{
	if (image->placement == PLACED_IN_FILE && image->machine && image->base != UNKNOWN_BASE)
		return image->base + offset;
	return offset;
}

static bool wants_lines(const struct op_options *options)
{
	return options->lines || options->view == VIEW_SOURCE;
}

static struct error *find_place(struct side_hits *side, const struct part *part,
				const struct frame_def *frame, bool outermost, struct place *place)
{
	struct source_chain chain = { 0 };

	if (wants_lines(side->sheet->options))
		TRY(symbolizer_find_source(side->selection->request.symbolizer, part, frame,
					   &chain));
	if (!chain.count || chain.why_missing.code)
		return NULL;

	const struct source_place *found = &chain.places[outermost ? chain.count - 1 : 0];

	*place = (struct place){ found->file, found->line };
	return place->file ? sheet_keep(side->sheet, &place->file) : NULL;
}

static struct error *describe_symbol(struct side_hits *side, const struct part *part,
				     struct frame_def start, struct symbol *symbol)
{
	AUTO_BUFFER struct buffer name = { 0 };

	symbol->address = address_of(&part->images.data[start.image], start.offset);
	if (!symbol->mangled)
		return NULL;
	demangle(symbol->mangled, &name);
	symbol->demangled = buffer_string(&name);
	TRY_ALLOC(!name.failed);
	TRY(sheet_keep(side->sheet, &symbol->demangled));
	return find_place(side, part, &start, true, &symbol->place);
}

struct error *find_symbol(struct side_hits *side, const struct part *part,
			  const struct frame_def *frame, uint32_t *id)
{
	struct sheet *sheet = side->sheet;
	const struct image_def *image = &part->images.data[frame->image];
	const struct symbol_def *def = frame->symbol ? &part->symbols.data[frame->symbol] : NULL;
	const struct frame_def start = { frame->image, frame->symbol, def ? def->start : 0, false };
	struct symbol symbol = { .layer = image->layer, .mangled = def ? def->name : NULL };
	struct build_id_text build = build_id_format(&image->build_id);

	TRY(sheet_add_binary(sheet, *image->name ? image->name : UNKNOWN_NAME, image->path,
			     &symbol.image));
	if (symbol.mangled)
		TRY(sheet_keep(sheet, &symbol.mangled));

	/* Without a build id, only the addresses of one side can be compared. */
	if (!image->build_id.size)
		snprintf(build.text, sizeof(build.text), "side %td", side - sheet->sides);
	symbol.build = build.text;
	TRY(sheet_keep(sheet, &symbol.build));

	const uint64_t key[] = { symbol.image, symbol.layer, (uintptr_t)symbol.mangled,
				 (uintptr_t)symbol.build, start.offset };

	TRY_ALLOC(*id = intern_add(&sheet->symbol_keys, key, sizeof(key)));
	if (*id <= sheet->symbols.len)
		return NULL;
	symbol.namesake_address = def ? symbol_address(image, def) : NO_ADDRESS;
	TRY(describe_symbol(side, part, start, &symbol));
	TRY_ALLOC(vec_push(&sheet->symbols, symbol));
	return NULL;
}

static struct error *add_task(struct side_hits *side, const struct profile *profile, uint32_t id)
{
	const struct context *context = profile_context(profile, id);
	const uint32_t recording = (uint32_t)profile->recordings.len;

	TRY_ALLOC(vec_resize(&side->tasks, MAX(side->tasks.len, id)) &&
		  vec_resize(&side->runs, recording));

	struct task *task = BY_ID(side->tasks, id);
	struct run *run = BY_ID(side->runs, recording);

	if (task->run)
		return NULL;
	*task = (struct task){ .context = *context,
			       .run = recording,
			       .domain =
				       profile_domain(profile, context_domain(profile, context)) };
	if (run->cpu_model)
		return NULL;
	run->cpu_model = BY_ID(profile->recordings, recording)->machine.cpu_model;
	run->setup = op_setup_read(BY_ID(profile->recordings, recording)->machine.command);
	return *run->setup.images ? parse_list(run->setup.images, &run->images) : NULL;
}

static struct error *add_callers(struct side_hits *side, const struct part *part, uint32_t stack,
				 struct hit *hit)
{
	const struct run *run = BY_ID(side->runs, BY_ID(side->tasks, hit->task)->run);

	hit->first_caller = side->callers.len;
	while ((stack = part->stacks.data[stack].caller) && hit->callers < run->setup.depth) {
		uint32_t symbol;

		TRY(find_symbol(side, part, &part->frames.data[part->stacks.data[stack].frame],
				&symbol));
		TRY_ALLOC(vec_push(&side->callers, symbol));
		hit->callers++;
	}
	return NULL;
}

static struct error *observe(void *opaque, const struct profile *profile, const struct part *part,
			     const struct sample *sample, uint32_t context, uint32_t node)
{
	struct side_hits *side = opaque;
	const struct op_options *options = side->sheet->options;
	const struct frame_def *frame = &part->frames.data[part->stacks.data[sample->stack].frame];
	const uint64_t start = frame->symbol ? part->symbols.data[frame->symbol].start : 0;
	const bool by_address = options->details || options->view >= VIEW_SOURCE;
	const uint64_t key[] = { pair_key(context, node), by_address ? frame->offset : start };
	const uint32_t id = intern_add(&side->hit_keys, key, sizeof(key));

	TRY_ALLOC(id);
	if (id > side->hits.len) {
		struct hit hit = { .task = context,
				   .offset = key[1] - start,
				   .period = sample->weight };

		TRY(add_task(side, profile, context));
		TRY(find_symbol(side, part, frame, &hit.symbol));
		if (by_address)
			TRY(find_place(side, part, frame, false, &hit.place));
		if (options->view == VIEW_CALLS)
			TRY(add_callers(side, part, sample->stack, &hit));
		TRY_ALLOC(vec_push(&side->hits, hit));
	}
	if (BY_ID(side->hits, id)->period != sample->weight)
		BY_ID(side->hits, id)->period = 0;
	tally_add(&BY_ID(side->hits, id)->tally, (struct tally){ 1, sample->weight });
	return NULL;
}

struct error *gather_hits(struct side_hits *side)
{
	static const struct report_format flat = { .name = "opreport" };
	static const struct report_format stacks = { .name = "opreport", .needs_stacks = true };
	struct report_request *request = &side->selection->request;

	request->format = side->sheet->options->view == VIEW_CALLS ? &stacks : &flat;
	request->sort = (struct sort_order){ { SORT_PID, SORT_TID, SORT_CPU }, 3 };
	request->observe = observe;
	request->observer = side;

	struct error *error = profile_load(request, &side->profile);

	request->observe = NULL;
	request->observer = NULL;
	return error;
}
