/* The resolver's domains, from constructed messages: weeks of guests, and what a vPMU delivers. */
#include <malloc.h>
#include <pthread.h>
#include <sys/socket.h>

#include <xprof/base/io.h>
#include <xprof/stream/domain_message.h>
#include <xprof/stream/perf_record.h>
#include <xprof/stream/reader.h>
#include <xprof/symbolize/resolver.h>

#include "resolver/state.h"
#include "testing.h"

#define XEN_TEXT UINT64_C(0xffff82d040200000)

struct bench {
	struct scratch_file file, xensyms;
	pthread_t broker;
	int sockets[2];
	struct broker_link link;
	struct image_options images;
	struct writer *writer;
	struct resolver *resolver;
	struct reader *reader;
};

#define SEND(bench, message) assert_ok(resolver_handle((bench)->resolver, &(message).header))

static void say_nothing(const char *line UNUSED)
{
}

/* A broker on a host that has Xen's symbols, and no other file. */
static void *serve(void *context)
{
	const struct bench *bench = context;
	struct request request;

	while (recv(bench->sockets[1], &request, sizeof(request), 0) > 0) {
		AUTO_CLOSE int fd = -1;
		struct error *error = strcmp(request.path, XENSYMS_PATH) == 0
					      ? open_regular(bench->xensyms.path, &fd)
					      : error_new("no such file");

		broker_reply(bench->sockets[1], error, fd);
	}
	return NULL;
}

static void add_domain(struct bench *bench, uint32_t domid)
{
	struct domain_message domain = { { .type = MESSAGE_DOMAIN },
					 .domid = domid,
					 .kind = domid ? DOMAIN_PV : DOMAIN_HOST };

	SEND(bench, domain);
}

static int set_up(void **state)
{
	static const struct machine_def machine = {
		.host = "host",
		.kernel_release = "",
		.architecture = "x86_64",
		.cpu_model = "",
		.xen_version = "4.17",
		.command = "",
		.xprof_version = "",
		.cpus = 1,
		.start_time = 1,
	};
	static const char xensyms[] = "ffff82d040200000 T _stext\n"
				      "ffff82d040200100 T do_softirq\n"
				      "ffff82d040200200 T _etext\n";
	struct source_message source = {
		{ .type = MESSAGE_SOURCE }, .name = "perf", .event = "cycles", .unit = "cycles"
	};
	struct hypervisor_message hypervisor = { .header.type = MESSAGE_HYPERVISOR };
	struct bench *bench = *state = calloc(1, sizeof(*bench));

	require(bench);
	bench->file = scratch_file_create();
	bench->xensyms = scratch_file_create();
	assert_ok(write_all(bench->xensyms.fd, xensyms, strlen(xensyms)));
	require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, bench->sockets) == 0);
	bench->link.socket = bench->sockets[0];
	require(pthread_create(&bench->broker, NULL, serve, bench) == 0);
	assert_ok(writer_create(bench->file.fd, &machine, &bench->writer));
	assert_ok(resolver_create(&(struct resolver_options){ .link = &bench->link,
							      .writer = bench->writer,
							      .images = &bench->images,
							      .tell_user = say_nothing },
				  &bench->resolver));
	add_domain(bench, 0);
	SEND(bench, hypervisor);
	SEND(bench, source);
	assert_ok(resolver_handle(bench->resolver, &(struct message){ .type = MESSAGE_PREPARE }));
	return 0;
}

static int tear_down(void **state)
{
	struct bench *bench = *state;

	reader_destroy(bench->reader);
	resolver_destroy(bench->resolver);
	writer_destroy(bench->writer);
	close(bench->sockets[0]);
	pthread_join(bench->broker, NULL);
	close(bench->sockets[1]);
	close(bench->xensyms.fd);
	close(bench->file.fd);
	free(bench);
	return 0;
}

static void read_back(struct bench *bench)
{
	assert_ok(writer_finish(bench->writer, 1, ENDING_FINISHED));
	assert_ok(reader_open(bench->file.path, &bench->reader));
}

union sample_room {
	struct sample_message message;
	uint8_t bytes[256];
};

/*
 * Its weight is its domain's number, so that a reader can tell whether the two were kept
 * together.
 */
static void add_guest_sample(struct bench *bench, uint32_t id)
{
	union sample_room room = { { { .type = MESSAGE_SAMPLE },
				     .weight = id - 1,
				     .source = 1,
				     .domain = id,
				     .mode = MODE_USER,
				     .inner_frames = 1 } };

	SEND(bench, room.message);
}

static void guests_that_have_gone_cost_nothing(void **state)
{
	const uint32_t lasting = 2, guests = 20000;
	struct bench *bench = *state;
	size_t heap_peak[2] = { 0 }, samples = 0, parts = 0;
	const struct batch *batch;
	struct part *part;

	add_domain(bench, 1);
	for (uint32_t id = lasting + 1; id <= lasting + guests; id++) {
		struct domain_gone_message gone = { { .type = MESSAGE_DOMAIN_GONE }, id };
		size_t *peak = &heap_peak[id > guests / 2];

		add_domain(bench, id - 1);
		add_guest_sample(bench, id);
		add_guest_sample(bench, lasting);
		SEND(bench, gone);
		if (id % 64 == 0)
			*peak = MAX(*peak, mallinfo2().uordblks + mallinfo2().hblkhd);
	}
	assert_true(heap_peak[1] <= heap_peak[0] + (256 << 10));

	read_back(bench);
	while (assert_ok(reader_next_part(bench->reader, &part)), part) {
		assert_true(part->domains.len < guests / 4);
		parts++;
		while (assert_ok(reader_next_batch(bench->reader, &batch)), batch) {
			vec_each(sample, &batch->samples) {
				uint32_t domain = part->contexts.data[sample->context].domain;
				uint32_t frame = part->stacks.data[sample->stack].frame;

				assert_int_equal(part->domains.data[domain].domid, sample->weight);
				assert_int_equal(
					part->images.data[part->frames.data[frame].image].domain,
					domain);
				samples++;
			}
		}
	}
	assert_int_equal(samples, 2 * guests);
	assert_true(parts > 4);
}

