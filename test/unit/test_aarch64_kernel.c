/* An arm64 kernel's code, as the GNU assembler encodes it, and hand-made stacks of Linux. */
#include "testing.h"

#include <elf.h>

#include <xprof/arch/aarch64_guest.h>

#include "unwind/records_aarch64.h"

#define CODE_AT 0x10000
#define TEXT UINT64_C(0xffffc00008000000)
#define TASK_STACK UINT64_C(0xffff800008010000)
#define IRQ_STACK UINT64_C(0xffff800018000000)
#define STACK_BYTES 4096
#define SAVED_BYTES 336

static const struct {
	uint32_t instruction;
	enum caller_place place;
} code[] = {
	{ 0xaa1e03e9, CALLER_IN_LINK },	  /* mov x9, x30 */
	{ 0xd503201f, CALLER_IN_LINK },	  /* nop */
	{ 0xb4000160, CALLER_IN_LINK },	  /* cbz x0, 1f */
	{ 0xd503233f, CALLER_IN_LINK },	  /* paciasp */
	{ 0xa9be7bfd, CALLER_IN_LINK },	  /* stp x29, x30, [sp, #-32]! */
	{ 0x910003fd, CALLER_IN_LINK },	  /* mov x29, sp */
	{ 0xf940001e, CALLER_IN_RECORD }, /* 2: ldr x30, [x0] */
	{ 0x371ffffe, CALLER_IN_RECORD }, /* tbnz w30, #3, 2b */
	{ 0xd63f0020, CALLER_IN_RECORD }, /* blr x1 */
	{ 0x14000002, CALLER_IN_RECORD }, /* b 3f */
	{ 0xd4210000, CALLER_UNKNOWN },	  /* brk #0x800 */
	{ 0xa8c27bfd, CALLER_IN_RECORD }, /* 3: ldp x29, x30, [sp], #32 */
	{ 0xd50323bf, CALLER_IN_LINK },	  /* autiasp */
	{ 0x91000400, CALLER_IN_LINK },	  /* 1: add x0, x0, #1 */
	{ 0xd65f03c0, CALLER_IN_LINK },	  /* ret */
	{ 0x14000000, CALLER_UNKNOWN },	  /* b . */
	{ 0xa8c1251d, CALLER_UNKNOWN },	  /* ldp x29, x9, [x8], #16 */
	{ 0xd65f03c0, CALLER_IN_LINK },	  /* ret */
	{ 0xf940011e, CALLER_UNKNOWN },	  /* ldr x30, [x8] */
	{ 0xd65f03c0, CALLER_IN_LINK },	  /* ret */
	{ 0xd503201f, CALLER_UNKNOWN },	  /* nop, and then nothing */
};

static bool read_code(void *context UNUSED, uint64_t address, uint32_t *instruction)
{
	if ((address - CODE_AT) / 4 >= ARRAY_LEN(code))
		return false;
	*instruction = code[(address - CODE_AT) / 4].instruction;
	return true;
}

static void each_instruction_has_its_callers_place(void **state UNUSED)
{
	for (size_t i = 0; i < ARRAY_LEN(code); i++)
		if (aarch64_caller_place(read_code, NULL, CODE_AT + 4 * i) != code[i].place)
			fail_msg("at instruction %zu", i);
}

static void hypercalls_are_found_with_a_stubs_number(void **state UNUSED)
{
	/* bti c; mov x16, #32; hvc #0xea1; hvc #0; mov x16, x0; hvc #0xea1 */
	static const uint32_t stub[] = { 0xd503245f, 0xd2800410, 0xd401d422,
					 0xd4000002, 0xaa0003f0, 0xd401d422 };
	static const uint32_t kinds[] = { SITE_OTHER,		SITE_OTHER, SITE_AT_HYPERCALL,
					  SITE_AFTER_HYPERCALL, SITE_OTHER, SITE_AT_HYPERCALL,
					  SITE_AFTER_HYPERCALL };
	struct code_site site;

	for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
		aarch64_find_site(cursor_over(stub, sizeof(stub)), 4 * i, false, &site);
		assert_int_equal(site.kind, kinds[i]);
		assert_int_equal(is_same_value(site.state.registers[16],
					       (struct code_value){ VALUE_CONSTANT, 32 }),
				 i == 2 || i == 3);
	}
}

