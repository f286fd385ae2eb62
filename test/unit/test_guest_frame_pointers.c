/* Constructed stacks of a Linux that keeps frame pointers, as its releases lay them out. */
#include <xprof/arch/x86_64.h>

#include "fake_linux.h"

#define IRQ_STACK UINT64_C(0xffffc90000003e00)
#define TASK_STACK UINT64_C(0xffffc90000103c00)
#define WORDS 128
#define IRQ(index) (IRQ_STACK + UINT64_C(8) * (index))
#define TASK(index) (TASK_STACK + UINT64_C(8) * (index))
/* The registers of the program, at the top of the task's stack. */
#define REGS (WORDS - 21)
#define PROGRAM 0x401000
#define PROGRAM_BP 0x7ffc0100

/* Each function calls the next from its offset 0x1b, so that call returns to RETURN. */
#define DO_SYSCALL AT(0x100)
#define VFS_READ AT(0x200)
#define COPY AT(0x300)
#define SCHEDULE AT(0x400)
#define DO_IRQ AT(0x500)
#define SYSCALL_ENTRY AT(0x600)
#define IRQ_ENTRY AT(0x700)
#define SOFTIRQ_ENTRY AT(0x800)
#define OLD_IRQ_ENTRY AT(0x900)
#define RETURN(function) ((function) + 0x20)

static struct linux_kernel kernel;
static uint64_t stacks[2 * WORDS];
static uint64_t *const irq = stacks, *const task = stacks + WORDS;

static void put_call(uint64_t caller, uint64_t callee)
{
	poke_bytes(RETURN(caller) - 5, "\xe8", 1);
	poke_u32(RETURN(caller) - 4, callee - RETURN(caller));
}

static void put_registers(uint64_t *at, uint64_t bp, uint64_t ip, uint64_t sp)
{
	const bool in_kernel = is_upper_half(ip);

	at[4] = bp;
	memcpy(at + 16,
	       (uint64_t[]){ ip, in_kernel ? 0x10 : 0x33, 0x246, sp, in_kernel ? 0x18 : 0x2b },
	       5 * sizeof(uint64_t));
}

static struct kallsyms put_code(void)
{
	static const char prologue[] = "\xf3\x0f\x1e\xfa\x0f\x1f\x44\x00\x00\x55\x48\x89\xe5";

	fake_reset();
	for (uint64_t function = DO_SYSCALL; function <= DO_IRQ; function += 0x100)
		if (function != COPY)
			poke_bytes(function, prologue, sizeof(prologue));
	put_call(SYSCALL_ENTRY, DO_SYSCALL);
	put_call(DO_SYSCALL, VFS_READ);
	put_call(VFS_READ, COPY);
	put_call(IRQ_ENTRY, DO_IRQ);
	put_call(OLD_IRQ_ENTRY, DO_IRQ);
	return fake_symbols((const struct fake_symbol[]){
		{ AT(0), "_stext" },
		{ DO_SYSCALL, "do_syscall_64" },
		{ VFS_READ, "vfs_read" },
		{ COPY, "rep_movs_alternative" },
		{ SCHEDULE, "schedule" },
		{ DO_IRQ, "do_IRQ" },
		{ SYSCALL_ENTRY, "__entry_text_start" },
		{ SYSCALL_ENTRY, "entry_SYSCALL_64" },
		{ IRQ_ENTRY, "asm_common_interrupt" },
		{ SOFTIRQ_ENTRY, "call_softirq" },
		{ OLD_IRQ_ENTRY, "__entry_text_end" },
		{ OLD_IRQ_ENTRY, "__kprobes_text_start" },
		{ OLD_IRQ_ENTRY, "ret_from_intr" },
		{ AT(0xa00), "__kprobes_text_end" },
		{ AT(0xb00), "_etext" },
		{ 0 },
	});
}

