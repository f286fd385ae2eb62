/* Reads the XArray of a guest's first pid namespace, which has every thread. */
#include "pid_table.h"

#include <string.h>

#include <xprof/arch/arch.h>

#include "prefetch.h"

#define SLOT_BITS 6
#define MAX_SHIFT 18
#define NODE_TAG 2

/* The low two bits of an entry say what it points to. */
static bool is_tagged(uint64_t entry, uint64_t tag)
{
	return entry % 4 == tag && is_upper_half(entry);
}

/* 0 if no pid is in use there. Sets *next to the first pid beyond the leaf, or beyond that gap. */
static uint64_t find_leaf(const struct vcpu_view *view, uint32_t pid, uint32_t *next)
{
	const struct thread_plan *plan = &view->plan->threads;
	uint64_t entry;
	uint8_t shift;

	*next = LINUX_PID_LIMIT;
	if (!plan->pid_table || !VIEW_FIELD(view, plan->pid_table, entry) ||
	    !is_tagged(entry, NODE_TAG) ||
	    !VIEW_FIELD(view, entry - NODE_TAG + plan->node_shift, shift) || shift % SLOT_BITS ||
	    shift > MAX_SHIFT || pid >> shift >= PIDS_PER_LEAF)
		return 0;
	for (; shift; shift -= SLOT_BITS) {
		const uint64_t slot = (pid >> shift) % PIDS_PER_LEAF * sizeof(entry);

		*next = ((pid >> shift) + 1) << shift;
		if (!VIEW_FIELD(view, entry - NODE_TAG + plan->node_slots + slot, entry) ||
		    !is_tagged(entry, NODE_TAG))
			return 0;
	}
	return entry - NODE_TAG;
}

uint32_t pid_table_read(const struct vcpu_view *view, uint32_t pid, uint64_t tasks[PIDS_PER_LEAF])
{
	const struct thread_plan *plan = &view->plan->threads;
	struct prefetch prefetch = { 0 };
	uint64_t pids[PIDS_PER_LEAF];
	uint32_t next;
	const uint64_t leaf = find_leaf(view, pid, &next);

	memset(tasks, 0, PIDS_PER_LEAF * sizeof(*tasks));
	if (!leaf || !VIEW_FIELD(view, leaf + plan->node_slots, pids))
		return next;
	for (size_t i = 0; i < PIDS_PER_LEAF; i++)
		if (is_tagged(pids[i], 0))
			prefetch_add(&prefetch, view, pids[i] + plan->pid_task, sizeof(*tasks));
	prefetch_run(&prefetch, view);
	for (size_t i = 0; i < PIDS_PER_LEAF; i++) {
		uint64_t link;

		if (is_tagged(pids[i], 0) && VIEW_FIELD(view, pids[i] + plan->pid_task, link) &&
		    is_upper_half(link))
			tasks[i] = link - plan->pid_link;
	}
	return next;
}
