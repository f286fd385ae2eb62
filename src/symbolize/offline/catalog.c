/* Names frames and finds their lines, from files that are read once for each build. */
#include "catalog.h"

#include <string.h>

#include <xprof/base/map.h>
#include <xprof/stream/symbol_names.h>

#include "debug/symbols.h"
#include "go/lines.h"
#include "kernel/modules.h"
#include "line_index.h"
#include "source_text.h"

/* What has been read of one build. Names and lines may come from different files. */
struct build {
	struct image_files *symbol_files, *line_files; /* NULL until searched for */
	struct symtab symbols;
	bool is_complete;
	struct line_index *lines;
	struct go_lines *go_lines; /* instead, without DWARF */
	struct reason no_lines;
	struct error *line_error; /* which has the detail of that */
};

struct image_state {
	struct build *build; /* NULL until it is wanted */
	const char *given;
	uint64_t given_bias;
	bool lacks_names, is_checked, is_misplaced;
	struct map symbols; /* the part's ids of the new ones, by start */
};

static void files_destroy(struct image_files *files)
{
	if (files)
		image_files_deinit(files);
	free(files);
}

void catalog_begin_part(struct catalog *catalog)
{
	vec_each(state, &catalog->images)
		map_deinit(&state->symbols);
	catalog->images.len = 0;
}

void catalog_deinit(struct catalog *catalog)
{
	catalog_begin_part(catalog);
	vec_each(item, &catalog->builds) {
		struct build *build = *item;

		line_index_destroy(build->lines);
		go_lines_destroy(build->go_lines);
		error_destroy(build->line_error);
		symtab_deinit(&build->symbols);
		files_destroy(build->symbol_files);
		files_destroy(build->line_files);
		free(build);
	}
	vec_deinit(&catalog->builds);
	vec_deinit(&catalog->images);
	intern_deinit(&catalog->keys);
	finder_deinit(&catalog->finder);
}

struct error *catalog_pin(struct catalog *catalog, uint32_t image, const char *path, uint64_t bias)
{
	TRY_ALLOC(vec_resize(&catalog->images, MAX(catalog->images.len, (size_t)image + 1)));
	catalog->images.data[image].given = path;
	catalog->images.data[image].given_bias = bias;
	return NULL;
}

static struct error *find_build(struct catalog *catalog, const struct part *part, uint32_t id)
{
	const struct image_def *image = &part->images.data[id];
	struct image_state *state = &catalog->images.data[id];
	AUTO_BUFFER struct buffer key = { 0 };

	if (state->build)
		return NULL;
	buffer_printf(&key, "%s %u %u %s%c%s%c", build_id_format(&image->build_id).text,
		      image->layer, image->placement, image->path, 0,
		      finder_root(&catalog->finder, part, image) ?: "", 0);

	/* Without a build id, one path may have been several files: each is judged alone. */
	if (!image->build_id.size && !state->given)
		buffer_printf(&key, "%zu", catalog->builds.len);

	AUTO_FREE struct build *build = calloc(1, sizeof(*build));

	TRY_ALLOC(build && !key.failed && vec_reserve(&catalog->builds, catalog->builds.len + 1));

	uint32_t known = intern_add(&catalog->keys, key.data, key.len);

	TRY_ALLOC(known);
	if (known > catalog->builds.len)
		catalog->builds.data[catalog->builds.len++] = TAKE(build);
	state->build = catalog->builds.data[known - 1];
	return NULL;
}

static struct error *read_symbols(struct catalog *catalog, const struct part *part, uint32_t id)
{
	const struct image_state *state = &catalog->images.data[id];
	struct build *build = state->build;

	if (build->symbol_files)
		return NULL;

	struct image_files *files = build->symbol_files = calloc(1, sizeof(*files));

	TRY_ALLOC(files);

	/* A bad file is as good as none: the image keeps its reason for lacking names. */
	AUTO_ERROR struct error *error =
		image_files_open(files, &catalog->finder, part, id, state->given, NEED_SYMBOLS);

	if (!error)
		error = symbols_build(&files->binary.elf, &files->debug.elf, &build->symbols,
				      &build->is_complete);
	if (error) {
		symtab_deinit(&build->symbols);
		build->is_complete = false;
	}
	image_files_close(files);
	return NULL;
}

/*
 * How a module's sections are laid out is the kernel's choice, so the recorded symbols
 * confirm it.
 */
