/* Constructed stacks of guests: Linux's by ORC, a unikernel's by CFI, any by frame pointers. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <xprof/arch/x86_64.h>

#include "fake_guest.h"
#include "guest/guest.h"
#include "guest/linux_search.h"
#include "resolver/tallies.h"

#define AT(offset) (FAKE_BASE + (offset))
#define IRQ_STACK UINT64_C(0xffffc90000003f00)
#define TASK_STACK UINT64_C(0xffffc90000100000)
#define STACK_WORDS 64

/* An interrupt's handler on its own stack, over kernel code, over a system call. */
static struct stack_copy *interrupted_task(void)
{
	uint64_t irq[STACK_WORDS] = { AT(0x115), TASK_STACK };
	uint64_t task[STACK_WORDS] = {
		[0] = AT(0x215),
		[17] = AT(0x000),
		0x10,
		0x202,
		TASK_STACK + 8 * UINT64_C(24),
		0x18,
		[24] = AT(0x215),
		[41] = 0x401000,
		0x33,
		0x202,
		0x7ffc0000,
		0x2b,
	};
	struct stack_copy *copy = calloc(1, sizeof(*copy) + sizeof(irq) + sizeof(task));

	require(copy);
	copy->registers[X86_64_IP] = AT(0x10);
	copy->registers[X86_64_SP] = IRQ_STACK;
	copy->machine = EM_X86_64;
	copy->word_size = 8;
	copy->ranges[STACK_OF_KERNEL] = (struct stack_range){ IRQ_STACK, sizeof(irq), 0 };
	copy->ranges[STACK_OF_TASK] = (struct stack_range){ TASK_STACK, sizeof(task), 0 };
	memcpy(copy->bytes, irq, sizeof(irq));
	memcpy(copy->bytes + sizeof(irq), task, sizeof(task));
	return copy;
}

/* A plain function at 0, one that has switched stacks at 0x100, and an entry point at 0x200. */
static void put_orc(int generation)
{
	const uint8_t call = generation ? 2 : 0, sp = generation == 2 ? 3 : 5;
	const uint8_t entries[] = { 8, 0, 0,	0, sp, call, 8, 0,  0,
				    0, 9, call, 0, 0,  0,    0, sp, call + 1 };

	fake_reset();
	poke_bytes(AT(0), (int32_t[]){ 0, 0x100 - 4, 0x200 - 8 }, 12);
	poke_bytes(AT(16), entries, sizeof(entries));
}

struct orc_space {
	const struct orc_table *table;
	struct orc_format format;
	uint64_t *callers;
	size_t count;
};

static struct frame_rule visit_by_orc(void *context, const struct unwinder *unwinder, size_t depth)
{
	struct orc_space *space = context;

	if (depth)
		space->callers[space->count++] = unwinder->ip;
	if (!unwinder->in_kernel)
		return end_of_walk(CUT_NONE);
	return (struct frame_rule){
		.method = METHOD_ORC,
		.orc = orc_find(space->table, space->format, unwinder_address(unwinder)),
	};
}

static size_t unwind(const struct stack_copy *copy, const struct orc_table *table,
		     struct orc_format format, uint64_t *addresses, size_t room)
{
	struct orc_space space = { .table = table, .format = format };
	struct unwinder unwinder;

	space.callers = addresses;
	unwinder_init(&unwinder, copy, true);
	walk_stack(&unwinder, visit_by_orc, &space, room + 1);
	return space.count;
}

static void orc_leads_across_an_interrupt_to_the_program(UNUSED void **state)
{
	const uint64_t expected[] = { AT(0x115), AT(0x215), AT(0), AT(0x215), 0x401000 };

	for (int generation = 0; generation <= 2; generation++) {
		AUTO_FREE struct stack_copy *copy = interrupted_task();
		CLEANUP(orc_table_deinit) struct orc_table table = { 0 };
		struct orc_format format;
		uint64_t addresses[8];

		put_orc(generation);
		assert_false(
			orc_table_read(&table, &fake.memory, AT(0), AT(16), UINT64_MAX / 4 + 2));
		assert_false(orc_table_read(&table, &fake.memory, AT(0), AT(16), FAKE_BYTES));
		require(orc_table_read(&table, &fake.memory, AT(0), AT(16), 3));
		require(orc_detect_format(&table, &format));
		assert_int_equal(unwind(copy, &table, format, addresses, 8), ARRAY_LEN(expected));
		assert_memory_equal(addresses, expected, sizeof(expected));
	}
}

