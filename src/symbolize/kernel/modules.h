/* The running kernel's modules, each an image with its own functions. */
#pragma once

#include <xprof/request.h>

#include "image.h"
#include "symbol_lines.h"

struct module {
	struct image image;
	struct symtab symbols;
	uint64_t end; /* of its last function, as far as is known */
};

struct module_set {
	VEC(struct module *) modules; /* by address, once finished */
	struct buffer listing;	      /* the names, sizes and addresses in /proc/modules */
};

/* Reads /proc/modules. If that has changed, empties the set, to be filled from kallsyms again. */
MUST_CHECK struct error *module_set_refresh(struct module_set *set, const struct broker_link *link,
					    bool *changed);

MUST_CHECK struct error *module_set_add(struct module_set *set, const struct symbol_line *line);
void module_set_finish(struct module_set *set);

bool module_set_locate(const struct module_set *set, uint64_t address, struct location *location);
void module_set_deinit(struct module_set *set);
