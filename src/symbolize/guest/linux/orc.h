/* Linux's own unwind tables, and the steps that they prescribe through a copied stack. */
#pragma once

#include <xprof/stream/guest_snapshot.h>

#include "guest/memory.h"

/* All zeroes is an empty one. */
struct orc_table {
	uint64_t address; /* of the addresses, each of which counts from its own place */
	size_t count;
	int32_t *addresses;
	uint8_t *entries;
};

/* What a release changed without saying so in the table. */
struct orc_format {
	bool has_undefined_type; /* from 6.4 */
	bool is_renumbered;	 /* its registers, from 7.1 */
};

enum orc_type {
	ORC_UNKNOWN,
	ORC_END,
	ORC_CALL,
	ORC_REGISTERS,	  /* all of them were saved */
	ORC_IRET_FRAME,	  /* only what the CPU pushes was */
	ORC_FRAME_POINTER /* there is no entry */
};

struct orc_rule {
	enum orc_type type;
	int16_t sp_offset, bp_offset;
	uint8_t sp_base, bp_base;
};

/* False, leaving it empty, if it is too long or not all there. */
bool orc_table_read(struct orc_table *table, struct guest_memory *memory, uint64_t addresses,
		    uint64_t entries, uint64_t count);
void orc_table_deinit(struct orc_table *table);

/* From the kernel's own table. False if it is in no known format. */
bool orc_detect_format(const struct orc_table *table, struct orc_format *format);

struct orc_rule orc_find(const struct orc_table *table, struct orc_format format, uint64_t address);

/* Xen writes a PV guest's hypercall page at boot, so the guest's table does not describe it. */
struct orc_rule orc_for_pv_hypercall_page(uint64_t offset);

struct kernel_unwinder {
	const struct guest_snapshot *snapshot;
	uint64_t registers[DWARF_REGISTERS];
	bool is_exact;	    /* it was interrupted there, and all of its registers are known */
	uint32_t word_size; /* of the program, once that is reached; until then 0 */
};

void kernel_unwinder_init(struct kernel_unwinder *unwinder, const struct guest_snapshot *snapshot);

/* Moves to the caller, or to what was interrupted. False if there is no way on. */
bool kernel_unwinder_step(struct kernel_unwinder *unwinder, struct orc_rule rule);

/* The same at the first instructions of an entry point, which ORC does not describe. */
bool kernel_unwinder_leave_entry(struct kernel_unwinder *unwinder);

/* Moves to the caller of the switch that the task is in, whose frame has these offsets. */
bool kernel_unwinder_leave_switch(struct kernel_unwinder *unwinder, uint32_t bp, uint32_t ip);
