#include "testing.h"

#include <xprof/report/report.h>
#include <xprof/stream/writer.h>

#define START_TIME (UINT64_C(1767582600) * NS_PER_S) /* 2026-01-05 03:10 UTC */
#define MS NS_PER_MS
#define INPUTS_MAX 2

/* The ids that begin_recording defines. */
enum {
	PERF = 1,
	VCPU,
	CYCLES
};
enum {
	HOST = 1,
	GUEST
};
enum {
	APP = 1,
	KERNEL,
	XEN,
	ANONYMOUS
};

struct fixture {
	struct scratch_file files[INPUTS_MAX];
	size_t inputs;
	struct writer *writer;
	uint64_t next_address;
	char *output;
};

/* Samples to add. What is left out is a sample of 1 ms by perf, in the host's program. */
struct samples {
	const char *stack[3]; /* root first; "" has no name */
	uint32_t source, domain, image, flags, pid, cpu, count;
	const char *comm;
	uint64_t weight, at_ms;
};

#define ADD(...) add_samples(*state, (struct samples){ .stack = __VA_ARGS__ })

static struct writer *writer_of(void **state)
{
	return ((struct fixture *)*state)->writer;
}

static uint32_t define_image(struct writer *writer, enum layer layer, const char *name,
			     const char *path, uint8_t build)
{
	struct image_def image = { .layer = layer, .domain = HOST, .name = name, .path = path };

	image.build_id = (struct build_id){ 1, { build } };
	image.why_unnamed.code = layer == LAYER_XEN ? UNNAMED_OUTSIDE_XEN : REASON_NONE;
	return writer_define_image(writer, &image);
}

static void finish_recording(struct fixture *fixture)
{
	if (fixture->writer)
		assert_ok(writer_finish(fixture->writer, START_TIME + 10000 * MS, ENDING_FINISHED));
	writer_destroy(TAKE(fixture->writer));
}

static void define_basics(struct writer *writer)
{
	writer_define_source(writer, &(struct source_def){ .name = "perf",
							   .event = "cpu-clock",
							   .unit = "ns",
							   .period = MS,
							   .drain_interval = 0,
							   .flags = 0 });
	writer_define_source(writer, &(struct source_def){ .name = "vcpu",
							   .event = "cpu-clock",
							   .unit = "ns",
							   .period = 0,
							   .drain_interval = 0,
							   .flags = 0 });
	writer_define_source(writer, &(struct source_def){ .name = "perf",
							   .event = "cycles",
							   .unit = "cycles",
							   .period = 0,
							   .drain_interval = 0,
							   .flags = 0 });
	writer_define_domain(writer, &(struct domain_def){ 0, DOMAIN_HOST, "Domain-0", "" });
	define_image(writer, LAYER_USER, "app", "/bin/app", 1);
	define_image(writer, LAYER_KERNEL, "vmlinux", "", 2);
	define_image(writer, LAYER_XEN, "xen", "", 3);
	define_image(writer, LAYER_USER, "[anon]", "", 0);
}

static void begin_recording(struct fixture *fixture, const char *host)
{
	struct machine_def machine = { .host = host,
				       .kernel_release = "6.1",
				       .architecture = "",
				       .cpu_model = "",
				       .xen_version = "",
				       .command = "xprof record",
				       .xprof_version = "",
				       .cpus = 2,
				       .start_time = START_TIME };
	struct scratch_file *file = &fixture->files[fixture->inputs++];

	finish_recording(fixture);
	*file = scratch_file_create();
	assert_ok(writer_create(file->fd, &machine, &fixture->writer));
	define_basics(fixture->writer);
}

static uint32_t add_guest(void **state, const char *uuid)
{
	return writer_define_domain(writer_of(state),
				    &(struct domain_def){ 7, DOMAIN_PV, "web", uuid });
}

static void add_samples(struct fixture *fixture, struct samples samples)
{
	struct context_def context = { .source = samples.source ?: PERF,
				       .domain = samples.domain ?: HOST,
				       .pid = samples.pid ?: NO_NUMBER,
				       .tid = NO_NUMBER,
				       .cpu = samples.cpu,
				       .vcpu = NO_NUMBER,
				       .flags = samples.flags,
				       .comm = samples.comm ?: "" };
	struct sample sample = { START_TIME + samples.at_ms * MS, samples.weight ?: MS,
				 writer_intern_context(fixture->writer, &context), 0 };

	/* Every frame is a new one, so that the report has to merge them by name. */
	for (size_t i = 0; i < ARRAY_LEN(samples.stack) && samples.stack[i]; i++) {
		struct symbol_def symbol = { samples.image ?: APP,
					     ++fixture->next_address,
					     1,
					     samples.stack[i],
					     false,
					     NULL };
		uint32_t frame = writer_define_frame(fixture->writer, symbol.image, symbol.start,
						     false, *symbol.name ? &symbol : NULL);

		sample.stack = writer_intern_stack(fixture->writer, sample.stack, frame);
	}
	for (uint32_t i = 0; i < MAX(samples.count, 1); i++)
		writer_add_sample(fixture->writer, &sample);
}

