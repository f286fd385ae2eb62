/* Gathers slices into requests, in the JSON form of each store's API, and keeps receipts. */
#include <xprof/report/push.h>

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include <xprof/base/io.h>

#include "formats/json_text.h"
#include "post.h"
#include "slices.h"

#define RECEIPTS_MAX_BYTES (64U << 20)

struct pusher {
	const struct push_target *target;
	struct push_totals *totals;
	uint64_t seed;	       /* of the ids of slices */
	struct map received;   /* the ids of slices that the store has had */
	struct error *refusal; /* the first */

	/* The request at hand. */
	FILE *json;
	char *text;
	size_t text_size, plain_size;
	u64_vec ids;
};

static const struct report_format push_format = { .name = "push", .needs_stacks = true };

void push_prepare_request(struct report_request *request)
{
	request->format = &push_format;
	request->interval = SLICE_INTERVAL;
}

static void drop_request(struct pusher *pusher)
{
	if (pusher->json)
		fclose(TAKE(pusher->json));
	free(TAKE(pusher->text));
	pusher->plain_size = pusher->ids.len = 0;
}

static void pusher_deinit(struct pusher *pusher)
{
	drop_request(pusher);
	vec_deinit(&pusher->ids);
	map_deinit(&pusher->received);
	error_destroy(pusher->refusal);
}

/* An id a line, in hex. */
static struct error *read_receipts(struct pusher *pusher)
{
	AUTO_BUFFER struct buffer text = { 0 };
	char *end;

	if (pusher->target->receipts < 0)
		return NULL;
	TRY(read_to_end(pusher->target->receipts, RECEIPTS_MAX_BYTES, &text));
	for (const char *at = buffer_string(&text);; at = end) {
		const uint64_t id = strtoull(at, &end, 16);

		if (end == at)
			return NULL;
		TRY_ALLOC(map_put(&pusher->received, id, 1));
	}
}

/* Without them a slice may be sent twice, which is better than that the rest are not sent. */
static void write_receipts(const struct pusher *pusher)
{
	AUTO_BUFFER struct buffer text = { 0 };

	if (pusher->target->receipts < 0)
		return;
	vec_each(id, &pusher->ids)
		buffer_printf(&text, "\n%016" PRIx64, *id);
	error_destroy(write_all(pusher->target->receipts, text.data, text.len));
	fdatasync(pusher->target->receipts);
}

static struct error *send_request(struct pusher *pusher)
{
	bool is_about_content;

	if (!pusher->ids.len)
		return NULL;
	fputs(pusher->target->kind == STORE_PARCA ? "], \"normalized\": true}" : "]}",
	      pusher->json);
	TRY_ALLOC(fflush(pusher->json) == 0 && !ferror(pusher->json));

	const struct buffer body = { .data = (uint8_t *)pusher->text, .len = pusher->text_size };
	struct error *error = store_post(pusher->target, &body, &is_about_content);

	if (error && !is_about_content)
		return error;
	if (!error) {
		write_receipts(pusher);
		pusher->totals->sent += pusher->ids.len;
	}
	error_keep_first(&pusher->refusal, error);
	drop_request(pusher);
	return NULL;
}

static void put_base64(const struct buffer *bytes, FILE *to)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

	for (size_t at = 0; at < bytes->len; at += 3) {
		const size_t count = MIN(bytes->len - at, 3);
		uint32_t group = 0;

		for (size_t i = 0; i < 3; i++)
			group = group << 8 | (i < count ? bytes->data[at + i] : 0);
		for (size_t i = 0; i < 4; i++)
			putc_unlocked(i <= count ? digits[group >> (18 - 6 * i) & 63] : '=', to);
	}
}

static void put_series(enum store_kind kind, const struct slice *slice, uint64_t id, FILE *to)
{
	fputs(kind == STORE_PARCA ? "{\"labels\": {\"labels\": [" : "{\"labels\": [", to);
	for (size_t i = 0; i < slice->label_count; i++) {
		fputs(i ? ", {" : "{", to);
		json_field("name", slice->labels[i].name, to);
		fputs("\"value\": ", to);
		json_string(slice->labels[i].value, to);
		fputc('}', to);
	}
	if (kind == STORE_PARCA)
		fputs("]}, \"samples\": [{", to);
	else /* a UUID of version 8, whose bits are the maker's to choose */
		fprintf(to,
			"], \"samples\": [{\"ID\": \"%08" PRIx64 "-0000-8000-8000-0000%08" PRIx64
			"\", ",
			id >> 32, id & UINT32_MAX);
	fputs("\"rawProfile\": \"", to);
	put_base64(&slice->pprof, to);
	fputs("\"}]}", to);
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
	return XXH64(text ?: "", text ? strlen(text) : 0, seed);
}

/* One hook may push a segment several times: for other tenants of a server, or with other filters.
 */
static uint64_t seed_of(const struct push_target *target, const struct filter *filter)
{
	const struct store_access *access = &target->access;
	const char *const receiver[] = { target->url, access->tenant, access->user, access->token };
	uint64_t seed = target->kind;

	for (size_t i = 0; i < ARRAY_LEN(receiver); i++)
		seed = hash_text(receiver[i], seed);
	for (enum filter_kind kind = 0; kind < FILTER_KIND_COUNT; kind++)
		seed = hash_text(filter->terms[kind].typed, seed);
	return seed;
}

static uint64_t id_of(uint64_t seed, const struct slice *slice)
{
	uint64_t id = XXH64(&slice->time, sizeof(slice->time), seed);

	for (size_t i = 0; i < slice->label_count; i++)
		id = hash_text(slice->labels[i].value, id);
	return id;
}

static struct error *add_slice(void *context, const struct slice *slice)
{
	struct pusher *pusher = context;
	const uint64_t id = id_of(pusher->seed, slice);

	if (map_get(&pusher->received, id)) {
		pusher->totals->sent_earlier++;
		return NULL;
	}
	if (pusher->plain_size + slice->plain_size > SLICE_MAX_BYTES)
		TRY(send_request(pusher));
	if (!pusher->json)
		TRY_ALLOC(pusher->json = open_memstream(&pusher->text, &pusher->text_size));
	fputs(pusher->ids.len ? ",\n" : "{\"series\": [", pusher->json);
	put_series(pusher->target->kind, slice, id, pusher->json);
	pusher->plain_size += slice->plain_size;
	TRY_ALLOC(vec_push(&pusher->ids, id));
	return NULL;
}

struct error *push_profile(const struct profile *profile, const struct push_target *target,
			   struct push_totals *totals)
{
	CLEANUP(pusher_deinit) struct pusher pusher = { .target = target, .totals = totals };

	*totals = (struct push_totals){ 0 };
	pusher.seed = seed_of(target, &profile->request->filter);
	TRY(read_receipts(&pusher));
	TRY(slices_visit(profile, (struct slice_visitor){ add_slice, &pusher }));
	TRY(send_request(&pusher));
	return TAKE(pusher.refusal);
}
