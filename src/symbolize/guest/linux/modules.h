/* A guest's modules, from its kernel's list of them. */
#pragma once

#include <xprof/stream/guest_snapshot.h>

#include "image.h"
#include "layout.h"
#include "orc_table.h"

#define MODULE_NAME_BYTES 56

struct guest_module {
	uint64_t address; /* of its struct module */
	char name[MODULE_NAME_BYTES];
	struct text_ranges text;
	uint32_t since;	     /* the stamp at which it was first seen, */
	uint64_t seen_at;    /* and the time */
	uint64_t checked_at; /* when it was last looked at alone */
	uint32_t position;   /* in the kernel's list, which has the newest first */
	bool is_read;	     /* its tables are, or cannot be */
	size_t bytes;	     /* that they take */
	struct image image;
	struct symtab symbols;
	struct orc_table orc;
};

struct guest_modules {
	struct guest_memory *memory;
	const struct linux_layout *layout;
	VEC(struct guest_module *) list;
	bool is_settled; /* the list is that of stamp */
	uint32_t stamp;
	uint64_t checked_at;
	size_t bytes;
};

/* Reads the list if it has changed. A module names no sample from before it was first seen. */
void guest_modules_poll(struct guest_modules *modules);

/*
 * The module that had code at that address when a sample was taken, between earliest and latest,
 * or NULL. The snapshot may be NULL. The result lasts until the next call.
 */
struct guest_module *guest_modules_find(struct guest_modules *modules, uint64_t address,
					uint64_t earliest, uint64_t latest,
					const struct guest_snapshot *snapshot);
void guest_modules_deinit(struct guest_modules *modules);
