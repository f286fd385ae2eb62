/* Interns a part's sources, domains, images, frames and stacks in the profile. */
#include "translate.h"

#include <fnmatch.h>
#include <xprof/base/forks.h>
#include <xprof/stream/waits.h>
#include <xprof/symbolize/demangle.h>

#include "backends.h"
#include "namesakes.h"

#define RESET(vec, count) ((vec)->len = 0, vec_resize(vec, count))

static const struct filter *filter_of(const struct translator *translator)
{
	return &translator->profile->request->filter;
}

static struct error *find_table(struct translator *translator, const struct source_def *source,
				bool passes_filter, uint32_t *id)
{
	struct profile *profile = translator->profile;
	const char *key[] = { source->event, source->unit };

	*id = intern_add(&translator->table_keys, key, sizeof(key));
	TRY_ALLOC(*id && vec_resize(&profile->tables, translator->table_keys.keys.len));

	struct table *table = BY_ID(profile->tables, *id);

	table->event = source->event;
	table->unit = source->unit;
	table->has_stacks |= source->flags & SOURCE_HAS_STACKS;
	table->is_off_cpu |= source->flags & SOURCE_OFF_CPU;
	table->passes_filter |= passes_filter;
	vec_each(name, &table->sources)
		if (*name == source->name)
			return NULL;
	TRY_ALLOC(vec_push(&table->sources, source->name));
	return NULL;
}

/*
 * perf samples each kind of core apart, as cpu_core/cycles/u and cpu_atom/cycles/u, and an export
 * holds one table. An event that is given by its code may mean another thing on each.
 */
static bool name_on_all_cores(const char *event, struct buffer *name)
{
	if (fnmatch("@(cpu_@(core|atom|lowpower)|armv[89]_+([!/])|apple_+([!/])_pmu)/+([!=/])/*",
		    event, FNM_EXTMATCH) != 0 ||
	    fnmatch("*/r+([0-9a-f])/*", event, FNM_EXTMATCH) == 0)
		return false;

	const char *start = strchr(event, '/') + 1, *end = strchr(start, '/');

	buffer_printf(name, "%.*s%s%s", (int)(end - start), start, end[1] ? ":" : "", end + 1);
	return !name->failed;
}

static struct error *translate_source(struct translator *translator, struct source_def source,
				      struct translated *out)
{
	struct profile *profile = translator->profile;
	const struct report_format *format = profile->request->format;
	AUTO_BUFFER struct buffer merged = { 0 };
	uint32_t table;

	out->rejected = filter_test_source(filter_of(translator), &source);
	if (format->needs_stacks && !format->holds_warnings &&
	    name_on_all_cores(source.event, &merged)) {
		source.event = buffer_string(&merged);
		out->rejected &= filter_test_source(filter_of(translator), &source);
	}
	TRY(profile_keep(profile, &source.name));
	TRY(profile_keep(profile, &source.event));
	TRY(profile_keep(profile, &source.unit));
	TRY(find_table(translator, &source, !out->rejected, &table));

	const uint64_t setup_key[] = { table, (uintptr_t)source.name, source.period, source.flags,
				       source.stack_bytes };
	const uint32_t setup = intern_add(&translator->setups, setup_key, sizeof(setup_key));
	const uint64_t key[] = { profile->recordings.len, setup };
	struct stream stream = { .table = table,
				 .recording = (uint32_t)profile->recordings.len,
				 .source = source.name,
				 .flags = source.flags,
				 .stack_bytes = source.stack_bytes,
				 .counts_time = unit_is_time(source.unit),
				 .period = source.period };

	out->id = intern_add(&translator->stream_keys, key, sizeof(key));
	TRY_ALLOC(setup && out->id);
	if (setup > translator->first_streams.len)
		TRY_ALLOC(vec_push(&translator->first_streams, out->id));
	stream.first_alike = *BY_ID(translator->first_streams, setup);
	if (out->id > profile->streams.len)
		TRY_ALLOC(vec_push(&profile->streams, stream));
	return NULL;
}

static struct error *translate_domain(struct translator *translator, const struct domain_def *def,
				      struct translated *out)
{
	struct profile *profile = translator->profile;
	struct domain domain = { def->name, def->uuid, def->domid, def->kind != DOMAIN_HOST };
	struct account account = { .host = translator->part->machine.host, .kind = def->kind };