static void frame_pointers_lead_across_saved_registers(UNUSED void **state)
{
	AUTO_FREE struct stack_copy *copy = interrupted_task();
	const uint64_t frame[] = { TASK_STACK + 8 * UINT64_C(25) + 1, AT(0x215) };
	uint64_t addresses[8];

	copy->registers[X86_64_BP] = IRQ_STACK + 16;
	memcpy(copy->bytes + 16, frame, sizeof(frame));
	require(unwind(copy, &(struct orc_table){ 0 }, (struct orc_format){ 0 }, addresses, 8) ==
		2);
	assert_int_equal(addresses[0], AT(0x215));
	assert_int_equal(addresses[1], 0x401000);
}

static void damaged_orc_and_stacks_are_read_within_bounds(UNUSED void **state)
{
	uint64_t seed = 5;
	size_t whole = 0;

	for (int round = 0; round < 2000; round++) {
		AUTO_FREE struct stack_copy *copy = interrupted_task();
		CLEANUP(orc_table_deinit) struct orc_table table = { 0 };
		uint64_t addresses[64];

		put_orc(1);
		corrupt(&seed, fake.bytes, 64);
		corrupt(&seed, copy->bytes, sizeof(uint64_t) * 2 * STACK_WORDS);
		require(orc_table_read(&table, &fake.memory, AT(0), AT(16), 3));
		whole += unwind(copy, &table, (struct orc_format){ true, false }, addresses, 64) ==
			 5;
	}
	assert_in_range(whole, 1, 1999);
}

static void a_32_bit_program_goes_on_with_the_registers_that_its_kernel_saved(UNUSED void **state)
{
	/* In pt_regs: bp, bx, ax, cx, dx, si and di, then the CPU's frame. */
	const uint64_t saved[21] = { [4] = 0x7004,     0xb,  [10] = 0xa, 0xc,	 0xd, 0x51, 0xd1,
				     [16] = 0x8048000, 0x23, 0x202,	 0x7000, 0x2b };
	const uint32_t program[4] = { 0, 0, 0x8048123 };
	const uint64_t by_dwarf_number[] = { 0xa,    0xc,  0xd,	 0xb,	   0x7000,
					     0x7004, 0x51, 0xd1, 0x8048000 };
	AUTO_FREE struct stack_copy *copy = malloc(sizeof(*copy) + sizeof(program) + sizeof(saved));
	struct unwinder unwinder;

	require(copy);
	*copy = (struct stack_copy){ .registers[X86_64_SP] = TASK_STACK,
				     .machine = EM_X86_64,
				     .word_size = 8,
				     .ranges = { { 0x7000, sizeof(program), 0 },
						 { TASK_STACK, sizeof(saved), 0 } } };
	memcpy(copy->bytes, program, sizeof(program));
	memcpy(copy->bytes + sizeof(program), saved, sizeof(saved));
	unwinder_init(&unwinder, copy, true);
	assert_int_equal(unwind_by_orc(&unwinder, (struct orc_rule){ .type = ORC_REGISTERS,
								     .sp_base = ORC_BASE_SP }),
			 UNWIND_CALLER);
	for (size_t i = 0; i < ARRAY_LEN(by_dwarf_number); i++)
		assert_int_equal(unwinder.registers[i], by_dwarf_number[i]);
	assert_int_equal(unwind_by_frame_pointer(&unwinder), UNWIND_CALLER);
	assert_int_equal(unwinder.ip, 0x8048123);
	assert_int_equal(unwinder.sp, 0x700c);
}

#define CODE UINT64_C(0x100000)
#define STACK UINT64_C(0x200000)