static void a_vpmus_samples_of_xen_and_guests_stay_out_of_dom0s_code(void **state)
{
	static const uint16_t flags[] = { PERF_RECORD_MISC_KERNEL, PERF_RECORD_MISC_USER,
					  PERF_RECORD_MISC_GUEST_KERNEL,
					  PERF_RECORD_MISC_GUEST_USER };
	struct bench *bench = *state;
	const struct batch *batch;
	struct part *part;

	/* An HVM guest may use Xen's addresses for itself. */
	for (size_t i = 0; i < ARRAY_LEN(flags); i++) {
		union sample_room room;

		perf_sample_to_message(&(struct perf_sample){ .arch = host_arch,
							      .ip = XEN_TEXT + 0x110,
							      .period = 1,
							      .pid = 77,
							      .tid = 77,
							      .misc = flags[i] },
				       1, 0, &room.message);
		SEND(bench, room.message);
	}

	read_back(bench);
	assert_ok(reader_next_part(bench->reader, &part));
	assert_ok(reader_next_batch(bench->reader, &batch));
	require(part && batch && batch->samples.len == ARRAY_LEN(flags));
	for (size_t i = 0; i < ARRAY_LEN(flags); i++) {
		const struct sample *sample = &batch->samples.data[i];
		const struct context_def *context = &part->contexts.data[sample->context];
		const struct frame_def *frame =
			&part->frames.data[part->stacks.data[sample->stack].frame];
		bool of_guest = i >= 2;

		assert_int_equal(part->domains.data[context->domain].kind != DOMAIN_HOST, of_guest);
		assert_int_equal(context->pid, of_guest ? NO_NUMBER : 77);
		assert_string_equal(part->images.data[frame->image].name,
				    of_guest ? "[guest]" : "xen");
		assert_string_equal(frame->symbol ? part->symbols.data[frame->symbol].name : "",
				    of_guest ? "" : "do_softirq");
	}
}

static void idle_time_without_the_kernels_names_has_a_note(void **state)
{
	union sample_room room = { { { .type = MESSAGE_SAMPLE },
				     .source = 1,
				     .domain = HOST_DOMAIN,
				     .mode = MODE_KERNEL,
				     .inner_frames = 1 } };
	struct bench *bench = *state;
	struct part *part;
	size_t notes = 0;

	SEND(bench, room.message);
	SEND(bench, room.message);
	read_back(bench);
	assert_ok(reader_next_part(bench->reader, &part));
	require(part);
	vec_each(note, &part->notes)
		notes += note->code == NOTE_IDLE_INCLUDES_INTERRUPTS;
	assert_int_equal(notes, 1);
}

#define TICK (10 * NS_PER_MS)
#define TICKS_PER_COUNT 25

static void keep_dom0_busy(struct bench *bench, uint64_t from, uint64_t ticks)
{
	for (uint64_t tick = from + 1; tick <= from + ticks; tick++) {
		union sample_room room = { { { .type = MESSAGE_SAMPLE, .time = tick * TICK },
					     .weight = TICK,
					     .source = 2,
					     .domain = HOST_DOMAIN,
					     .pid = 77,
					     .mode = MODE_USER,
					     .inner_frames = 1 } };
		struct dom0_time_message count = { { .type = MESSAGE_DOM0_TIME },
						   { .time = tick * TICK,
						     .domain = HOST_DOMAIN,
						     .running_ns = TICKS_PER_COUNT * TICK } };

		SEND(bench, room.message);
		if (tick % TICKS_PER_COUNT == 0)
			SEND(bench, count);
	}
}

static void dom0s_samples_keep_their_weight_when_the_clock_steps_back(void **state)
{
	struct source_message timer = { { .type = MESSAGE_SOURCE },
					.period = TICK,
					.name = "perf",
					.event = "cpu-clock",
					.unit = TIME_UNIT };
	struct dom0_time_message first = { { .type = MESSAGE_DOM0_TIME },
					   { .domain = HOST_DOMAIN } };
	struct bench *bench = *state;
	const uint64_t ahead = bench->resolver->wall_offset += 3600 * NS_PER_S;
	const struct batch *batch;
	uint64_t weight = 0;
	struct part *part;

	bench->resolver->options.sees_whole_host = true;
	SEND(bench, timer);
	SEND(bench, first);
	keep_dom0_busy(bench, 0, 100);
	while (bench->resolver->wall_offset == ahead)
		resolver_tick(bench->resolver, 100 * TICK);
	keep_dom0_busy(bench, 100, 900);
	assert_ok(resolver_end_part(bench->resolver));

	read_back(bench);
	assert_ok(reader_next_part(bench->reader, &part));
	while (assert_ok(reader_next_batch(bench->reader, &batch)), batch)
		vec_each(sample, &batch->samples)
			weight += sample->weight;
	assert_int_equal(weight, 1000 * TICK);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(guests_that_have_gone_cost_nothing, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(
			a_vpmus_samples_of_xen_and_guests_stay_out_of_dom0s_code, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(idle_time_without_the_kernels_names_has_a_note,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			dom0s_samples_keep_their_weight_when_the_clock_steps_back, set_up,
			tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
