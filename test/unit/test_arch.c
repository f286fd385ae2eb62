/* The architecture tables, against the kernel's own headers and hand-made page tables. */
#include "testing.h"

#include <elf.h>
#include <sys/utsname.h>

#include <xprof/arch/arch.h>

#ifdef __x86_64__
#include <asm/perf_regs.h>
#endif

#define PRESENT 1
#define UNCACHED 0x10
#define LARGE 0x80
#define NO_EXECUTE (UINT64_C(1) << 63)

static void tables_are_found_by_name_and_machine(void **state UNUSED)
{
	const struct arch *x86_64 = arch_by_elf_machine(EM_X86_64);
	struct utsname names;

	uname(&names);
	assert_ptr_equal(arch_by_name(names.machine), host_arch);
	assert_int_equal(host_arch->word_size, sizeof(void *));
	assert_ptr_equal(arch_by_name("x86_64"), x86_64);
	assert_ptr_equal(arch_by_name("i686"), x86_64);
	assert_ptr_equal(arch_by_name(""), x86_64);
	assert_ptr_equal(arch_by_linux_address(0xffffffff81000000), x86_64);
	assert_ptr_equal(arch_of_program(x86_64, 4), arch_by_elf_machine(EM_386));
	assert_int_equal(arch_of_program(x86_64, 4)->elf_machine, EM_386);

	assert_ptr_equal(arch_by_name("s390x"), &arch_unknown);
	assert_ptr_equal(arch_by_elf_machine(EM_S390), &arch_unknown);
	assert_ptr_equal(arch_by_elf_machine(EM_NONE), &arch_unknown);
	assert_ptr_equal(arch_by_linux_address(0), &arch_unknown);
	assert_ptr_equal(arch_of_program(&arch_unknown, 8), &arch_unknown);
}

static void every_register_fits_and_is_sampled_once(void **state UNUSED)
{
	for (uint32_t machine = 0; machine < EM_NUM; machine++) {
		const struct arch_registers *registers = &arch_by_elf_machine(machine)->registers;
		unsigned int times[MAX_REGISTERS + 1] = { 0 };

		assert_in_range(registers->count, 0, MAX_REGISTERS);
		for (unsigned int bit = 0; bit < 64; bit++) {
			require(registers->from_perf[bit] <= registers->count);
			times[registers->from_perf[bit]] +=
				(registers->perf_sampled >> bit & 1) != 0;
		}
		for (unsigned int number = 0; number < registers->count; number++)
			assert_int_equal(times[number + 1], 1);
	}
#ifdef __x86_64__
	for (const struct arch *arch = host_arch; arch; arch = arch->compat) {
		assert_int_equal(arch->registers.from_perf[PERF_REG_X86_IP] - 1,
				 arch->registers.ip);
		assert_int_equal(arch->registers.from_perf[PERF_REG_X86_SP] - 1,
				 arch->registers.sp);
		assert_int_equal(arch->registers.from_perf[PERF_REG_X86_BP] - 1,
				 arch->registers.fp);
	}
	assert_int_equal(host_arch->registers.from_perf[PERF_REG_X86_R15] - 1, 15);
#endif
}

static uint64_t frames[8][512];

static const void *map_frame(void *context UNUSED, uint64_t frame)
{
	return frame < ARRAY_LEN(frames) ? frames[frame] : NULL;
}

/* The frame, or else minus the size of the hole. */
static int64_t translate(struct paging paging, uint64_t address)
{
	uint64_t frame, hole;

	return arch_by_name("x86_64")->paging.translate(map_frame, NULL, &paging, address, &frame,
							&hole)
		       ? (int64_t)frame
		       : -(int64_t)hole;
}

