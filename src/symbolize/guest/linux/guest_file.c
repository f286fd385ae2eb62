/* Reads a guest's file from a copy that matches it, or else from the guest's page cache. */
#include "guest_file.h"

#include <sys/stat.h>

#include <xprof/base/io.h>

#define VDSO_MAX_BYTES (256U << 10)
#define MAX_LEADING_FOLDERS 8
#define UPDATE_INTERVAL (NS_PER_S / 4)
#define GAINS_PER_DOUBLING 4
#define MAX_GAINS 48

void guest_file_destroy(struct guest_file *file)
{
	if (!file)
		return;
	program_file_deinit(&file->program);
	cached_symbols_deinit(&file->symbols, &file->cached);
	cached_file_deinit(&file->cached);
	free(file);
}

static struct guest_file *create(struct file_source *source, const char *name,
				 enum reason_code why_unnamed)
{
	struct guest_file *file = calloc(1, sizeof(*file));

	if (!file)
		return NULL;
	file->cached.source = source;
	image_init(&file->program.image, LAYER_USER, source->memory->domain, name, why_unnamed);
	file->program.image.def.placement = PLACED_IN_FILE;
	return file;
}

static bool begins_alike(int fd, struct cached_file *cached)
{
	const struct stored_page *first = cached_file_page(cached, 0);
	uint8_t page[XEN_PAGE_BYTES];
	size_t got;
	AUTO_ERROR struct error *error = read_at(fd, 0, page, sizeof(page), &got);

	return !error && first && memcmp(page, first->bytes, got) == 0;
}

static struct error *open_copy(struct guest_file *file, const char *path, struct elf_file *copy)
{
	const struct build_id *wanted = &file->program.image.def.build_id;
	struct stat status;
	int fd;

	elf_file_deinit(copy);
	TRY(guest_memory_open_in_root(file->cached.source->memory, path, &fd));
	TRY(elf_file_init(copy, fd));
	if (wanted->size && !build_id_equal(wanted, &copy->build_id))
		return error_new("it has build id %s, but the guest runs %s",
				 build_id_format(&copy->build_id).text,
				 build_id_format(wanted).text);
	if (!wanted->size &&
	    (fstat(fd, &status) < 0 || (uint64_t)status.st_size != file->cached.inode.size ||
	     !begins_alike(fd, &file->cached)))
		return error_new("it differs from the file that the guest runs");
	return NULL;
}

/* The folder may hold a chroot, or one of the guest's mounts, whose place the path begins with. */
static struct error *find_copy(struct guest_file *file, struct elf_file *copy)
{
	const char *rest = file->program.image.def.path;

	if (!file->is_elf)
		return error_new(
			"it cannot be checked, as the guest has no ELF header for it in memory");

	struct error *first = open_copy(file, rest, copy);

	for (int i = 0; first && i < MAX_LEADING_FOLDERS && (rest = strchr(rest + 1, '/')); i++) {
		AUTO_ERROR struct error *error = open_copy(file, rest, copy);

		if (!error)
			error_destroy(TAKE(first));
	}
	return first;
}

static struct error *read_tables(struct program_file *program, bool *complete)
{
	TRY(program_file_read(program, NULL, true, complete));
	image_describe_file(&program->image, &program->elf);
	program_file_use_tables(program);
	return NULL;
}

static void blame_root(struct image *image, const char *root, const struct error *error)
{
	image->def.why_unnamed =
		(struct reason){ .code = UNNAMED_GUEST_NOT_IN_ROOT,
				 .path = root,
				 .detail = image_text(image, "%s", error->message) };
}

/* Takes the open copy. */
static void use_copy(struct program_file *program, const struct elf_file *copy, const char *root)
{
	struct image *image = &program->image;
	bool complete = false;

	program_file_drop_tables(program);
	elf_file_deinit(&program->elf);
	program->elf = *copy;

	AUTO_ERROR struct error *error = read_tables(program, &complete);

	elf_file_close(&program->elf);
	image->def.why_unnamed.code = complete ? UNNAMED_BETWEEN_SYMBOLS : UNNAMED_STRIPPED;
	if (error)
		blame_root(image, root, error);
}

static void use_page_cache(struct guest_file *file)
{
	struct image *image = &file->program.image;

	program_file_use_tables(&file->program);
	cached_symbols_read(&file->symbols, &file->cached);
	if (file->symbols.stored && file->symbols.stored->is_complete)
		image->def.why_unnamed.code = UNNAMED_BETWEEN_SYMBOLS;
	else if (!file->symbols.stored || cached_symbols_have_holes(&file->symbols) ||
		 image->def.flags & IMAGE_IS_GO)
		image->def.why_unnamed.code = UNNAMED_GUEST_NOT_RESIDENT;
	else
		image->def.why_unnamed.code = UNNAMED_STRIPPED;
}