typedef const char *const filter_texts[FILTER_KIND_COUNT];

/* The output is valid until the next report. */
static const char *filtered(void **state, const char *format, const char *sort, filter_texts texts)
{
	struct fixture *fixture = *state;
	struct report_request request = { 0 };
	struct profile *profile;
	size_t size;

	finish_recording(fixture);
	free(TAKE(fixture->output));
	for (size_t i = 0; i < fixture->inputs; i++)
		require(vec_push(&request.inputs, fixture->files[i].path));
	assert_ok(report_format_find(format, &request.format));
	if (sort)
		assert_ok(sort_order_add(&request.sort, sort));
	for (enum filter_kind kind = 0; kind < FILTER_KIND_COUNT; kind++)
		if (texts[kind])
			assert_ok(filter_add(&request.filter, kind, texts[kind]));

	FILE *to = open_memstream(&fixture->output, &size);

	require(to);
	assert_ok(profile_load(&request, &profile));
	assert_ok(profile_write(profile, to));
	fclose(to);
	profile_destroy(profile);
	filter_deinit(&request.filter);
	vec_deinit(&request.inputs);
	return fixture->output;
}

static const char *report(void **state, const char *format, const char *sort)
{
	return filtered(state, format, sort, (filter_texts){ NULL });
}

#define FOLDED(...) filtered(state, "folded", NULL, (filter_texts){ __VA_ARGS__ })

static int set_up(void **state)
{
	*state = calloc(1, sizeof(struct fixture));
	require(*state);
	begin_recording(*state, "rack4");
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	finish_recording(fixture);
	for (size_t i = 0; i < fixture->inputs; i++)
		close(fixture->files[i].fd);
	free(fixture->output);
	free(fixture);
	return 0;
}

static void text_has_the_matrix_then_the_rows_by_weight(void **state)
{
	add_guest(state, "");
	ADD({ "main", "work" }, .count = 3);
	ADD({ "do_page_fault" }, .image = XEN);
	ADD({ "chacha" }, .source = VCPU, .domain = GUEST, .image = KERNEL, .weight = 6 * MS);
	ADD({ "halt" }, .image = KERNEL, .flags = CONTEXT_IDLE, .count = 90);

	assert_contains(
		report(state, "text", NULL),
		"cpu-clock: 10.0 ms in 5 samples, from perf and vcpu\n"
		"  ~ marks a figure that rests on fewer than 10 samples.\n"
		"  Idle, and not counted: 90.0 ms in 90 samples.\n"
		"\n"
		"  Domain          xen  kernel  module   user   Total      Time\n"
		"  7 (web)           -   60.0%       -      -   60.0%  ~6.00 ms\n"
		"  0 (Domain-0)  10.0%       -       -  30.0%   40.0%  ~4.00 ms\n"
		"  all           10.0%   60.0%       -  30.0%  100.0%  ~10.0 ms\n"
		"\n"
		"  Percent  Samples      Time  Domain        Layer   Image    Function\n"
		"   60.00%        1  ~6.00 ms  7 (web)       kernel  vmlinux  chacha\n"
		"   30.00%        3  ~3.00 ms  0 (Domain-0)  user    app      work\n"
		"   10.00%        1  ~1.00 ms  0 (Domain-0)  xen     xen      do_page_fault\n");
	assert_lacks(report(state, "folded", NULL), "halt");
}

static void without_guests_the_domain_is_left_out_and_ties_go_by_name(void **state)
{
	ADD({ "" });
	ADD({ "b" });
	ADD({ "a" });

	assert_contains(report(state, "text", NULL),
			"  Percent  Samples      Time  Layer  Image  Function\n"
			"   33.33%        1  ~1.00 ms  user   app    a\n"
			"   33.33%        1  ~1.00 ms  user   app    b\n"
			"   33.33%        1  ~1.00 ms  user   app    [unknown]\n");
	assert_string_equal(report(state, "folded", NULL), "[app] 1\na 1\nb 1\n");
}