	TRY(profile_keep(profile, &domain.name));
	TRY(profile_keep(profile, &domain.uuid));
	TRY(profile_keep(profile, &account.host));
	account.domain = intern_add(&profile->domains, &domain, sizeof(domain));
	TRY_ALLOC(account.domain);
	profile->has_guests |= domain.is_guest;

	const uint64_t key[] = { (uintptr_t)account.host, account.domain };

	out->rejected = filter_test_domain(filter_of(translator), def);
	account.passes_filter = !out->rejected;
	out->id = intern_add(&translator->account_keys, key, sizeof(key));
	TRY_ALLOC(out->id);
	if (out->id > profile->accounts.len)
		TRY_ALLOC(vec_push(&profile->accounts, account));
	return index_guest(translator, &domain, out->id);
}

static struct error *translate_image(struct translator *translator, const struct image_def *def,
				     uint32_t *id)
{
	struct profile *profile = translator->profile;
	struct build_id_text build_id = build_id_format(&def->build_id);
	struct profile_image image = {
		.name = *def->name ? def->name : UNKNOWN_NAME,
		.path = def->path,
		.build_id = build_id.text,
		.layer = def->layer,
		.recording = (uint32_t)profile->recordings.len,
		.domain =
			BY_ID(profile->accounts, translator->domains.data[def->domain].id)->domain,
		.word_size = def->word_size,
		.placement = def->placement,
		.flags = def->flags,
	};

	TRY(profile_keep(profile, &image.name));
	TRY(profile_keep(profile, &image.path));
	TRY(profile_keep(profile, &image.build_id));
	TRY(profile_keep_reason(profile, &def->why_unnamed, &image.why_unnamed));
	*id = intern_add(&profile->images, &image, sizeof(image));
	TRY_ALLOC(*id);
	return NULL;
}

static bool wants_source(const struct profile *profile)
{
	return profile->request->symbolizer &&
	       (profile->request->inlines || profile_sorts_by(profile, SORT_SRCLINE));
}

static bool wants_offsets(const struct profile *profile)
{
	return profile->request->with_addresses || profile->request->format->needs_addresses ||
	       profile->request->format->times == TIMES_OF_SAMPLES;
}

struct error *translator_begin_part(struct translator *translator, const struct part *part)
{
	translator->part = part;
	map_deinit(&translator->guest_accounts);
	translator->outermost.len = translator->run_functions.len = translator->steps_outwards = 0;
	if (wants_source(translator->profile) || wants_offsets(translator->profile))
		TRY_ALLOC(RESET(&translator->frames, part->frames.len));
	TRY_ALLOC(RESET(&translator->sources, part->sources.len) &&
		  RESET(&translator->domains, part->domains.len) &&
		  RESET(&translator->images, part->images.len) &&
		  RESET(&translator->symbols, part->symbols.len) &&
		  RESET(&translator->unnamed, part->images.len) &&
		  RESET(&translator->contexts, part->contexts.len));
	if (translator->profile->keeps_stacks)
		TRY_ALLOC(RESET(&translator->stacks, part->stacks.len));

	/* These show in a report even if no sample of theirs does. */
	for (size_t id = 1; id < part->sources.len; id++)
		if (part->sources.data[id].name)
			TRY(translate_source(translator, part->sources.data[id],
					     &translator->sources.data[id]));
	for (size_t id = 1; id < part->domains.len; id++)
		if (part->domains.data[id].name)
			TRY(translate_domain(translator, &part->domains.data[id],
					     &translator->domains.data[id]));
	for (size_t id = 1; id < part->images.len; id++)
		if (part->images.data[id].name)
			TRY(translate_image(translator, &part->images.data[id],
					    &translator->images.data[id]));
	return NULL;
}

