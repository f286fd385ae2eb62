/* Names a guest's BPF code, if it can be shown to have been there both before and after a sample.
 */
#include "guest_bpf.h"

#include <string.h>

#include "mapping_layout.h"

#define MAX_FUNCTIONS 1024
#define MAX_TREE_DEPTH 40
#define MAX_FUNCTION_BYTES (64U << 20)
#define BPF_NAME_BYTES 512

struct guest_bpf_function {
	uint64_t start, end;
	uint32_t id; /* of its program; 0 for a trampoline */
	uint64_t since, until;
	uint32_t stamp;	 /* at which it was last seen */
	uint64_t offset; /* in the image */
	char *name;
};

void bpf_layout_init(struct bpf_layout *at, const struct kallsyms *symbols, const struct btf *btf)
{
	if (btf_offset(btf, "latch_tree_root.seq", &at->stamp) &&
	    btf_offset(btf, "latch_tree_root.tree", &at->root) &&
	    btf_offset(btf, "bpf_ksym.start", &at->start) &&
	    btf_offset(btf, "bpf_ksym.end", &at->end) &&
	    btf_offset(btf, "bpf_ksym.name", &at->name) &&
	    btf_offset(btf, "bpf_ksym.tnode", &at->node) &&
	    btf_offset(btf, "bpf_ksym.prog", &at->is_program) &&
	    btf_offset(btf, "bpf_prog_aux.ksym", &at->symbol) &&
	    btf_offset(btf, "bpf_prog_aux.id", &at->id))
		at->tree = kallsyms_address(symbols, "bpf_tree");
}

static uint32_t read_stamp(struct guest_bpf *bpf)
{
	const uint64_t before = monotonic_ns();

	guest_memory_forget(bpf->memory);

	const uint32_t stamp =
		guest_memory_u32(bpf->memory, bpf->layout->tree + bpf->layout->stamp);

	if (stamp != bpf->stamp || !bpf->stamp_since)
		bpf->stamp_since = monotonic_ns();
	bpf->stamp = stamp;
	bpf->stamp_until = before;
	return stamp;
}

void guest_bpf_init(struct guest_bpf *bpf, struct guest_memory *memory,
		    const struct bpf_layout *layout)
{
	*bpf = (struct guest_bpf){ .memory = memory, .layout = layout };
	image_init(&bpf->image, LAYER_KERNEL, memory->domain, "[bpf]", REASON_NONE);
	if (layout->tree)
		read_stamp(bpf);
}

static void forget_functions(struct guest_bpf *bpf)
{
	vec_each(function, &bpf->functions)
		free(function->name);
	bpf->functions.len = 0;
}

void guest_bpf_deinit(struct guest_bpf *bpf)
{
	forget_functions(bpf);
	vec_deinit(&bpf->functions);
}

/* Of the tree's two copies, the first is whole while the stamp is even. Gives a symbol, or 0. */
static uint64_t search_tree(const struct guest_bpf *bpf, uint64_t address)
{
	const struct bpf_layout *at = bpf->layout;
	uint64_t node = guest_memory_u64(bpf->memory, at->tree + at->root);

	for (int depth = 0; node && depth < MAX_TREE_DEPTH; depth++) {
		const uint64_t symbol = node - at->node;

		if (address < guest_memory_u64(bpf->memory, symbol + at->start))
			node = guest_memory_u64(bpf->memory, node + RB_LEFT);
		else if (address >= guest_memory_u64(bpf->memory, symbol + at->end))
			node = guest_memory_u64(bpf->memory, node + RB_RIGHT);
		else
			return symbol;
	}
	return 0;
}

/* name has room for BPF_NAME_BYTES, and the function points to it. */
static bool read_function(struct guest_bpf *bpf, uint64_t address, char *name,
			  struct guest_bpf_function *function)
{
	const struct bpf_layout *at = bpf->layout;
	struct guest_memory *memory = bpf->memory;
	const uint32_t stamp = read_stamp(bpf);
	const uint64_t symbol = stamp % 2 ? 0 : search_tree(bpf, address);

	if (!symbol || !guest_memory_string(memory, symbol + at->name, name, BPF_NAME_BYTES))
		return false;
	*function = (struct guest_bpf_function){
		.start = guest_memory_u64(memory, symbol + at->start),
		.end = guest_memory_u64(memory, symbol + at->end),
		.name = name,
	};
	if ((uint8_t)guest_memory_u32(memory, symbol + at->is_program))
		function->id = guest_memory_u32(memory, symbol - at->symbol + at->id);
	if (read_stamp(bpf) != stamp)
		return false;
	function->stamp = stamp;
	function->since = bpf->stamp_since;
	function->until = bpf->stamp_until;
	return *name && address >= function->start && address < function->end &&
	       function->end - function->start <= MAX_FUNCTION_BYTES;
}

static struct guest_bpf_function *known_at(const struct guest_bpf *bpf, uint64_t address)
{
	for (size_t i = bpf->functions.len; i--;)
		if (address >= bpf->functions.data[i].start && address < bpf->functions.data[i].end)
			return &bpf->functions.data[i];
	return NULL;
}

static struct guest_bpf_function *look_up(struct guest_bpf *bpf, struct guest_bpf_function *known,
					  uint64_t address)
{
	struct guest_bpf_function fresh;
	char name[BPF_NAME_BYTES];

	/* Nothing has been loaded or unloaded since. */
	if (known && read_stamp(bpf) == known->stamp) {
		known->until = bpf->stamp_until;
		return known;
	}
	if (!read_function(bpf, address, name, &fresh))
		return NULL;
	if (known && known->start == fresh.start && known->end == fresh.end &&
	    strcmp(known->name, name) == 0) {
		/* Only its id tells a program that stayed from one that left and came back. */
		if (!fresh.id || fresh.id != known->id)
			known->since = fresh.since;
		known->id = fresh.id;
		known->stamp = fresh.stamp;
		known->until = fresh.until;
		return known;
	}
	if (bpf->functions.len == MAX_FUNCTIONS)
		forget_functions(bpf);
	fresh.offset = bpf->next_offset;
	bpf->next_offset += fresh.end - fresh.start;
	if ((fresh.name = strdup(name)) && vec_push(&bpf->functions, fresh))
		return &bpf->functions.data[bpf->functions.len - 1];
	free(fresh.name);
	return NULL;
}

static bool was_there(const struct guest_bpf_function *function, struct bpf_moment moment)
{
	return function &&
	       ((moment.stamp && moment.stamp == function->stamp) ||
		(moment.earliest >= function->since && moment.latest <= function->until));
}

bool guest_bpf_locate(struct guest_bpf *bpf, uint64_t address, struct bpf_moment moment,
		      struct location *location)
{
	struct guest_bpf_function *function = known_at(bpf, address);

	if (bpf->layout->tree && !was_there(function, moment) &&
	    (!function || moment.latest > function->until) &&
	    guest_memory_can_afford(bpf->memory, NEED_PROGRAM))
		function = look_up(bpf, function, address);
	if (!was_there(function, moment))
		return false;
	bpf->image.located = (struct symbol_def){ .start = function->offset,
						  .size = function->end - function->start,
						  .name = function->name };
	*location =
		(struct location){ &bpf->image, function->offset + (address - function->start) };
	return true;
}