/* A guest whose memory shows no kernel, and the plan that the collector has for it. */
struct scene {
	int sockets[2];
	pthread_t broker;
	struct guest_plan plan;
	struct broker_link link;
	struct scratch_file file;
	struct guest_symbols *guest;
	struct frames frames;
	bool is_endless; /* each read finds nothing, and leads only a little further */
	size_t reads;
};

static void *serve(void *argument)
{
	struct scene *scene = argument;
	struct request request;

	while (recv(scene->sockets[1], &request, sizeof(request), 0) > 0) {
		if (request.guest.type == GUEST_PLAN)
			scene->plan = request.guest.plan;
		if (scene->is_endless) {
			scene->reads++;
			memset(fake.window.present, false, sizeof(fake.window.present));
			fake.window.resume = request.guest.address + XEN_PAGE_BYTES;
		}
		broker_reply(scene->sockets[1],
			     scene->is_endless ? NULL : error_new("nothing is there"), -1);
	}
	return NULL;
}

static int set_up(void **state)
{
	static const struct machine_def machine = { .host = "",
						    .kernel_release = "",
						    .architecture = "x86_64",
						    .cpu_model = "",
						    .xen_version = "",
						    .command = "",
						    .xprof_version = "",
						    .cpus = 1,
						    .start_time = 1 };
	static const struct image_options images;
	struct scene *scene = *state = calloc(1, sizeof(*scene));

	require(scene);
	require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, scene->sockets) == 0);
	require(pthread_create(&scene->broker, NULL, serve, scene) == 0);
	scene->link = (struct broker_link){ .socket = scene->sockets[0], .window = &fake.window };
	scene->file = scratch_file_create();
	assert_ok(writer_create(scene->file.fd, &machine, &scene->frames.writer));
	assert_ok(guest_symbols_create(&scene->link, &(struct domain_message){ .domid = 1 }, 2,
				       &images, &scene->guest));
	assert_ok(guest_symbols_prepare(scene->guest, scene->frames.writer));
	return 0;
}

static int tear_down(void **state)
{
	struct scene *scene = *state;

	guest_symbols_destroy(scene->guest);
	writer_destroy(scene->frames.writer);
	close(scene->sockets[0]);
	pthread_join(scene->broker, NULL);
	close(scene->sockets[1]);
	close(scene->file.fd);
	free(scene);
	return 0;
}

/* A sample in the kernel, laid out as the collector does it. */
static struct sample_message *sample_of(const struct stack_copy *copy,
					const struct guest_snapshot *snapshot)
{
	const size_t bytes = copy->ranges[STACK_OF_KERNEL].size + copy->ranges[STACK_OF_TASK].size;
	const size_t size = sizeof(struct sample_message) + sizeof(uint64_t) + sizeof(*copy) +
			    bytes + sizeof(*snapshot);
	struct sample_message *sample = malloc(size);

	require(sample);
	*sample = (struct sample_message){ .header.size = (uint32_t)size,
					   .mode = MODE_KERNEL,
					   .flags = SAMPLE_HAS_STACK_COPY | SAMPLE_HAS_SNAPSHOT,
					   .inner_frames = 1 };
	sample->addresses[0] = copy->registers[X86_64_IP];

	uint8_t *at = mempcpy(sample->addresses + 1, copy, sizeof(*copy));

	memcpy(mempcpy(at, copy->borrowed ?: copy->bytes, bytes), snapshot, sizeof(*snapshot));
	return sample;
}

/* Copies as much of the stack as the plan says, without a pause if it says that. */
static void take_sample(struct scene *scene, const uint64_t *stack, uint64_t fp)
{
	const struct stack_copy copy = {
		.registers = { [X86_64_BP] = fp, [X86_64_SP] = STACK, [X86_64_IP] = CODE },
		.machine = EM_X86_64,
		.word_size = 8,
		.ranges[STACK_OF_KERNEL] = { STACK, scene->plan.stack_bytes, CUT_END_OF_COPY },
		.borrowed = (const uint8_t *)stack,
	};
	AUTO_FREE struct sample_message *sample =
		sample_of(&copy, &(struct guest_snapshot){ .wants_stack = true });

	sample->flags |= scene->plan.probe_period ? SAMPLE_STALE_STACK : 0;
	frames_init(&scene->frames, scene->frames.writer, CUT_GUEST_KERNEL);
	guest_symbols_resolve(scene->guest, sample, 0, &scene->frames, &(struct context_def){ 0 });
}