static void x86_page_tables_are_walked(void **state UNUSED)
{
	const uint64_t base = 0xffffffff80000000, huge = 2 << 20;
	struct paging four = { .root = 2, .levels = 4 }, isolated = { .root = 3, .levels = 4 };

	frames[1][511] = 2 << 12 | PRESENT;
	frames[2][511] = 4 << 12 | PRESENT;
	frames[4][510] = 5 << 12 | PRESENT;
	frames[4][511] = 0x80000000 | LARGE | PRESENT;
	frames[5][0] = 6 << 12 | PRESENT;
	frames[5][1] = 0x40000000 | 1 << 12 /* PAT */ | LARGE | PRESENT;
	frames[5][2] = 99 << 12 | PRESENT;
	frames[6][1] = 0x1234000 | NO_EXECUTE | PRESENT;
	frames[6][2] = 0x1235000 | UNCACHED | PRESENT;

	assert_int_equal(translate(four, base + 0x1abc), 0x1234);
	assert_int_equal(translate((struct paging){ .root = 1, .levels = 5 }, base + 0x1abc),
			 0x1234);
	assert_int_equal(translate(four, base + huge + 0x6000), 0x40006);
	assert_int_equal(translate(four, base + (1 << 30) + huge + 0x3000), 0x80203);
	assert_int_equal(translate((struct paging){ .root = 2, .levels = 0 }, 0), -4096);
	assert_int_equal(translate(four, base), -4096);
	assert_int_equal(translate(four, base + 0x2000), -4096);
	assert_int_equal(translate(four, base + 2 * huge), -4096);
	assert_int_equal(translate(four, base + 3 * huge), -huge);
	assert_int_equal(translate(four, (base + 0x1abc) ^ UINT64_C(1) << 50), -4096);

	frames[3][7] = 7 << 12 | PRESENT;
	arch_by_name("x86_64")->paging.reveal_kernel(map_frame, NULL, &isolated);
	assert_int_equal(isolated.root, 3);
	frames[2][7] = 7 << 12 | NO_EXECUTE | PRESENT;
	arch_by_name("x86_64")->paging.reveal_kernel(map_frame, NULL, &isolated);
	assert_int_equal(isolated.root, 2);
}

/* As GNU ld writes labs@plt with -z force-bti -z pac-plt; objdump has the slot. */
static void a_guarded_stub_of_arm64_is_decoded(void **state UNUSED)
{
	const uint32_t words[] = { 0xd503245f, 0x90000110, 0xf9400e11,
				   0x91006210, 0xd503219f, 0xd61f0220 };
	struct cursor code = cursor_over(words, sizeof(words));

	assert_int_equal(arch_by_name("aarch64")->code.decode_stub(&code, 0x400678, 0), 0x420018);
	assert_int_equal(code.left, 0);
}

static void signatures_take_what_the_address_space_leaves(void **state UNUSED)
{
	static const struct {
		uint64_t sp, ip;
		unsigned int address_bits;
	} threads[] = {
		{ 0xffffe2a01230, 0x400100, 48 },	{ 0x7fd2a01230, 0x400100, 39 },
		{ 0x7fffe2a01230, 0x400100, 47 },	{ 0x3fff2a01230, 0x400100, 42 },
		{ 0xaaaab2a01230, 0xaaaab2900100, 48 }, /* coroutines, with stacks in the heap */
		{ 0x555562a01230, 0x555562900100, 47 }, { 0x5562a01230, 0x5562900100, 39 },
		{ 0x4000051230, 0x10100, 48 }, /* Go's heap */
	};

	for (size_t i = 0; i < ARRAY_LEN(threads); i++)
		assert_int_equal(arch_by_name("aarch64")->frames.signature_bits(threads[i].sp,
										threads[i].ip),
				 UINT64_MAX << threads[i].address_bits);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tables_are_found_by_name_and_machine),
		cmocka_unit_test(every_register_fits_and_is_sampled_once),
		cmocka_unit_test(x86_page_tables_are_walked),
		cmocka_unit_test(a_guarded_stub_of_arm64_is_decoded),
		cmocka_unit_test(signatures_take_what_the_address_space_leaves),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
