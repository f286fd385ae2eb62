/* Reads a guest's memory through the broker, within a share of the resolver's time. */
#include "memory.h"

#include <string.h>

/* A guest may take a quarter of the time, and save up for four seconds of reading. */
#define TIME_SHARE 4
#define SAVINGS_NS (4 * NS_PER_S * TIME_SHARE)
/* Most reading is done once. While no sample waits long for it, a guest may borrow 30 s more. */
#define CREDIT_NS (30 * NS_PER_S * TIME_SHARE)
#define HARMLESS_DELAY NS_PER_S
/* All guests may take half of the time. Once they have used that up, each gets an equal part. */
#define HOST_TIME_SHARE 2
#define HOST_DEBT_NS (4 * NS_PER_S)

static struct error *ask_broker(const struct guest_memory *memory, uint64_t address, size_t pages)
{
	struct request request = { .type = REQUEST_GUEST,
				   .guest = { .type = GUEST_READ,
					      .domain = memory->domain,
					      .pages = (uint32_t)pages,
					      .address = address } };

	return broker_ask(memory->link, &request, NULL);
}

static struct error *ask_to_gather(const struct guest_memory *memory, const uint64_t *addresses,
				   size_t pages)
{
	struct request request = { .type = REQUEST_GUEST,
				   .guest = { .type = GUEST_GATHER,
					      .domain = memory->domain,
					      .pages = (uint32_t)pages } };

	memcpy(request.guest.scattered, addresses, pages * sizeof(*addresses));
	return broker_ask(memory->link, &request, NULL);
}

void guest_memory_init(struct guest_memory *memory, const struct broker_link *link, uint32_t domain)
{
	memory->fetch = ask_broker;
	memory->gather = ask_to_gather;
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

struct error *guest_memory_open_in_root(const struct guest_memory *memory, const char *path,
					int *fd)
{
	struct request request = { .type = REQUEST_GUEST,
				   .guest = { .type = GUEST_OPEN,
					      .domain = memory->domain,
					      .root = memory->root_index } };

	SET_TEXT(request.path, path);
	return broker_ask(memory->link, &request, fd);
}

static uint64_t add_rest(uint64_t rested_at, uint64_t share, uint64_t start, uint64_t end)
{
	return MAX(rested_at, start - MIN(start, SAVINGS_NS)) + share * (end - start);
}

static uint64_t rested_after(const struct guest_memory *memory, uint64_t start, uint64_t end)
{
	const struct guest_allowance *all = memory->allowance;
	const uint64_t share = all && all->rested_at > start ? HOST_TIME_SHARE * all->guests : 0;

	return add_rest(memory->rested_at, MAX(share, TIME_SHARE), start, end);
}

static void charge(struct guest_memory *memory, uint64_t start)
{
	struct guest_allowance *all = memory->allowance;
	const uint64_t end = monotonic_ns();

	memory->rested_at = rested_after(memory, start, end);
	if (all)
		all->rested_at = MIN(add_rest(all->rested_at, HOST_TIME_SHARE, start, end),
				     end + HOST_DEBT_NS);
}

bool guest_memory_can_afford(const struct guest_memory *memory, enum read_need need)
{
	const uint64_t now = monotonic_ns();
	const uint64_t credit = now < memory->sampled_at + HARMLESS_DELAY ? CREDIT_NS : 0;

	return rested_after(memory, memory->working_since ?: now, now) <=
	       now + credit + need * SAVINGS_NS / 2;
}

void guest_memory_begin_work(struct guest_memory *memory)
{
	memory->working_since = monotonic_ns();
}

void guest_memory_end_work(struct guest_memory *memory)
{
	charge(memory, memory->working_since);
	memory->working_since = 0;
}

static void charge_since(struct guest_memory *memory, uint64_t start)
{
	if (!memory->working_since)
		charge(memory, start);
}

static bool fetch_whole(struct guest_memory *memory, uint64_t address, size_t pages)
{
	uint64_t start = monotonic_ns();
	AUTO_ERROR struct error *error = memory->fetch(memory, address, pages);

	charge_since(memory, start);
	return !error && !memchr(memory->window->present, false, pages);
}

bool guest_memory_gather(struct guest_memory *memory, const uint64_t *addresses, size_t pages)
{
	uint64_t start = monotonic_ns();
	AUTO_ERROR struct error *error = memory->gather(memory, addresses, pages);

	charge_since(memory, start);
	return !error;
}

static bool read_copy(struct cursor objects, uint64_t address, void *to, size_t size)
{
	struct copied_object object;

	for (const uint8_t *bytes; (bytes = copied_object_next(&objects, &object));) {
		const uint64_t within = address - object.address;

		if (within < object.size && size <= object.size - within) {
			memcpy(to, bytes + within, size);
			return true;
		}
	}
	return false;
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
	if (memory->copy.left)
		return read_copy(memory->copy, address, to, size);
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
