/* Offline symbolization: matches given kernel files to a recording's images, then the rest. */
#include <xprof/symbolize/symbolizer.h>

#include <stdio.h>
#include <string.h>

#include <xprof/base/map.h>

#include "guest/check.h"
#include "guest/image_file.h"
#include "offline/catalog.h"
#include "offline/guest_kernels.h"
#include "offline/late_maps.h"

struct given_file {
	struct kernel_file file;
	bool wanted; /* by some recording */
};

struct symbolizer {
	const struct image_options *options;
	struct given_file vmlinux, xen;
	VEC(struct given_file) guests;
	VEC(bool) roots_wanted;
	struct catalog catalog;
	struct guest_kernels found_kernels;
	struct late_maps late_maps;
};

/* A kernel file, and where it lies in one image of the recording. */
struct placed_file {
	const struct kernel_file *file;
	uint32_t image;
	uint64_t bias; /* link-time address minus offset */
	bool is_guest;
	struct map symbols;	      /* the new ones, by start */
	uint32_t outside[AREA_COUNT]; /* images for a guest's addresses that the file lacks */
};

struct error *symbolizer_create(const struct image_options *options, download_progress *progress,
				struct symbolizer **out)
{
	CLEANUP(symbolizer_destroyp) struct symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));

	TRY_ALLOC(symbolizer && vec_resize(&symbolizer->guests, options->guests.len) &&
		  vec_resize(&symbolizer->roots_wanted, options->guest_roots.len));
	symbolizer->options = options;
	symbolizer->catalog.finder.search.options = options;
	symbolizer->catalog.finder.search.home = getenv("HOME");
	symbolizer->catalog.finder.debuginfod.progress = progress;
	if (options->vmlinux)
		TRY(kernel_file_open(&symbolizer->vmlinux.file, options->vmlinux));
	if (options->xen)
		TRY(kernel_file_open(&symbolizer->xen.file, options->xen));
	for (size_t i = 0; i < options->guests.len; i++)
		TRY(guest_image_open(&symbolizer->guests.data[i].file, NULL,
				     options->guests.data[i].path));
	*out = TAKE(symbolizer);
	return NULL;
}

void symbolizer_destroy(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	kernel_file_deinit(&symbolizer->vmlinux.file);
	kernel_file_deinit(&symbolizer->xen.file);
	vec_each(guest, &symbolizer->guests)
		kernel_file_deinit(&guest->file);
	vec_deinit(&symbolizer->guests);
	vec_deinit(&symbolizer->roots_wanted);
	guest_kernels_deinit(&symbolizer->found_kernels);
	late_maps_deinit(&symbolizer->late_maps);
	catalog_deinit(&symbolizer->catalog);
	free(symbolizer);
}

static struct error *move_outside(struct part *part, struct placed_file *placed,
				  struct frame_def *frame)
{
	const uint32_t domain = part->images.data[placed->image].domain;
	const enum kernel_area area =
		placed->file->is_linux && range_has(part->arch->addresses.linux_modules,
						    frame->offset + placed->bias)
			? AREA_MODULES
			: AREA_ELSEWHERE;

	if (!placed->outside[area]) {
		placed->outside[area] = (uint32_t)part->images.len;
		TRY_ALLOC(vec_push(&part->images, kaslr_outside_image(area, domain)));
	}
	frame->image = placed->outside[area];
	frame->offset = 0;
	return NULL;
}

static struct error *symbolize_frame(struct part *part, struct placed_file *placed,
				     struct frame_def *frame)
{
	uint64_t address = frame->offset + placed->bias;

	frame->symbol = 0;
	if (placed->is_guest && !kernel_file_has_code(placed->file, address, 1))
		return move_outside(part, placed, frame);
	return name_frame_from(&placed->file->symbols, address, part, &placed->symbols, frame);
}

static struct error *symbolize_image(struct symbolizer *symbolizer, struct part *part,
				     struct placed_file placed)
{
	struct image_def *image = &part->images.data[placed.image];
	struct error *error = NULL;

	TRY(catalog_pin(&symbolizer->catalog, placed.image, placed.file->path, placed.bias));
	if (placed.is_guest)
		image->name = kernel_file_name(placed.file);
	if (image->layer != LAYER_XEN)
		image->why_unnamed = (struct reason){ .path = "", .detail = "" };
	image->path = placed.file->path;
	image->build_id = placed.file->elf.build_id;
	vec_each(frame, &part->frames)
		if (!error && frame->image == placed.image)
			error = symbolize_frame(part, &placed, frame);
	map_deinit(&placed.symbols);
	return error;
}

