/* Constructed records, as kernels with faults write them, through the perf source's rings. */
#include <sys/sysmacros.h>

#include <xprof/stream/perf_record.h>

#include "collector/perf/perf.h"
#include "symbolize/kernel/bpf_code.h"
#include "testing.h"

#define CODE UINT64_C(0xffffffffc0001000)
#define STALE UINT64_C(0x7f7f7f7f7f7f7f7f)
#define TASK (7 * (UINT64_C(1) << 32) + 7)
#define NAME 0x6f6f662f /* "/foo" */

enum {
	SIDEBAND,
	SAMPLES,
	RINGS
};

#define CONTROL_BYTES 4096

struct scene {
	struct ring producer, consumer;
	struct feed feed;
	struct perf_options options;
	struct perf_source perf;
	struct perf_counter counters[RINGS];
	struct perf_ring rings[RINGS], *heap[RINGS];
	uint64_t pages[RINGS][5 * CONTROL_BYTES / sizeof(uint64_t)];
	/* What the resolver would have got. */
	size_t messages[MESSAGE_NOTE + 1];
	uint64_t lost[LOSS_KIND_COUNT], lost_ns;
	uint64_t device, inode, generation, id_size;
};

static void say_nothing(const char *line UNUSED)
{
}

static int set_up(void **state)
{
	struct scene *scene = calloc(1, sizeof(*scene));

	require(scene);
	assert_ok(ring_init(&scene->producer, 65536));
	scene->consumer = scene->producer;
	scene->feed =
		(struct feed){ .ring = &scene->producer, .doorbell = -1, .tell_user = say_nothing };
	scene->options.system_wide = true;
	scene->perf = (struct perf_source){ .options = &scene->options,
					    .feed = &scene->feed,
					    .counters = { .data = scene->counters, .len = RINGS },
					    .rings = { .data = scene->rings, .len = RINGS },
					    .heap.data = scene->heap,
					    .opened_at = monotonic_ns() };
	for (size_t i = 0; i < RINGS; i++) {
		scene->counters[i].attr.sample_type =
			PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
		scene->counters[i].attr.sample_period = 1;
		scene->rings[i] =
			(struct perf_ring){ .counter = &scene->counters[i],
					    .control = (void *)scene->pages[i],
					    .data = (uint8_t *)scene->pages[i] + CONTROL_BYTES,
					    .size = 4 * CONTROL_BYTES };
	}
	*state = scene;
	return 0;
}

static int tear_down(void **state)
{
	struct scene *scene = *state;

	feed_deinit(&scene->feed);
	ring_deinit(&scene->producer);
	free(scene);
	return 0;
}

static struct perf_event_header *append(struct perf_ring *ring, uint32_t type, uint16_t misc,
					const uint64_t *words, size_t size)
{
	struct perf_event_header *header =
		(void *)((uint8_t *)ring->control + CONTROL_BYTES + ring->control->data_head);

	*header = (struct perf_event_header){ type, misc, (uint16_t)(sizeof(*header) + size) };
	memcpy(header + 1, words, size);
	ring->control->data_head += header->size;
	return header;
}

#define APPEND(scene, ring, type, misc, ...)                                   \
	append(&(scene)->rings[ring], type, misc, (uint64_t[]){ __VA_ARGS__ }, \
	       sizeof((uint64_t[]){ __VA_ARGS__ }))

static struct perf_event_header *add_mapping(struct scene *scene, uint16_t misc, uint64_t time)
{
	return APPEND(scene, SIDEBAND, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER | misc, TASK,
		      0x1000, 0x1000, 0, pair_key(1, 8), 1234, 56, 0, NAME, TASK, time);
}

static struct perf_event_header *add_sample(struct scene *scene, uint64_t time)
{
	return APPEND(scene, SAMPLES, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, 0x1000, TASK,
		      time);
}

static void drain(struct scene *scene)
{
	perf_drain(&scene->perf);
	feed_flush(&scene->feed);
	for (const struct message *message; (message = ring_peek(&scene->consumer));) {
		const struct mapping_message *mapping = (const void *)message;
		const struct loss_message *loss = (const void *)message;

		scene->messages[message->type]++;
		if (message->type == MESSAGE_LOSS) {
			scene->lost[loss->loss.kind] += loss->loss.count;
			scene->lost_ns += loss->loss.ns;
		}
		if (message->type == MESSAGE_MAPPING) {
			scene->device = mapping->device;
			scene->inode = mapping->inode;
			scene->generation = mapping->generation;
			scene->id_size = mapping->build_id.size;
		}
		ring_release(&scene->consumer, message);
	}
	for (size_t i = 0; i < RINGS; i++)
		assert_int_equal(scene->rings[i].control->data_tail,
				 scene->rings[i].control->data_head);
}

static void a_leaked_flag_makes_no_build_id_of_an_inode(void **state)
{
	struct scene *scene = *state;

	add_mapping(scene, PERF_RECORD_MISC_MMAP_BUILD_ID, monotonic_ns());
	drain(scene);
	assert_int_equal(scene->id_size, 0);
	assert_int_equal(scene->device, makedev(8, 1));
	assert_int_equal(scene->inode, 1234);
	assert_int_equal(scene->generation, 56);
}

static void stale_bytes_after_a_kernel_symbol_cost_nothing(void **state)
{
	struct scene *scene = *state;

	APPEND(scene, SIDEBAND, PERF_RECORD_KSYMBOL, 0, CODE, pair_key(1, 64), NAME, STALE, STALE);
	add_mapping(scene, 0, monotonic_ns());
	drain(scene);
	assert_int_equal(scene->messages[MESSAGE_KERNEL_SYMBOL], 1);
	assert_int_equal(scene->messages[MESSAGE_MAPPING], 1);
	assert_int_equal(scene->messages[MESSAGE_LOSS], 0);
}

