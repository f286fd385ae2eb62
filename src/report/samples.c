/* Sums samples into entries. This is a report's hot path. */
#include "samples.h"

#include <xprof/stream/waits.h>

#include "backends.h"
#include "sites.h"
#include "stalls.h"
#include "timeline.h"

/* Pools lie far apart, so each is fetched this many samples before it is needed. */
#define LOOKAHEAD ((size_t)16)
/* With fewer, pools by frame save little, and stacks are often cut short. */
#define STACKS_A_FRAME 2

struct error *sample_adder_find_entry(struct sample_adder *adder, uint32_t context, uint32_t node,
				      uint32_t *id)
{
	struct profile *profile = adder->translator->profile;

	*id = (uint32_t)map_get(&adder->entries, pair_key(context, node));
	if (*id)
		return NULL;
	*id = (uint32_t)profile->entries.len + 1;
	TRY_ALLOC(*id < INT32_MAX &&
		  vec_push(&profile->entries, (struct entry){ .context = context, .node = node }) &&
		  map_put(&adder->entries, pair_key(context, node), *id));
	return NULL;
}

/* *entry is 0 if they are idle or rejected. The stack's id is needed only for a cut or a wait. */
static struct error *enter(struct sample_adder *adder, struct pool pool, struct translated stack,
			   uint32_t stack_id, uint32_t *entry)
{
	struct translator *translator = adder->translator;
	struct profile *profile = translator->profile;
	const struct context_def *def = &translator->part->contexts.data[pool.context];
	const struct translated *context = &translator->contexts.data[pool.context];
	struct stream *stream = BY_ID(profile->streams, translator->sources.data[def->source].id);
	struct table *table = BY_ID(profile->tables, stream->table);
	struct tally tally = { pool.samples, pool.weight };

	*entry = 0;
	if (!context->id)
		TRY(translate_context(translator, pool.context));

	uint32_t rejected = context->rejected | stack.rejected;

	if (def->flags & CONTEXT_IDLE) {
		if (!rejected)
			tally_add(&table->idle, tally);
		return NULL;
	}
	tally_add(&table->whole, tally);
	if (def->serves.domid)
		charge_guest(profile, profile_context(profile, context->id), rejected,
			     tally.weight);
	profile->filters_matched |= ~rejected;
	if (rejected == FILTER_BIT(FILTER_CPU) && def->cpu == NO_NUMBER)
		tally_add(&table->without_cpu, tally);
	if (rejected)
		return NULL;

	uint64_t each = pool.weight / MAX(pool.samples, 1);
	uint32_t context_id = context->id;

	stream->is_uneven |= pool.is_uneven || (stream->tally.samples && stream->each != each);
	stream->each = each;
	tally_add(&stream->tally, tally);
	if (def->flags & CONTEXT_OWN)
		tally_add(&table->own, tally);
	if (wait_in_flags(def->flags))
		TRY(stalls_add(translator, context_id, stack_id, tally));
	if (def->flags & CONTEXT_CUT)
		TRY(translate_cut(translator, stack_id, &context_id));
	TRY(sample_adder_find_entry(adder, context_id, stack.id, entry));
	tally_add(&BY_ID(profile->entries, *entry)->tally, tally);
	return NULL;
}

static struct error *add_alone(struct sample_adder *adder, const struct sample *sample)
{
	struct profile *profile = adder->translator->profile;
	const struct report_request *request = profile->request;
	struct pool pool = { sample->weight, 1, sample->context & INT32_MAX, false };
	struct translated stack;
	uint32_t id;

	TRY(translate_stack(adder->translator, sample->stack, &stack));
	stack.rejected |= window_test(profile->window, sample->time);
	TRY(enter(adder, pool, stack, sample->stack, &id));
	if (!id)
		return NULL;
	if (request->format->by_application)
		TRY(sites_add_sample(adder->translator, sample, id));
	if (request->observe)
		TRY(request->observe(request->observer, profile, adder->translator->part, sample,
				     BY_ID(profile->entries, id)->context,
				     BY_ID(profile->entries, id)->node));
	return timeline_add_sample(profile, id, sample);
}

static struct error *empty_pool(struct sample_adder *adder, uint32_t id)
{
	struct pool pool = adder->pools.data[id];
	struct translated stack;
	uint32_t entry;

	adder->pools.data[id] = (struct pool){ 0 };
	TRY((adder->pools_frames ? translate_root : translate_stack)(adder->translator, id,
								     &stack));
	return enter(adder, pool, stack, id, &entry);
}

