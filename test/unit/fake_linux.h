/* A Linux in a fake guest, with the symbols that a test names. */
#pragma once

#include "fake_guest.h"
#include "guest/linux/kernel.h"

#define AT(offset) (FAKE_BASE + (offset))

struct fake_symbol {
	uint64_t address;
	const char *name;
};

/* The list ends with a symbol without a name, and has _stext and _etext. */
static inline struct kallsyms fake_symbols(const struct fake_symbol *list)
{
	struct kallsyms symbols = { 0 };

	for (; list->name; list++)
		assert_ok(kallsyms_add(&symbols, list->address, 'T', list->name));
	return symbols;
}

static inline void poke_u32(uint64_t address, uint64_t value)
{
	poke_bytes(address, &value, sizeof(uint32_t));
}
