/* pprof's profile.proto, in gzip. A profile's function is a location, and its image a mapping. */
#include "formats.h"

#include <string.h>
#include <zlib.h>

#include "formatting.h"
#include "labels.h"

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_BYTES = 2
};

enum profile_field {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME = 9,
	PROFILE_DURATION = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_COMMENT = 13,
};

enum {
	TYPE_NAME = 1,
	TYPE_UNIT = 2
};
enum {
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES = 2,
	SAMPLE_LABEL = 3
};
enum {
	LABEL_KEY = 1,
	LABEL_TEXT = 2
};
enum {
	MAPPING_ID = 1,
	MAPPING_FILE = 5,
	MAPPING_BUILD_ID = 6,
	MAPPING_HAS_FUNCTIONS = 7
};
enum {
	LOCATION_ID = 1,
	LOCATION_MAPPING = 2,
	LOCATION_LINE = 4
};
enum {
	LINE_FUNCTION = 1,
	LINE_NUMBER = 2
};
enum {
	FUNCTION_ID = 1,
	FUNCTION_NAME = 2,
	FUNCTION_FILE = 4
};

struct encoder {
	const struct profile *profile;
	struct intern strings;		  /* id - 1 is the index in the file */
	struct buffer file, outer, inner; /* messages, by how deep they lie */
	struct buffer text;
};

static void encoder_deinit(struct encoder *encoder)
{
	intern_deinit(&encoder->strings);
	buffer_deinit(&encoder->file);
	buffer_deinit(&encoder->outer);
	buffer_deinit(&encoder->inner);
	buffer_deinit(&encoder->text);
}

static void put_number(struct buffer *message, unsigned int field, uint64_t value)
{
	buffer_varint(message, field << 3 | WIRE_VARINT);
	buffer_varint(message, MIN(value, INT64_MAX));
}

static void put_bytes(struct buffer *message, unsigned int field, const void *bytes, size_t size)
{
	buffer_varint(message, field << 3 | WIRE_BYTES);
	buffer_varint(message, size);
	buffer_append(message, bytes, size);
}

/* Empties the child. */
static void put_message(struct buffer *message, unsigned int field, struct buffer *child)
{
	put_bytes(message, field, child->data, child->len);
	message->failed |= child->failed;
	child->len = 0;
}

static void put_string(struct encoder *encoder, struct buffer *message, unsigned int field,
		       const char *string)
{
	encoder->text.len = 0;
	append_printable(&encoder->text, string);

	uint32_t id = intern_add_string(&encoder->strings, buffer_string(&encoder->text));

	message->failed |= !id || encoder->text.failed;
	put_number(message, field, id - 1);
}

static void put_type(struct encoder *encoder, unsigned int field, const char *name,
		     const char *unit)
{
	put_string(encoder, &encoder->outer, TYPE_NAME, name);
	put_string(encoder, &encoder->outer, TYPE_UNIT, unit);
	put_message(&encoder->file, field, &encoder->outer);
}

static void put_types(struct encoder *encoder, const struct table *table)
{
	bool is_clock = !strncmp(table->event, "cpu-clock", strlen("cpu-clock")) ||
			!strncmp(table->event, "task-clock", strlen("task-clock"));
	const char *name = is_clock ? "cpu" : table->event;
	const char *unit = unit_is_time(table->unit) ? "nanoseconds" : "count";

	put_type(encoder, PROFILE_SAMPLE_TYPE, name, unit);
	put_type(encoder, PROFILE_PERIOD_TYPE, name, unit);
	put_number(&encoder->file, PROFILE_PERIOD,
		   (table->shown.weight - MIN(table->unsampled, table->shown.weight)) /
			   MAX(table->shown.samples, 1));
}

static void put_label(struct encoder *encoder, const char *key, const char *text)
{
	if (!text || !*text)
		return;
	put_string(encoder, &encoder->inner, LABEL_KEY, key);
	put_string(encoder, &encoder->inner, LABEL_TEXT, text);
	put_message(&encoder->outer, SAMPLE_LABEL, &encoder->inner);
}

/* As text, because pprof drops a number that is 0. */
static void put_number_label(struct encoder *encoder, const char *key, uint32_t number)
{
	char text[16];

	snprintf(text, sizeof(text), "%u", number);
	put_label(encoder, key, number == NO_NUMBER ? NULL : text);
}

static uint32_t cut_location(const struct profile *profile)
{
	return (uint32_t)profile->functions.keys.len + 1;
}

static void put_sample(struct encoder *encoder, const struct entry *entry)
{
	const struct profile *profile = encoder->profile;
	const struct context *context = profile_context(profile, entry->context);
	const struct domain *domain = profile_domain(profile, context_domain(profile, context));

	for (uint32_t node = entry->node; node; node = BY_ID(profile->nodes, node)->caller)
		buffer_varint(&encoder->inner, BY_ID(profile->nodes, node)->function);
	if (context->cut_in)
		buffer_varint(&encoder->inner, cut_location(profile));
	put_message(&encoder->outer, SAMPLE_LOCATIONS, &encoder->inner);
	put_number(&encoder->outer, SAMPLE_VALUES, entry->tally.samples);
	put_number(&encoder->outer, SAMPLE_VALUES, entry->tally.weight);
	put_label(encoder, "host", BY_ID(profile->accounts, context->account)->host);
	put_number_label(encoder, "domain", domain->domid);
	put_label(encoder, "domain_name", domain->name);
	put_number_label(encoder, "vcpu", context->vcpu);
	put_label(encoder, "comm", context->comm);
	if (!context->is_unsampled)
		put_label(encoder, "layer", layer_name(entry_function(profile, entry)->layer));
	put_message(&encoder->file, PROFILE_SAMPLE, &encoder->outer);
}

