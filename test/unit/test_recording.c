#include "testing.h"

#include <xprof/base/io.h>
#include <xprof/base/map.h>
#include <xprof/stream/reader.h>
#include <xprof/stream/writer.h>

#include "stream/recording/chunk_writer.h"

#define START_TIME (UINT64_C(1767582600) * NS_PER_S)
#define PERIOD 1000
#define PARTS 3
#define SYMBOL_BYTES 0x100

static const struct machine_def machine = { .host = "rack4",
					    .kernel_release = "6.1",
					    .architecture = "x86_64",
					    .cpu_model = "A CPU",
					    .xen_version = "4.17",
					    .command = "xprof record",
					    .xprof_version = "0.1",
					    .cpus = 2,
					    .start_time = START_TIME };

/* A recording, and a digest of each sample. Sample n has the time n microseconds. */
struct original {
	struct buffer bytes;
	u64_vec digests;
};

struct outcome {
	bool refused;
	struct damage damage;
	size_t parts;
	size_t samples;
};

static void original_deinit(struct original *original)
{
	buffer_deinit(&original->bytes);
	vec_deinit(&original->digests);
}

static uint64_t mix(uint64_t digest, uint64_t value)
{
	return hash_u64(digest + value);
}

static uint64_t mix_text(uint64_t digest, const char *text)
{
	while (*text)
		digest = mix(digest, (uint8_t)*text++);
	return digest;
}

static uint64_t digest_frame(const char *image, const char *symbol, uint64_t offset, bool is_return)
{
	return mix(mix(mix_text(mix_text(0, image), symbol), offset), is_return);
}

static uint64_t digest_context(const struct context_def *context, uint64_t weight)
{
	return mix(mix(mix(mix_text(weight, context->comm), context->pid), context->cpu),
		   context->flags);
}

static const char *const image_names[] = { "app", "vmlinux" };

static void define_basics(struct writer *writer)
{
	writer_define_source(writer, &(struct source_def){ .name = "perf",
							   .event = "cpu-clock",
							   .unit = "ns",
							   .period = PERIOD,
							   .drain_interval = 0,
							   .flags = 0 });
	writer_define_domain(writer, &(struct domain_def){ 0, DOMAIN_HOST, "Domain-0", "" });
	for (size_t i = 0; i < ARRAY_LEN(image_names); i++)
		writer_define_image(
			writer,
			&(struct image_def){ .domain = 1, .name = image_names[i], .path = "" });
}

static uint32_t random_frame(struct writer *writer, uint64_t *seed, uint64_t *digest)
{
	uint32_t image = 1 + random_below(seed, ARRAY_LEN(image_names));
	uint32_t function = random_below(seed, 12);
	uint64_t start = UINT64_C(0x7fffffff81000000) + (uint64_t)function * SYMBOL_BYTES;
	uint64_t offset = start + random_below(seed, 3);
	bool is_return = random_below(seed, 2);
	char name[24] = "";
	struct symbol_def symbol = { image, start, SYMBOL_BYTES, name, false, NULL };

	if (function)
		snprintf(name, sizeof(name), "function%u", function);
	*digest = digest_frame(image_names[image - 1], name, offset, is_return);
	return writer_find_frame(writer, image, offset, is_return)
		       ?: writer_define_frame(writer, image, offset, is_return,
					      function ? &symbol : NULL);
}

static uint64_t add_random_sample(struct writer *writer, uint64_t *seed, uint64_t number)
{
	struct context_def context = { .source = 1, .domain = 1, .vcpu = NO_NUMBER };
	struct sample sample = { .time = START_TIME + number * NS_PER_US };

	context.pid = random_below(seed, 4) - 1;
	context.cpu = random_below(seed, 2);
	context.flags = random_below(seed, 2) * CONTEXT_CUT;
	context.comm = context.pid == NO_NUMBER ? "" : "worker";
	sample.weight = random_below(seed, 4) ? PERIOD : random_below(seed, 3 * PERIOD);
	sample.context = writer_intern_context(writer, &context);

	uint64_t digest = digest_context(&context, sample.weight);
	uint32_t frames[5], count = 1 + random_below(seed, ARRAY_LEN(frames));

	for (uint32_t above = count; above--;) {
		uint64_t frame_digest;

		frames[above] = random_frame(writer, seed, &frame_digest);
		digest += mix(frame_digest, above);
	}
	/* Parts take turns at the two ways. */
	if (writer_part(writer) % 2) {
		writer_add_sample_of(writer, &sample, frames, count);
		return digest;
	}
	while (count--)
		sample.stack = writer_intern_stack(writer, sample.stack, frames[count]);
	writer_add_sample(writer, &sample);
	return digest;
}