/* A program has made a system call, which has got as far as vfs_read and its frame at TASK(90). */
static int set_up(UNUSED void **state)
{
	CLEANUP(kallsyms_deinit) struct kallsyms symbols = put_code();

	kernel = (struct linux_kernel){ .memory = &fake.memory, .text = kallsyms_text(&symbols) };
	assert_ok(kallsyms_functions(&symbols, &kernel.functions));
	frame_pointers_init(&kernel.frame_pointers, &fake.memory, &symbols);
	assert_true(kernel.frame_pointers.are_kept);

	memset(stacks, 0, sizeof(stacks));
	put_registers(task + REGS, PROGRAM_BP, PROGRAM, 0x7ffc0000);
	task[REGS - 1] = RETURN(SYSCALL_ENTRY);
	task[91] = RETURN(DO_SYSCALL);
	task[90] = TASK(REGS - 2);
	return 0;
}

static int tear_down(UNUSED void **state)
{
	frame_pointers_deinit(&kernel.frame_pointers);
	symtab_deinit(&kernel.functions);
	return 0;
}

/* Gives the number of callers. The unwinder is left at the last. */
static size_t walk(struct unwinder *unwinder, uint64_t ip, uint64_t sp, uint64_t bp,
		   uint64_t *callers, size_t room)
{
	static struct stack_copy copy;
	size_t count = 0;

	copy = (struct stack_copy){
		.registers = { [X86_64_IP] = ip, [X86_64_SP] = sp, [X86_64_BP] = bp },
		.machine = EM_X86_64,
		.word_size = 8,
		.ranges = { [STACK_OF_KERNEL] = { IRQ_STACK, 8 * WORDS, 0 },
			    [STACK_OF_TASK] = { TASK_STACK, 8 * WORDS, 0 } },
		.borrowed = (const uint8_t *)stacks,
	};
	unwinder_init(unwinder, &copy, true);
	while (count < room && unwinder->in_kernel &&
	       unwind_by_orc(unwinder, frame_pointers_rule(&kernel, unwinder)) == UNWIND_CALLER)
		callers[count++] = unwinder->ip;
	return count;
}

/* The callers end with the program. */
static void assert_callers(uint64_t ip, uint64_t sp, uint64_t bp, const uint64_t *expected)
{
	struct unwinder unwinder;
	uint64_t callers[16];
	const size_t count = walk(&unwinder, ip, sp, bp, callers, ARRAY_LEN(callers));

	assert_false(unwinder.in_kernel);
	assert_int_equal(unwinder.fp, PROGRAM_BP);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(callers[i], expected[i]);
}

#define ASSERT_CALLERS(ip, sp, bp, ...) \
	assert_callers(ip, sp, bp, (const uint64_t[16]){ __VA_ARGS__ })
#define OF_VFS_READ RETURN(DO_SYSCALL), RETURN(SYSCALL_ENTRY), PROGRAM

static void a_system_call_leads_to_the_program(UNUSED void **state)
{
	ASSERT_CALLERS(VFS_READ + 0x40, TASK(86), TASK(90), OF_VFS_READ);

	/* Before Linux 4.16 the entry left the program's rbp as it was. */
	task[REGS - 2] = PROGRAM_BP;
	ASSERT_CALLERS(VFS_READ + 0x40, TASK(86), TASK(90), OF_VFS_READ);
}

static void entry_code_has_some_registers_saved_and_some_not(UNUSED void **state)
{
	ASSERT_CALLERS(SYSCALL_ENTRY + 0x30, TASK(REGS), 0, PROGRAM);
	task[REGS + 4] = 0xbad;
	for (size_t saved = 5; saved <= 16; saved++)
		ASSERT_CALLERS(SYSCALL_ENTRY + 0x10, TASK(REGS + saved), PROGRAM_BP, PROGRAM);
}

static void a_function_without_a_frame_does_not_hide_its_caller(UNUSED void **state)
{
	task[85] = RETURN(VFS_READ);
	ASSERT_CALLERS(COPY + 8, TASK(85), TASK(90), RETURN(VFS_READ), OF_VFS_READ);
	ASSERT_CALLERS(COPY + 8, TASK(79), TASK(90), RETURN(VFS_READ), OF_VFS_READ);

	/* Before its frame is made, and after its push of rbp. */
	ASSERT_CALLERS(VFS_READ + 9, TASK(91), TASK(REGS - 2), OF_VFS_READ);
	ASSERT_CALLERS(VFS_READ + 10, TASK(90), TASK(REGS - 2), OF_VFS_READ);
	ASSERT_CALLERS(DO_SYSCALL + 4, TASK(REGS - 1), 0, RETURN(SYSCALL_ENTRY), PROGRAM);
}

