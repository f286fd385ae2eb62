/*
 * An import's kallsyms takes as long to read as tens of thousands of samples to unwind. Until it is
 * needed, samples wait here in order, with all but their kernel frames worked out.
 */
#include "sample.h"

#include <string.h>

#include "table_memory.h"

#define POSTPONED_BYTES (8U << 20)
#define LARGEST_BYTES (64U << 10)

_Static_assert(STACK_DEPTH_MAX *(sizeof(uint64_t) + sizeof(uint32_t)) + PAGE_BYTES <= LARGEST_BYTES,
	       "a sample must fit");

/* The sample follows it, as far as its kernel addresses, and then the frames. */
struct postponed {
	uint32_t sample_size, frame_count;
	_Alignas(8) char comm[COMM_BYTES];
	enum cut_reason cut;
};

static size_t size_of(const struct postponed *head)
{
	return sizeof(*head) + head->sample_size +
	       (head->frame_count + head->frame_count % 2) * sizeof(uint32_t);
}

struct error *resolver_postpone(struct resolver *resolver, const struct sample_message *sample,
				const struct frames *outer, const char *comm)
{
	size_t addresses = sample->mode == MODE_KERNEL ? sample->inner_frames : 0;
	struct postponed head = {
		.sample_size = (uint32_t)(sizeof(*sample) + addresses * sizeof(uint64_t)),
		.frame_count = (uint32_t)outer->count,
		.cut = outer->cut,
	};

	resolver->postponed = resolver->postponed ?: table_memory_map(POSTPONED_BYTES, true);
	TRY_ALLOC(resolver->postponed);

	uint8_t *room = resolver->postponed + resolver->postponed_bytes;

	SET_TEXT(head.comm, comm);
	memcpy(room, &head, sizeof(head));
	memcpy(room + sizeof(head), sample, head.sample_size);
	memcpy(room + sizeof(head) + head.sample_size, outer->ids, outer->count * sizeof(uint32_t));
	resolver->postponed_bytes += size_of(&head);
	return resolver->postponed_bytes + LARGEST_BYTES <= POSTPONED_BYTES
		       ? NULL
		       : resolver_catch_up(resolver);
}

void resolver_drop_postponed(struct resolver *resolver)
{
	table_memory_unmap(TAKE(resolver->postponed), POSTPONED_BYTES);
	resolver->postponed_bytes = 0;
}

struct error *resolver_catch_up(struct resolver *resolver)
{
	const struct awaited_kernel *kernel = &resolver->options.awaited_kernel;

	if (!resolver->awaits_kernel)
		return NULL;
	resolver->awaits_kernel = false;
	TRY(kernel->await(kernel->context, &resolver->can_tell_idle));
	for (size_t at = 0; at < resolver->postponed_bytes;) {
		const struct postponed *head = (const void *)(resolver->postponed + at);
		const uint8_t *sample = (const uint8_t *)(head + 1);

		resolver_finish_postponed(resolver, (const void *)sample, head->comm,
					  (const void *)(sample + head->sample_size),
					  head->frame_count, head->cut);
		at += size_of(head);
	}
	resolver_drop_postponed(resolver);
	return NULL;
}