static struct original make_original(size_t flushes_per_part, size_t samples_per_flush)
{
	struct scratch_file file = scratch_file_create();
	CLEANUP(writer_destroyp) struct writer *writer = NULL;
	struct original original = { 0 };
	uint64_t seed = 1;

	assert_ok(writer_create(file.fd, &machine, &writer));
	for (size_t part = 0; part < PARTS; part++) {
		if (part)
			writer_next_part(writer, START_TIME + 1);
		define_basics(writer);
		for (size_t flush = 0; flush < flushes_per_part; flush++) {
			for (size_t i = 0; i < samples_per_flush; i++) {
				uint64_t digest =
					add_random_sample(writer, &seed, original.digests.len);

				require(vec_push(&original.digests, digest));
			}
			assert_ok(writer_flush(writer));
		}
	}
	assert_ok(writer_finish(writer, START_TIME + 1, ENDING_FINISHED));
	assert_ok(read_path(file.path, SIZE_MAX, &original.bytes));
	assert_int_equal(original.bytes.len, writer_bytes_written(writer));
	close(file.fd);
	return original;
}

static uint64_t digest_sample(const struct part *part, const struct sample *sample)
{
	uint64_t digest = digest_context(&part->contexts.data[sample->context], sample->weight);
	uint32_t above = 0;

	for (uint32_t node = sample->stack; node; node = part->stacks.data[node].caller) {
		const struct frame_def *frame = &part->frames.data[part->stacks.data[node].frame];
		const char *symbol = frame->symbol ? part->symbols.data[frame->symbol].name : "";

		digest += mix(digest_frame(part->images.data[frame->image].name, symbol,
					   frame->offset, frame->is_return),
			      above++);
	}
	return digest;
}

static void check_no_stack_is_there_twice(const struct part *part)
{
	CLEANUP(map_deinit) struct map seen = { 0 };

	vec_each(node, &part->stacks) {
		assert_false(node->frame && map_get(&seen, pair_key(node->caller, node->frame)));
		require(map_put(&seen, pair_key(node->caller, node->frame), 1));
	}
}

/* Every sample that is read must be one of the original's, unchanged, and be read only once. */
static struct error *check_samples(const struct original *original, const char *path,
				   struct outcome *outcome)
{
	CLEANUP(reader_destroyp) struct reader *reader = NULL;
	uint64_t next = 0;

	TRY(reader_open(path, &reader));
	for (;; outcome->parts++) {
		const struct batch *batch;
		struct part *part;

		TRY(reader_next_part(reader, &part));
		if (!part)
			break;
		check_no_stack_is_there_twice(part);
		while (assert_ok(reader_next_batch(reader, &batch)), batch) {
			vec_each(sample, &batch->samples) {
				uint64_t number = (sample->time - START_TIME) / NS_PER_US;

				require(number >= next && number < original->digests.len);
				assert_int_equal(digest_sample(part, sample),
						 original->digests.data[number]);
				next = number + 1;
			}
			outcome->samples += batch->samples.len;
		}
	}
	outcome->damage = *reader_damage(reader);
	return NULL;
}

static struct outcome read_back(const struct original *original, size_t size)
{
	struct scratch_file file = scratch_file_create();
	struct outcome outcome = { 0 };

	assert_ok(write_all(file.fd, original->bytes.data, size));

	AUTO_ERROR struct error *error = check_samples(original, file.path, &outcome);

	outcome.refused = error != NULL;
	close(file.fd);
	return outcome;
}

