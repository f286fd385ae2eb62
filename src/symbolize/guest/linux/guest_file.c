/* Describes a guest's file by its first page, and finds a copy that matches. */
#include "guest_file.h"

#include <sys/stat.h>

#include <xprof/base/io.h>

#include "elf/notes.h"

#define VDSO_MAX_BYTES (256U << 10)
#define MAX_LEADING_FOLDERS 8

void guest_file_destroy(struct program_file *file)
{
	if (!file)
		return;
	program_file_deinit(file);
	free(file);
}

static struct program_file *create(uint32_t domain, const char *name, enum reason_code why_unnamed)
{
	struct program_file *file = calloc(1, sizeof(*file));

	if (!file)
		return NULL;
	image_init(&file->image, LAYER_USER, domain, name, why_unnamed);
	file->image.def.placement = PLACED_IN_FILE;
	return file;
}

/* Linkers put the build id just after the program headers. */
#define DEFINE_DESCRIBE(bits)                                                                     \
	static void describe_##bits(struct image_def *def, struct cursor page)                    \
	{                                                                                         \
		struct cursor headers = page, start = page;                                       \
		Elf##bits##_Ehdr header;                                                          \
		Elf##bits##_Phdr segment;                                                         \
		size_t code_segments = 0;                                                         \
		uint64_t within;                                                                  \
		cursor_read(&start, sizeof(header), &header);                                     \
		cursor_take(&headers, header.e_phoff);                                            \
		for (size_t i = 0; i < header.e_phnum && !headers.failed; i++) {                  \
			struct cursor notes = page;                                               \
			cursor_read(&headers, sizeof(segment), &segment);                         \
			cursor_take(&notes, segment.p_offset);                                    \
			notes.left = MIN(notes.left, segment.p_filesz);                           \
			if (segment.p_type == PT_NOTE && !def->build_id.size)                     \
				notes_find_build_id(notes, segment.p_align, &def->build_id,       \
						    &within);                                     \
			if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))                \
				def->base = code_segments++ ? NO_CODE_BIAS                        \
							    : segment.p_vaddr - segment.p_offset; \
		}                                                                                 \
		def->machine = code_segments ? header.e_machine : 0;                              \
		def->word_size = (bits) / 8;                                                      \
	}
DEFINE_DESCRIBE(32)
DEFINE_DESCRIBE(64)

static bool begins_alike(int fd, const struct program_sighting *seen)
{
	uint8_t page[XEN_PAGE_BYTES];
	size_t got;
	AUTO_ERROR struct error *error = read_at(fd, 0, page, sizeof(page), &got);

	return !error && memcmp(page, seen->first_page, got) == 0;
}

static struct error *open_copy(struct program_file *file, const struct guest_memory *memory,
			       const char *path, const struct program_sighting *seen)
{
	struct request request = { .type = REQUEST_GUEST,
				   .guest = { .type = GUEST_OPEN,
					      .domain = memory->domain,
					      .root = memory->root_index } };
	const struct build_id *wanted = &file->image.def.build_id;
	struct stat status;
	int fd;

	SET_TEXT(request.path, path);
	elf_file_deinit(&file->elf);
	TRY(broker_ask(memory->link, &request, &fd));
	TRY(elf_file_init(&file->elf, fd));
	if (wanted->size && !build_id_equal(wanted, &file->elf.build_id))
		return error_new("it has build id %s, but the guest runs %s",
				 build_id_format(&file->elf.build_id).text,
				 build_id_format(wanted).text);
	if (!wanted->size && (fstat(fd, &status) < 0 || (uint64_t)status.st_size != seen->size ||
			      !begins_alike(fd, seen)))
		return error_new("it differs from the file that the guest runs");
	return NULL;
}

/* The folder may hold a chroot, or one of the guest's mounts, whose place the path begins with. */
static struct error *find_copy(struct program_file *file, const struct guest_memory *memory,
			       const struct program_sighting *seen)
{
	if (!seen->first_page)
		return error_new(
			"it cannot be checked, as the guest has no ELF header for it in memory");

	struct error *first = open_copy(file, memory, seen->path, seen);
	const char *rest = seen->path;

	for (int i = 0; first && i < MAX_LEADING_FOLDERS && (rest = strchr(rest + 1, '/')); i++) {
		AUTO_ERROR struct error *error = open_copy(file, memory, rest, seen);

		if (!error)
			error_destroy(TAKE(first));
	}
	return first;
}

static struct error *read_tables(struct program_file *file, bool *complete)
{
	TRY(program_file_read(file, NULL, true, complete));
	image_describe_file(&file->image, &file->elf);
	program_file_use_tables(file);
	return NULL;
}

struct program_file *guest_file_create(const struct guest_memory *memory,
				       const struct program_sighting *seen)
{
	struct program_file *file = create(memory->domain, "", UNNAMED_GUEST_NO_ROOT);
	bool complete = false;

	if (!file)
		return NULL;

	struct image *image = &file->image;

	image->def.path = image_text(image, "%s", seen->path);
	image->def.name = basename(image->def.path);
	if (seen->first_page)
		(seen->first_page[EI_CLASS] == ELFCLASS32 ? describe_32 : describe_64)(
			&image->def, cursor_over(seen->first_page, XEN_PAGE_BYTES));
	if (!memory->root)
		return file;

	AUTO_ERROR struct error *error =
		find_copy(file, memory, seen) ?: read_tables(file, &complete);

	elf_file_close(&file->elf);
	if (error)
		image->def.why_unnamed =
			(struct reason){ .code = UNNAMED_GUEST_NOT_IN_ROOT,
					 .path = memory->root,
					 .detail = image_text(image, "%s", error->message) };
	else
		image->def.why_unnamed.code = complete ? UNNAMED_BETWEEN_SYMBOLS : UNNAMED_STRIPPED;
	return file;
}

struct program_file *guest_file_create_vdso(struct guest_memory *memory, uint64_t address,
					    uint64_t size)
{
	struct program_file *file = create(memory->domain, "[vdso]", UNNAMED_VDSO);
	void *bytes = file && size && size <= VDSO_MAX_BYTES
			      ? arena_alloc(&file->image.strings, size)
			      : NULL;
	bool complete;

	if (bytes && guest_memory_read(memory, address, bytes, size))
		error_destroy(elf_file_init_memory(&file->elf, bytes, size)
				      ?: read_tables(file, &complete));
	return file;
}
