/* Which hypercall a sample is in, on code written by hand; and the names of backends' threads. */
#include <xprof/arch/paging.h>
#include <xprof/stream/hypercalls.h>

#include "kernel/host_kernel.h"
#include "kernel/hypercalls.h"
#include "resolver/backends.h"
#include "testing.h"

#define STUB UINT64_C(0xffffffff81000000)
#define CALLER (STUB + 0x100)
#define STACK UINT64_C(0xffffc90000001000)
#define AFTER_SYSCALL (STUB + 5)
#define CODE(bytes) cursor_over(bytes, sizeof(bytes) - 1)
#define CALL "\xe8\0\0\0\0" /* the first is aimed at the stub */
#define RET "\xc3"

enum {
	RAX,
	RDX,
	RBX = 3,
	RSI,
	RDI = 5,
	RSP = 7
};

struct two_functions {
	uint8_t caller[64];
	size_t size;
};

static bool find_function(void *context, uint64_t address, struct symbol_def *function)
{
	const struct two_functions *kernel = context;

	*function = address < CALLER ? (struct symbol_def){ .start = STUB,
							    .size = 9,
							    .name = "xen_hypercall_pv" }
				     : (struct symbol_def){ .start = CALLER,
							    .size = kernel->size,
							    .name = "caller" };
	return address - function->start < function->size;
}

static bool find_site(void *context, const struct symbol_def *function, uint64_t address,
		      bool is_return, struct code_site *site)
{
	const struct two_functions *kernel = context;

	/* push rcx; push r11; syscall; pop r11; pop rcx; ret */
	host_arch->hypercalls.find_site(function->start == STUB
						? CODE("\x51\x41\x53\x0f\x05\x41\x5b\x59" RET)
						: cursor_over(kernel->caller, kernel->size),
					address - function->start, is_return, site);
	return true;
}

/* The sample has 24 in rax, 32 in rbx, 5 in rdi, and 35 just above the return address. */
static uint32_t number_at(uint64_t address, struct cursor caller, bool is_stale)
{
	struct two_functions kernel = { .size = caller.left };
	CLEANUP(site_cache_deinit) struct site_cache cache = { 0 };
	uint8_t *call = memmem(memcpy(kernel.caller, caller.at, caller.left), caller.left, CALL, 5);
	const uint64_t words[] = { 0, 0, CALLER + (uint64_t)(call + 5 - kernel.caller), 35 };
	const int32_t distance = (int32_t)(STUB - words[2]);
	AUTO_FREE struct stack_copy *copy = malloc(sizeof(*copy) + sizeof(words));
	struct hypercall found;

	require(copy);
	*copy = (struct stack_copy){
		.registers = { [RAX] = 24, [RBX] = 32, [RDI] = 5, [RSP] = STACK },
		.ranges[STACK_OF_KERNEL] = { STACK, sizeof(words) }
	};
	memcpy(copy->bytes, words, sizeof(words));
	memcpy(call + 1, &distance, sizeof(distance));
	assert_true(
		hypercall_find(&(struct kernel_code){ &cache, &kernel, find_function, find_site },
			       &(struct hypercall_clues){ .address = address,
							  .registers = copy->registers,
							  .stack = copy,
							  .is_stale = is_stale },
			       &found));
	assert_int_equal(found.argument, 5);
	return found.number;
}

#define NUMBER(bytes) number_at(AFTER_SYSCALL, CODE(bytes), false)

static void the_number_is_found_wherever_the_caller_had_it(void **state UNUSED)
{
	/* mov eax, 20; mov rsi, rbx */
	assert_int_equal(NUMBER("\xb8\x14\0\0\0\x48\x89\xde" CALL RET), 20);
	/* mov ebp, 29; again: mov eax, ebp; ...; jnz again */
	assert_int_equal(NUMBER("\xbd\x1d\0\0\0\x89\xe8" CALL "\x75\xf7" RET), 29);
	/* mov rbx, [rdi]; mov eax, ebx */
	assert_int_equal(NUMBER("\x48\x8b\x1f\x89\xd8" CALL RET), 32);
	/* push rax; call another; mov rax, [rsp] */
	assert_int_equal(NUMBER("\x50\xe8\x01\0\0\0\x48\x8b\x04\x24" CALL RET), 35);
	assert_int_equal(number_at(AFTER_SYSCALL - 2, CODE(CALL RET), false), 24);
}

