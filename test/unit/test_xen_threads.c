/* Reading the threads of a guest whose memory is an array, and which can run between two reads. */
#include <xprof/stream/waits.h>

#include "testing.h"
#include "threads/thread_set.h"

#define BASE UINT64_C(0xffff888000000000)
#define TASKS 10010
#define TASK_BYTES 256
#define NODES 200
#define STACK (BASE + offsetof(struct fake_memory, stack))
#define ASLEEP 1
#define UNINTERRUPTIBLE 2
#define DEAD 0x80

struct link {
	uint64_t next, previous;
};

struct fake_task {
	struct link processes, threads, thread_head;
	uint64_t signal, voluntary, involuntary, stack, saved_sp, mm;
	uint32_t state, on_cpu, pid, tid;
	char comm[COMM_BYTES];
	uint64_t pid_link, pid_task; /* the second stands for its pid */
	char padding[TASK_BYTES - 144];
};

struct fake_node {
	uint64_t shift, slots[64];
};

struct fake_memory {
	struct fake_task tasks[TASKS];
	uint64_t pid_table;
	struct fake_node nodes[NODES];
	_Alignas(XEN_PAGE_BYTES) uint8_t stack[XEN_PAGE_BYTES];
};

#define FIELD(name) offsetof(struct fake_task, name)

static union {
	struct fake_task tasks[TASKS];
	struct fake_memory parts;
	uint8_t bytes[sizeof(struct fake_memory)];
} memory;
static struct fake_task *runs_meanwhile; /* when a stack is read */
static bool runs_once;
static size_t stack_reads, single_reads, prefetches, nodes_used;
static struct {
	uint64_t ns, stacks;
	uint8_t wait;
} sent[TASKS];
static uint64_t unsampled_ns, room[8192];
static const struct xen no_xen;
static const struct guest no_guest;
static struct thread_set set;
static struct buffer scratch;

static const struct posted_plan posted = {
	.kernel.levels = 4,
	.plan = { .stack_bytes = XEN_PAGE_BYTES,
		  .has_tasks = true,
		  .pid = FIELD(pid),
		  .tid = FIELD(tid),
		  .comm = FIELD(comm),
		  .stack = FIELD(stack),
		  .saved_sp = FIELD(saved_sp),
		  .mm = FIELD(mm),
		  .threads = { .first_task = BASE,
			       .processes = FIELD(processes),
			       .threads = FIELD(threads),
			       .signal = FIELD(signal),
			       .thread_head = FIELD(thread_head),
			       .state = FIELD(state),
			       .on_cpu = FIELD(on_cpu),
			       .voluntary = FIELD(voluntary),
			       .involuntary = FIELD(involuntary),
			       .pid_table = BASE + offsetof(struct fake_memory, pid_table),
			       .node_slots = offsetof(struct fake_node, slots),
			       .pid_task = FIELD(pid_task),
			       .pid_link = FIELD(pid_link) } },
};

/* These stand in for the mappings of a guest's pages, and for the ring. */
/* NOLINTBEGIN(misc-unused-parameters) */
bool guest_read(struct guest_pages *pages, const struct paging *paging, uint64_t address, void *to,
		size_t size)
{
	if (address - BASE > sizeof(memory) - size)
		return false;
	single_reads++;
	stack_reads += address >= STACK;
	if (address >= STACK && runs_meanwhile) {
		runs_meanwhile->voluntary++;
		runs_meanwhile = runs_once ? NULL : runs_meanwhile;
	}
	memcpy(to, memory.bytes + (address - BASE), size);
	return true;
}

bool guest_translate(struct guest_pages *pages, const struct paging *paging, uint64_t address,
		     uint64_t *frame, uint64_t *hole)
{
	*frame = (address - BASE) / XEN_PAGE_BYTES;
	*hole = XEN_PAGE_BYTES;
	return address - BASE < sizeof(memory);
}

void paging_reveal_kernel(struct guest_pages *pages, struct paging *paging)
{
}

void guest_pages_prefetch(struct guest_pages *pages, const uint64_t *frames, size_t count)
{
	prefetches += count > 0;
}