void translator_deinit(struct translator *translator)
{
	vec_deinit(&translator->sources);
	vec_deinit(&translator->domains);
	vec_deinit(&translator->images);
	vec_deinit(&translator->symbols);
	vec_deinit(&translator->unnamed);
	vec_deinit(&translator->contexts);
	vec_deinit(&translator->stacks);
	vec_deinit(&translator->outermost);
	vec_deinit(&translator->frames);
	vec_deinit(&translator->run_functions);
	intern_deinit(&translator->table_keys);
	intern_deinit(&translator->stream_keys);
	intern_deinit(&translator->account_keys);
	intern_deinit(&translator->setups);
	vec_deinit(&translator->first_streams);
	map_deinit(&translator->forks);
	map_deinit(&translator->guest_accounts);
	vec_deinit(&translator->path);
	buffer_deinit(&translator->name);
}

struct error *translate_context(struct translator *translator, uint32_t id)
{
	struct profile *profile = translator->profile;
	const struct context_def *def = &translator->part->contexts.data[id];
	struct translated source = translator->sources.data[def->source];
	struct translated domain = translator->domains.data[def->domain];
	struct translated *out = &translator->contexts.data[id];
	struct context context = {
		.comm = *def->comm ? def->comm : NULL,
		.table = BY_ID(profile->streams, source.id)->table,
		.account = domain.id,
		.pid = profile_sorts_by(profile, SORT_PID) ? def->pid : NO_NUMBER,
		.tid = profile_sorts_by(profile, SORT_TID) ? def->tid : NO_NUMBER,
		.cpu = profile_sorts_by(profile, SORT_CPU) ? def->cpu : NO_NUMBER,
		.vcpu = profile_sorts_by(profile, SORT_VCPU) ? def->vcpu : NO_NUMBER,
		.stream = source.id,
		.cut = def->cut,
		.wait = (uint16_t)wait_in_flags(def->flags),
		.is_own = (def->flags & CONTEXT_OWN) != 0,
	};
	const bool is_physical = def->flags & CONTEXT_PHYSICAL_CPU;

	context.has_physical_cpu = is_physical && context.cpu != NO_NUMBER;
	profile->has_physical_cpus |= is_physical;
	TRY(translate_service(translator, def, &context.service));
	if (context.comm)
		TRY(profile_keep(profile, &context.comm));
	out->rejected =
		source.rejected | domain.rejected | filter_test_context(filter_of(translator), def);
	out->id = intern_add(&profile->contexts, &context, sizeof(context));
	TRY_ALLOC(out->id);
	return NULL;
}

static struct error *list_outermost(struct translator *translator)
{
	const struct part *part = translator->part;
	u32_vec *outermost = &translator->outermost;

	TRY_ALLOC(vec_resize(outermost, part->stacks.len));
	for (size_t id = 1; id < part->stacks.len; id++) {
		struct stack_def node = part->stacks.data[id];

		if (node.caller && node.caller < id)
			outermost->data[id] = outermost->data[node.caller];
		else if (node.frame < part->frames.len)
			outermost->data[id] = part->frames.data[node.frame].image;
	}
	return NULL;
}

static uint32_t outermost_image(struct translator *translator, uint32_t stack)
{
	const struct part *part = translator->part;

	if (translator->outermost.len)
		return translator->outermost.data[stack];
	for (; part->stacks.data[stack].caller; translator->steps_outwards++)
		stack = part->stacks.data[stack].caller;
	return part->frames.data[part->stacks.data[stack].frame].image;
}

struct error *translate_cut(struct translator *translator, uint32_t stack, uint32_t *context)
{
	struct context cut = *profile_context(translator->profile, *context);

	/* A step costs about as much as listing eight nodes. */
	if (!translator->outermost.len &&
	    translator->steps_outwards > translator->part->stacks.len / 8)
		TRY(list_outermost(translator));
	cut.cut_in = translator->images.data[outermost_image(translator, stack)];
	*context = intern_add(&translator->profile->contexts, &cut, sizeof(cut));
	TRY_ALLOC(*context);
	return NULL;
}

/* Completes the function with its image and its name, which is "" if unknown. */
static struct error *add_function(struct translator *translator, uint32_t image_id,
				  struct function_name name, struct function function,
				  struct translated *out)
{
	struct profile *profile = translator->profile;
	const struct image_def *image = &translator->part->images.data[image_id];

