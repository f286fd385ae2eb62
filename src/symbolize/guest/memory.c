/* Reads a guest's memory through the broker, within a share of the resolver's time. */
#include "memory.h"

#include <string.h>

/* A guest may take a quarter of the time, and save up for four seconds of reading. */
#define TIME_SHARE 4
#define SAVINGS_NS (4 * NS_PER_S * TIME_SHARE)

static struct error *ask_broker(const struct guest_memory *memory, uint64_t address, size_t pages)
{
	struct request request = { .type = REQUEST_GUEST,
				   .guest = { .type = GUEST_READ,
					      .domain = memory->domain,
					      .pages = (uint32_t)pages,
					      .address = address } };

	return broker_ask(memory->link, &request, NULL);
}

void guest_memory_init(struct guest_memory *memory, const struct broker_link *link, uint32_t domain)
{
	memory->fetch = ask_broker;
	memory->window = link->window;
	memory->link = link;
	memory->domain = domain;
	guest_memory_forget(memory);
}

void guest_memory_post_plan(const struct guest_memory *memory, const struct guest_plan *plan)
{
	struct request request = {
		.type = REQUEST_GUEST,
		.guest = { .type = GUEST_PLAN, .domain = memory->domain, .plan = *plan }
	};

	error_destroy(broker_ask(memory->link, &request, NULL));
}

bool guest_memory_can_afford(const struct guest_memory *memory, enum read_need need)
{
	return memory->rested_at <= monotonic_ns() + need * SAVINGS_NS / 2;
}

static bool fetch_whole(struct guest_memory *memory, uint64_t address, size_t pages)
{
	uint64_t start = monotonic_ns();
	AUTO_ERROR struct error *error = memory->fetch(memory, address, pages);

	memory->rested_at = MAX(memory->rested_at, start - MIN(start, SAVINGS_NS)) +
			    TIME_SHARE * (monotonic_ns() - start);
	return !error && !memchr(memory->window->present, false, pages);
}

static const uint8_t *remembered_page(struct guest_memory *memory, uint64_t address)
{
	for (size_t i = 0; i < MIN(memory->fetched, REMEMBERED_PAGES); i++)
		if (memory->addresses[i] == address)
			return memory->pages[i];
	if (!fetch_whole(memory, address, 1))
		return NULL;

	size_t slot = memory->fetched++ % REMEMBERED_PAGES;

	memory->addresses[slot] = address;
	return memcpy(memory->pages[slot], memory->window->pages, XEN_PAGE_BYTES);
}

bool guest_memory_read(struct guest_memory *memory, uint64_t address, void *to, size_t size)
{
	if (!is_upper_half(address) || address + size < address)
		return false;
	for (size_t done = 0; done < size;) {
		uint64_t within = (address + done) % XEN_PAGE_BYTES;
		uint64_t page = address + done - within;
		size_t pages = size <= XEN_PAGE_BYTES
				       ? 1
				       : (within + size - done - 1) / XEN_PAGE_BYTES + 1;
		const uint8_t *bytes = (const uint8_t *)memory->window->pages;

		pages = MIN(pages, WINDOW_PAGES);
		if (pages == 1 ? !(bytes = remembered_page(memory, page))
			       : !fetch_whole(memory, page, pages))
			return false;

		size_t step = MIN(size - done, pages * XEN_PAGE_BYTES - within);

		memcpy((uint8_t *)to + done, bytes + within, step);
		done += step;
	}
	return true;
}

uint32_t guest_memory_u32(struct guest_memory *memory, uint64_t address)
{
	uint32_t value;

	return guest_memory_read(memory, address, &value, sizeof(value)) ? value : 0;
}

uint64_t guest_memory_u64(struct guest_memory *memory, uint64_t address)
{
	uint64_t value;

	return guest_memory_read(memory, address, &value, sizeof(value)) ? value : 0;
}

bool guest_memory_string(struct guest_memory *memory, uint64_t address, char *to, size_t size)
{
	for (size_t done = 0; done < size;) {
		size_t step = MIN(size - done, XEN_PAGE_BYTES - (address + done) % XEN_PAGE_BYTES);

		if (!guest_memory_read(memory, address + done, to + done, step))
			return false;
		if (memchr(to + done, 0, step))
			return true;
		done += step;
	}
	return false;
}

void *guest_memory_copy(struct guest_memory *memory, uint64_t address, size_t size)
{
	AUTO_FREE char *copy = malloc(size + 1);

	if (!copy || !guest_memory_read(memory, address, copy, size))
		return NULL;
	copy[size] = '\0';
	return TAKE(copy);
}