static struct error *check_placement(struct catalog *catalog, const struct part *part, uint32_t id)
{
	struct image_state *state = &catalog->images.data[id];
	struct symbol_def own;

	if (state->is_checked || part->images.data[id].placement != PLACED_IN_MODULE)
		return NULL;
	state->is_checked = true;
	TRY(read_symbols(catalog, part, id));
	vec_each(recorded, &part->symbols)
		if (recorded->image == id && strcmp(recorded->name, MODULE_STUBS) != 0)
			state->is_misplaced |=
				!symtab_find(&state->build->symbols, recorded->start, &own) ||
				own.start != recorded->start;
	return NULL;
}

static bool is_from_a_file(const struct image_def *image)
{
	return image->placement != PLACED_AT_RUN_TIME && (image->build_id.size || *image->path);
}

struct error *name_frame_from(const struct symtab *table, uint64_t address, struct part *part,
			      struct map *defined, struct frame_def *frame)
{
	struct symbol_def symbol;

	if (!symtab_find(table, address, &symbol))
		return NULL;
	frame->symbol = (uint32_t)map_get(defined, symbol.start);
	if (frame->symbol)
		return NULL;
	frame->symbol = (uint32_t)part->symbols.len;
	TRY_ALLOC(map_put(defined, symbol.start, frame->symbol));
	symbol.image = frame->image;
	symbol.start += frame->offset - address;
	TRY_ALLOC(vec_push(&part->symbols, symbol));
	return NULL;
}

static struct error *name_frame(struct image_state *state, struct part *part,
				struct frame_def *frame)
{
	struct image_def *image = &part->images.data[frame->image];
	const struct build *build = state->build;
	uint64_t address;

	if (state->is_misplaced ||
	    !image_files_address(build->symbol_files, image, frame->offset, &address))
		return NULL;
	if (build->is_complete && image->layer != LAYER_XEN)
		image->why_unnamed = (struct reason){ 0 };
	return name_frame_from(&build->symbols, address, part, &state->symbols, frame);
}

static bool lacks_name(const struct part *part, const struct frame_def *frame)
{
	return frame->image && (!frame->symbol || part->symbols.data[frame->symbol].is_unnamed);
}

struct error *catalog_name_frames(struct catalog *catalog, struct part *part, bool with_callers)
{
	TRY_ALLOC(vec_resize(&catalog->images, part->images.len) &&
		  vec_resize(&part->symbols, MAX(part->symbols.len, 1)));
	vec_each(frame, &part->frames)
		if (lacks_name(part, frame) && (with_callers || !frame->is_return))
			catalog->images.data[frame->image].lacks_names = true;
	for (uint32_t id = 1; id < part->images.len; id++) {
		struct image_state *state = &catalog->images.data[id];

		state->lacks_names &= !state->given && is_from_a_file(&part->images.data[id]);
		if (!state->lacks_names)
			continue;
		TRY(find_build(catalog, part, id));
		TRY(read_symbols(catalog, part, id));
		TRY(check_placement(catalog, part, id));
	}
	vec_each(frame, &part->frames)
		if (lacks_name(part, frame) && catalog->images.data[frame->image].lacks_names)
			TRY(name_frame(&catalog->images.data[frame->image], part, frame));
	return NULL;
}

static void give_up_lines(struct build *build, struct error *error)
{
	build->line_error = error;
	if (error)
		build->no_lines =
			(struct reason){ .code = NO_LINE_DWARF_UNUSABLE, .detail = error->message };
}

/* Sets the build's no_lines if a file is missing. */
static struct error *read_lines(struct catalog *catalog, const struct part *part, uint32_t id)
{
	const struct image_state *state = &catalog->images.data[id];
	struct image_files *files = state->build->line_files;
	bool is_hosts = part->domains.data[part->images.data[id].domain].kind == DOMAIN_HOST;

	TRY(image_files_open(files, &catalog->finder, part, id, state->given, NEED_LINES));

	const struct found_file *with_lines = image_files_with_lines(files);
	const bool has_binary = files->binary.elf.elf || files->debug.elf.elf;
	struct build *build = state->build;
	struct build_id alt_id;
	const char *alt_path;

	if (with_lines == &files->binary)
		TRY(go_lines_create(&files->binary.elf, &build->go_lines));
	if (build->go_lines)
		return NULL;
	elf_file_close(&files->binary.elf);
	if (with_lines != &files->debug) {
		image_files_close(files);
		build->no_lines.code = has_binary ? NO_LINE_NO_DEBUG_INFO : NO_LINE_BUILD_NOT_FOUND;
		return NULL;
	}