	function.image = translator->images.data[image_id];
	function.layer = image->layer;
	if (*name.linkage) {
		translator->name.len = 0;
		demangle(name.linkage, &translator->name);
		TRY(profile_keep_buffer(profile, &translator->name, &name.name));
		function.symbol = function.linkage = name.name;
		function.address = name.address;
		function.declared_at = name.declared_at;
		if (function.declared_at)
			TRY(profile_keep(profile, &function.declared_at));
		function.aliases = name.aliases;
		if (function.aliases)
			TRY(profile_keep(profile, &function.aliases));
		if (strcmp(name.linkage, name.name) != 0) {
			function.linkage = name.linkage;
			TRY(profile_keep(profile, &function.linkage));
		}
	}
	out->rejected =
		filter_test_function(filter_of(translator), image, function.linkage ? &name : NULL);
	out->id = intern_add(&profile->functions, &function, sizeof(function));
	TRY_ALLOC(out->id);
	return NULL;
}

static struct function_name name_of_inline(struct source_place place)
{
	return (struct function_name){ .linkage = place.function ?: "",
				       .address = NO_ADDRESS,
				       .declared_at = place.declared_at };
}

static struct function_name symbol_of(const struct translator *translator,
				      const struct frame_def *frame)
{
	const struct part *part = translator->part;
	const struct symbol_def *symbol = &part->symbols.data[frame->symbol];

	if (!frame->symbol)
		return (struct function_name){ .linkage = "", .address = NO_ADDRESS };
	return (struct function_name){ .linkage = symbol->name,
				       .aliases = symbol->aliases,
				       .address = symbol_address(&part->images.data[frame->image],
								 symbol) };
}

static bool has_only_bounds(const struct translator *translator, const struct frame_def *frame)
{
	return frame->symbol && translator->part->symbols.data[frame->symbol].is_unnamed;
}

/* Without --inline, the physical function takes the address's own line. */
static struct error *translate_source_frame(struct translator *translator,
					    const struct frame_def *frame, struct function_run *run)
{
	struct profile *profile = translator->profile;
	struct source_chain chain = { 0 };
	const struct reason *no_line = NULL;

	if (wants_source(profile))
		TRY(symbolizer_find_source(profile->request->symbolizer, translator->part, frame,
					   &chain));
	if (chain.why_missing.code)
		TRY(profile_keep_reason(profile, &chain.why_missing, &no_line));
	else if (chain.why_no_inlines.code && profile->request->inlines)
		TRY(profile_keep_reason(profile, &chain.why_no_inlines, &no_line));
	run->first = translator->run_functions.len;
	run->count = profile->request->inlines ? MAX(chain.count, 1) : 1;
	TRY_ALLOC(vec_resize(&translator->run_functions, run->first + run->count));
	for (size_t i = 0; i < run->count; i++) {
		struct source_place place = { 0 };
		struct function function = { .no_line = no_line,
					     .is_inlined = i > 0,
					     .is_unnamed =
						     !i && has_only_bounds(translator, frame) };

		if (wants_offsets(profile))
			function.offset = frame->offset;
		if (chain.count)
			place = chain.places[run->count - 1 - i];
		if (place.file && profile_sorts_by(profile, SORT_SRCLINE)) {
			function.file = place.file;
			function.line = place.line;
			TRY(profile_keep(profile, &function.file));
		}
		TRY(add_function(translator, frame->image,
				 i ? name_of_inline(place) : symbol_of(translator, frame), function,
				 &translator->run_functions.data[run->first + i]));
	}
	return NULL;
}

/* Gives the frame's functions, the physical one first. */
static struct error *translate_frame(struct translator *translator, uint32_t id,
				     const struct translated **functions, size_t *count)
{
	const struct frame_def *frame = &translator->part->frames.data[id];

	if (translator->frames.len) {
		struct function_run *run = &translator->frames.data[id];

		if (!run->count)
			TRY(translate_source_frame(translator, frame, run));
		*functions = &translator->run_functions.data[run->first];
		*count = run->count;
		return NULL;
	}

	struct translated *known = frame->symbol ? &translator->symbols.data[frame->symbol]
						 : &translator->unnamed.data[frame->image];

	if (!known->id) {
		struct function function = { .is_unnamed = has_only_bounds(translator, frame) };

		/* Code that is compiled again keeps its name, but has another site. */
		if (frame->symbol && translator->profile->request->format->by_application)
			function.offset = translator->part->symbols.data[frame->symbol].start;
		TRY(add_function(translator, frame->image, symbol_of(translator, frame), function,
				 known));
	}
	*functions = known;
	*count = 1;
	return NULL;
}