static void what_only_looks_like_the_number_is_not_taken(void **state UNUSED)
{
	/* mov rax, [rdi]; mov dword [rbp - 0x48], 20 */
	assert_int_equal(NUMBER("\x48\x8b\x07\xc7\x45\xb8\x14\0\0\0" CALL RET), NO_NUMBER);
	/* mov eax, 20; jz over; mov eax, 12; over: */
	assert_int_equal(NUMBER("\xb8\x14\0\0\0\x74\x05\xb8\x0c\0\0\0" CALL RET), NO_NUMBER);
	/* mov eax, 20; again: ...; jnz again */
	assert_int_equal(NUMBER("\xb8\x14\0\0\0" CALL "\x75\xf9" RET), NO_NUMBER);
	/* mov eax, 20; mov ah, 1 */
	assert_int_equal(NUMBER("\xb8\x14\0\0\0\xb4\x01" CALL RET), NO_NUMBER);
	/* mov eax, 20; rdtsc */
	assert_int_equal(NUMBER("\xb8\x14\0\0\0\x0f\x31" CALL RET), NO_NUMBER);
	/* mov eax, 20; ...; jmp rdx */
	assert_int_equal(NUMBER("\xb8\x14\0\0\0" CALL "\xff\xe2"), NO_NUMBER);
}

static void a_stale_stack_counts_only_if_the_arguments_fit(void **state UNUSED)
{
	/* mov eax, 20; and mov edi, 5, or 1, or nothing */
	assert_int_equal(number_at(AFTER_SYSCALL, CODE("\xb8\x14\0\0\0\xbf\x05\0\0\0" CALL), true),
			 20);
	assert_int_equal(number_at(AFTER_SYSCALL, CODE("\xb8\x14\0\0\0\xbf\x01\0\0\0" CALL), true),
			 NO_NUMBER);
	assert_int_equal(number_at(AFTER_SYSCALL, CODE("\xb8\x14\0\0\0" CALL), true), NO_NUMBER);
}

static void an_operation_is_told_from_what_xen_leaves_in_its_register(void **state UNUSED)
{
	uint32_t operation;

	assert_string_equal(hypercall_operation_name(12, 700 << 6 | 6, &operation),
			    "populate_physmap");
	assert_null(hypercall_operation_name(12, 0xdeadf00d, &operation));
	assert_null(hypercall_operation_name(17, 0, &operation));
}

static void a_programs_request_counts_only_if_the_kernel_is_making_it(void **state UNUSED)
{
	const uint64_t words[] = { 0, 35, 0x7000, 8, 9, 0, 0 };
	uint64_t kernel[MAX_REGISTERS] = { [RDI] = 0x7000, [RSI] = 8, [RDX] = 9 };
	AUTO_FREE struct stack_copy *program = malloc(sizeof(*program) + sizeof(words));

	require(program);
	*program = (struct stack_copy){ .registers = { [RSI] = 0x305000, [RDX] = 0x1008 },
					.word_size = 8,
					.ranges[STACK_OF_PROGRAM] = { 0x1000, sizeof(words) } };
	memcpy(program->bytes, words, sizeof(words));
	assert_int_equal(hypercall_of_program(kernel, program), 35);
	kernel[RDX]++;
	assert_int_equal(hypercall_of_program(kernel, program), NO_NUMBER);
	kernel[RDX]--;
	program->registers[RSI]++;
	assert_int_equal(hypercall_of_program(kernel, program), NO_NUMBER);
	program->registers[RSI]--;
	program->ranges[STACK_OF_PROGRAM].size--;
	assert_int_equal(hypercall_of_program(kernel, program), NO_NUMBER);
}

