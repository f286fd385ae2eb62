#include "bpf_code.h"

#include <xprof/cursor.h>

#define MAX_FUNCTIONS (1U << 18)
#define LIST_INTERVAL (100 * NS_PER_MS)

void bpf_code_init(struct bpf_code *code)
{
	*code = (struct bpf_code){ 0 };
	image_init(&code->images[false], LAYER_KERNEL, HOST_DOMAIN, "[trampolines]", "");
	image_init(
		&code->images[true], LAYER_KERNEL, HOST_DOMAIN, "[bpf]",
		"kallsyms does not list their programs; set the sysctl net.core.bpf_jit_kallsyms");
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

	/* A frame keeps its name, so what comes to these addresses next needs a new image. */
	if (function->was_sampled)
		code->images[function->is_bpf].recorded.part = 0;
	free(function->name);
	memmove(function, function + 1, (size_t)(end - function) * sizeof(*function));
}

void bpf_code_forget(struct bpf_code *code)
{
	while (code->functions.len)
		drop(code, &code->functions.data[code->functions.len - 1]);
}

static struct error *insert(struct bpf_code *code, struct bpf_function function)
{
	size_t index = first_ending_after(code, function.start);

	if (function.start + function.size <= function.start ||
	    code->functions.len == MAX_FUNCTIONS)
		return NULL;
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

		while ((old = find(code, extent.address, extent.size)) && !code->has_all_news &&
		       old->since + NS_PER_MS < extent.loaded_at)
			drop(code, old);
		if (!old)
			TRY(insert(code, (struct bpf_function){ .start = extent.address,
								.size = extent.size,
								.since = extent.loaded_at,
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
	if (!code->has_all_news && time > code->listed_at + LIST_INTERVAL)
		error_destroy(bpf_code_list(code, link));

	const struct bpf_function *function = find(code, address, 1);

	return function && time >= function->since && !function->name && !function->was_sampled;
}

struct error *bpf_code_update(struct bpf_code *code, const struct kernel_symbol_message *message)
{
	for (struct bpf_function *old; (old = find(code, message->address, MAX(message->size, 1)));)
		drop(code, old);
	if (message->is_removed)
		return NULL;
	TRY(insert(code, (struct bpf_function){ .start = message->address,
						.size = message->size,
						.since = message->header.time,
						.is_bpf = message->is_bpf }));
	return bpf_code_name(code, message->address, message->name);
}

bool bpf_code_locate(struct bpf_code *code, uint64_t address, uint64_t time,
		     struct location *location)
{
	struct bpf_function *function = find(code, address, 1);

	if (!function || time < function->since)
		return false;

	struct image *image = &code->images[function->is_bpf];

	function->was_sampled = true;
	image->located = (struct symbol_def){ 0, function->start,
					      function->name ? function->size : 0, function->name };
	*location = (struct location){ image, address };
	return true;
}