static struct chunk_header header_at(const struct original *original, size_t offset)
{
	struct chunk_header header;

	require(offset + sizeof(header) <= original->bytes.len);
	memcpy(&header, original->bytes.data + offset, sizeof(header));
	return header;
}

static void samples_survive_a_round_trip(void **state UNUSED)
{
	/* More than a chunk holds, so that the writer also flushes by itself. */
	CLEANUP(original_deinit) struct original original = make_original(1, 70000);
	struct outcome outcome = read_back(&original, original.bytes.len);

	assert_int_equal(outcome.parts, PARTS);
	assert_int_equal(outcome.samples, original.digests.len);
	assert_false(outcome.refused || outcome.damage.places || outcome.damage.unfinished);
}

static void a_function_without_a_name_is_labelled_until_one_comes(void **state UNUSED)
{
	const struct symbol_def bounds = { .start = 0x4a10, .size = 0x40, .name = "" };
	const struct symbol_def early = { .start = 0x5000, .size = 0x20, .name = "" };
	const struct symbol_def late = { .start = 0x5000, .size = 0x20, .name = "deflate" };
	struct scratch_file file = scratch_file_create();
	CLEANUP(writer_destroyp) struct writer *writer = NULL;
	CLEANUP(reader_destroyp) struct reader *reader = NULL;
	struct part *part;

	assert_ok(writer_create(file.fd, &machine, &writer));
	define_basics(writer);

	const uint32_t image =
		writer_define_image(writer, &(struct image_def){ .layer = LAYER_USER,
								 .domain = 1,
								 .name = "gzip",
								 .path = "/bin/gzip",
								 .placement = PLACED_IN_FILE });
	const uint32_t unnamed = writer_define_frame(writer, image, 0x4a18, false, &bounds);
	const uint32_t named = writer_define_frame(writer, image, 0x5004, false, &early);

	writer_define_frame(writer, image, 0x5008, false, &late);
	assert_ok(writer_finish(writer, 99, ENDING_FINISHED));
	assert_ok(reader_open(file.path, &reader));
	assert_ok(reader_next_part(reader, &part));
	require(part);

	const struct symbol_def *symbol = &part->symbols.data[part->frames.data[unnamed].symbol];

	assert_string_equal(symbol->name, "gzip+0x4a10");
	assert_true(symbol->is_unnamed);
	symbol = &part->symbols.data[part->frames.data[named].symbol];
	assert_string_equal(symbol->name, "deflate");
	assert_false(symbol->is_unnamed);
	assert_int_equal(part->frames.data[named].offset, 0x5004);
}