/* The offsets end with UINT64_MAX. All but the first are those of return addresses, less one. */
static void assert_frames(const struct scene *scene, const struct image *image, enum cut_reason cut,
			  const uint64_t *offsets)
{
	size_t count = 0;

	for (; offsets[count] != UINT64_MAX; count++) {
		require(count < scene->frames.count);
		assert_int_equal(scene->frames.ids[count],
				 writer_find_frame(scene->frames.writer, image->recorded.id,
						   offsets[count], count > 0));
	}
	assert_int_equal(scene->frames.count, count);
	assert_int_equal(scene->frames.cut, cut);
}

#define ASSERT_FRAMES(scene, image, cut, ...) \
	assert_frames(scene, image, cut, (const uint64_t[]){ __VA_ARGS__, UINT64_MAX })

static void an_unknown_kernel_is_paused_only_while_it_has_chains(void **state)
{
	static uint64_t stack[PLAN_STACK_MAX_BYTES / 8] = {
		[2] = STACK + 64, CODE + 0x11, [8] = 0, CODE + 0x21
	};
	struct scene *scene = *state;
	const struct image *kernel = &scene->guest->kernel;

	for (int i = 0; i < 3; i++) {
		assert_int_equal(scene->plan.probe_period, 1);
		take_sample(scene, stack, STACK + 16);
		ASSERT_FRAMES(scene, kernel, CUT_GUEST_KERNEL, CODE);
	}
	assert_int_equal(scene->plan.probe_period, 0);
	assert_in_range(scene->plan.stack_bytes, 80, XEN_PAGE_BYTES);
	take_sample(scene, stack, STACK + 16);
	ASSERT_FRAMES(scene, kernel, CUT_NONE, CODE, CODE + 0x10, CODE + 0x20);

	/* The copy grows with the stack. */
	stack[8] = STACK + 20000;
	stack[20000 / 8 + 1] = CODE + 0x31;
	take_sample(scene, stack, STACK + 16);
	ASSERT_FRAMES(scene, kernel, CUT_END_OF_COPY, CODE, CODE + 0x10, CODE + 0x20);
	take_sample(scene, stack, STACK + 16);
	ASSERT_FRAMES(scene, kernel, CUT_NONE, CODE, CODE + 0x10, CODE + 0x20, CODE + 0x30);

	/* A register that merely is 0, or that points at a 0, does not make a stack whole. */
	stack[20] = 7;
	for (int i = 0; i < 64; i++) {
		assert_int_equal(scene->plan.probe_period, 0);
		take_sample(scene, stack, i % 2 ? 0 : STACK + 160);
		ASSERT_FRAMES(scene, kernel, CUT_FRAME_POINTER, CODE);
	}
	assert_true(scene->plan.probe_period > 1);
}

static void a_unikernel_is_walked_by_its_rules_and_else_by_frame_pointers(void **state)
{
	static const struct cfi_rule rule = { .cfa_register = X86_64_SP,
					      .cfa_offset = 16,
					      .saved_count = 2,
					      .saved = { { -16, X86_64_BP }, { -8, X86_64_IP } } };
	static const struct cfi_rule outermost = { .is_outermost = true };
	static const uint64_t stack[PLAN_STACK_MAX_BYTES / 8] = { STACK + 32, CODE + 0x11, [4] = 1,
								  CODE + 0x21 };
	struct scene *scene = *state;
	struct guest_symbols *guest = scene->guest;

	require(map_put_pointer(&guest->cfi.rules, CODE, &rule));
	require(map_put_pointer(&guest->cfi.rules, CODE + 0x20, &outermost));
	guest->kernel.cfi = &guest->cfi;
	take_sample(scene, stack, 3);
	assert_int_equal(scene->plan.probe_period, 0);
	take_sample(scene, stack, 3);
	ASSERT_FRAMES(scene, &guest->kernel, CUT_NONE, CODE, CODE + 0x10, CODE + 0x20);
}

