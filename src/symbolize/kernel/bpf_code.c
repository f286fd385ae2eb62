/* Follows BPF programs and trampolines through PERF_RECORD_KSYMBOL, bpf(2) and kallsyms. */
#include "bpf_code.h"

#include <xprof/base/cursor.h>

#define MAX_FUNCTIONS (1U << 18)
#define LIST_INTERVAL (100 * NS_PER_MS)

void bpf_code_init(struct bpf_code *code)
{
	*code = (struct bpf_code){ 0 };
	image_init(&code->images[false], LAYER_KERNEL, HOST_DOMAIN, "[trampolines]", REASON_NONE);
	image_init(&code->images[true], LAYER_KERNEL, HOST_DOMAIN, "[bpf]", UNNAMED_BPF_UNLISTED);
}

void bpf_code_deinit(struct bpf_code *code)
{
	bpf_code_forget(code);
	vec_deinit(&code->functions);
}

static size_t first_ending_after(const struct bpf_code *code, uint64_t address)
{
	size_t low = 0;

	for (size_t high = code->functions.len; low < high;) {
		size_t middle = low + (high - low) / 2;
		const struct bpf_function *function = &code->functions.data[middle];

		if (function->start + function->size <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct bpf_function *find(const struct bpf_code *code, uint64_t address, uint64_t size)
{
	size_t index = first_ending_after(code, address);

	if (index == code->functions.len ||
	    code->functions.data[index].start >= saturating_add(address, size))
		return NULL;
	return &code->functions.data[index];
}

static void drop(struct bpf_code *code, struct bpf_function *function)
{
	struct bpf_function *end = code->functions.data + --code->functions.len;

	free(function->name);
	memmove(function, function + 1, (size_t)(end - function) * sizeof(*function));
}

void bpf_code_forget(struct bpf_code *code)
{
	while (code->functions.len)
		drop(code, &code->functions.data[code->functions.len - 1]);
}

static void drop_unloaded(struct bpf_code *code, uint64_t now)
{
	size_t kept = 0;

	vec_each(function, &code->functions) {
		if (function->until < now)
			free(function->name);
		else
			code->functions.data[kept++] = *function;
	}
	code->functions.len = kept;
	code->unloaded = 0;
}

static bool was_there(const struct bpf_function *function, uint64_t time)
{
	return function && time >= function->since && time <= function->until;
}

static struct error *insert(struct bpf_code *code, struct bpf_function function)
{
	size_t index = first_ending_after(code, function.start);

	if (function.start + function.size <= function.start ||
	    code->functions.len == MAX_FUNCTIONS)
		return NULL;
	function.until = UINT64_MAX;
	TRY_ALLOC(vec_reserve(&code->functions, code->functions.len + 1));

	struct bpf_function *place = code->functions.data + index;

	memmove(place + 1, place, (code->functions.len++ - index) * sizeof(*place));
	*place = function;
	return NULL;
}

struct error *bpf_code_list(struct bpf_code *code, const struct broker_link *link)
{
	AUTO_BUFFER struct buffer bytes = { 0 };
	struct bpf_extent extent;

	code->listed_at = monotonic_ns();
	TRY(broker_read(link, &(struct request){ .type = REQUEST_BPF_CODE },
			MAX_FUNCTIONS * sizeof(extent), &bytes));
	for (struct cursor extents = cursor_over(bytes.data, bytes.len); extents.left;) {
		cursor_read(&extents, sizeof(extent), &extent);

		struct bpf_function *old;

		while ((old = find(code, extent.address, extent.size)) && !code->has_all_sideband &&
		       old->loaded_by + NS_PER_MS < extent.loaded_at)
			drop(code, old);
		if (!old)
			TRY(insert(code, (struct bpf_function){ .start = extent.address,
								.size = extent.size,
								.since = extent.loaded_at,
								.loaded_by = extent.loaded_at,
								.copies = 1,
								.is_bpf = true }));
	}
	return NULL;
}

struct error *bpf_code_name(struct bpf_code *code, uint64_t address, const char *name)
{
	struct bpf_function *function = find(code, address, 1);

	if (function && function->start == address && !function->name && !function->was_sampled)
		TRY_ALLOC(function->name = strdup(name));
	return NULL;
}

bool bpf_code_lacks_name(struct bpf_code *code, const struct broker_link *link, uint64_t address,
			 uint64_t time)
{
	if (!code->has_all_sideband && time > code->listed_at + LIST_INTERVAL)
		error_destroy(bpf_code_list(code, link));

	const struct bpf_function *function = find(code, address, 1);

	return was_there(function, time) && !function->name && !function->was_sampled;
}

static bool is_described(const struct bpf_function *function,
			 const struct kernel_symbol_message *message)
{
	return function->start == message->address &&
	       (!function->name || strcmp(function->name, message->name) == 0);
}

/* Samples from before the unloading may still come. */
static void unload(struct bpf_code *code, const struct kernel_symbol_message *message)
{
	struct bpf_function *function = find(code, message->address, 1);

	if (!function || !is_described(function, message) || !function->copies ||
	    --function->copies)
		return;
	function->until = message->latest;
	if (++code->unloaded > code->functions.len / 2)
		drop_unloaded(code, message->header.time);
}

struct error *bpf_code_update(struct bpf_code *code, const struct kernel_symbol_message *message)
{
	struct bpf_function added = { .start = message->address,
				      .size = message->size,
				      .since = message->header.time,
				      .loaded_by = message->latest,
				      .copies = 1,
				      .is_bpf = message->is_bpf };

	if (message->is_removed) {
		unload(code, message);
		return NULL;
	}
	/* While either may have been there, a sample gets neither's name. */
	for (struct bpf_function *old; (old = find(code, added.start, MAX(added.size, 1)));) {
		if (old->name && is_described(old, message))
			added.copies += old->copies;
		else if (old->until >= message->header.time)
			added.since = message->latest;
		drop(code, old);
	}
	TRY(insert(code, added));
	return bpf_code_name(code, message->address, message->name);
}

bool bpf_code_locate(struct bpf_code *code, uint64_t address, uint64_t time,
		     struct location *location)
{
	struct bpf_function *function = find(code, address, 1);

	if (!was_there(function, time))
		return false;

	struct image *image = &code->images[function->is_bpf];

	if (!function->was_sampled) {
		function->offset = code->next_offset;
		code->next_offset += function->size;
	}
	function->was_sampled = true;
	image->located = (struct symbol_def){ .start = function->offset,
					      .size = function->name ? function->size : 0,
					      .name = function->name };
	*location = (struct location){ image, function->offset + (address - function->start) };
	return true;
}