/* Of a sample at that place in the stub of hypercall 32, for which Linux gave so many frames. */
static size_t gap_at(uint64_t in_stub, uint16_t frames, uint64_t rax)
{
	static struct host_kernel kernel = {
		.loaded = true, .has_kallsyms = true, .unwinds_by_orc = true, .hypercall_page = STUB
	};
	const size_t size = sizeof(struct sample_message) + (frames + MAX_REGISTERS) * sizeof(rax);
	AUTO_FREE struct sample_message *sample = calloc(1, size);

	require(sample);
	sample->header.size = (uint32_t)size;
	sample->flags = SAMPLE_HAS_KERNEL_REGISTERS;
	sample->inner_frames = frames;
	sample->addresses[0] = STUB + UINT64_C(32) * 32 + in_stub;
	sample->addresses[frames + RAX] = rax;
	return host_kernel_find_gap(&kernel, sample);
}

static void callers_of_a_hypercall_page_count_only_if_nothing_was_pushed(void **state UNUSED)
{
	/* After a PV kernel's hypercall, and at one that Xen has preempted. */
	assert_int_equal(gap_at(10, 3, 0), 0);
	assert_int_equal(gap_at(8, 3, 32), 0);
	/* After an HVM kernel's, in a Linux that goes on from there and in one that stops. */
	assert_int_equal(gap_at(8, 3, 0), SIZE_MAX);
	assert_int_equal(gap_at(8, 1, 0), 0);
	assert_int_equal(gap_at(XEN_PAGE_BYTES + 10, 1, 0), SIZE_MAX);
}

/* Xen's page for them has: or eax, 0x80000000; vmcall; ret. */
static void viridians_hypercalls_do_not_get_xens_names(void **state UNUSED)
{
	struct code_site site;

	host_arch->hypercalls.find_site(CODE("\xb8\x14\0\0\0\x0d\0\0\0\x80\x0f\x01\xc1" RET), 13,
					false, &site);
	assert_int_equal(site.kind, SITE_AFTER_HYPERCALL);
	assert_int_equal(site.state.registers[RAX].kind, VALUE_UNKNOWN);
	assert_null(hypercall_known_name(0x80000014));
}

static void backends_threads_have_the_guest_in_their_names(void **state UNUSED)
{
	static const struct {
		const char *comm;
		uint32_t domid;
		const char *device;
	} threads[] = {
		{ "7.xvda-0", 7, "xvda" },
		{ "blkback.12.hda", 12, "hda" },
		{ "vif31000.2-q0-g", 31000, "vif31000.2" },
		{ "napi/vif3.0-819", 3, "vif3.0" },
		{ "kworker/0:1", 0, "" },
		{ "7.xvda", 0, "" },
		{ "vif7.-q0", 0, "" },
		{ "99999.xvda-0", 0, "" },
	};

	for (size_t i = 0; i < ARRAY_LEN(threads); i++) {
		char device[COMM_BYTES] = "";

		assert_int_equal(backend_thread_guest(threads[i].comm, device), threads[i].domid);
		assert_string_equal(device, threads[i].device);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_number_is_found_wherever_the_caller_had_it),
		cmocka_unit_test(what_only_looks_like_the_number_is_not_taken),
		cmocka_unit_test(a_stale_stack_counts_only_if_the_arguments_fit),
		cmocka_unit_test(an_operation_is_told_from_what_xen_leaves_in_its_register),
		cmocka_unit_test(a_programs_request_counts_only_if_the_kernel_is_making_it),
		cmocka_unit_test(callers_of_a_hypercall_page_count_only_if_nothing_was_pushed),
		cmocka_unit_test(viridians_hypercalls_do_not_get_xens_names),
		cmocka_unit_test(backends_threads_have_the_guest_in_their_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
