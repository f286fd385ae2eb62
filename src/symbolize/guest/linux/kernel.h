/* One boot of a guest's Linux, as read from its memory. */
#pragma once

#include "frame_pointers_x86.h"
#include "guest/leaves_aarch64.h"
#include "kernel/idle.h"
#include "modules.h"
#include "programs.h"

struct linux_kernel {
	struct guest_memory *memory;
	struct image image;
	struct image trampoline; /* on arm64 */
	bool is_arm64;
	uint8_t page_bits; /* 0 on x86 */
	struct symtab functions;
	struct text_ranges text;
	struct idle_section idle;
	size_t symbol_count;
	char release[64]; /* printable */
	uint64_t banner_address;
	char banner[BANNER_BYTES];

	struct linux_layout layout;
	bool has_btf, has_data_symbols, has_modules;
	struct guest_modules modules;
	struct guest_bpf bpf;
	struct guest_programs programs;

	struct frame_pointers frame_pointers;
	struct code_cache code;	 /* on arm64 */
	uint64_t hypercall_page; /* 0 if it has none */
	uint64_t orc_addresses, orc_entries, orc_count;
	bool orc_was_read;
	struct orc_table orc;
	struct orc_format orc_format;
};

/*
 * Gives NULL if it has no kallsyms, and then says whether it is a Linux all the same. An error says
 * why its memory cannot be searched.
 */
MUST_CHECK struct error *linux_kernel_create(struct guest_memory *memory, struct linux_kernel **out,
					     bool *saw_linux);
void linux_kernel_destroy(struct linux_kernel *kernel);

/* Tells the collector what to copy. If nothing would be of use, the guest is not paused. */
void linux_kernel_post_plan(const struct linux_kernel *kernel);

/* In the kernel, or in a module whose symbols have been read. Its start is an address. */
bool linux_kernel_find_function(const struct linux_kernel *kernel, uint64_t address,
				struct symbol_def *symbol);

/* Whether the guest has started another kernel in its place. */
bool linux_kernel_was_replaced(struct linux_kernel *kernel);

/* Reads the unwind table when first asked. False if there is no way to unwind. */
bool linux_kernel_can_unwind(struct linux_kernel *kernel);

/* What cannot be had of this kernel, and why; NULL if nothing is missing. */
const char *linux_kernel_lacks(struct linux_kernel *kernel);