static void linux_is_followed_through_a_switch_of_tasks(void **state)
{
	/* The frame that the switch left on the task's stack: bp, then the return address. */
	const uint64_t left[] = { TASK_STACK + 64, AT(0x211), [6] = 0, AT(0x221) };
	struct guest_snapshot snapshot = { .wants_stack = true, .saved_sp = TASK_STACK + 8 };
	struct linux_kernel kernel = { .memory = &fake.memory,
				       .text = { .start = AT(0), .end = AT(0x1000) },
				       .layout = { .switch_bp = 8, .switch_return = 16 },
				       .frame_pointers.are_kept = true,
				       .orc_was_read = true };
	AUTO_FREE struct stack_copy *copy = interrupted_task();
	struct scene *scene = *state;

	memcpy(copy->bytes + sizeof(uint64_t) * (STACK_WORDS + 2), left, sizeof(left));
	image_init(&kernel.image, LAYER_KERNEL, 2, "vmlinux", REASON_NONE);
	kernel.image.def.placement = PLACED_AFTER_STEXT;
	kernel.image.def.base = AT(0);
	assert_ok(
		symtab_add(&kernel.functions,
			   (struct symtab_entry){ .start = AT(0), .end = AT(0x100), .sized = true },
			   "__switch_to", strlen("__switch_to")));
	symtab_finish(&kernel.functions, true);

	AUTO_FREE struct sample_message *sample = sample_of(copy, &snapshot);

	frames_init(&scene->frames, scene->frames.writer, CUT_GUEST_KERNEL);
	linux_resolve_frames(&kernel, &scene->guest->fallback, sample, 0, &scene->frames);
	ASSERT_FRAMES(scene, &kernel.image, CUT_FRAME_POINTER, 0x10, 0x210, 0x220);

	/* A stack that was copied without a pause is never shown. */
	sample->flags |= SAMPLE_STALE_STACK;
	frames_init(&scene->frames, scene->frames.writer, CUT_GUEST_KERNEL);
	linux_resolve_frames(&kernel, &scene->guest->fallback, sample, 0, &scene->frames);
	ASSERT_FRAMES(scene, &kernel.image, CUT_GUEST_KERNEL, 0x10);
	symtab_deinit(&kernel.functions);
}

static void a_sleeping_thread_is_walked_from_its_switch(void **state)
{
	static const char *const names[] = { "__schedule", "do_nanosleep", "ret_from_fork" };
	/* bp and the return address that the switch left, and then two frames. */
	const uint64_t stack[] = { TASK_STACK + 16, AT(0x11), TASK_STACK + 32,
				   AT(0x111),	    0,	      AT(0x211) };
	const struct stack_copy copy = {
		.machine = EM_X86_64,
		.word_size = 8,
		.ranges[STACK_OF_KERNEL] = { TASK_STACK, sizeof(stack), CUT_END_OF_COPY },
		.borrowed = (const uint8_t *)stack,
	};
	struct linux_kernel kernel = { .memory = &fake.memory,
				       .text = { .start = AT(0), .end = AT(0x1000) },
				       .layout = { .switch_return = 8 },
				       .frame_pointers.are_kept = true,
				       .orc_was_read = true };
	AUTO_FREE struct sample_message *sample =
		sample_of(&copy, &(struct guest_snapshot){ .saved_sp = TASK_STACK });
	struct scene *scene = *state;

	image_init(&kernel.image, LAYER_KERNEL, 2, "vmlinux", REASON_NONE);
	kernel.image.def.placement = PLACED_AFTER_STEXT;
	kernel.image.def.base = AT(0);
	for (uint64_t i = 0; i < ARRAY_LEN(names); i++)
		assert_ok(symtab_add(
			&kernel.functions,
			(struct symtab_entry){ .start = AT(0x100 * i), .end = AT(0x300) }, names[i],
			strlen(names[i])));
	symtab_finish(&kernel.functions, true);

	frames_init(&scene->frames, scene->frames.writer, CUT_NONE);
	assert_int_equal(
		linux_resolve_sleep(&kernel, &scene->guest->fallback, sample, &scene->frames),
		WAIT_TIMER);
	assert_int_equal(scene->frames.cut, CUT_NONE);
	assert_int_equal(scene->frames.count, 2);
	assert_int_equal(
		scene->frames.ids[0],
		writer_find_frame(scene->frames.writer, kernel.image.recorded.id, 0x110, true));
	symtab_deinit(&kernel.functions);
}