static void put_mapping(struct encoder *encoder, uint32_t id)
{
	const struct profile_image *image = profile_image(encoder->profile, id);
	struct buffer *mapping = &encoder->outer;

	put_number(mapping, MAPPING_ID, id);
	put_string(encoder, mapping, MAPPING_FILE, *image->path ? image->path : image->name);
	if (strcmp(image->build_id, "none") != 0)
		put_string(encoder, mapping, MAPPING_BUILD_ID, image->build_id);

	/* Otherwise pprof would name the locations again, from whatever file is at that path. */
	put_number(mapping, MAPPING_HAS_FUNCTIONS, true);
	put_message(&encoder->file, PROFILE_MAPPING, mapping);
}

static void put_location(struct encoder *encoder, uint32_t id, const struct function *function)
{
	AUTO_BUFFER struct buffer name = { 0 };

	append_function_name(&name, encoder->profile, function);
	put_number(&encoder->outer, FUNCTION_ID, id);
	put_string(encoder, &encoder->outer, FUNCTION_NAME, buffer_string(&name));
	put_string(encoder, &encoder->outer, FUNCTION_FILE, function->file ?: "");
	put_message(&encoder->file, PROFILE_FUNCTION, &encoder->outer);
	encoder->file.failed |= name.failed;

	put_number(&encoder->outer, LOCATION_ID, id);
	put_number(&encoder->outer, LOCATION_MAPPING, function->image);
	put_number(&encoder->inner, LINE_FUNCTION, id);
	put_number(&encoder->inner, LINE_NUMBER, function->line);
	put_message(&encoder->outer, LOCATION_LINE, &encoder->inner);
	put_message(&encoder->file, PROFILE_LOCATION, &encoder->outer);
}

static struct error *put_gzip(const struct buffer *bytes, FILE *to)
{
	enum {
		GZIP_WINDOW = MAX_WBITS + 16,
		MEMORY_LEVEL = 8
	};
	z_stream stream = { .next_in = bytes->data, .avail_in = (uInt)bytes->len };
	uint8_t block[16384];
	int status;

	if (bytes->len > INT32_MAX)
		return error_new("pprof holds at most 2 GiB; narrow it with --since and --until");
	TRY_ALLOC(deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW,
			       MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK);
	do {
		stream.next_out = block;
		stream.avail_out = sizeof(block);
		status = deflate(&stream, Z_FINISH);
		fwrite(block, 1, sizeof(block) - stream.avail_out, to);
	} while (status == Z_OK);
	deflateEnd(&stream);
	return status == Z_STREAM_END ? NULL : error_new("cannot compress: %s", zError(status));
}

static struct error *write_pprof(const struct profile *profile, FILE *to)
{
	CLEANUP(encoder_deinit) struct encoder encoder = { .profile = profile };
	uint32_t table = profile_main_table(profile);
	struct span span = profile_span(profile);
	AUTO_FREE bool *used = profile_used_functions(profile);
	AUTO_FREE bool *is_mapped = calloc(profile->images.keys.len + 1, sizeof(*is_mapped));

	TRY_ALLOC(used && is_mapped && intern_add_string(&encoder.strings, ""));
	put_type(&encoder, PROFILE_SAMPLE_TYPE, "samples", "count");
	if (table)
		put_types(&encoder, BY_ID(profile->tables, table));
	vec_each(entry, &profile->entries)
		if (profile_context(profile, entry->context)->table == table)
			put_sample(&encoder, entry);
	for (uint32_t id = 1; id <= profile->functions.keys.len; id++) {
		const struct function *function = profile_function(profile, id);

		if (!used[id])
			continue;
		if (!is_mapped[function->image])
			put_mapping(&encoder, function->image);
		is_mapped[function->image] = true;
		put_location(&encoder, id, function);
	}
	put_location(&encoder, cut_location(profile), &(struct function){ .symbol = "[cut]" });
	put_number(&encoder.file, PROFILE_TIME, span.start);
	put_number(&encoder.file, PROFILE_DURATION, span.end - span.start);
	vec_each(warning, &profile->warnings)
		put_string(&encoder, &encoder.file, PROFILE_COMMENT, warning->text);
	vec_each(string, &encoder.strings.keys)
		put_bytes(&encoder.file, PROFILE_STRING, string->bytes, string->size);
	TRY_ALLOC(!encoder.file.failed);
	return put_gzip(&encoder.file, to);
}

const struct report_format pprof_format = {
	.name = "pprof",
	.needs_stacks = true,
	.is_export = true,
	.is_binary = true,
	.keys = "vcpu,srcline",
	.write = write_pprof,
};
