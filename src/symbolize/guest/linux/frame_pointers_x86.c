/*
 * Bridges the gaps in Linux's chain of frame pointers on x86-64. A function that has no frame, or
 * none yet, hides its caller. Entry code has none either, and for a system call it zeroes rbp.
 */
#include "frame_pointers_x86.h"

#include "kernel.h"

#define PROLOGUE_BYTES 32
#define PUSH_BP 0x55
#define MOVE_SP_TO_BP "\x48\x89\xe5"
#define CALL 0xe8
#define CALL_BYTES 5
#define NO_CALLEE 1 /* the call is indirect */
#define MAX_CALLEES (1U << 16)
/* What a function without a frame may have pushed: __switch_to_asm has six words. */
#define MAX_PUSHED_WORDS 7
/* Further up, an address to return to is too likely to be left over from an earlier call. */
#define MAX_PUSHED_WORDS_UNCONFIRMED 3

static bool has_prologue(struct guest_memory *memory, uint64_t function)
{
	uint8_t code[PROLOGUE_BYTES];

	if (!guest_memory_read(memory, function, code, sizeof(code)))
		return false;

	const uint8_t *move = memmem(code, sizeof(code), MOVE_SP_TO_BP, strlen(MOVE_SP_TO_BP));

	return move && memchr(code, PUSH_BP, (size_t)(move - code));
}

static struct address_range section(const struct kallsyms *symbols, const char *start,
				    const char *end)
{
	return (struct address_range){ kallsyms_address(symbols, start),
				       kallsyms_address(symbols, end) };
}

/* A kernel may have neither ORC nor frame pointers. A probe may have overwritten one prologue. */
void frame_pointers_init(struct frame_pointers *chains, struct guest_memory *memory,
			 const struct kallsyms *symbols)
{
	static const char *const functions[] = { "schedule", "do_exit", "vfs_read" };
	size_t framed = 0;

	for (size_t i = 0; i < ARRAY_LEN(functions); i++)
		framed += has_prologue(memory, kallsyms_address(symbols, functions[i]));
	*chains = (struct frame_pointers){
		.are_kept = framed >= 2,
		.entry_code = section(symbols, "__entry_text_start", "__entry_text_end"),
		.probe_code = section(symbols, "__kprobes_text_start", "__kprobes_text_end"),
	};
}

void frame_pointers_deinit(struct frame_pointers *chains)
{
	map_deinit(&chains->callees);
}

/* 0 if none is known there. */
static uint64_t function_at(const struct linux_kernel *kernel, uint64_t address)
{
	struct symbol_def symbol;

	return linux_kernel_find_function(kernel, address, &symbol) ? symbol.start : 0;
}

/* The function that was called from just before that address, or 0. */
static uint64_t callee_before(struct linux_kernel *kernel, uint64_t address)
{
	struct map *callees = &kernel->frame_pointers.callees;
	uint64_t callee = map_get(callees, address);
	uint8_t code[CALL_BYTES];
	int32_t distance;

	if (!callee) {
		if (!function_at(kernel, address - 1) ||
		    !guest_memory_can_afford(kernel->memory, NEED_KERNEL) ||
		    !guest_memory_read(kernel->memory, address - CALL_BYTES, code, sizeof(code)))
			return 0;
		memcpy(&distance, code + 1, sizeof(distance));
		callee = code[0] == CALL ? address + (uint64_t)(int64_t)distance : NO_CALLEE;
		if (callees->len >= MAX_CALLEES) {
			map_deinit(callees);
			*callees = (struct map){ 0 };
		}
		if (!map_put(callees, address, callee))
			return 0;
	}
	return function_at(kernel, callee);
}

/*
 * If the function that was stopped has no frame, where its address to return to lies; otherwise 0.
 * That address must follow a call of this function, or be in the one that the frame belongs to.
 */
static uint64_t find_return_slot(struct linux_kernel *kernel, const struct unwinder *unwinder)
{
	const uint64_t function = function_at(kernel, unwinder->ip);
	uint64_t word, above = 0;

	if (unwinder->fp % 8 == 0)
		unwinder_read_word(unwinder, unwinder->fp + 8, &above);
	for (uint64_t pushed = 0; function && pushed <= MAX_PUSHED_WORDS; pushed++) {
		const uint64_t slot = unwinder->sp + 8 * pushed;

		if (slot == unwinder->fp || !unwinder_read_word(unwinder, slot, &word))
			break;

		const uint64_t caller = function_at(kernel, word - 1);

		if (!caller)
			continue;
		if (!pushed && unwinder->ip == function)
			return slot;

		const uint64_t owner = callee_before(kernel, above);

		if (owner == function)
			break;
		if (owner == caller || (pushed <= MAX_PUSHED_WORDS_UNCONFIRMED &&
					callee_before(kernel, word) == function))
			return slot;
	}
	return 0;
}

static bool is_entry_code(struct linux_kernel *kernel, uint64_t address)
{
	/* These lie outside the section. */
	static const char *const prefixes[] = {
		"ret_from_fork", "xen_asm_",	 "xen_entry_", "xen_iret",
		"xen_syscall",	 "xen_sysenter", "xen_sysret", "xenpv_restore_regs",
	};
	const struct frame_pointers *chains = &kernel->frame_pointers;
	struct symbol_def symbol;

	if (range_has(chains->entry_code, address))
		return true;
	if (!symtab_find(&kernel->functions, address, &symbol))
		return false;
	/* Until Linux 3.16, interrupts and exceptions entered among functions in C. */
	if (range_has(chains->probe_code, address))
		return guest_memory_can_afford(kernel->memory, NEED_KERNEL) &&
		       !has_prologue(kernel->memory, symbol.start);
	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
		if (strncmp(symbol.name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

/* Where entry code began to save registers, or 0. Old kernels keep that on the interrupt's stack.
 */
static uint64_t find_saved_registers(const struct unwinder *unwinder)
{
	uint64_t from = unwinder->sp;
	uint64_t frame = orc_find_cpu_frame(unwinder, from);

	if (!frame && !unwinder->is_exact && unwinder_read_word(unwinder, unwinder->sp, &from))
		frame = orc_find_cpu_frame(unwinder, from);
	/* A few functions there have frames of their own. */
	return !frame || (unwinder->fp % 8 == 0 && unwinder->fp - from < frame - from) ? 0 : from;
}

struct orc_rule frame_pointers_rule(struct linux_kernel *kernel, const struct unwinder *unwinder)
{
	const uint64_t address = unwinder_address(unwinder);
	const uint64_t slot = unwinder->is_exact ? find_return_slot(kernel, unwinder) : 0;

	if (slot)
		return (struct orc_rule){ .type = ORC_CALL,
					  .sp_base = ORC_BASE_GIVEN,
					  .given_sp = slot + 8 };

	const uint64_t saved = is_entry_code(kernel, address) ? find_saved_registers(unwinder) : 0;

	if (saved)
		return (struct orc_rule){ .type = ORC_ENTRY,
					  .sp_base = ORC_BASE_GIVEN,
					  .given_sp = saved };
	return (struct orc_rule){ .type = ORC_FRAME_POINTER };
}