static void read_file(struct guest_file *file)
{
	const char *root = file->cached.source->memory->root;
	struct program_file *program = &file->program;
	struct image *image = &program->image;
	AUTO_ERROR struct error *not_elf =
		program_file_open_sparse(program, cached_file_reader(&file->cached));

	file->is_elf = !not_elf;
	file->lacks_header = not_elf && (!cached_file_page(&file->cached, 0) ||
					 file->cached.source->is_overdrawn);
	image->def.why_unnamed =
		(struct reason){ .code = file->lacks_header ? UNNAMED_GUEST_NOT_RESIDENT
							    : UNNAMED_GUEST_NO_ROOT };
	if (file->is_elf)
		image_describe_file(image, &program->elf);

	struct elf_file copy = { 0 };
	AUTO_ERROR struct error *no_copy = root ? find_copy(file, &copy) : NULL;

	if (root && !no_copy) {
		use_copy(program, &copy, root);
		file->next_update = 0;
		return;
	}
	elf_file_deinit(&copy);
	if (file->is_elf)
		use_page_cache(file);
	if (no_copy)
		blame_root(image, root, no_copy);
}

struct guest_file *guest_file_create(struct file_source *source, const char *path,
				     const struct guest_inode *inode)
{
	struct guest_file *file = create(source, "", REASON_NONE);

	if (!file)
		return NULL;

	struct image *image = &file->program.image;

	image->def.path = image_text(image, "%s", path);
	image->def.name = basename(image->def.path);
	file->cached.inode = *inode;
	file->next_update = monotonic_ns() + UPDATE_INTERVAL;
	read_file(file);
	return file;
}

struct guest_file *guest_file_create_vdso(struct file_source *source, uint64_t vdso_image)
{
	struct guest_memory *memory = source->memory;
	const struct mapping_layout *at = source->layout;
	const uint64_t address =
		at->only_vdso ?: guest_memory_u64(memory, vdso_image + at->vdso_data);
	const uint64_t size = at->only_vdso ? at->only_vdso_bytes
					    : guest_memory_u64(memory, vdso_image + at->vdso_size);
	struct guest_file *file = create(source, "[vdso]", UNNAMED_VDSO);
	void *bytes = file && size && size <= VDSO_MAX_BYTES
			      ? arena_alloc(&file->program.image.strings, size)
			      : NULL;
	bool complete;

	if (bytes && guest_memory_read(memory, address, bytes, size))
		error_destroy(elf_file_init_memory(&file->program.elf, bytes, size)
				      ?: read_tables(&file->program, &complete));
	if (file)
		file->is_elf = true;
	return file;
}

static void update(struct guest_file *file)
{
	file->next_update = monotonic_ns() + (UPDATE_INTERVAL << file->gains / GAINS_PER_DOUBLING);
	if (!cached_file_has_gained(&file->cached))
		return;
	if (++file->gains == MAX_GAINS)
		file->next_update = 0;
	/* The recording's frames keep the names that they got, so later samples need others. */
	file->program.image.recorded = (struct recorded_id){ 0 };
	if (file->lacks_header) {
		read_file(file);
	} else if (file->is_elf) {
		cached_symbols_update(&file->symbols, &file->cached);
		if (file->program.cfi.lacks_go_table)
			cfi_find_go_table(&file->program.cfi);
	}
}

struct image *guest_file_image(struct guest_file *file, uint64_t time)
{
	if (file->next_update && time >= file->next_update &&
	    guest_memory_can_afford(file->cached.source->memory, NEED_PROGRAM))
		update(file);
	if (file->symbols.stored)
		file->program.image.symbols = &file->symbols.stored->table;
	return &file->program.image;
}

struct frame_rule guest_file_frame_rule(struct location *location, bool *is_return)
{
	const uint32_t why = location->image->def.why_unnamed.code;

	/* Nothing says that it keeps a frame pointer, and a walk by one could skip frames. */
	if (!location->image->cfi && why == UNNAMED_GUEST_NOT_RESIDENT)
		return end_of_walk(CUT_GUEST_NOT_RESIDENT);
	if (!location->image->cfi && why == UNNAMED_GUEST_NOT_IN_ROOT)
		return end_of_walk(CUT_GUEST_NOT_IN_ROOT);
	return image_frame_rule(location, is_return);
}
