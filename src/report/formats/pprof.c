/* pprof's profile.proto, in gzip. A profile's function is a location, and its image a mapping. */
#include "pprof.h"

#include <fnmatch.h>
#include <string.h>
#include <zlib.h>

#include "formats.h"
#include "formatting.h"
#include "labels.h"

#define MAPPING_ALIGNMENT UINT64_C(4096)
#define GO_ID_DIGITS 30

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
	MAPPING_START = 2,
	MAPPING_LIMIT = 3,
	MAPPING_OFFSET = 4,
	MAPPING_FILE = 5,
	MAPPING_BUILD_ID = 6,
	MAPPING_HAS_FUNCTIONS = 7
};
enum {
	LOCATION_ID = 1,
	LOCATION_MAPPING = 2,
	LOCATION_ADDRESS = 3,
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

/* Interned. A function, or else a frame that has only a name. */
struct pprof_location {
	const struct function *function;
	const char *name;
};

struct encoder {
	const struct profile *profile;
	const struct pprof_content *content;
	/* Parca insists on ids that count from 1, in the order of the file. */
	struct intern locations, mappings, functions;
	VEC(struct address_range) extents; /* of the mappings' locations */
	struct intern strings;		   /* id - 1 is the index in the file */
	struct buffer file, outer, inner;  /* messages, by how deep they lie */
	struct buffer text;
};

static void encoder_deinit(struct encoder *encoder)
{
	intern_deinit(&encoder->locations);
	intern_deinit(&encoder->mappings);
	intern_deinit(&encoder->functions);
	vec_deinit(&encoder->extents);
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

static void put_address(struct buffer *message, unsigned int field, uint64_t address)
{
	buffer_varint(message, field << 3 | WIRE_VARINT);
	buffer_varint(message, address);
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

const char *pprof_type(const struct table *table)
{
	bool is_clock = !strncmp(table->event, "cpu-clock", strlen("cpu-clock")) ||
			!strncmp(table->event, "task-clock", strlen("task-clock"));

	return is_clock ? "cpu" : table->event;
}

static void put_types(struct encoder *encoder, const struct table *table, const char *name)
{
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

static void add_frame(struct encoder *encoder, struct pprof_location location)
{
	const uint32_t id = intern_add(&encoder->locations, &location, sizeof(location));

	encoder->inner.failed |= !id;
	buffer_varint(&encoder->inner, id);
}

static void put_stack(struct encoder *encoder, const struct entry *entry)
{
	static const char cut[] = "[cut]";
	const struct profile *profile = encoder->profile;
	const struct context *context = profile_context(profile, entry->context);
	size_t room = (encoder->content->max_depth ?: SIZE_MAX) - 2; /* less the two below */
	uint32_t node = entry->node;

	for (; node && room; node = BY_ID(profile->nodes, node)->caller, room--)
		add_frame(encoder,
			  (struct pprof_location){
				  .function = profile_function(
					  profile, BY_ID(profile->nodes, node)->function) });
	if (node || lacks_root(context))
		add_frame(encoder, (struct pprof_location){ .name = cut });
	if (encoder->content->is_for_store && context->comm)
		add_frame(encoder, (struct pprof_location){ .name = context->comm });
	put_message(&encoder->outer, SAMPLE_LOCATIONS, &encoder->inner);
}

static void put_labels(struct encoder *encoder, const struct entry *entry)
{
	const struct profile *profile = encoder->profile;
	const struct context *context = profile_context(profile, entry->context);
	const struct domain *domain = profile_domain(profile, context_domain(profile, context));

	put_label(encoder, "host", BY_ID(profile->accounts, context->account)->host);
	put_number_label(encoder, "domain", domain->domid);
	put_label(encoder, "domain_name", domain->name);
	put_number_label(encoder, "vcpu", context->vcpu);
	put_label(encoder, "comm", context->comm);
	if (!context->is_unsampled)
		put_label(encoder, "layer", layer_name(entry_function(profile, entry)->layer));
}

static void put_sample(struct encoder *encoder, const struct pprof_sample *sample)
{
	put_stack(encoder, sample->entry);
	put_number(&encoder->outer, SAMPLE_VALUES, sample->tally.samples);
	put_number(&encoder->outer, SAMPLE_VALUES, sample->tally.weight);
	if (!encoder->content->is_for_store)
		put_labels(encoder, sample->entry);
	put_message(&encoder->file, PROFILE_SAMPLE, &encoder->outer);
}

static void put_mapping(struct encoder *encoder, uint32_t id)
{
	const struct profile_image *image = profile_image(
		encoder->profile, *(const uint32_t *)intern_get(&encoder->mappings, id));
	struct buffer *mapping = &encoder->outer;
	const struct address_range extent = *BY_ID(encoder->extents, id);
	const uint64_t start = extent.start & -MAPPING_ALIGNMENT;

	/* Addresses are offsets in the image, as if that were mapped at 0. */
	put_number(mapping, MAPPING_ID, id);
	if (extent.end > 1) {
		put_address(mapping, MAPPING_START, start);
		put_address(mapping, MAPPING_LIMIT,
			    saturating_add((extent.end - 1) | (MAPPING_ALIGNMENT - 1), 1));
		put_address(mapping, MAPPING_OFFSET, start);
	}
	put_string(encoder, mapping, MAPPING_FILE, *image->path ? image->path : image->name);
	/* pprof knows only GNU ids, and would refuse the right file. */
	if (strcmp(image->build_id, "none") != 0 &&
	    !(image->flags & IMAGE_IS_GO && strlen(image->build_id) == GO_ID_DIGITS))
		put_string(encoder, mapping, MAPPING_BUILD_ID, image->build_id);

	/* Otherwise pprof would name the locations again, from whatever file is at that path. */
	put_number(mapping, MAPPING_HAS_FUNCTIONS, true);
	put_message(&encoder->file, PROFILE_MAPPING, mapping);
}

/* 0 if memory ran out. */
static uint32_t add_mapping(struct encoder *encoder, uint32_t image)
{
	const uint32_t id = intern_add(&encoder->mappings, &image, sizeof(image));

	if (id > encoder->extents.len &&
	    !vec_push(&encoder->extents, (struct address_range){ UINT64_MAX, 0 }))
		return 0;
	return id;
}

static bool is_executable(const struct profile_image *image)
{
	return image->layer == LAYER_USER && *image->path == '/' &&
	       fnmatch("*.so?(.*)", image->name, FNM_EXTMATCH) != 0;
}

/* Readers take the first mapping for the program. That is the one in whose stacks most time went.
 */
static struct error *add_main_program(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	AUTO_FREE uint64_t *weights = calloc(profile->images.keys.len + 1, sizeof(*weights));
	AUTO_FREE bool *is_program = calloc(profile->images.keys.len + 1, sizeof(*is_program));
	const size_t depth =
		encoder->content->max_depth ? encoder->content->max_depth - 2 : SIZE_MAX;
	uint32_t best = 0;

	TRY_ALLOC(weights && is_program);
	for (uint32_t id = 1; id <= profile->images.keys.len; id++)
		is_program[id] = is_executable(profile_image(profile, id));
	for (size_t i = 0; i < encoder->content->count; i++) {
		const struct pprof_sample *sample = &encoder->content->samples[i];
		uint32_t node = sample->entry->node, image = 0;

		for (size_t left = depth; node && left && !is_program[image]; left--) {
			image = profile_function(profile, BY_ID(profile->nodes, node)->function)
					->image;
			node = BY_ID(profile->nodes, node)->caller;
		}
		if (is_program[image] && (weights[image] += sample->tally.weight) > weights[best])
			best = image;
	}
	TRY_ALLOC(!best || add_mapping(encoder, best));
	return NULL;
}

/* Gives its id, and writes it if it is new. */
static uint32_t put_function(struct encoder *encoder, const struct function *function)
{
	AUTO_BUFFER struct buffer key = { 0 };
	const size_t known = encoder->functions.keys.len;

	append_function_name(&key, encoder->profile, function);
	buffer_printf(&key, "%c%u %s", 0, function->image, function->file ?: "");

	const uint32_t id = key.failed ? 0 : intern_add(&encoder->functions, key.data, key.len);

	encoder->file.failed |= !id;
	if (id <= known)
		return id;
	put_number(&encoder->outer, FUNCTION_ID, id);
	put_string(encoder, &encoder->outer, FUNCTION_NAME, buffer_string(&key));
	put_string(encoder, &encoder->outer, FUNCTION_FILE, function->file ?: "");
	put_message(&encoder->file, PROFILE_FUNCTION, &encoder->outer);
	return id;
}

static void put_location(struct encoder *encoder, uint32_t id)
{
	const struct pprof_location *location = intern_get(&encoder->locations, id);
	const struct function only_named = { .symbol = location->name };
	const struct function *function = location->function ?: &only_named;
	const uint32_t mapping = function->image ? add_mapping(encoder, function->image) : 0;

	encoder->file.failed |= function->image && !mapping;
	if (mapping) {
		struct address_range *extent = BY_ID(encoder->extents, mapping);

		extent->start = MIN(extent->start, function->offset);
		extent->end = MAX(extent->end, saturating_add(function->offset, 1));
	}
	put_number(&encoder->inner, LINE_FUNCTION, put_function(encoder, function));
	put_number(&encoder->inner, LINE_NUMBER, function->line);
	put_number(&encoder->outer, LOCATION_ID, id);
	put_number(&encoder->outer, LOCATION_MAPPING, mapping);
	if (function->offset)
		put_address(&encoder->outer, LOCATION_ADDRESS, function->offset);
	put_message(&encoder->outer, LOCATION_LINE, &encoder->inner);
	put_message(&encoder->file, PROFILE_LOCATION, &encoder->outer);
}

static struct error *put_gzip(const struct buffer *bytes, struct buffer *out)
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
		buffer_append(out, block, sizeof(block) - stream.avail_out);
	} while (status == Z_OK);
	deflateEnd(&stream);
	TRY_ALLOC(!out->failed);
	return status == Z_STREAM_END ? NULL : error_new("cannot compress: %s", zError(status));
}

struct error *pprof_encode(const struct profile *profile, const struct pprof_content *content,
			   struct buffer *out, size_t *plain_size)
{
	CLEANUP(encoder_deinit) struct encoder encoder = { .profile = profile, .content = content };

	TRY_ALLOC(intern_add_string(&encoder.strings, ""));
	put_type(&encoder, PROFILE_SAMPLE_TYPE, "samples", "count");
	if (content->table)
		put_types(&encoder, content->table, content->type);
	for (size_t i = 0; i < content->count; i++)
		put_sample(&encoder, &content->samples[i]);
	TRY(add_main_program(&encoder));
	for (uint32_t id = 1; id <= encoder.locations.keys.len; id++)
		put_location(&encoder, id);
	TRY_ALLOC(!encoder.file.failed);
	for (uint32_t id = 1; id <= encoder.mappings.keys.len; id++)
		put_mapping(&encoder, id);
	put_number(&encoder.file, PROFILE_TIME, content->span.start);
	put_number(&encoder.file, PROFILE_DURATION, content->span.end - content->span.start);
	vec_each(warning, &profile->warnings)
		if (!content->is_for_store)
			put_string(&encoder, &encoder.file, PROFILE_COMMENT, warning->text);
	vec_each(string, &encoder.strings.keys)
		put_bytes(&encoder.file, PROFILE_STRING, string->bytes, string->size);
	TRY_ALLOC(!encoder.file.failed);
	*plain_size = encoder.file.len;
	return put_gzip(&encoder.file, out);
}

static struct error *write_pprof(const struct profile *profile, FILE *to)
{
	CLEANUP(pprof_sample_vec_deinit) pprof_sample_vec samples = { 0 };
	AUTO_BUFFER struct buffer file = { 0 };
	const uint32_t id = profile_main_table(profile);
	const struct table *table = id ? BY_ID(profile->tables, id) : NULL;
	size_t plain_size;

	vec_each(entry, &profile->entries)
		if (profile_context(profile, entry->context)->table == id)
			TRY_ALLOC(vec_push(&samples, (struct pprof_sample){ entry, entry->tally }));
	TRY(pprof_encode(profile,
			 &(struct pprof_content){ .table = table,
						  .type = table ? pprof_type(table) : NULL,
						  .samples = samples.data,
						  .count = samples.len,
						  .span = profile_span(profile) },
			 &file, &plain_size));
	fwrite(file.data, 1, file.len, to);
	return NULL;
}

const struct report_format pprof_format = {
	.name = "pprof",
	.needs_stacks = true,
	.is_export = true,
	.is_binary = true,
	.needs_addresses = true,
	.keys = "vcpu,srcline",
	.write = write_pprof,
};