static void unlike_units_are_never_added(void **state)
{
	add_guest(state, "");
	ADD({ "work" }, .count = 2);
	ADD({ "work" }, .source = CYCLES, .domain = GUEST, .weight = 500);

	const char *json = report(state, "json", "symbol");

	assert_contains(json, "\"tables\": [\n  {\"event\": \"cycles\", \"unit\": \"cycles\"");
	assert_contains(json, "\"samples\": 1, \"weight\": 500, \"percent\": 100.0000,");
	assert_contains(json, "\"samples\": 2, \"weight\": 2000000, \"percent\": 100.0000,");
	assert_string_equal(report(state, "folded", NULL), "domain7;work 1\n");
	assert_string_equal(FOLDED([FILTER_EVENT] = "cpu-clock"), "domain0;work 2\n");
}

static void filters_pick_samples(void **state)
{
	ADD({ "main", "_Z1fIiiEvv" }, .comm = "one", .pid = 10, .cpu = 1);
	ADD({ "main" }, .comm = "two", .pid = 20, .cpu = 4, .at_ms = 2000, .count = 3);
	ADD({ "" }, .image = ANONYMOUS, .cpu = 5, .at_ms = 4000, .count = 4);

	const char *first = "one;main;f<int, int> 1\n", *second = "two;main 3\n";

	assert_string_equal(FOLDED([FILTER_COMM] = "t*,none"), second);
	assert_string_equal(FOLDED([FILTER_PID] = "10,30"), first);
	assert_string_equal(FOLDED([FILTER_CPU] = "2-4"), second);
	assert_string_equal(FOLDED([FILTER_SYMBOL] = "main"), second);
	assert_string_equal(FOLDED([FILTER_SYMBOL] = "x,f<int, int>"), first);
	assert_string_equal(FOLDED([FILTER_SYMBOL] = "_Z1f*"), first);
	assert_string_equal(FOLDED([FILTER_SYMBOL] = "[unknown]"), "[anon] 4\n");
	assert_string_equal(FOLDED([FILTER_IMAGE] = "[anon]", [FILTER_DOMAIN] = "0"), "[anon] 4\n");
	assert_string_equal(FOLDED([FILTER_IMAGE] = "/bin/*", [FILTER_CPU] = "4,5"), second);
	assert_string_equal(FOLDED([FILTER_SINCE] = "03:10:02", [FILTER_UNTIL] = "03:10:04"),
			    second);

	const char *text = filtered(state, "text", "comm", (filter_texts){ [FILTER_PID] = "20" });

	assert_contains(text, "The filter keeps 37.5% of 8.00 ms in 8 samples");
	assert_contains(text, "100.00%        3  ~3.00 ms  two\n");
	assert_contains(filtered(state, "text", NULL,
				 (filter_texts){ [FILTER_PID] = "20", [FILTER_CPU] = "1" }),
			"no samples match all the filters at once");
}

static void counts_are_samples_only_where_all_weigh_the_same(void **state)
{
	add_guest(state, "");
	ADD({ "a" }, .source = VCPU, .domain = GUEST, .weight = 5 * MS, .count = 2);
	ADD({ "ramp_up" }, .source = CYCLES, .weight = 1, .count = 3);
	ADD({ "steady" }, .source = CYCLES, .weight = 900000, .flags = CONTEXT_CUT, .comm = "sh");

	assert_string_equal(report(state, "folded", NULL), "domain7;a 2\n");
	assert_string_equal(FOLDED([FILTER_EVENT] = "cycles"),
			    "domain0;ramp_up 3\ndomain0;sh;[cut];steady 900000\n");
}

static void mixed_rates_keep_widths_true(void **state)
{
	static const char *const leaves[] = { "a", "b", "c", "d" };

	add_guest(state, "");
	ADD({ "host" }, .count = 3);
	for (size_t i = 0; i < ARRAY_LEN(leaves); i++)
		ADD({ leaves[i] }, .source = VCPU, .domain = GUEST, .weight = 5 * MS / 2);

	assert_string_equal(report(state, "folded", NULL),
			    "domain0;host 3\ndomain7;a 3\ndomain7;b 2\ndomain7;c 3\ndomain7;d 2\n");
}