	/* Left to itself, libdw would take whatever lies at the link's path. */
	if (!files->alt.elf.elf && elf_file_alt_link(&files->debug.elf, &alt_path, &alt_id)) {
		build->no_lines =
			(struct reason){ .code = NO_LINE_DWZ_NOT_FOUND, .path = files->debug.path };
		return NULL;
	}
	return line_index_create(&files->debug.elf, &files->alt.elf, &files->package.elf,
				 is_hosts && !is_archived(&files->debug), &build->lines);
}

struct error *catalog_find_source(struct catalog *catalog, const struct part *part,
				  const struct frame_def *frame, struct source_chain *out)
{
	const struct image_def *image = &part->images.data[frame->image];
	const struct image_state *state = &catalog->images.data[frame->image];
	uint64_t address = frame->offset + state->given_bias;

	*out = (struct source_chain){ .why_missing.code = NO_LINE_NO_FILE };
	if (!state->given && !is_from_a_file(image))
		return NULL;
	TRY(find_build(catalog, part, frame->image));

	struct build *build = state->build;

	if (!build->line_files) {
		TRY_ALLOC(build->line_files = calloc(1, sizeof(*build->line_files)));
		give_up_lines(build, read_lines(catalog, part, frame->image));
	}
	if (!build->no_lines.code)
		TRY(check_placement(catalog, part, frame->image));
	if (build->no_lines.code) {
		out->why_missing = build->no_lines;
	} else if (frame->symbol && name_is_list(part->symbols.data[frame->symbol].name)) {
		/* The line table has one function's rows, or those of all mixed together. */
		out->why_missing.code = NO_LINE_FOLDED;
	} else if (state->is_misplaced) {
		out->why_missing.code = NO_LINE_UNKNOWN_LAYOUT;
	} else if (!state->given &&
		   !image_files_address(build->line_files, image, frame->offset, &address)) {
		out->why_missing.code = NO_LINE_NEEDS_BINARY;
	} else {
		give_up_lines(build, build->go_lines ? go_lines_find(build->go_lines, address, out)
						     : line_index_find(build->lines, address, out));
		if (build->no_lines.code)
			*out = (struct source_chain){ .why_missing = build->no_lines };
	}
	return NULL;
}

struct error *catalog_open_code(struct catalog *catalog, const struct part *part, uint32_t image,
				struct image_files *files)
{
	const char *given = catalog->images.data[image].given;

	if (!given && !is_from_a_file(&part->images.data[image]))
		return error_new("the recording ties its addresses to no file");
	return image_files_open(files, &catalog->finder, part, image, given, NEED_CODE);
}

struct error *catalog_code_address(struct catalog *catalog, const struct part *part, uint32_t image,
				   const struct image_files *files, uint64_t offset,
				   uint64_t *address)
{
	const struct image_state *state = &catalog->images.data[image];

	TRY(find_build(catalog, part, image));
	TRY(check_placement(catalog, part, image));
	if (state->is_misplaced)
		return error_new("the kernel laid it out in a way that xprof does not know");
	*address = offset + state->given_bias;
	if (!state->given &&
	    !image_files_address(files, &part->images.data[image], offset, address))
		return error_new("%s does not say where these addresses lie; give its debug file "
				 "with --image-path",
				 files->binary.path);
	return NULL;
}

void catalog_read_source(struct catalog *catalog, const struct part *part,
			 const struct frame_def *frame, struct source_file *file,
			 uint64_t *modified)
{
	const struct image_def *image = &part->images.data[frame->image];
	const struct image_state *state = &catalog->images.data[frame->image];
	const struct image_files *files = state->build->line_files;
	uint64_t address = frame->offset + state->given_bias;
	uint8_t digest[DIGEST_BYTES];

	if (!state->given)
		image_files_address(files, image, frame->offset, &address);

	struct line_index *lines = state->build->lines;
	struct source_evidence evidence = { 0 };

	if (!lines)
		file->warning = go_lines_marks(state->build->go_lines, address, file->path,
					       &evidence.marks);
	else if (line_index_digest(lines, &files->debug.elf, address, file->path, digest))
		evidence.digest = digest;
	else
		file->warning = line_index_marks(lines, address, file->path, &evidence.marks);
	if (!file->warning)
		source_text_read(&catalog->finder, part, image,
				 lines ? &files->debug : &files->binary, &evidence, file, modified);
	vec_deinit(&evidence.marks);
}
