/* Chooses the binaries, debug files and sources that go into an archive. */
#include <xprof/symbolize/code.h>

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "catalog.h"
#include "source_text.h"

#define FUNCTION_MAX_BYTES (1U << 20)

void packer_deinit(struct packer *packer)
{
	intern_deinit(&packer->seen);
	string_vec_deinit(&packer->omitted);
}

static struct error *mark_seen(struct packer *packer, const char *kind, const struct build_id *id,
			       const char *name, uint64_t number, bool *is_first)
{
	AUTO_BUFFER struct buffer key = { 0 };
	const size_t before = packer->seen.keys.len;

	buffer_append(&key, &number, sizeof(number));
	buffer_printf(&key, "%s %s %s", kind, build_id_format(id).text, name);
	TRY_ALLOC(!key.failed && intern_add(&packer->seen, key.data, key.len));
	*is_first = packer->seen.keys.len > before;
	return NULL;
}

static struct error *note_omitted(struct packer *packer, const char *name, const char *why)
{
	AUTO_BUFFER struct buffer line = { 0 };

	buffer_printf(&line, "%s: %s", name, why);
	return string_vec_add(&packer->omitted, buffer_string(&line));
}

/* Without the label of the archive that it may have come from. */
static const char *own_path(const struct found_file *found)
{
	return is_archived(found) ? strchr(found->path, ' ') + 1 : found->path;
}

static struct error *add_elf(struct packer *packer, const struct found_file *found, uint32_t roles,
			     const struct build_id *id)
{
	struct archived_file file = { .roles = roles, .build_id = *id, .path = own_path(found) };
	const char *bytes = NULL;
	struct stat status;
	bool is_first;

	if (!found->elf.elf)
		return NULL;
	TRY(mark_seen(packer, "file", id, "", roles, &is_first));
	if (!is_first)
		return NULL;
	if ((found->elf.fd < 0 ? stat(found->path, &status) : fstat(found->elf.fd, &status)) < 0)
		return error_system(errno, "cannot read %s", found->path);

	size_t size = (size_t)status.st_size;

	if (found->elf.fd < 0)
		TRY_ALLOC(bytes = elf_rawfile(found->elf.elf, &size));
	if (size > ARCHIVED_MAX_BYTES)
		return note_omitted(packer, found->path, "it is larger than 4 GiB");
	file.size = size;
	file.modified = timespec_ns(status.st_mtim);

	struct error *error = archive_add_file(packer->writer, &file, found->elf.fd, bytes);

	return error ? error_wrap(error, "while adding %s", found->path) : NULL;
}

static bool is_one_file(const struct found_file *a, const struct found_file *b)
{
	struct stat first, second;

	if (a->elf.elf && b->elf.elf && is_archived(a))
		return strcmp(a->path, b->path) == 0;
	return a->elf.elf && b->elf.elf && stat(a->path, &first) == 0 &&
	       stat(b->path, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

static struct error *add_image(struct packer *packer, const struct part *part, uint32_t id)
{
	CLEANUP(image_files_deinit) struct image_files files = { 0 };
	const struct image_def *image = &part->images.data[id];

	if (!image->build_id.size && *image->path != '/')
		return NULL;
	if (!image->build_id.size)
		return note_omitted(packer, image->path,
				    "it has no build id; link it with -Wl,--build-id");

	AUTO_ERROR struct error *error =
		catalog_open_code(symbolizer_catalog(packer->symbolizer), part, id, &files);

	if (error)
		return note_omitted(packer, image->name, error->message);
	if (files.binary.elf.elf)
		packer->images++;
	else
		TRY(note_omitted(packer, image->name,
				 "no file with that build's code was found; give its folder with "
				 "--image-path"));
	if (is_one_file(&files.binary, &files.debug)) {
		TRY(add_elf(packer, &files.binary, ROLE_CODE | ROLE_DEBUG, &image->build_id));
	} else {
		TRY(add_elf(packer, &files.binary, ROLE_CODE, &image->build_id));
		TRY(add_elf(packer, &files.debug, ROLE_DEBUG, &image->build_id));
	}
	return add_elf(packer, &files.alt, ROLE_DEBUG, &files.alt.elf.build_id);
}

static struct error *add_source(struct packer *packer, const struct part *part,
				const struct frame_def *frame, const char *path)
{
	CLEANUP(source_file_deinit) struct source_file source = { .path = path };
	struct archived_file file = { .roles = ROLE_SOURCE,
				      .build_id = part->images.data[frame->image].build_id,
				      .path = path };
	bool is_first;

	TRY(mark_seen(packer, "source", &file.build_id, path, 0, &is_first));
	if (!is_first)
		return NULL;
	catalog_read_source(symbolizer_catalog(packer->symbolizer), part, frame, &source,
			    &file.modified);
	file.size = source.text.len;
	if (!file.size)
		return NULL;
	packer->source_files++;
	return archive_add_file(packer->writer, &file, -1, source.text.data);
}

/* Every file that annotate would show for the function. */
static struct error *add_sources(struct packer *packer, const struct part *part,
				 const struct symbol_def *symbol)
{
	struct catalog *catalog = symbolizer_catalog(packer->symbolizer);
	const char *latest = NULL;

	for (uint64_t at = 0; at < MIN(symbol->size, FUNCTION_MAX_BYTES); at++) {
		struct frame_def frame = { .image = symbol->image, .offset = symbol->start + at };
		struct source_chain chain;

		TRY(catalog_find_source(catalog, part, &frame, &chain));
		if (!chain.count)
			break;
		if (chain.why_missing.code || chain.places->file == latest)
			continue;
		latest = chain.places->file;
		TRY(add_source(packer, part, &frame, latest));
	}
	return NULL;
}

struct error *packer_add_frame(struct packer *packer, const struct part *part,
			       const struct frame_def *frame, bool is_innermost)
{
	const struct image_def *image = &part->images.data[frame->image];
	bool is_first;

	TRY(mark_seen(packer, "image", &image->build_id, image->path, image->placement, &is_first));
	if (is_first)
		TRY(add_image(packer, part, frame->image));
	if (!packer->with_source || !is_innermost || !frame->symbol || !image->build_id.size)
		return NULL;

	const struct symbol_def *symbol = &part->symbols.data[frame->symbol];

	TRY(mark_seen(packer, "function", &image->build_id, "", symbol->start, &is_first));
	return is_first ? add_sources(packer, part, symbol) : NULL;
}