static void other_records_survive_a_round_trip(void **state UNUSED)
{
	struct scratch_file file = scratch_file_create();
	CLEANUP(writer_destroyp) struct writer *writer = NULL;
	CLEANUP(reader_destroyp) struct reader *reader = NULL;
	struct evidence_def text = { 2, EVIDENCE_TEXT, 0x4000, { 0 }, { 1, [63] = UINT32_MAX } };
	struct image_def image = {
		.layer = LAYER_MODULE,
		.domain = 1,
		.name = "ext4",
		.path = "/ext4.ko",
		.build_id = { 2, { 7, 9 } },
		.machine = 62,
		.word_size = 8,
		.placement = PLACED_IN_FILE,
		.base = UINT64_MAX,
		.why_unnamed = { .code = UNNAMED_GUEST_NOT_IN_ROOT, .path = "/mnt", .number = 5 },
		.flags = IMAGE_IS_GO
	};
	const struct batch *batch;
	struct part *part;

	assert_ok(writer_create(file.fd, &machine, &writer));
	define_basics(writer);
	writer_define_image(writer, &image);
	writer_define_evidence(writer, &text);
	writer_add_note(writer, NOTE(NOTE_GUEST_LIST_DIFFERS, 7, 2, "web", "/a{name}", "why"));
	writer_add_note(writer, NOTE(NOTE_GUEST_LIST_DIFFERS, 7, 2, "web", "/a{name}", "why"));
	writer_add_loss(writer, &(struct loss){ .time = 5,
						.source = 1,
						.domain = 1,
						.kind = LOSS_THROTTLED,
						.count = 6,
						.ns = 7,
						.reason = UNSAMPLED_BURSTS });
	writer_add_vcpu_time(writer, &(struct vcpu_time){ .time = 5,
							  .domain = 1,
							  .vcpu = 3,
							  .running_ns = 10,
							  .waiting_ns = 20,
							  .blocked_ns = 30,
							  .traced = true,
							  .clock_stepped_back = true });
	writer_add_damage(writer, &(struct damage){ .places = 1, .bytes = 2, .samples = 3 });
	assert_ok(writer_finish(writer, 99, ENDING_FINISHED));

	assert_ok(reader_open(file.path, &reader));
	assert_ok(reader_next_part(reader, &part));
	assert_ok(reader_next_batch(reader, &batch));
	require(part && part->images.len == 4 && part->evidence.len == 2 && part->notes.len == 2);
	require(batch && batch->losses.len == 1 && batch->vcpu_times.len == 1);

	const struct image_def *got = &part->images.data[3];
	const struct vcpu_time *time = batch->vcpu_times.data;
	const struct loss *loss = batch->losses.data;

	assert_string_equal(part->machine.xen_version, "4.17");
	assert_int_equal(part->machine.start_time, START_TIME);
	assert_int_equal(part->end_time, 99);
	assert_true(got->layer == LAYER_MODULE && got->machine == 62 && got->word_size == 8 &&
		    got->placement == PLACED_IN_FILE && got->flags == IMAGE_IS_GO &&
		    got->base == UINT64_MAX);
	assert_true(build_id_equal(&got->build_id, &image.build_id));
	assert_string_equal(got->path, image.path);
	assert_int_equal(got->why_unnamed.code, UNNAMED_GUEST_NOT_IN_ROOT);
	assert_string_equal(got->why_unnamed.path, "/mnt");
	assert_string_equal(got->why_unnamed.detail, "");
	assert_int_equal(got->why_unnamed.number, 5);
	assert_int_equal(loss->reason, UNSAMPLED_BURSTS);
	assert_true(time->clock_stepped_back);
	assert_true(reader_damage(reader)->places == 1 && reader_damage(reader)->bytes == 2 &&
		    reader_damage(reader)->samples == 3);
	assert_memory_equal(part->evidence.data[1].block_hashes, text.block_hashes,
			    sizeof(text.block_hashes));

	const struct note *note = &part->notes.data[1];

	assert_true(note->code == NOTE_GUEST_LIST_DIFFERS && note->domid == 7 && note->number == 2);
	assert_string_equal(note->name, "web");
	assert_string_equal(note->detail, "why");
	assert_string_equal(note_format(note).text,
			    "/a{name} differs from the table in domain 7 in 2 functions; the "
			    "guest's own names are used");
	assert_true(loss->time == 5 && loss->kind == LOSS_THROTTLED && loss->count == 6 &&
		    loss->ns == 7);
	assert_true(time->vcpu == 3 && time->running_ns == 10 && time->waiting_ns == 20 &&
		    time->blocked_ns == 30 && time->traced);
	close(file.fd);
}

static void every_truncation_is_noticed(void **state UNUSED)
{
	skip_if(is_emulated(), "it would take too long");

	CLEANUP(original_deinit) struct original original = make_original(2, 10);
	size_t first_chunk = sizeof(struct chunk_header) + header_at(&original, 0).stored_size;
	size_t samples = 0;

	for (size_t size = 0; size < original.bytes.len; size++) {
		struct outcome outcome = read_back(&original, size);

		assert_int_equal(outcome.refused, size < first_chunk);
		assert_true(outcome.refused || outcome.damage.unfinished);
		assert_int_equal(outcome.damage.places, 0);
		assert_true(outcome.samples >= samples);
		samples = outcome.samples;
	}
	assert_int_equal(samples, original.digests.len);
}

