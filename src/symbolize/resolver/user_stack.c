/* A host's process as an address space for the stack walker. This is the resolver's hot path. */
#include "user_stack.h"

#include <xprof/stream/stack_ends.h>

#include "links.h"

struct process_space {
	const struct site_walk *sites;
	struct image *unmapped, *gap;
	uint32_t *ids; /* of its frames, with room for as many as are walked */
	size_t count, room;
	bool has_gap;
	bool needs_whole_rules;
};

static const struct site *add_caller(const struct site_walk *walk, uint64_t return_address,
				     struct frames *frames)
{
	const struct site *site = site_walk_find(walk, return_address - 1, true);

	if (site)
		frames_add_id(frames, site->frame);
	return site;
}

/* Code without frame pointers leads the walk astray; what lies beyond that is not shown. */
void user_stack_add_chain(struct resolver *resolver, const struct process *process,
			  const struct sample_message *sample, struct frames *frames)
{
	const struct frame_chain chain = frame_chain_of(sample);
	const uint64_t *addresses = chain.addresses;
	const size_t count = chain.count;
	const uint64_t link = sample->flags & SAMPLE_HAS_LINKS
				      ? link_missing_in_program(resolver, process, sample)
				      : 0;
	const struct site_walk walk = site_walk_begin(&resolver->sites, &resolver->tasks, process,
						      sample->header.time, false);

	/* Nothing shows here where Java's frames are skipped. Only JIT code's sites have no key. */
	const bool may_skip =
		count > 1 && process && process->jit && jit_code_drops_frame_pointers(process->jit);

	for (size_t i = 0; i < count; i++) {
		const struct site *site = site_walk_find(&walk, addresses[i] - (i > 0), i > 0);

		if (site) {
			frames_add_id(frames, site->frame);
			if (link && i == 0)
				site = add_caller(&walk, link, frames) ?: site;
			if (may_skip && !site->key && !frames->cut && i + 1 < count) {
				frames_add(frames, image_locate(&resolver->gap, 0), true);
				frames_cut(frames, CUT_JVM_FRAMES_SKIPPED);
			}
			continue;
		}
		if (i == 0)
			frames_add(frames, image_locate(&resolver->unmapped, addresses[0]), false);
		if (cut_is_inside(frames->cut))
			frames->cut = CUT_NONE;
		if (count > 1)
			frames_cut(frames, i ? CUT_FRAME_POINTER : CUT_NO_MAPPING);
		return;
	}
}

static inline void add_frame(struct process_space *space, size_t depth, uint32_t id)
{
	space->ids[depth] = id;
	space->count = depth + 1;
}

static inline struct frame_rule no_code_at(struct process_space *space, uint64_t address,
					   size_t depth)
{
	if (!depth)
		add_frame(space, depth,
			  image_record_frame(space->sites->tasks->writer,
					     image_locate(space->unmapped, address), false));
	return (struct frame_rule){ .method = METHOD_NO_CODE };
}

/* By what is remembered of each address. It gives up at a frame that needs its whole rule. */
static inline struct frame_rule visit_quickly(void *context, const struct unwinder *unwinder,
					      size_t depth)
{
	struct process_space *space = context;
	const uint64_t address = unwinder_address(unwinder);
	const struct site *site =
		unwinder->is_exact ? site_walk_find(space->sites, address, false)
				   : site_walk_find_caller(space->sites, address, unwinder->sp);

	if (!site)
		return no_code_at(space, address, depth);
	if (site->rule.kind == QUICK_UNFIT) {
		space->needs_whole_rules = true;
		return end_of_walk(CUT_NONE);
	}
	add_frame(space, depth, site->frame);
	return site_rule(site);
}

