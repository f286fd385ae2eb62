/* Where one build of Linux keeps the fields that are read. */
#pragma once

#include <xprof/stream/guest_request.h>

#include "btf.h"
#include "guest_bpf.h"
#include "kallsyms.h"
#include "mapping_layout.h"

struct module_layout {
	bool known, has_orc, has_build_id;
	uint64_t head; /* the address of the list */
	uint32_t list, name, state, kallsyms, build_id;
	uint32_t text, text_size, init_text, init_text_size;
	uint32_t orc_count, orc_addresses, orc_entries;
	uint32_t symbols, symbol_count, strings; /* in its kallsyms */
};

struct linux_layout {
	struct guest_plan plan;
	uint32_t switch_bp, switch_return; /* from a task's saved stack pointer; 0 if unknown */
	struct module_layout modules;
	struct mapping_layout mappings;
	struct bpf_layout bpf;
};

/* Two of its steps, for an architecture that finds the current task in another way. */
bool linux_layout_find_task(struct guest_plan *plan, const struct btf *btf);
void linux_layout_plan_programs(struct linux_layout *layout, const struct kallsyms *symbols,
				const struct btf *btf);

/* What cannot be found is left out. btf may be empty. */
void linux_layout_init(struct linux_layout *layout, const struct kallsyms *symbols,
		       const struct btf *btf);
