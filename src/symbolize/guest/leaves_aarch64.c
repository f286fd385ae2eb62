/* Reads the code at which a guest's kernel was stopped, to see where its caller is. */
#include "leaves_aarch64.h"

#define MAX_KNOWN (1U << 16)
#define MAX_PAGES 8

struct code_reader {
	const struct guest_memory *memory;
	uint64_t page; /* that is in the window */
	size_t fetched;
	bool failed;
};

/* A kernel may lie at low addresses, which guest_memory_read does not take. */
static bool read_instruction(void *context, uint64_t address, uint32_t *instruction)
{
	struct code_reader *reader = context;
	const struct guest_window *window = reader->memory->window;
	const uint64_t page = address & -XEN_PAGE_BYTES;

	if (!reader->fetched || page != reader->page) {
		if (reader->fetched++ >= MAX_PAGES)
			return false;

		AUTO_ERROR struct error *error = reader->memory->fetch(reader->memory, page, 1);

		reader->page = page;
		reader->failed |= error != NULL;
	}
	if (reader->failed || !window->present[0] || address % sizeof(*instruction))
		return false;
	memcpy(instruction, window->pages[0] + (address - page), sizeof(*instruction));
	return true;
}

enum caller_place guest_caller_place(struct guest_memory *memory, struct map *known,
				     uint64_t address)
{
	const uint64_t remembered = known ? map_get(known, address) : 0;
	struct code_reader reader = { .memory = memory };

	if (remembered)
		return (enum caller_place)(remembered - 1);
	if (!guest_memory_can_afford(memory, NEED_KERNEL))
		return CALLER_UNKNOWN;
	guest_memory_begin_work(memory);

	const enum caller_place place = aarch64_caller_place(read_instruction, &reader, address);

	guest_memory_end_work(memory);
	if (!known || reader.failed)
		return place;
	if (known->len >= MAX_KNOWN) {
		map_deinit(known);
		*known = (struct map){ 0 };
	}
	return map_put(known, address, place + 1) ? place : CALLER_UNKNOWN;
}