static void parts_and_inputs_merge_by_name(void **state)
{
	ADD({ "main", "work" });
	writer_next_part(writer_of(state), START_TIME);
	define_basics(writer_of(state));
	ADD({ "main", "work" }, .count = 2);
	begin_recording(*state, "rack5");
	ADD({ "main", "work" }, .count = 4);

	assert_string_equal(report(state, "folded", NULL), "main;work 7\n");
	assert_contains(report(state, "json", NULL), "\"work\", \"samples\": 7,");
	assert_contains(report(state, "json", "host"), "{\"host\": \"rack4\", \"samples\": 3,");
}

static void lookalike_images_and_domains_stay_apart(void **state)
{
	struct writer *writer = writer_of(state);

	ADD({ "f" }, .domain = add_guest(state, "first"));
	ADD({ "f" }, .domain = add_guest(state, "second"), .count = 2,
	    .image = define_image(writer, LAYER_USER, "app", "/opt/app", 0xa1));
	ADD({ "f" }, .count = 3,
	    .image = define_image(writer, LAYER_USER, "app", "/opt/app", 0xb2));

	assert_contains(report(state, "text", "domain,image"),
			"3  ~3.00 ms  0 (Domain-0)     /opt/app (build id b2)\n"
			"   33.33%        2  ~2.00 ms  7 (web, second)  /opt/app (build id a1)\n"
			"   16.67%        1  ~1.00 ms  7 (web, first)   /bin/app\n");
}

static void hostile_names_stay_text(void **state)
{
	ADD({ "a;b\n\x1b[2J\"\\\xff\xc2\x9b\xc3\xa9" }, .comm = "x;y");
	ADD({ "a:b\n\x1b[2J\"\\\xff\xc2\x9b\xc3\xa9" }, .comm = "x:y");
	writer_add_note(writer_of(state), NOTE(NOTE_SENTENCE, .detail = "bell\a"));

	assert_string_equal(report(state, "folded", NULL),
			    "x:y;a:b\\x0a\\x1b[2J\"\\\\xff\\xc2\\x9b\xc3\xa9 2\n");
	assert_contains(report(state, "json", NULL),
			"\"a;b\\u000a\\u001b[2J\\\"\\\\\\ufffd\\u009b\xc3\xa9\"");
	assert_null(strpbrk(report(state, "text", NULL), "\a\x1b\xff\x9b"));
}

static void an_overflow_is_capped_and_said(void **state)
{
	ADD({ "f" }, .weight = UINT64_MAX / 2, .count = 3);

	const char *json = report(state, "json", "symbol");

	assert_contains(json, "\"weight\": 18446744073709551615, \"percent\": 100.0000");
	assert_contains(json, "overflowed");
}

static void what_is_missing_is_accounted_for(void **state)
{
	static const char *const libraries[] = { "liba", "libb", "libc" };
	struct writer *writer = writer_of(state);

	ADD({ "f" }, .count = 897, .flags = CONTEXT_CUT);
	ADD({ "" }, .count = 30);
	ADD({ "" }, .image = XEN, .count = 70);
	for (size_t i = 0; i < ARRAY_LEN(libraries); i++)
		ADD({ "" }, .image = define_image(writer, LAYER_USER, libraries[i], "", 1));
	for (uint32_t kind = LOSS_SOURCE_FULL; kind <= LOSS_TASK_EVENTS; kind++)
		writer_add_loss(writer, &(struct loss){ .time = START_TIME,
							.source = PERF,
							.domain = HOST,
							.kind = kind,
							.count = kind + 2,
							.ns = MS });

	static const char *const in_order[] = {
		"\"samples\": 1000, \"lost\": 5,",
		"897 of 1,000 stacks cut short",
		"70 samples (7.0%) unnamed in xen: they lie outside Xen's text",
		"30 samples (3.0%) unnamed in app: no symbol covers these addresses",
		"3 samples lost because xprof",
		"2 samples (0.2%) unnamed in 2 other images",
		"2 samples lost because the kernel's",
		"throttled sampling 4 times, for 1.00 ms",
		"mappings were lost 5 times",
	};
	const char *json = report(state, "json", NULL);

	for (size_t i = 0; i < ARRAY_LEN(in_order); i++) {
		assert_contains(json, in_order[i]);
		json = strstr(json, in_order[i]);
	}
}

static void what_was_not_written_is_lost(void **state)
{
	ADD({ "work" });
	writer_add_loss(writer_of(state), &(struct loss){ .time = START_TIME,
							  .source = PERF,
							  .domain = HOST,
							  .kind = LOSS_NOT_WRITTEN,
							  .count = 3,
							  .ns = 0 });

	const char *json = report(state, "json", NULL);

	assert_contains(json, "\"lost\": 3");
	assert_contains(json, "3 samples lost because they could not be written");
}