struct error *translate_function(struct translator *translator, uint32_t frame, uint32_t *id)
{
	const struct translated *functions;
	size_t count;

	TRY(translate_frame(translator, frame, &functions, &count));
	*id = functions[count - 1].id;
	return NULL;
}

/* Moves *node to its callee of that function. */
static struct error *descend(struct translator *translator, uint32_t function, uint32_t *node)
{
	struct profile *profile = translator->profile;
	struct node callee = { *node, function };
	const void *next = *node < profile->nodes.len ? BY_ID(profile->nodes, *node + 1) : NULL;

	*node = forks_find(&translator->forks, next, callee.caller, function);
	if (*node)
		return NULL;
	TRY_ALLOC(profile->nodes.len < INT32_MAX && vec_push(&profile->nodes, callee) &&
		  forks_add(&translator->forks, (uint32_t)profile->nodes.len, callee.caller,
			    function));
	*node = (uint32_t)profile->nodes.len;
	return NULL;
}

/* node is that of the frame's caller, or 0. */
static struct error *translate_node(struct translator *translator, uint32_t frame, uint32_t node,
				    struct translated *out)
{
	const struct translated *functions;
	size_t count;

	TRY(translate_frame(translator, frame, &functions, &count));
	for (size_t i = translator->profile->keeps_stacks ? 0 : count - 1; i < count; i++)
		TRY(descend(translator, functions[i].id, &node));
	*out = (struct translated){ node, functions[count - 1].rejected };
	return NULL;
}

struct error *translate_unsampled(struct translator *translator, uint32_t stream, uint32_t account,
				  uint32_t *context, uint32_t *node)
{
	struct profile *profile = translator->profile;
	const struct context unsampled = { .table = BY_ID(profile->streams, stream)->table,
					   .account = account,
					   .pid = NO_NUMBER,
					   .tid = NO_NUMBER,
					   .cpu = NO_NUMBER,
					   .vcpu = NO_NUMBER,
					   .stream = stream,
					   .is_unsampled = true };
	struct profile_image image = { .name = UNSAMPLED_NAME,
				       .path = "",
				       .build_id = "none",
				       .layer = NO_LAYER,
				       .recording = (uint32_t)profile->recordings.len,
				       .domain = BY_ID(profile->accounts, account)->domain };

	TRY(profile_keep(profile, &image.name));
	TRY(profile_keep(profile, &image.path));
	TRY(profile_keep(profile, &image.build_id));
	TRY(profile_keep_reason(profile, &(struct reason){ 0 }, &image.why_unnamed));

	const struct function function = { .symbol = image.name,
					   .image = intern_add(&profile->images, &image,
							       sizeof(image)),
					   .layer = NO_LAYER };
	const uint32_t function_id = intern_add(&profile->functions, &function, sizeof(function));

	*context = intern_add(&profile->contexts, &unsampled, sizeof(unsampled));
	TRY_ALLOC(function.image && function_id && *context);
	*node = 0;
	return descend(translator, function_id, node);
}

struct error *translate_root(struct translator *translator, uint32_t frame, struct translated *out)
{
	return translate_node(translator, frame, 0, out);
}

struct error *translate_stack(struct translator *translator, uint32_t id, struct translated *out)
{
	struct translated *stacks = translator->stacks.data;
	u32_vec *path = &translator->path;

	if (!translator->profile->keeps_stacks)
		return translate_root(translator, translator->part->stacks.data[id].frame, out);

	for (path->len = 0; id && !stacks[id].id; id = translator->part->stacks.data[id].caller)
		TRY_ALLOC(vec_push(path, id));
	while (path->len) {
		uint32_t caller = stacks[id].id;

		id = path->data[--path->len];
		TRY(translate_node(translator, translator->part->stacks.data[id].frame, caller,
				   &stacks[id]));
	}
	*out = stacks[id];
	return NULL;
}
