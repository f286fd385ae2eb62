/* Sorts a kernel's addresses by what they would give away, and takes them out of old recordings. */
#include <xprof/stream/kaslr.h>

/* The origin lies this far below the code, so that offsets are positive. */
#define ORIGIN_MARGIN (UINT64_C(1) << 30)

enum kernel_area kaslr_area_of(const struct arch *arch, uint64_t *origin, uint64_t address)
{
	const struct arch_addresses *ranges = &arch->addresses;
	const uint64_t window = ranges->linux_kernel.start;

	if (!is_upper_half(address) || (!*origin && !kaslr_is_secret(arch, address)))
		return AREA_FIXED;
	if (address >= ranges->linux_kernel.end)
		return range_has(ranges->linux_modules, address) ? AREA_MODULES : AREA_ELSEWHERE;
	if (range_has(ranges->linux_entry, address))
		return AREA_ELSEWHERE;
	if (!*origin)
		*origin = (address & -KASLR_STEP) - ORIGIN_MARGIN;
	return (address >= window) == (*origin + ORIGIN_MARGIN >= window) ? AREA_MOVED
									  : AREA_ELSEWHERE;
}

struct image_def kaslr_outside_image(enum kernel_area area, uint32_t domain)
{
	const bool is_module = area == AREA_MODULES;

	return (struct image_def){
		.layer = is_module ? LAYER_MODULE : LAYER_KERNEL,
		.domain = domain,
		.name = is_module ? GUEST_MODULES_NAME : "[unknown]",
		.path = "",
		.why_unnamed = { is_module ? UNNAMED_GUEST_NO_MODULE : UNNAMED_GUEST_OUTSIDE_KERNEL,
				 "", "", 0 },
	};
}

/* What becomes of one image's addresses. */
struct image_change {
	bool is_unread;	 /* a guest's kernel without an image: its frames are split by area */
	bool is_listed;	 /* one named from a copy of kallsyms, whose addresses are of some boot */
	uint64_t origin; /* for both */
	uint32_t areas[AREA_COUNT]; /* the images that its frames go to; 0 until one is needed */
	uint64_t next_start;	    /* BPF functions and trampolines are laid end to end */
};

static struct image_change plan_change(const struct part *part, const struct image_def *image)
{
	if (!image->name || image->layer != LAYER_KERNEL ||
	    part->domains.data[image->domain].kind == DOMAIN_HOST)
		return (struct image_change){ 0 };

	const bool is_linux = strcmp(image->name, "vmlinux") == 0;

	return (struct image_change){
		.is_unread = image->placement == PLACED_AT_RUN_TIME &&
			     (is_linux || strcmp(image->name, "[kernel]") == 0),
		.is_listed =
			image->placement == PLACED_AS_LINKED && is_linux && !image->build_id.size,
	};
}

static struct error *move_to_area(struct part *part, struct image_change *change, uint32_t *image,
				  uint64_t *address)
{
	const enum kernel_area area = kaslr_area_of(part->arch, &change->origin, *address);

	if (area == AREA_FIXED)
		return NULL;
	if (!change->areas[area]) {
		struct image_def def = part->images.data[*image];

		def.placement = PLACED_FROM_ORIGIN;
		change->areas[area] = (uint32_t)part->images.len;
		TRY_ALLOC(vec_push(&part->images, area == AREA_MOVED
							  ? def
							  : kaslr_outside_image(area, def.domain)));
	}
	*image = change->areas[area];
	*address = area == AREA_MOVED ? *address - change->origin : 0;
	return NULL;
}

static struct error *hide_evidence(struct part *part, struct image_change *changes)
{
	vec_each(seen, &part->evidence) {
		struct image_change *change = &changes[seen->image];

		if (part->images.data[seen->image].placement != PLACED_IN_FILE)
			seen->address -= part->images.data[seen->image].base;
		if (seen->kind == EVIDENCE_SYSCALL_ENTRY &&
		    (change->is_unread || change->is_listed))
			kaslr_area_of(part->arch, &change->origin, seen->address);
	}
	vec_each(seen, &part->evidence) {
		struct image_change *change = &changes[seen->image];

		if (change->is_unread)
			TRY(move_to_area(part, change, &seen->image, &seen->address));
		else if (change->is_listed)
			seen->address -= change->origin;
	}
	return NULL;
}

/* Gives each symbol's old start less its new one. */
static void hide_symbols(struct part *part, struct image_change *changes, uint64_t *shifts)
{
	for (size_t id = 1; id < part->symbols.len; id++) {
		struct symbol_def *symbol = &part->symbols.data[id];
		struct image_change *change = &changes[symbol->image];

		if (change->is_listed) {
			shifts[id] = change->origin;
		} else if (kaslr_is_secret(part->arch, symbol->start) &&
			   part->images.data[symbol->image].placement == PLACED_AT_RUN_TIME) {
			shifts[id] = symbol->start - change->next_start;
			change->next_start += symbol->size;
		}
		symbol->start -= shifts[id];
	}
}

struct error *kaslr_hide(struct part *part)
{
	const size_t count = part->images.len;
	AUTO_FREE struct image_change *changes = calloc(count, sizeof(*changes));
	AUTO_FREE uint64_t *shifts = calloc(part->symbols.len, sizeof(*shifts));

	TRY_ALLOC(changes && shifts);
	for (size_t id = 1; id < count; id++)
		changes[id] = plan_change(part, &part->images.data[id]);
	TRY(hide_evidence(part, changes));
	hide_symbols(part, changes, shifts);
	vec_each(frame, &part->frames) {
		struct image_change *change = &changes[frame->image];

		if (!is_upper_half(frame->offset))
			continue;
		if (frame->symbol)
			frame->offset -= shifts[frame->symbol];
		else if (change->is_listed)
			frame->offset -= change->origin;
		else if (change->is_unread)
			TRY(move_to_area(part, change, &frame->image, &frame->offset));
		else if (kaslr_must_hide(part->arch, &part->images.data[frame->image],
					 frame->offset))
			frame->offset = 0;
	}
	for (size_t id = 1; id < count; id++) {
		struct image_def *image = &part->images.data[id];

		if (image->placement != PLACED_IN_FILE)
			image->base = 0;
		if (changes[id].is_listed && changes[id].origin)
			image->placement = PLACED_FROM_ORIGIN;
	}
	return NULL;
}