static void what_earlier_calls_left_in_a_frame_is_no_caller(UNUSED void **state)
{
	task[86] = RETURN(IRQ_ENTRY);
	task[87] = RETURN(DO_SYSCALL);
	ASSERT_CALLERS(VFS_READ + 0x40, TASK(86), TASK(90), OF_VFS_READ);

	put_registers(task + 60, 0, SCHEDULE + 0x30, TASK(100));
	ASSERT_CALLERS(VFS_READ + 0x40, TASK(60), TASK(90), OF_VFS_READ);
}

static void an_interrupt_leads_to_what_it_stopped(UNUSED void **state)
{
	task[85] = RETURN(VFS_READ);
	put_registers(task + 60, TASK(90), COPY + 8, TASK(85));
	task[59] = RETURN(IRQ_ENTRY);
	task[58] = TASK(60) + 1;
	ASSERT_CALLERS(DO_IRQ + 0x40, IRQ(100), TASK(58), RETURN(IRQ_ENTRY), COPY + 8,
		       RETURN(VFS_READ), OF_VFS_READ);

	/* Linux 3.10 kept rbp, and pushed the stack pointer on the interrupt's own stack. */
	irq[102] = TASK(64);
	irq[101] = RETURN(OLD_IRQ_ENTRY);
	irq[100] = TASK(90);
	ASSERT_CALLERS(DO_IRQ + 0x40, IRQ(96), IRQ(100), RETURN(OLD_IRQ_ENTRY), COPY + 8,
		       RETURN(VFS_READ), OF_VFS_READ);
}

/* It pushes rbp on the other stack, where an interrupt's entry pushes the stack pointer. */
static void entry_code_with_a_frame_of_its_own_skips_no_caller(UNUSED void **state)
{
	task[96] = TASK(REGS - 2);
	task[97] = RETURN(DO_SYSCALL);
	irq[102] = irq[100] = TASK(96);
	irq[101] = RETURN(SOFTIRQ_ENTRY);
	ASSERT_CALLERS(DO_IRQ + 0x40, IRQ(96), IRQ(100), RETURN(SOFTIRQ_ENTRY), OF_VFS_READ);
}

static void a_kernel_without_prologues_is_not_taken_to_keep_them(UNUSED void **state)
{
	CLEANUP(kallsyms_deinit) struct kallsyms symbols = put_code();
	struct frame_pointers chains;

	poke(SCHEDULE + 8, 0);
	frame_pointers_init(&chains, &fake.memory, &symbols);
	assert_false(chains.are_kept);
}

static void damaged_stacks_are_read_within_bounds(void **state)
{
	uint64_t seed = 7, callers[64];
	struct unwinder unwinder;
	size_t whole = 0;

	for (int round = 0; round < 300; round++) {
		tear_down(state);
		set_up(state);
		corrupt(&seed, (uint8_t *)(task + 84), sizeof(uint64_t) * (WORDS - 84));
		walk(&unwinder, AT(random_below(&seed, 0xb00)), TASK(86), TASK(90), callers, 64);
		whole += !unwinder.in_kernel;
	}
	assert_in_range(whole, 1, 299);
}

#define WITH_STACK(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_STACK(a_system_call_leads_to_the_program),
		WITH_STACK(entry_code_has_some_registers_saved_and_some_not),
		WITH_STACK(a_function_without_a_frame_does_not_hide_its_caller),
		WITH_STACK(what_earlier_calls_left_in_a_frame_is_no_caller),
		WITH_STACK(an_interrupt_leads_to_what_it_stopped),
		WITH_STACK(entry_code_with_a_frame_of_its_own_skips_no_caller),
		cmocka_unit_test(a_kernel_without_prologues_is_not_taken_to_keep_them),
		WITH_STACK(damaged_stacks_are_read_within_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