static void variables_are_found_by_their_page_and_offset(void **state UNUSED)
{
	static const uint32_t loads[] = {
		0xb0000021, /* adrp x1, .+0x5000 */
		0x91048022, /* add x2, x1, #0x120 */
		0xa9409043, /* ldp x3, x4, [x2, #8] */
		0xf85f8043, /* ldur x3, [x2, #-8] */
		0xf8450c23, /* ldr x3, [x1, #80]! */
		0xf9400c42, /* ldr x2, [x2, #24] */
		0xf9400043, /* ldr x3, [x2] */
	};
	static const uint64_t offsets[] = { 0x5120, 0x5128, 0x5130, 0x5118, 0x5050, 0x5138 };
	uint64_t found[8];

	assert_int_equal(aarch64_data_references(cursor_over(loads, sizeof(loads)), TEXT + 0x64,
						 found, ARRAY_LEN(found)),
			 ARRAY_LEN(offsets));
	for (size_t i = 0; i < ARRAY_LEN(offsets); i++)
		assert_int_equal(found[i], TEXT + offsets[i]);
}

static struct stack_copy *copy;

static void put(uint64_t address, uint64_t first, uint64_t second)
{
	const uint64_t offset =
		address >= IRQ_STACK ? address - IRQ_STACK : address - TASK_STACK + STACK_BYTES;

	memcpy(copy->bytes + offset, (uint64_t[]){ first, second }, 16);
}

/* A struct pt_regs, but for its record. */
static void save(uint64_t at, uint64_t fp, uint64_t sp, uint64_t pc, uint64_t mode)
{
	put(at + 29 * 8, fp, TEXT + 0x77c);
	put(at + 31 * 8, sp, 0);
	put(at + 32 * 8, pc, mode);
}

static void expect_step(struct unwinder *unwinder, bool in_entry_code, uint64_t ip, bool is_exact)
{
	assert_false(linux_record_is_last(unwinder));
	assert_int_equal(unwind_by_linux_record(unwinder, in_entry_code), UNWIND_CALLER);
	assert_int_equal(unwinder->ip, ip);
	assert_int_equal(unwinder->is_exact, is_exact);
}

static void records_lead_through_an_interrupt_to_the_program(void **state UNUSED)
{
	const uint64_t of_program = TASK_STACK + STACK_BYTES - SAVED_BYTES;
	const uint64_t call = of_program - 64, of_kernel = call - SAVED_BYTES;
	struct unwinder unwinder, before;

	/* Where the record is before Linux 6.13, and since. */
	for (uint64_t record = 304; record >= 296; record -= 8) {
		AUTO_FREE struct stack_copy *room = copy =
			calloc(1, sizeof(*copy) + 2 * STACK_BYTES);

		require(room);
		copy->machine = EM_AARCH64;
		copy->word_size = 8;
		copy->ranges[STACK_OF_KERNEL] = (struct stack_range){ IRQ_STACK, STACK_BYTES, 0 };
		copy->ranges[STACK_OF_TASK] = (struct stack_range){ TASK_STACK, STACK_BYTES, 0 };
		copy->registers[AARCH64_SP] = copy->registers[AARCH64_FP] = IRQ_STACK;
		copy->registers[AARCH64_PC] = TEXT;
		put(IRQ_STACK, of_kernel + record,
		    (TEXT + 0x10) ^ UINT64_C(0x2a) << 48); /* signed */
		save(of_kernel, call, call, TEXT + 0x20, AARCH64_MODE_KERNEL);
		if (record == 304)
			put(of_kernel + record, call, TEXT + 0x20);
		put(call, of_program + record, TEXT + 0x30);
		save(of_program, 0xffff1100, 0xffff1000, 0x400123c, AARCH64_MODE_PROGRAM);

		unwinder_init(&unwinder, copy, true);
		expect_step(&unwinder, false, TEXT + 0x10, false);
		before = unwinder;
		expect_step(&unwinder, true, TEXT + 0x20, true);
		assert_int_equal(unwinder.registers[AARCH64_LR], TEXT + 0x77c);
		expect_step(&unwinder, false, TEXT + 0x30, false);

		struct unwinder last = unwinder;

		expect_step(&unwinder, true, 0x400123c, true);
		assert_false(unwinder.in_kernel);
		assert_int_equal(unwinder.sp, 0xffff1000);
		assert_int_equal(unwinder.fp, 0xffff1100);

		save(of_program, 0, 0, 0, AARCH64_MODE_KERNEL);
		assert_true(linux_record_is_last(&last));
		save(of_kernel, call, call + 4096, TEXT + 0x20, AARCH64_MODE_KERNEL);
		assert_int_equal(unwind_by_linux_record(&before, true), UNWIND_LOST);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_instruction_has_its_callers_place),
		cmocka_unit_test(hypercalls_are_found_with_a_stubs_number),
		cmocka_unit_test(variables_are_found_by_their_page_and_offset),
		cmocka_unit_test(records_lead_through_an_interrupt_to_the_program),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