static inline struct frame_rule visit(void *context, const struct unwinder *unwinder, size_t depth)
{
	struct process_space *space = context;
	const uint64_t address = unwinder_address(unwinder);
	struct frame_rule rule;
	uint32_t id;

	if (!site_walk_study(space->sites, address, !unwinder->is_exact, &id, &rule))
		return no_code_at(space, address, depth);
	if (space->count + 2 > space->room)
		return end_of_walk(CUT_OWN_DEPTH);
	add_frame(space, space->count, id);
	if (rule.may_skip_callers && unwinder_would_skip_frames(unwinder)) {
		add_frame(space, space->count,
			  image_record_frame(space->sites->tasks->writer,
					     image_locate(space->gap, 0), true));
		space->has_gap = true;
	}
	return rule;
}

static bool locate(void *context, uint64_t address, struct location *location)
{
	const struct site_walk *walk = context;

	if (tasks_locate(walk->tasks, walk->process, address, walk->time, location) == NOT_LOCATED)
		return false;
	site_walk_rule(walk, address, location, &(bool){ false });
	return true;
}

/* Apart, so that the walk before it keeps its state in registers. */
__attribute__((noinline)) static enum cut_reason
go_on_by_chain(struct resolver *resolver, struct site_walk sites,
	       const struct sample_message *sample, const struct unwinder *unwinder,
	       enum cut_reason cut, struct frames *frames)
{
	struct frame_chain chain = frame_chain_of(sample);

	chain.why_short = CUT_KERNEL_DEPTH;
	chain.locate = locate;
	chain.space = &sites;
	chain.find_rule = image_frame_rule;
	chain.gap = &resolver->gap;
	return follow_chain(&chain, unwinder, cut, frames);
}

void user_stack_learn_end(const struct resolver *resolver, uint32_t tid,
			  const struct unwinder *unwinder)
{
	uint64_t address = unwinder->sp, word = 0;

	/* That is the last return address, or where calls push none, the top of the last frame. */
	while (!word && unwinder->sp - address < STACK_END_MARGIN &&
	       unwinder_read_word(unwinder, address - sizeof(word), &word))
		address -= sizeof(word);
	if (resolver->options.stack_ends && word)
		stack_ends_learn(resolver->options.stack_ends, tid, address, word);
}

/* And not by a frame pointer that happens to be 0. Asking once spares a store at every frame. */
static bool ends_by_table(const struct site_walk *sites, const struct unwinder *unwinder)
{
	const struct site *site =
		site_walk_find(sites, unwinder_address(unwinder), !unwinder->is_exact);

	return site && site->rule.kind == QUICK_OUTERMOST;
}

void user_stack_unwind(struct resolver *resolver, const struct process *process,
		       const struct sample_message *sample, struct frames *frames)
{
	const struct stack_copy *copy = sample_stack_copy(sample);
	const struct site_walk sites = site_walk_begin(&resolver->sites, &resolver->tasks, process,
						       sample->header.time, true);
	struct process_space space = { .sites = &sites,
				       .unmapped = &resolver->unmapped,
				       .ids = frames->ids + frames->count,
				       .needs_whole_rules = copy->word_size != 8 };
	const size_t room = STACK_DEPTH_MAX - frames->count;
	enum cut_reason cut = CUT_NONE;
	struct unwinder unwinder;

	if (!space.needs_whole_rules) {
		unwinder_init(&unwinder, copy, false);
		cut = walk_stack(&unwinder, visit_quickly, &space, room);
		if (resolver->options.stack_ends && !cut && !space.needs_whole_rules &&
		    ends_by_table(&sites, &unwinder))
			user_stack_learn_end(resolver, sample->tid, &unwinder);
	}
	if (space.needs_whole_rules) {
		space.count = 0;
		space.room = room;
		space.gap = &resolver->gap;
		unwinder_init(&unwinder, copy, false);
		cut = walk_stack(&unwinder, visit, &space, room);
	}
	frames->count += space.count;
	if (cut)
		cut = go_on_by_chain(resolver, sites, sample, &unwinder, cut, frames);
	if (space.has_gap && (!cut || cut_is_inside(cut)))
		cut = CUT_JVM_FRAMES_SKIPPED;
	frames_cut(frames, cut);
}
