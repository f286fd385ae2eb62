/* Reads a guest CPU's current task and, if the guest runs on, whether it is still the same. */
#include "task_copy.h"

#include <stdatomic.h>
#include <string.h>

#include <xprof/arch/arch.h>

bool vcpu_view_read(const struct vcpu_view *view, uint64_t address, void *to, size_t size)
{
	return guest_read(view->pages, is_upper_half(address) ? &view->kernel : &view->own, address,
			  to, size);
}

void vcpu_view_find_cpu_area(struct vcpu_view *view, size_t vcpu)
{
	uint64_t distance;

	if (VIEW_FIELD(view, view->plan->cpu_areas + vcpu * sizeof(distance), distance))
		view->cpu_area = view->plan->cpu_area_origin + distance;
}

void vcpu_view_enter_space(struct vcpu_view *view, uint64_t field)
{
	uint64_t table, frame, hole;

	if (is_upper_half(field) && VIEW_FIELD(view, field, table) && is_upper_half(table) &&
	    guest_translate(view->pages, &view->kernel, table, &frame, &hole))
		host_arch->paging.set_root(&view->own, false,
					   frame << XEN_PAGE_BITS | table % XEN_PAGE_BYTES);
	else
		view->own.levels = 0;
}

static bool read_switches(const struct vcpu_view *view, uint64_t *switches)
{
	atomic_thread_fence(memory_order_acquire);

	const bool read = view->plan->switches && is_upper_half(view->cpu_area) &&
			  VIEW_FIELD(view, view->cpu_area + view->plan->switches, *switches);

	atomic_thread_fence(memory_order_acquire);
	return read;
}

void task_copy_read_at(struct task_copy *copy, const struct vcpu_view *view, uint64_t task)
{
	struct guest_snapshot *to = &copy->snapshot;
	const struct guest_plan *plan = view->plan;

	to->task = task;
	to->has_modules_stamp =
		plan->modules_stamp && VIEW_FIELD(view, plan->modules_stamp, to->modules_stamp);
	if (!plan->bpf_stamp || !VIEW_FIELD(view, plan->bpf_stamp, to->bpf_stamp))
		to->bpf_stamp = 0;
	to->has_task = is_upper_half(to->task) && VIEW_FIELD(view, to->task + plan->pid, to->pid) &&
		       VIEW_FIELD(view, to->task + plan->tid, to->tid) &&
		       VIEW_FIELD(view, to->task + plan->comm, to->comm) &&
		       VIEW_FIELD(view, to->task + plan->stack, copy->stack) &&
		       VIEW_FIELD(view, to->task + plan->saved_sp, to->saved_sp) &&
		       VIEW_FIELD(view, to->task + plan->mm, to->mm);
	if (!to->has_task || !plan->has_programs || !is_upper_half(to->mm) ||
	    !VIEW_FIELD(view, to->mm + plan->mm_id, to->mm_id) ||
	    (plan->mm_flushes && !VIEW_FIELD(view, to->mm + plan->mm_flushes, to->mm_flushes)))
		to->mm_id = 0;
}

static void read_task(struct task_copy *copy, const struct vcpu_view *view)
{
	uint64_t task;

	if (!view->plan->has_tasks || !is_upper_half(view->cpu_area) ||
	    !VIEW_FIELD(view, view->cpu_area + view->plan->current_task, task))
		task = 0;
	task_copy_read_at(copy, view, task);
}

void task_copy_read(struct task_copy *copy, const struct vcpu_view *view)
{
	*copy = (struct task_copy){ .cpu_area = view->cpu_area };
	copy->has_switches = read_switches(view, &copy->switches);
	read_task(copy, view);
}

/* An exec changes these without a switch. */
static bool is_same_task(const struct guest_snapshot *one, const struct guest_snapshot *other)
{
	return one->has_task && other->has_task && one->task == other->task &&
	       one->tid == other->tid && one->mm == other->mm && one->mm_id == other->mm_id &&
	       memcmp(one->comm, other->comm, sizeof(one->comm)) == 0;
}

/*
 * The root of the page tables came with the registers. It is that of one address space for as long
 * as that lives, so it tells the program where the task is in doubt.
 */
static void keep_program(struct guest_snapshot *to, const struct guest_snapshot *before,
			 const struct vcpu_view *view)
{
	const struct guest_plan *plan = view->plan;
	struct paging own = view->own;
	struct vcpu_view of_task = *view;
	uint64_t id, flushes = 0;
	uint32_t users;

	if (!before->mm_id || !plan->mm_root)
		return;
	paging_reveal_kernel(view->pages, &own);
	vcpu_view_enter_space(&of_task, before->mm + plan->mm_root);
	if (!of_task.own.levels || of_task.own.root != own.root ||
	    (plan->mm_flushes && !VIEW_FIELD(view, before->mm + plan->mm_flushes, flushes)) ||
	    !VIEW_FIELD(view, before->mm + plan->mm_users, users) || !users ||
	    !VIEW_FIELD(view, before->mm + plan->mm_id, id) || id != before->mm_id)
		return;
	to->task = before->task;
	to->mm = before->mm;
	to->mm_id = id;
	to->mm_flushes = flushes == before->mm_flushes ? flushes : 0;
}

/*
 * Linux counts a switch before it changes the current task. So if the count is the same before the
 * first read and after the second, at most one switch ended between them, and that would show.
 * A task's own counts would not do: they miss a switch that had begun, and the one back.
 */
void task_copy_confirm(struct task_copy *copy, const struct vcpu_view *view)
{
	struct guest_snapshot *before = &copy->snapshot;
	struct task_copy after = { 0 };

	read_task(&after, view);
	before->has_modules_stamp &= after.snapshot.has_modules_stamp &&
				     after.snapshot.modules_stamp == before->modules_stamp;
	if (after.snapshot.bpf_stamp != before->bpf_stamp)
		before->bpf_stamp = 0;
	/* No library is named by a count from before its process began. */
	if (after.snapshot.mm == before->mm && after.snapshot.mm_flushes != before->mm_flushes)
		before->mm_flushes = 0;
	if (copy->has_switches && view->cpu_area == copy->cpu_area &&
	    read_switches(view, &after.switches) && after.switches == copy->switches &&
	    is_same_task(before, &after.snapshot))
		return;

	struct guest_snapshot kept = { .modules_stamp = before->modules_stamp,
				       .bpf_stamp = before->bpf_stamp,
				       .has_modules_stamp = before->has_modules_stamp };

	keep_program(&kept, before, view);
	*copy = (struct task_copy){ .snapshot = kept };
}
