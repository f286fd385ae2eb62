/* Remembers the stack that each thread of a guest sleeps in, so that it is walked only once. */
#include "sleeps.h"

#include "guest.h"

/* Threads that have ended stay until there are this many. */
#define MAX_REMEMBERED (1U << 18)

void guest_sleeps_deinit(struct guest_sleeps *sleeps)
{
	map_deinit(&sleeps->last);
	sleeps->last = (struct map){ 0 };
}

/* The collector then copies every stack anew. */
static void forget(struct guest_symbols *guest)
{
	guest_sleeps_deinit(&guest->sleeps);
	if (!guest->linux_kernel)
		return;
	guest->linux_kernel->layout.plan.threads.generation++;
	linux_kernel_post_plan(guest->linux_kernel);
}

/* 0 if its kernel cannot be walked. */
static uint64_t resolve_stack(struct guest_symbols *guest, struct writer *writer,
			      const struct sample_message *sample)
{
	const struct guest_snapshot *snapshot = sample_snapshot(sample);
	struct context_def context = { .source = sample->source,
				       .domain = sample->domain,
				       .pid = snapshot->pid,
				       .tid = snapshot->tid,
				       .cpu = NO_NUMBER,
				       .vcpu = NO_NUMBER,
				       .comm = guest->comm };
	struct frames frames;
	uint32_t stack = 0;

	if (!guest->linux_kernel)
		return 0;
	frames_init(&frames, writer, CUT_NONE);

	const enum wait_kind wait =
		linux_resolve_sleep(guest->linux_kernel, &guest->fallback, sample, &frames);

	set_text(guest->comm, sizeof(guest->comm), snapshot->comm);
	context.cut = frames.cut;
	context.flags =
		wait_as_flags(wait) | (!snapshot->mm && wait_is_for_work(wait) ? CONTEXT_IDLE : 0U);
	for (size_t i = frames.count; i-- > 0;)
		stack = writer_intern_stack(writer, stack, frames.ids[i]);
	return stack ? pair_key(writer_intern_context(writer, &context), stack) : 0;
}

void guest_sleeps_add(struct guest_symbols *guest, struct writer *writer,
		      const struct sample_message *sample, uint64_t time)
{
	struct guest_sleeps *sleeps = &guest->sleeps;

	if (sleeps->last.len &&
	    (sleeps->part != writer_part(writer) || sleeps->last.len >= MAX_REMEMBERED))
		forget(guest);
	sleeps->part = writer_part(writer);

	uint64_t ids = map_get(&sleeps->last, sample->tid);

	if (sample_snapshot(sample)) {
		ids = resolve_stack(guest, writer, sample);
		if (!ids || !map_put(&sleeps->last, sample->tid, ids))
			map_remove(&sleeps->last, sample->tid);
	}
	if (ids)
		writer_add_sample(writer, &(struct sample){ .time = time,
							    .weight = sample->weight,
							    .context = (uint32_t)(ids >> 32),
							    .stack = (uint32_t)ids });
	else
		writer_add_loss(writer, &(struct loss){ .time = time,
							.source = sample->source,
							.domain = sample->domain,
							.kind = LOSS_UNSAMPLED,
							.ns = sample->weight,
							.reason = UNSAMPLED_WAITS });
}