static void a_flipped_bit_costs_at_most_its_own_chunk(void **state UNUSED)
{
	skip_if(is_emulated(), "it would take too long");

	const size_t samples_per_chunk = 10;
	CLEANUP(original_deinit) struct original original = make_original(2, samples_per_chunk);
	uint64_t seed = 2;

	for (size_t at = 0; at < original.bytes.len;) {
		struct chunk_header header = header_at(&original, at);
		size_t lost = header.kind == CHUNK_DATA ? samples_per_chunk : 0;

		for (size_t end = at + sizeof(header) + header.stored_size; at < end; at++) {
			uint8_t bit = (uint8_t)(1U << random_below(&seed, 8));

			original.bytes.data[at] ^= bit;

			struct outcome outcome = read_back(&original, original.bytes.len);

			original.bytes.data[at] ^= bit;
			assert_false(outcome.refused);
			assert_int_equal(outcome.damage.places, 1);
			assert_int_equal(outcome.damage.samples, lost);
			assert_int_equal(outcome.samples, original.digests.len - lost);
		}
	}
}

static void a_bad_block_over_definitions_costs_no_later_names(void **state UNUSED)
{
	const size_t samples_per_chunk = 500;
	CLEANUP(original_deinit) struct original original = make_original(20, samples_per_chunk);

	memset(original.bytes.data, 0, 4096);

	struct outcome outcome = read_back(&original, original.bytes.len);

	assert_true(outcome.damage.samples <= samples_per_chunk);
	assert_int_equal(outcome.samples + outcome.damage.samples, original.digests.len);
}

static void unknown_records_and_chunks_are_skipped(void **state UNUSED)
{
	static const uint8_t note[] = { 30, 2, 0xff, 0xff, RECORD_NOTE, 5, 1, 2, 'h', 'i', 0xff };
	static const uint8_t end[] = { RECORD_END, 3, 9, 0, ENDING_FINISHED };
	struct scratch_file file = scratch_file_create();
	CLEANUP(chunk_writer_deinit) struct chunk_writer chunks;
	CLEANUP(reader_destroyp) struct reader *reader = NULL;
	struct buffer notes = { .data = (uint8_t *)note, .len = sizeof(note) };
	struct buffer ending = { .data = (uint8_t *)end, .len = sizeof(end) };
	struct part *part;

	assert_ok(chunk_writer_init(&chunks, file.fd));
	assert_ok(chunk_write(&chunks, (enum chunk_kind)77, &ending, 1));
	assert_ok(chunk_write(&chunks, CHUNK_DEFINITIONS, &notes, 1));
	assert_ok(chunk_write(&chunks, CHUNK_END, &ending, 1));
	assert_ok(reader_open(file.path, &reader));
	assert_ok(reader_next_part(reader, &part));
	require(part && part->notes.len == 2);
	assert_string_equal(note_format(&part->notes.data[1]).text, "hi");
	assert_false(reader_damage(reader)->places || reader_damage(reader)->unfinished);
	close(file.fd);
}

static void a_newer_version_is_refused(void **state UNUSED)
{
	CLEANUP(original_deinit) struct original original = make_original(1, 1);
	struct chunk_header header = header_at(&original, 0);
	struct scratch_file file = scratch_file_create();
	struct outcome outcome = { 0 };

	header.version = FORMAT_VERSION + 1;
	header.header_hash = chunk_header_hash(&header);
	memcpy(original.bytes.data, &header, sizeof(header));
	assert_ok(write_all(file.fd, original.bytes.data, original.bytes.len));
	assert_refused(check_samples(&original, file.path, &outcome), "needs a newer xprof");
	close(file.fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_survive_a_round_trip),
		cmocka_unit_test(a_function_without_a_name_is_labelled_until_one_comes),
		cmocka_unit_test(other_records_survive_a_round_trip),
		cmocka_unit_test(every_truncation_is_noticed),
		cmocka_unit_test(a_flipped_bit_costs_at_most_its_own_chunk),
		cmocka_unit_test(a_bad_block_over_definitions_costs_no_later_names),
		cmocka_unit_test(unknown_records_and_chunks_are_skipped),
		cmocka_unit_test(a_newer_version_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
