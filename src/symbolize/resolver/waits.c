/* Tells from a sleeping task's kernel stack what it waits for. */
#include "waits.h"

enum wait_kind waits_add_kernel_frames(struct resolver *resolver,
				       const struct sample_message *sample, struct frames *frames)
{
	enum wait_kind kind = WAIT_NONE;

	/* Such a sample is from /proc, which shows no kernel addresses. */
	if (sample->wait && sample->mode == MODE_KERNEL)
		frames_add(frames, image_locate(&resolver->kernel.elsewhere, 0), false);
	if (sample->wait)
		return sample->wait;
	for (size_t i = 0; i < sample->inner_frames; i++) {
		const struct location location = host_kernel_locate(
			&resolver->kernel, sample->addresses[i] - (i > 0), sample->header.time);
		struct symbol_def symbol;
		const bool is_named =
			(!kind || !frames->count) && image_find_symbol(location, &symbol);

		if (is_named && !kind)
			kind = wait_in_function(symbol.name);
		if (frames->count || !is_named || !is_scheduler_function(symbol.name) ||
		    i + 1 == sample->inner_frames)
			frames_add(frames, location, i > 0);
	}
	return kind ?: WAIT_OTHER;
}

uint32_t waits_flags(const struct sample_message *sample, enum wait_kind kind)
{
	const bool is_kernel_thread =
		sample->mode == MODE_KERNEL && !sample->user_frames && !sample_stack_copy(sample);

	return wait_as_flags(kind) |
	       (is_kernel_thread && wait_is_for_work(kind) ? CONTEXT_IDLE : 0U);
}