static void a_trace_is_not_the_main_table(void **state)
{
	uint32_t trace =
		writer_define_source(writer_of(state), &(struct source_def){ .name = "trace",
									     .event = "vm-exits",
									     .unit = "ns",
									     .period = 0,
									     .drain_interval = 0,
									     .flags = 0 });

	add_guest(state, "");
	ADD({ "hlt" }, .source = trace, .domain = GUEST);
	ADD({ "work" });
	writer_add_loss(writer_of(state), &(struct loss){ .time = START_TIME,
							  .source = trace,
							  .domain = HOST,
							  .kind = LOSS_SOURCE_FULL,
							  .count = 3,
							  .ns = 0 });

	assert_string_equal(report(state, "folded", NULL), "domain0;work 1\n");
	assert_contains(report(state, "text", NULL), "3 records of Xen's trace lost");
}

static void cut_stacks_go_by_their_outermost_image(void **state)
{
	struct writer *writer = writer_of(state);
	struct context_def context = { .source = PERF,
				       .domain = HOST,
				       .pid = 1,
				       .tid = 1,
				       .cpu = 0,
				       .vcpu = NO_NUMBER,
				       .flags = CONTEXT_CUT,
				       .comm = "" };
	uint32_t root =
		writer_intern_stack(writer, 0, writer_define_frame(writer, APP, 0, true, NULL));
	uint32_t leaf = writer_define_frame(writer, KERNEL, 0, false, NULL);

	writer_add_sample(writer,
			  &(struct sample){ START_TIME, MS, writer_intern_context(writer, &context),
					    writer_intern_stack(writer, root, leaf) });
	ADD({ "f" }, .image = KERNEL, .count = 2, .flags = CONTEXT_CUT);
	ADD({ "g" });

	const char *text = report(state, "text", NULL);

	assert_contains(text, "1 of 4 stacks cut short in app: the outer callers are missing");
	assert_contains(text, "2 of 4 stacks cut short in vmlinux: the outer callers");
}

static void vcpu_times_are_summed_and_cut_to_the_window(void **state)
{
	add_guest(state, "");
	for (uint64_t second = 1; second <= 2; second++) {
		uint64_t time = START_TIME + second * NS_PER_S;

		writer_add_vcpu_time(writer_of(state), &(struct vcpu_time){ .time = time,
									    .domain = GUEST,
									    .vcpu = 0,
									    .running_ns = 500 * MS,
									    .waiting_ns = 100 * MS,
									    .blocked_ns = 400 * MS,
									    .traced = false });
		writer_add_loss(writer_of(state),
				&(struct loss){ .time = time,
						.source = VCPU,
						.domain = GUEST,
						.kind = LOSS_UNSAMPLED,
						.count = 0,
						.ns = second == 1 ? 50 * MS : MS });
	}

	const char *json = report(state, "json", NULL);

	assert_contains(json, "\"vcpu_times\": \"sampled\"");
	assert_contains(json, "1000000000, \"waiting_ns\": 200000000, \"blocked_ns\": 800000000,");
	assert_contains(json, "domain 7 (web) ran for 51.0 ms (5.1% of its time)");

	json = filtered(state, "json", NULL, (filter_texts){ [FILTER_SINCE] = "03:10:01.5" });
	assert_contains(json, "250000000, \"waiting_ns\": 50000000, \"blocked_ns\": 200000000,");
	assert_lacks(json, "ran for");
}

#define REPORT_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		REPORT_TEST(text_has_the_matrix_then_the_rows_by_weight),
		REPORT_TEST(without_guests_the_domain_is_left_out_and_ties_go_by_name),
		REPORT_TEST(unlike_units_are_never_added),
		REPORT_TEST(filters_pick_samples),
		REPORT_TEST(counts_are_samples_only_where_all_weigh_the_same),
		REPORT_TEST(mixed_rates_keep_widths_true),
		REPORT_TEST(parts_and_inputs_merge_by_name),
		REPORT_TEST(lookalike_images_and_domains_stay_apart),
		REPORT_TEST(hostile_names_stay_text),
		REPORT_TEST(an_overflow_is_capped_and_said),
		REPORT_TEST(what_is_missing_is_accounted_for),
		REPORT_TEST(what_was_not_written_is_lost),
		REPORT_TEST(a_trace_is_not_the_main_table),
		REPORT_TEST(cut_stacks_go_by_their_outermost_image),
		REPORT_TEST(vcpu_times_are_summed_and_cut_to_the_window),
	};

	setenv("TZ", "UTC", 1);
	tzset();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