#define WITH_SCENE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static void enter_at(struct scene *scene, uint64_t syscall_entry)
{
	AUTO_FREE struct sample_message *sample = sample_of(
		&(struct stack_copy){ .registers[X86_64_IP] = AT(0x10) },
		&(struct guest_snapshot){ .syscall_entry = syscall_entry, .banner_hash = 1 });

	linux_search_continue(scene->guest, sample);
}

static void an_entry_for_each_cpu_is_no_sign_of_another_kernel(void **state)
{
	skip_unless_x86("only there has each CPU an entry");

	struct scene *scene = *state;
	struct linux_kernel *kernel = scene->guest->linux_kernel = calloc(1, sizeof(*kernel));

	require(kernel);
	fake_reset();
	fake.memory.link = &scene->link;
	kernel->memory = &fake.memory;
	kernel->banner_address = AT(0);
	for (uint64_t i = 0; i < 8; i++)
		enter_at(scene, UINT64_C(0xfffffe0000006000) + i % 4 * 0x2c000);
	assert_int_equal(fake.fetches, 1);

	poke_text(AT(0), "Linux version 6.1.0");
	enter_at(scene, AT(0x200));
	assert_null(scene->guest->linux_kernel);
}

/* A guest's files are all dropped when there are too many, which can be between two frames. */
static void the_innermost_image_need_not_outlast_the_walk(void **state)
{
	struct frames *frames = &((struct scene *)*state)->frames;
	struct image *image = mmap(NULL, sizeof(*image), PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	AUTO_FREE struct sample_message *sample = calloc(1, sizeof(*sample) + sizeof(uint64_t));
	AUTO_FREE struct polled_sites *sites = NULL;

	require(image != MAP_FAILED && sample);
	image_init(image, LAYER_USER, 2, "program", REASON_NONE);
	image->def.placement = PLACED_IN_FILE;
	frames_init(frames, frames->writer, CUT_NONE);
	frames_add(frames, (struct location){ image, 0x100 }, false);
	require(mprotect(image, sizeof(*image), PROT_NONE) == 0);
	polled_sites_add(&sites, sample, frames);
	assert_int_equal(frames->innermost_placement, PLACED_IN_FILE);
	munmap(image, sizeof(*image));
}

/* As an arm64 guest can have it, by filling its half of the addresses with empty tables. */
static void searches_through_empty_windows_end(void **state)
{
	struct scene *scene = *state;
	struct linux_kernel *kernel;
	bool saw_linux;

	scene->is_endless = true;
	assert_ok(linux_kernel_create(&scene->guest->memory, &kernel, &saw_linux));
	assert_null(kernel);
	assert_int_equal(scene->reads, MAX_EMPTY_WINDOWS);
	assert_ok(witness_notes(&scene->guest->witness, GUEST_LINUX.start));
	assert_int_equal(scene->reads, 2 * MAX_EMPTY_WINDOWS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(orc_leads_across_an_interrupt_to_the_program),
		cmocka_unit_test(frame_pointers_lead_across_saved_registers),
		cmocka_unit_test(damaged_orc_and_stacks_are_read_within_bounds),
		cmocka_unit_test(a_32_bit_program_goes_on_with_the_registers_that_its_kernel_saved),
		WITH_SCENE(an_unknown_kernel_is_paused_only_while_it_has_chains),
		WITH_SCENE(a_unikernel_is_walked_by_its_rules_and_else_by_frame_pointers),
		WITH_SCENE(linux_is_followed_through_a_switch_of_tasks),
		WITH_SCENE(a_sleeping_thread_is_walked_from_its_switch),
		WITH_SCENE(an_entry_for_each_cpu_is_no_sign_of_another_kernel),
		WITH_SCENE(the_innermost_image_need_not_outlast_the_walk),
		WITH_SCENE(searches_through_empty_windows_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