void guest_pages_init(struct guest_pages *pages, const struct xen *xen, const struct guest *guest)
{
	*pages = (struct guest_pages){ .guest = guest };
}

void guest_pages_release(struct guest_pages *pages)
{
}

void guest_pages_begin(struct guest_pages *pages)
{
}

void guest_pages_end(struct guest_pages *pages)
{
}

void *feed_reserve_sample(struct feed *feed, uint32_t source, uint32_t domain, size_t size)
{
	return size <= sizeof(room) ? room : NULL;
}

void feed_commit_quietly(struct feed *feed, size_t size)
{
	const struct sample_message *sample = (const struct sample_message *)room;

	require(sample->tid < TASKS && sample->header.size == size);
	sent[sample->tid].ns += sample->weight;
	if (sample_snapshot(sample)) {
		sent[sample->tid].stacks++;
		sent[sample->tid].wait = sample->wait;
	}
}

void feed_offer(struct feed *feed, const struct message *message)
{
	fail();
}

void feed_add_loss(struct feed *feed, struct loss loss)
{
	unsampled_ns += loss.ns;
}

void feed_loss(struct feed *feed, uint32_t source, uint32_t domain, enum loss_kind kind,
	       uint64_t count, uint64_t ns)
{
	fail();
}

/* NOLINTEND(misc-unused-parameters) */

static uint64_t address_of(const void *field)
{
	return BASE + (uint64_t)((const uint8_t *)field - memory.bytes);
}

static void append(struct link *head, struct link *link)
{
	*link = (struct link){ address_of(head), head->previous ?: address_of(head) };
	memcpy(memory.bytes + (link->previous - BASE), &(uint64_t){ address_of(link) }, 8);
	head->previous = address_of(link);
}

static void add_pid(uint32_t pid)
{
	struct fake_task *task = &memory.tasks[pid];
	uint64_t *slot = &memory.parts.pid_table;

	for (int shift = 12; shift >= 0; shift -= 6) {
		if (!*slot) {
			memory.parts.nodes[nodes_used].shift = (uint64_t)shift;
			*slot = address_of(&memory.parts.nodes[nodes_used++]) + 2;
		}

		struct fake_node *node = (void *)(memory.bytes + (*slot - 2 - BASE));

		slot = &node->slots[(pid >> shift) % 64];
	}
	*slot = address_of(task);
	task->pid_task = address_of(&task->pid_link);
}

static struct fake_task *start_thread(uint32_t pid, uint32_t tid, bool has_program)
{
	struct fake_task *task = &memory.tasks[tid], *first = &memory.tasks[pid];

	*task = (struct fake_task){ .signal = address_of(first),
				    .stack = STACK,
				    .saved_sp = STACK + 4000,
				    .mm = has_program ? BASE : 0,
				    .state = ASLEEP,
				    .pid = pid,
				    .tid = tid };
	if (tid)
		add_pid(tid);
	append(&first->thread_head, &task->threads);
	if (pid && pid == tid)
		append(&memory.tasks[0].processes, &task->processes);
	return task;
}

static void read_all(void)
{
	require(thread_set_begin(&set, &posted));
	assert_true(thread_set_pass(&set, UINT64_MAX));
	assert_true(thread_set_discover(&set, UINT64_MAX));
	while (!thread_set_sweep(&set))
		continue;
}

/* Process 1 has 10,000 threads. Process 2 is a kernel thread, and 3 another program. */
static int set_up(UNUSED void **state)
{
	memset(&memory, 0, sizeof(memory));
	memset(sent, 0, sizeof(sent));
	runs_meanwhile = NULL;
	runs_once = false;
	stack_reads = unsampled_ns = prefetches = nodes_used = 0;
	for (uint32_t pid = 0; pid <= 3; pid++)
		start_thread(pid, pid, pid % 2);
	for (uint32_t tid = 10; tid < TASKS - 1; tid++)
		start_thread(1, tid, true);
	thread_set_init(&set, &no_xen, &no_guest, 1, &scratch);
	read_all();
	return 0;
}

static int tear_down(UNUSED void **state)
{
	thread_set_deinit(&set);
	buffer_deinit(&scratch);
	scratch = (struct buffer){ 0 };
	return 0;
}

