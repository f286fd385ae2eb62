/* Walks the stacks whose every address has been met before, on as many threads as there are. */
#include "recall.h"

#include "user_stack.h"

/* Stacks that find no room are left to the resolver's own thread. */
#define IDS_OF_WORKER (32 * STACK_DEPTH_MAX)

struct recalled_space {
	const struct sites *sites;
	uint64_t key;
	uint32_t *ids;
	size_t count;
	bool is_outermost; /* by its table, and not by a frame pointer that happens to be 0 */
};

static inline struct frame_rule visit(void *context, const struct unwinder *unwinder, size_t depth)
{
	struct recalled_space *space = context;
	const uint64_t address = unwinder_address(unwinder);
	const struct site *site = site_set_recall(
		sites_set(space->sites, space->key, address, depth > 0), space->key, address);

	if (!site || site->rule.kind == QUICK_UNFIT)
		return end_of_walk(CUT_UNEXPLAINED);
	space->ids[depth] = site->frame;
	space->count = depth + 1;
	space->is_outermost = site->rule.kind == QUICK_OUTERMOST;
	return site_rule(site);
}

/* 0 if nothing may be recalled for the sample, as in site_walk_begin. */
static uint64_t key_of(const struct resolver *resolver, const struct process *process,
		       const struct sample_message *sample)
{
	return process && sample->header.time >= process->mapped_at &&
			       resolver->sites.part == writer_part(resolver->writer)
		       ? sites_key(process, true)
		       : 0;
}

/* There is room for the deepest stack in ids. */
static void walk(const struct resolver *resolver, struct recalled_stack *stack, u32_vec *ids)
{
	const struct sample_message *sample = (const struct sample_message *)stack->message;
	const struct stack_copy *copy = sample_stack_copy(sample);
	struct unwinder unwinder;

	if (sample->domain != HOST_DOMAIN || !copy || copy->word_size != sizeof(uint64_t))
		return;

	struct recalled_space space = {
		.sites = &resolver->sites,
		.key = key_of(resolver, tasks_find(&resolver->tasks, sample->pid), sample),
		.ids = ids->data + ids->len,
	};

	unwinder_init(&unwinder, copy, false);
	if (walk_stack(&unwinder, visit, &space, STACK_DEPTH_MAX) != CUT_NONE)
		return;
	*stack = (struct recalled_stack){ stack->message, space.key, space.ids, space.count };
	ids->len += space.count;
	if (space.is_outermost)
		user_stack_learn_end(resolver, sample->tid, &unwinder);
}

static void walk_some(void *context, size_t worker, size_t first, size_t end)
{
	struct resolver *resolver = context;
	u32_vec *ids = &resolver->recall.by_worker[worker].ids;

	for (size_t i = first; i < end && ids->len + STACK_DEPTH_MAX <= ids->cap; i++)
		walk(resolver, &resolver->recall.stacks.data[i], ids);
}

struct error *resolver_look_ahead(struct resolver *resolver, const struct message *const *messages,
				  size_t count)
{
	struct recall *recall = &resolver->recall;

	recall->stacks.len = recall->next = 0;
	recall->part = writer_part(resolver->writer);
	for (size_t i = 0; i < workers_count(resolver->options.workers); i++) {
		recall->by_worker[i].ids.len = 0;
		TRY_ALLOC(vec_reserve(&recall->by_worker[i].ids, IDS_OF_WORKER));
	}
	for (size_t i = 0; i < count; i++)
		if (messages[i]->type == MESSAGE_SAMPLE)
			TRY_ALLOC(vec_push(&recall->stacks,
					   (struct recalled_stack){ .message = messages[i] }));
	workers_run(resolver->options.workers, walk_some, resolver, recall->stacks.len);
	return NULL;
}

/* The messages in between may have changed the process's mappings, or ended the part. */
bool recall_frames(struct resolver *resolver, const struct process *process,
		   const struct sample_message *sample, struct frames *frames)
{
	struct recall *recall = &resolver->recall;

	while (recall->next < recall->stacks.len &&
	       recall->stacks.data[recall->next].message != &sample->header)
		recall->next++;
	if (recall->next == recall->stacks.len)
		return false;

	const struct recalled_stack *stack = &recall->stacks.data[recall->next++];

	if (!stack->key || stack->key != key_of(resolver, process, sample) ||
	    recall->part != writer_part(resolver->writer) ||
	    frames->count + stack->count > STACK_DEPTH_MAX)
		return false;
	memcpy(frames->ids + frames->count, stack->ids, stack->count * sizeof(*stack->ids));
	frames->count += stack->count;
	return true;
}

void recall_deinit(struct recall *recall)
{
	vec_deinit(&recall->stacks);
	for (size_t i = 0; i < ARRAY_LEN(recall->by_worker); i++)
		vec_deinit(&recall->by_worker[i].ids);
}
