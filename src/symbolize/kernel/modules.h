/*
 * The kernel's modules over time, each an image with its own functions. The kernel announces no
 * module to a profiler, so /proc/modules is polled, and a sample is given to a module only if that
 * one must have been there.
 */
#pragma once

#include <xprof/arch/arch.h>

#include "debug/file_finder.h"
#include "symbol_lines.h"

/* The name for the stubs that the loader adds, which no file has. */
#define MODULE_STUBS "[plt]"

enum module_symbols {
	SYMBOLS_UNREAD,
	SYMBOLS_BEING_READ,
	SYMBOLS_UNLISTED, /* kallsyms did not have them, and a file may */
	SYMBOLS_SETTLED,
};

struct module {
	struct image image; /* its base is where its text starts */
	struct symtab symbols;
	enum module_symbols state;
	uint64_t size;	      /* of its text at most */
	uint64_t from, until; /* it is known to have been there, and nothing else */
	uint64_t inode;	      /* of its note in sysfs, which is another at each load; or 0 */
	bool is_loading; /* then it has code elsewhere too; once loaded, it counts as another */
	bool is_listed;
};

struct module_set {
	struct file_finder *finder;
	const struct arch *arch;
	VEC(struct module *) modules; /* with those that went not long ago */
	struct module *last_named;
	uint64_t polled_at;
	uint64_t events;     /* the kernel's count of uevents, which each load and unload adds to */
	uint64_t checked_at; /* up to then, no module had gone since the last poll */
	int event_count;     /* its file, once it has been asked for; or -1 */
	bool has_event_count;
	bool is_unavailable;
};

void module_set_deinit(struct module_set *set);

/* Call it before the first sample is taken. */
void module_set_poll(struct module_set *set);

/* time is one up to which all samples have been handled. */
void module_set_tick(struct module_set *set, uint64_t time);

/* A module of the past, as its recording describes it. */
MUST_CHECK struct error *module_set_add_recorded(struct module_set *set,
						 const struct mapping_message *mapping);

/* Around a reading of kallsyms. */
void module_set_begin_symbols(struct module_set *set);
MUST_CHECK struct error *module_set_add_symbol(struct module_set *set,
					       const struct symbol_line *line);
void module_set_end_symbols(struct module_set *set, bool succeeded);

/* Polls if need be. True if kallsyms should be read again, before the address is located. */
bool module_set_lacks_symbols(struct module_set *set, uint64_t address, uint64_t time);

struct module *module_set_find(const struct module_set *set, uint64_t address, uint64_t time);
bool module_set_locate(struct module_set *set, uint64_t address, uint64_t time,
		       struct location *location);