static void a_task_is_not_throttled_while_it_sleeps(void **state)
{
	struct scene *scene = *state;
	const uint64_t woke = scene->perf.opened_at, slept = woke - 80 * NS_PER_MS;

	APPEND(scene, SAMPLES, PERF_RECORD_THROTTLE, 0, slept, 1, 1, TASK, slept);
	APPEND(scene, SAMPLES, PERF_RECORD_UNTHROTTLE, 0, woke, 1, 1, TASK, woke);
	drain(scene);
	assert_int_equal(scene->lost_ns, 10 * NS_PER_MS);
}

static void a_file_of_such_records_is_repaired(void **state UNUSED)
{
	const struct perf_event_attr attr = { .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
					      .sample_id_all = 1 };
	const uint64_t symbol[] = { CODE, pair_key(1, 64), NAME, TASK, 1, STALE, STALE };
	uint64_t mapping[] = { TASK, 0x1000, 0x1000, 0, 20, 1234, 56, 0, NAME, TASK, 1 };
	struct perf_event_header header = { .type = PERF_RECORD_KSYMBOL };
	struct cursor body = cursor_over(symbol, sizeof(symbol));

	perf_repair_record(&attr, &header, &body);
	assert_int_equal(body.left, 5 * sizeof(uint64_t));

	header = (struct perf_event_header){ PERF_RECORD_MMAP2, PERF_RECORD_MISC_MMAP_BUILD_ID, 0 };
	body = cursor_over(mapping, sizeof(mapping));
	perf_repair_record(&attr, &header, &body);
	assert_int_equal(header.misc, PERF_RECORD_MISC_MMAP_BUILD_ID);
	mapping[4] = pair_key(1, 8);
	perf_repair_record(&attr, &header, &body);
	assert_int_equal(header.misc, 0);
}

static void impossible_times_are_counted_and_not_waited_for(void **state)
{
	struct scene *scene = *state;

	add_mapping(scene, 0, STALE);
	add_sample(scene, monotonic_ns() + 3600 * NS_PER_S);
	add_sample(scene, monotonic_ns());
	add_sample(scene, 0);
	add_sample(scene, UINT64_MAX);
	add_sample(scene, monotonic_ns());
	drain(scene);
	assert_int_equal(scene->messages[MESSAGE_SAMPLE], 2);
	assert_int_equal(scene->lost[LOSS_SOURCE_FULL], 3);
	assert_int_equal(scene->lost[LOSS_TASK_EVENTS], 1);
	assert_int_equal(scene->messages[MESSAGE_FORGET], 1);
	assert_int_equal(scene->messages[MESSAGE_MAPPING], 0);
}

static void impossible_sizes_too(void **state)
{
	static const uint16_t sizes[] = { 0, 8, 16, 33, 4096 };
	struct scene *scene = *state;

	for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
		add_sample(scene, monotonic_ns())->size = sizes[i];
		drain(scene);
	}
	add_sample(scene, monotonic_ns());
	drain(scene);
	assert_int_equal(scene->messages[MESSAGE_SAMPLE], 1);
	assert_int_equal(scene->lost[LOSS_SOURCE_FULL], ARRAY_LEN(sizes));
}

static void tell(struct bpf_code *code, const char *name, bool is_removed, uint64_t earliest,
		 uint64_t latest)
{
	AUTO_FREE struct kernel_symbol_message *message = calloc(1, sizeof(*message) + 8);

	require(message);
	*message = (struct kernel_symbol_message){ .header.time = earliest,
						   .latest = latest,
						   .address = CODE,
						   .size = 64,
						   .is_bpf = true,
						   .is_removed = is_removed };
	set_text(message->name, 8, name);
	assert_ok(bpf_code_update(code, message));
}

static const char *name_at(struct bpf_code *code, uint64_t time)
{
	struct location location;

	return bpf_code_locate(code, CODE, time, &location) ? location.image->located.name : "";
}

static void code_that_replaces_other_code_at_an_unknown_moment(void **state UNUSED)
{
	struct bpf_code code;

	bpf_code_init(&code);
	tell(&code, "first", false, 10, 20);
	assert_string_equal(name_at(&code, 15), "first");
	tell(&code, "first", true, 30, 40);
	assert_string_equal(name_at(&code, 35), "first");
	assert_string_equal(name_at(&code, 45), "");

	/* These two came through different CPUs' rings, in the wrong order. */
	tell(&code, "second", false, 50, 60);
	tell(&code, "third", false, 70, 80);
	tell(&code, "second", true, 70, 80);
	assert_string_equal(name_at(&code, 75), "");
	assert_string_equal(name_at(&code, 85), "third");
	bpf_code_deinit(&code);
}

#define WITH_RINGS(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_RINGS(a_leaked_flag_makes_no_build_id_of_an_inode),
		WITH_RINGS(stale_bytes_after_a_kernel_symbol_cost_nothing),
		WITH_RINGS(a_task_is_not_throttled_while_it_sleeps),
		WITH_RINGS(impossible_times_are_counted_and_not_waited_for),
		WITH_RINGS(impossible_sizes_too),
		cmocka_unit_test(a_file_of_such_records_is_repaired),
		cmocka_unit_test(code_that_replaces_other_code_at_an_unknown_moment),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
