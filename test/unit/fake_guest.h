/* A guest whose memory is an array, for the tests of what reads one. */
#pragma once

#include "fake_clock.h"
#include "guest/memory.h"
#include "testing.h"

/* As KASLR leaves it: with most of a gigabyte unmapped below. */
#define FAKE_BASE UINT64_C(0xffffffffb5000000)
#define FAKE_BYTES (1U << 20)

static struct {
	uint8_t bytes[FAKE_BYTES];
	struct guest_window window;
	struct guest_memory memory;
	size_t fetches;
} fake;

static inline struct error *fake_fetch(const struct guest_memory *memory, uint64_t address,
				       size_t pages)
{
	require(pages && pages <= WINDOW_PAGES && address % XEN_PAGE_BYTES == 0);
	fake.fetches++;
	for (size_t i = 0; i < pages; i++, address += XEN_PAGE_BYTES) {
		fake.window.present[i] = address - FAKE_BASE < FAKE_BYTES;
		if (fake.window.present[i])
			memcpy(fake.window.pages[i], fake.bytes + (address - FAKE_BASE),
			       XEN_PAGE_BYTES);
	}
	fake.window.resume = address <= FAKE_BASE ? FAKE_BASE : 0;
	return NULL;
}

static inline void fake_reset(void)
{
	memset(fake.bytes, 0, sizeof(fake.bytes));
	fake.memory = (struct guest_memory){ .fetch = fake_fetch, .window = &fake.window };
	fake.fetches = 0;
}

static inline void poke_bytes(uint64_t address, const void *bytes, size_t size)
{
	require(address - FAKE_BASE <= FAKE_BYTES - size);
	memcpy(fake.bytes + (address - FAKE_BASE), bytes, size);
}

static inline void poke(uint64_t address, uint64_t value)
{
	poke_bytes(address, &value, sizeof(value));
}

static inline void poke_text(uint64_t address, const char *text)
{
	poke_bytes(address, text, strlen(text) + 1);
}

/* Overwrites a few words with what does a parser most harm: extremes, and pointers nearby. */
static inline void corrupt(uint64_t *seed, uint8_t *bytes, size_t size)
{
	for (uint32_t count = 1 + random_below(seed, 6); count; count--) {
		uint64_t values[] = { 0,
				      UINT64_MAX,
				      INT32_MAX,
				      random_below(seed, 256),
				      random_below(seed, UINT32_MAX),
				      FAKE_BASE + (random_below(seed, (uint32_t)size) & ~7U) };
		uint64_t value = values[random_below(seed, ARRAY_LEN(values))];
		size_t width = (size_t)1 << random_below(seed, 4);

		memcpy(bytes + (random_below(seed, (uint32_t)size - 8) & -width), &value, width);
	}
}
