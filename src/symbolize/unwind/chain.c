/* Joins a chain of frame pointers to a walk by tables, and marks where the chain skips frames. */
#include "chain.h"

/* What the tables say of the code at an address. */
enum link {
	LINK_NO_CODE,
	LINK_UNDESCRIBED, /* it is taken to keep a frame pointer, as it is within the copy */
	LINK_KEPT,
	LINK_ROOT,
	LINK_PLANTED,	/* a root, or else any pointer to a function */
	LINK_SKIPPED,	/* it keeps none, so the chain's next address is not its caller's */
	LINK_NO_CALLER, /* the same, and it has no frame from which to make a call */
};

void frame_chain_init_gap(struct image *gap, uint32_t domain)
{
	image_init(gap, LAYER_USER, domain, "[cut]", REASON_NONE);
}

static enum link link_at(const struct frame_chain *chain, uint64_t address, bool is_return)
{
	struct location location;

	if (!chain->locate(chain->space, address, &location))
		return LINK_NO_CODE;

	const struct frame_rule rule = chain->find_rule(&location, &is_return);

	if (rule.method != METHOD_CFI)
		return rule.method == METHOD_NONE || rule.method == METHOD_LINK ||
				       rule.may_skip_callers
			       ? LINK_SKIPPED
			       : LINK_UNDESCRIBED;
	if (rule.cfi->is_outermost)
		return rule.why_cut ? LINK_ROOT : LINK_PLANTED;
	if (rule.cfi->keeps_frame_pointer)
		return LINK_KEPT;
	return rule.cfi->is_frameless ? LINK_NO_CALLER : LINK_SKIPPED;
}

static enum link link_of(const struct frame_chain *chain, size_t index)
{
	return index < chain->count ? link_at(chain, chain->addresses[index] - 1, true)
				    : LINK_NO_CODE;
}

/* From the record that has the chain's address of that index. */
static size_t join_from(const struct frame_chain *chain, const struct unwinder *stopped,
			uint64_t record, size_t index)
{
	const struct arch_frames layout = stopped->arch->frames;
	uint64_t address;

	for (; record != stopped->fp && index < chain->count; index++)
		if ((unwinder_read_word(stopped, record + layout.saved_ip, &address) &&
		     unwinder_strip(stopped, address) !=
			     unwinder_strip(stopped, chain->addresses[index])) ||
		    !unwinder_read_word(stopped, record + layout.saved_fp, &record))
			return 0;
	return index;
}

/*
 * The chain does not say where its records lay, so it is followed again through the copy. Gives
 * the index of the return address that the unwinder's frame pointer leads to, or 0.
 */
static size_t find_join(const struct frame_chain *chain, const struct unwinder *stopped)
{
	const uint64_t start = stopped->stack.address;
	size_t index = 0;

	if (!arch_has_link_register(stopped->arch) ||
	    stopped->first_fp + stopped->arch->frames.saved_ip != start)
		return join_from(chain, stopped, stopped->first_fp, 1);
	/* Go's first record begins just below the copy, so the second must be looked for. */
	if (stopped->fp == stopped->first_fp)
		return stopped->ip == chain->addresses[1] ? 2 : 1;
	for (uint64_t at = start; !index && at - start < stopped->stack.size && at <= stopped->fp;
	     at += stopped->word_size)
		index = join_from(chain, stopped, at, 2);
	return index;
}

/* Unless a table says that a register holds a frame pointer, it may lead to any word. */
static bool may_follow(const struct frame_chain *chain, size_t index, enum link from, enum link to)
{
	if (to == LINK_NO_CODE)
		return false;
	if (from == LINK_KEPT || to == LINK_KEPT || to == LINK_ROOT)
		return true;
	if (to == LINK_UNDESCRIBED)
		return link_of(chain, index + 1) != LINK_NO_CODE;
	return from == LINK_UNDESCRIBED && to == LINK_SKIPPED;
}

static void add_frame(const struct frame_chain *chain, uint64_t address, struct frames *frames)
{
	struct location location;
	bool is_return = true;

	if (!chain->locate(chain->space, address, &location))
		return;
	chain->find_rule(&location, &is_return);
	frames_add(frames, location, is_return);
}

enum cut_reason follow_chain(const struct frame_chain *chain, const struct unwinder *stopped,
			     enum cut_reason cut, struct frames *frames)
{
	size_t index = chain->count > 1 && cut != CUT_OWN_DEPTH ? find_join(chain, stopped) : 0;
	bool has_gap = false;

	if (!index)
		return cut;

	enum link last = link_at(chain, unwinder_address(stopped), !stopped->is_exact);

	if (last == LINK_PLANTED)
		last = LINK_NO_CODE;
	for (; last != LINK_ROOT && index < chain->count; index++) {
		const enum link next = link_of(chain, index);

		if (!may_follow(chain, index, last, next))
			return cut;
		if (last != LINK_KEPT && last != LINK_UNDESCRIBED) {
			frames_add(frames, image_locate(chain->gap, 0), true);
			has_gap = true;
		}
		add_frame(chain, chain->addresses[index] - 1, frames);
		last = next == LINK_PLANTED ? LINK_ROOT : next;
		cut = last == LINK_KEPT && index + 1 == chain->count ? chain->why_short
								     : CUT_FRAME_POINTER;
	}
	if (last != LINK_ROOT)
		return cut;
	return has_gap ? CUT_FRAMES_SKIPPED : CUT_NONE;
}