static struct error *symbolize_host_kernel(struct symbolizer *symbolizer, struct part *part,
					   uint32_t id)
{
	const struct kernel_file *file = &symbolizer->vmlinux.file;
	const struct image_def *image = &part->images.data[id];

	TRY(kernel_file_check_build_id(file, &image->build_id, "the recorded kernel"));
	if (image->placement != PLACED_AFTER_STEXT || !file->stext)
		return error_new(
			"%s cannot be placed, as the kernel's address was not known; record "
			"as root, with the sysctl kernel.kptr_restrict at 0 or 1",
			file->path);
	return symbolize_image(
		symbolizer, part,
		(struct placed_file){ .file = file, .image = id, .bias = file->stext });
}

static struct error *symbolize_xen(struct symbolizer *symbolizer, struct part *part, uint32_t id)
{
	const struct kernel_file *file = &symbolizer->xen.file;

	TRY(kernel_file_check_build_id(file, &part->images.data[id].build_id, "the recorded Xen"));
	return symbolize_image(symbolizer, part, (struct placed_file){ .file = file, .image = id });
}

static void evidence_deinit(evidence_vec *evidence)
{
	vec_deinit(evidence);
}

static struct error *symbolize_guest_kernel(struct symbolizer *symbolizer,
					    const struct kernel_file *file, struct part *part,
					    uint32_t id)
{
	const struct image_def *image = &part->images.data[id];
	const struct domain_def *domain = &part->domains.data[image->domain];
	CLEANUP(evidence_deinit) evidence_vec evidence = { 0 };
	struct verdict verdict;
	char who[32];

	snprintf(who, sizeof(who), "domain %u", domain->domid);
	vec_each(seen, &part->evidence)
		if (seen->image == id)
			TRY_ALLOC(vec_push(&evidence, *seen));
	TRY(check_guest_image(file, &evidence, image->placement, who, &verdict));
	TRY(check_recorded_names(file, part, id, who, &verdict));
	/* A list adds nothing to the names that the guest itself gave. */
	if (is_symbol_list(file) && image->placement == PLACED_AFTER_STEXT)
		return NULL;
	if (!verdict.checked)
		TRY_ALLOC(vec_push(&part->notes,
				   *NOTE(NOTE_GUEST_IMAGE_UNCHECKED, .domid = domain->domid,
					 .name = domain->name, .path = file->path,
					 .detail = "its memory was not seen")));
	return symbolize_image(
		symbolizer, part,
		(struct placed_file){
			.file = file, .image = id, .bias = -verdict.slide, .is_guest = true });
}

/* The other images of a kernel's layer stand for addresses that are known not to be in it. */
static bool is_kernel_proper(const struct image_def *image)
{
	return image->name && image->layer == LAYER_KERNEL &&
	       (image->placement <= PLACED_AFTER_STEXT || image->placement == PLACED_FROM_ORIGIN) &&
	       (image->name[0] != '[' || strcmp(image->name, "[kernel]") == 0);
}

/* For a guest whose kernel the recorder could not identify, and for which no file was given. */
static struct error *find_guest_kernel(struct symbolizer *symbolizer, struct part *part,
				       uint32_t domain)
{
	for (uint32_t id = 1; id < part->images.len; id++) {
		const struct image_def *image = &part->images.data[id];
		const struct kernel_file *file;

		if (image->domain != domain || !is_kernel_proper(image) ||
		    (image->placement != PLACED_AT_RUN_TIME &&
		     image->placement != PLACED_FROM_ORIGIN))
			continue;
		TRY(guest_kernels_find(&symbolizer->found_kernels, &symbolizer->catalog.finder,
				       part, id, &file));

		/* No one asked for this file, so one that does not fit is passed over. */
		if (file)
			error_destroy(symbolize_guest_kernel(symbolizer, file, part, id));
	}
	return NULL;
}

static void note_root_wanted(struct symbolizer *symbolizer, const struct domain_def *domain)
{
	const char *root = image_options_find_root(symbolizer->options, domain->domid, domain->name,
						   domain->uuid);

	for (size_t i = 0; i < symbolizer->roots_wanted.len; i++)
		symbolizer->roots_wanted.data[i] |=
			symbolizer->options->guest_roots.data[i].path == root;
}

