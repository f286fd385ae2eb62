/* The link register has a missing caller if it leads to other code than the sampled function. */
#include "links.h"

#include "unwind/chain.h"

/* Without its signature; 0 if the chain has it already. The highest address shows their size. */
static uint64_t unchained(const struct resolver *resolver, const uint64_t *chain, size_t count,
			  uint64_t link)
{
	const struct arch_frames *layout = &writer_arch(resolver->writer)->frames;

	if (!link || !count || !layout->signature_bits)
		return 0;

	struct unwinder unwinder = { .sp = chain[0] };

	for (size_t i = 1; i < count && !is_upper_half(chain[0]); i++)
		if (!is_upper_half(chain[i]))
			unwinder.sp = MAX(unwinder.sp, chain[i]);
	unwinder.signature = layout->signature_bits(unwinder.sp, chain[0]);
	link = unwinder_strip(&unwinder, link);
	return count > 1 && link == unwinder_strip(&unwinder, chain[1]) ? 0 : link;
}

uint64_t link_missing_in_kernel(struct resolver *resolver, const struct sample_message *sample)
{
	const uint64_t ip = sample->addresses[0], time = sample->header.time;
	const uint64_t link = unchained(resolver, sample->addresses, sample->inner_frames,
					sample_links(sample).kernel);
	struct symbol_def caller;

	if (!link ||
	    !extent_is_left(image_find_extent(host_kernel_locate(&resolver->kernel, ip, time)), ip,
			    link))
		return 0;
	return image_find_symbol(host_kernel_locate(&resolver->kernel, link - 1, time), &caller)
		       ? link
		       : 0;
}

uint64_t link_missing_in_program(struct resolver *resolver, const struct process *process,
				 const struct sample_message *sample)
{
	const struct frame_chain chain = frame_chain_of(sample);
	const uint64_t link =
		unchained(resolver, chain.addresses, chain.count, sample_links(sample).program);
	const uint64_t time = sample->header.time;
	struct location location;

	if (!link ||
	    tasks_locate(&resolver->tasks, process, chain.addresses[0], time, &location) ==
		    NOT_LOCATED ||
	    !extent_is_left(image_find_extent(location), chain.addresses[0], link))
		return 0;
	return tasks_locate(&resolver->tasks, process, link - 1, time, &location) == NOT_LOCATED
		       ? 0
		       : link;
}