/* Contexts that differ only in what the request ignores, as CPUs mostly do, share pools. */
static struct error *find_pool_context(struct sample_adder *adder, uint32_t id)
{
	struct translator *translator = adder->translator;

	TRY(translate_context(translator, id));

	struct translated context = translator->contexts.data[id];
	const struct context_def *def = &translator->part->contexts.data[id];
	const uint32_t key[] = { context.id, context.rejected, def->flags, def->cpu == NO_NUMBER };
	uint32_t kind = intern_add(&adder->kinds, key, sizeof(key));

	TRY_ALLOC(kind &&
		  (kind <= adder->kind_contexts.len || vec_push(&adder->kind_contexts, id)));
	adder->pool_contexts.data[id] = *BY_ID(adder->kind_contexts, kind);
	return NULL;
}

static struct error *add_to_pool(struct sample_adder *adder, uint32_t id,
				 const struct sample *sample)
{
	const uint32_t *context = &adder->pool_contexts.data[sample->context];
	struct pool *pool = &adder->pools.data[id];

	if (!*context)
		TRY(find_pool_context(adder, sample->context));
	/*
	 * Without a branch for each, as a sample is about as likely as not to be its pool's
	 * first.
	 */
	if ((pool->samples != 0) & ((pool->context != *context) | (pool->samples == UINT32_MAX)))
		TRY(empty_pool(adder, id));
	*pool = (struct pool){ pool->weight + sample->weight, pool->samples + 1,
			       *context & INT32_MAX,
			       pool->is_uneven | (pool->weight != pool->samples * sample->weight) };
	return NULL;
}

/* stacks is NULL if the pools are by stack. */
static inline uint32_t pool_of(const struct stack_def *stacks, const struct sample *sample)
{
	return stacks ? stacks[sample->stack].frame : sample->stack;
}

struct error *sample_adder_add(struct sample_adder *adder, const struct batch *batch)
{
	const struct span window = adder->translator->profile->window;
	const struct part *part = adder->translator->part;
	const uint32_t unpooled =
		adder->pools_frames ? CONTEXT_CUT | CONTEXT_WAIT_MASK << CONTEXT_WAIT_SHIFT : 0;
	const struct sample *samples = batch->samples.data;
	const struct stack_def *stacks = adder->pools_frames ? part->stacks.data : NULL;
	const struct context_def *contexts = part->contexts.data;
	const struct pool *pools = adder->pools.len ? adder->pools.data : NULL;
	size_t count = batch->samples.len;

	for (size_t i = 0; i < count; i++) {
		const struct sample *sample = &samples[i];

		/* A pool's weight cannot overflow, as neither factor exceeds 32 bits. */
		if (!pools || sample->weight > UINT32_MAX || window_test(window, sample->time) ||
		    (contexts[sample->context].flags & unpooled)) {
			TRY(add_alone(adder, sample));
			continue;
		}
		if (i + 2 * LOOKAHEAD < count) {
			if (stacks)
				__builtin_prefetch(&stacks[sample[2 * LOOKAHEAD].stack]);
			__builtin_prefetch(&pools[pool_of(stacks, sample + LOOKAHEAD)]);
		}
		TRY(add_to_pool(adder, pool_of(stacks, sample), sample));
	}
	return NULL;
}

struct error *sample_adder_begin_part(struct sample_adder *adder)
{
	const struct report_request *request = adder->translator->profile->request;
	const struct part *part = adder->translator->part;

	if (request->observe || request->format->by_application || request->interval ||
	    request->format->times != TIMES_NONE)
		return NULL;
	adder->pools.len = adder->pool_contexts.len = adder->kind_contexts.len = 0;
	intern_deinit(&adder->kinds);
	adder->pools_frames = !adder->translator->profile->keeps_stacks &&
			      part->frames.len < part->stacks.len / STACKS_A_FRAME;
	TRY_ALLOC(vec_resize(&adder->pools,
			     adder->pools_frames ? part->frames.len : part->stacks.len) &&
		  vec_resize(&adder->pool_contexts, part->contexts.len));
	return NULL;
}

struct error *sample_adder_end_part(struct sample_adder *adder)
{
	for (uint32_t id = 0; id < adder->pools.len; id++)
		if (adder->pools.data[id].samples)
			TRY(empty_pool(adder, id));
	return NULL;
}

void sample_adder_deinit(struct sample_adder *adder)
{
	map_deinit(&adder->entries);
	vec_deinit(&adder->pools);
	vec_deinit(&adder->pool_contexts);
	intern_deinit(&adder->kinds);
	vec_deinit(&adder->kind_contexts);
}