static struct error *no_such_guest(const struct guest_image_option *option)
{
	return error_new("the recording has no guest %s, for which %s was given; xprof info "
			 "shows its domains",
			 option->domain, option->path);
}

/* Beside the highest-ranked image of a kernel, the others are of firmware and boot loaders. */
static int kernel_rank(const struct kernel_file *file, const struct image_def *image)
{
	if (image->placement == PLACED_AFTER_STEXT)
		return 2;
	return file->is_linux && image->placement == PLACED_FROM_ORIGIN;
}

static struct error *symbolize_from_given(struct symbolizer *symbolizer,
					  const struct kernel_file *file, struct part *part,
					  uint32_t domain)
{
	int best = 0;

	vec_each(image, &part->images)
		if (image->domain == domain)
			best = MAX(best, kernel_rank(file, image));
	for (uint32_t id = 1; id < part->images.len; id++) {
		const struct image_def *image = &part->images.data[id];

		if (image->domain == domain && is_kernel_proper(image) &&
		    kernel_rank(file, image) == best)
			TRY(symbolize_guest_kernel(symbolizer, file, part, id));
	}
	return NULL;
}

static struct error *symbolize_guests(struct symbolizer *symbolizer, struct part *part)
{
	size_t position = 0;

	for (uint32_t id = 1; id < part->domains.len; id++) {
		const struct domain_def *domain = &part->domains.data[id];
		size_t index;

		if (!domain->name || domain->kind == DOMAIN_HOST)
			continue;
		note_root_wanted(symbolizer, domain);
		TRY(image_options_find_guest(symbolizer->options, position++, domain->domid,
					     domain->name, domain->uuid, &index));
		if (index == SIZE_MAX) {
			TRY(find_guest_kernel(symbolizer, part, id));
			continue;
		}

		struct given_file *given = &symbolizer->guests.data[index];

		given->wanted = true;
		TRY(symbolize_from_given(symbolizer, &given->file, part, id));
	}
	return image_options_check_count(symbolizer->options, position);
}

struct error *symbolizer_apply(struct symbolizer *symbolizer, struct part *part, bool with_callers)
{
	const struct image_options *options = symbolizer->options;

	catalog_begin_part(&symbolizer->catalog);
	symbolizer->xen.wanted |= *part->machine.xen_version != '\0';
	for (uint32_t id = 1; id < part->images.len; id++) {
		const struct image_def *image = &part->images.data[id];

		if (!image->name || part->domains.data[image->domain].kind != DOMAIN_HOST)
			continue;
		if (options->xen && image->layer == LAYER_XEN &&
		    image->placement == PLACED_AS_LINKED)
			TRY(symbolize_xen(symbolizer, part, id));
		else if (options->vmlinux && is_kernel_proper(image))
			TRY(symbolize_host_kernel(symbolizer, part, id));
	}
	TRY(symbolize_guests(symbolizer, part));
	TRY(catalog_name_frames(&symbolizer->catalog, part, with_callers));
	return late_maps_apply(&symbolizer->late_maps, part);
}

struct error *symbolizer_find_source(struct symbolizer *symbolizer, const struct part *part,
				     const struct frame_def *frame, struct source_chain *out)
{
	return catalog_find_source(&symbolizer->catalog, part, frame, out);
}

const struct image_options *symbolizer_options(const struct symbolizer *symbolizer)
{
	return symbolizer->options;
}

struct catalog *symbolizer_catalog(struct symbolizer *symbolizer)
{
	return &symbolizer->catalog;
}

const char *symbolizer_debuginfod_error(const struct symbolizer *symbolizer)
{
	const struct error *failure = symbolizer->catalog.finder.debuginfod.failure;

	return failure ? failure->message : NULL;
}

struct error *symbolizer_finish(const struct symbolizer *symbolizer)
{
	const struct image_options *options = symbolizer->options;

	if (options->xen && !symbolizer->xen.wanted)
		return error_new("the recording was not made on Xen; leave out --xen");
	for (size_t i = 0; i < symbolizer->guests.len; i++)
		if (!symbolizer->guests.data[i].wanted)
			return no_such_guest(&options->guests.data[i]);
	for (size_t i = 0; i < symbolizer->roots_wanted.len; i++)
		if (!symbolizer->roots_wanted.data[i])
			return no_such_guest(&options->guest_roots.data[i]);
	return NULL;
}
