/* Follows a frame record of Linux on arm64, which may be the one in struct pt_regs. */
#include "records_aarch64.h"

#include <string.h>

#include <xprof/arch/aarch64_guest.h>

/* The structure is aligned to 16 bytes. Its record moved from here to 8 bytes before in 6.13. */
#define RECORD_IN_SAVED 304
#define MAX_BYTES_FROM_RECORD 64

struct record {
	uint64_t fp, ip;
};

struct saved_registers {
	uint64_t general[AARCH64_PC + 1], state;
};

static bool read_record(const struct unwinder *unwinder, struct record *record)
{
	return unwinder->fp % sizeof(uint64_t) == 0 &&
	       unwinder_read(unwinder, unwinder->fp, record, sizeof(*record));
}

static bool read_saved(const struct unwinder *unwinder, struct saved_registers *saved)
{
	return unwinder_read(unwinder, unwinder->fp - RECORD_IN_SAVED + unwinder->fp % 16, saved,
			     sizeof(*saved));
}

static bool is_empty(struct record record)
{
	return !record.fp && !record.ip;
}

/* Before Linux 5.14 such a thread's first frame pointer is 0. */
bool linux_record_is_last(const struct unwinder *unwinder)
{
	struct saved_registers saved;
	struct record record;

	return !unwinder->fp || (read_record(unwinder, &record) && is_empty(record) &&
				 read_saved(unwinder, &saved) && !saved.general[AARCH64_PC]);
}

/* The registers lie just below the stack pointer that was interrupted. */
static bool interrupted_kernel(const struct unwinder *unwinder, struct record record,
			       const struct saved_registers *saved)
{
	const uint64_t *general = saved->general;

	return (saved->state & AARCH64_MODE_MASK) == AARCH64_MODE_KERNEL &&
	       general[AARCH64_SP] - unwinder->fp <= MAX_BYTES_FROM_RECORD &&
	       (is_empty(record) ||
		(record.fp == general[AARCH64_FP] && record.ip == general[AARCH64_PC]));
}

/* A program's lie at the top of its task's stack. */
static bool interrupted_program(const struct unwinder *unwinder, struct record record,
				const struct saved_registers *saved)
{
	return !(saved->state & AARCH64_MODE_MASK & ~(uint64_t)AARCH64_MODE_PROGRAM_32) &&
	       is_empty(record) && -unwinder->fp % XEN_PAGE_BYTES <= MAX_BYTES_FROM_RECORD &&
	       saved->general[AARCH64_PC] && !is_upper_half(saved->general[AARCH64_PC]);
}

static enum unwind_result leave_exception(struct unwinder *unwinder, struct record record)
{
	struct saved_registers saved;

	if (!read_saved(unwinder, &saved))
		return UNWIND_LOST;

	const bool in_program = interrupted_program(unwinder, record, &saved);
	const bool is_32_bit = saved.state & AARCH64_MODE_PROGRAM_32;

	if (!in_program && !interrupted_kernel(unwinder, record, &saved))
		return UNWIND_LOST;
	if (is_32_bit)
		aarch64_place_32_bit_pointers(saved.general);
	memcpy(unwinder->registers, saved.general, sizeof(saved.general));
	unwinder_load_pointers(unwinder);
	unwinder->is_exact = true;
	if (in_program)
		unwinder_enter_program(unwinder, is_32_bit ? 4 : 8);
	return UNWIND_CALLER;
}

enum unwind_result unwind_by_linux_record(struct unwinder *unwinder, bool in_entry_code)
{
	struct record record;

	if (!read_record(unwinder, &record))
		return UNWIND_LOST;
	if (in_entry_code || is_empty(record))
		return leave_exception(unwinder, record);
	if (record.fp == unwinder->fp)
		return UNWIND_LOST;
	unwinder->ip = unwinder_strip(unwinder, record.ip);
	unwinder->sp = unwinder->fp + sizeof(record);
	unwinder->fp = record.fp;
	unwinder->is_exact = false;
	return UNWIND_CALLER;
}