static void threads_that_never_wake_are_counted_and_hardly_read(UNUSED void **state)
{
	single_reads = 0;
	memory.tasks[2].voluntary++;
	read_all();
	read_all();
	/* Each sweep reads two counts. A thread that is read in full takes more than ten reads. */
	assert_in_range(single_reads, 1, 6 * TASKS);
	assert_int_equal(stack_reads, 0);
	assert_int_equal(thread_set_settle(&set), 10001);
}

static void list_anew(void)
{
	thread_set_deinit(&set);
	thread_set_init(&set, &no_xen, &no_guest, 1, &scratch);
	prefetches = 0;
	read_all();
}

static void the_table_of_pids_only_makes_listing_cheaper(UNUSED void **state)
{
	const size_t threads = set.all.len;

	assert_in_range(prefetches, 1, TASKS / 20);
	/* Each node leads to itself or to nothing, and each pid to no task. */
	for (size_t i = 0; i < NODES; i++)
		for (size_t slot = 0; slot < 64; slot++)
			memory.parts.nodes[i].slots[slot] =
				address_of(&memory.parts.nodes[i]) + slot % 3;
	list_anew();
	assert_int_equal(set.all.len, threads);
	memory.parts.pid_table = 0;
	list_anew();
	assert_int_equal(set.all.len, threads);
	assert_in_range(prefetches, TASKS / 4, TASKS);
}

static void a_sleep_is_read_once_and_gets_all_of_its_time(UNUSED void **state)
{
	const uint64_t woke = monotonic_ns();

	memory.tasks[5000].voluntary++;
	read_all();

	const uint64_t noticed = monotonic_ns(), first = sent[5000].ns;

	for (int i = 0; i < 3; i++)
		read_all();

	const uint64_t ending = monotonic_ns();

	assert_int_equal(thread_set_settle(&set), 10000);
	assert_int_equal(sent[5000].stacks, 1);
	assert_in_range(sent[5000].ns - first, ending - noticed, monotonic_ns() - woke);
}

static void a_stack_does_not_count_if_its_thread_ran_meanwhile(UNUSED void **state)
{
	runs_meanwhile = &memory.tasks[3];
	memory.tasks[3].voluntary++;
	read_all();
	read_all();
	assert_true(stack_reads && unsampled_ns && !sent[3].ns);

	runs_meanwhile = NULL;
	memory.tasks[3].on_cpu = 1;
	read_all();
	assert_int_equal(sent[3].stacks, 0);
	memory.tasks[3].on_cpu = memory.tasks[3].state = 0;
	read_all();
	assert_int_equal(sent[3].stacks, 1);
	assert_int_equal(sent[3].wait, WAIT_RUNNABLE);
}

static void a_thread_that_ran_meanwhile_is_read_once_more(UNUSED void **state)
{
	runs_meanwhile = &memory.tasks[3];
	runs_once = true;
	memory.tasks[3].voluntary++;
	read_all();
	assert_true(!runs_meanwhile && !unsampled_ns && sent[3].stacks == 1);
}

static void threads_come_and_go(UNUSED void **state)
{
	const size_t before = set.all.len;

	start_thread(4, 4, false)->state = UNINTERRUPTIBLE;
	start_thread(1, TASKS - 1, true);
	memory.tasks[1].voluntary++;
	memory.tasks[3].voluntary++;
	memory.tasks[3].state = DEAD;
	for (int i = 0; i < 3; i++)
		read_all();
	assert_true(sent[4].stacks == 1 && sent[TASKS - 1].stacks == 1 && !sent[3].ns);
	assert_int_equal(set.all.len, before + 1);
}

#define WITH_GUEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_GUEST(threads_that_never_wake_are_counted_and_hardly_read),
		WITH_GUEST(the_table_of_pids_only_makes_listing_cheaper),
		WITH_GUEST(a_sleep_is_read_once_and_gets_all_of_its_time),
		WITH_GUEST(a_stack_does_not_count_if_its_thread_ran_meanwhile),
		WITH_GUEST(a_thread_that_ran_meanwhile_is_read_once_more),
		WITH_GUEST(threads_come_and_go),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
