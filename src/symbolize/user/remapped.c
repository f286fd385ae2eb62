/* Compares a page of a process's anonymous code with the file that was mapped there, or beside. */
#include "remapped.h"

#include "verified_open.h"

#define COMPARED_BYTES 4096

static const struct segment *code_at(const struct elf_file *file, uint64_t offset)
{
	for (size_t i = 0; i < file->code_segments; i++)
		if (offset - file->segments.data[i].offset < file->segments.data[i].size)
			return &file->segments.data[i];
	return NULL;
}

static bool is_blank(const struct buffer *bytes)
{
	return memcmp(bytes->data, bytes->data + 1, bytes->len - 1) == 0;
}

bool remapped_text_find(const struct file_set *set, const struct mapping *of_file,
			const struct mapping *memory, uint64_t address, struct mapping *text)
{
	struct mapped_file *file = of_file->file;
	const uint64_t bias = of_file->start - of_file->offset;

	if (file->is_memory || file->is_vdso)
		return false;
	if (file->state == FILE_UNOPENED)
		file_set_settle(set, file, &of_file->sighting);

	const struct segment *code = code_at(&file->program.elf, address - bias);

	if (!code)
		return false;
	*text = *of_file;
	text->start = MAX(memory->start, bias + code->offset);
	text->end = MIN(memory->end, saturating_add(bias + code->offset, code->size));
	text->offset = text->start - bias;
	text->since = memory->since;
	if (address < text->start || address >= text->end)
		return false;

	const uint64_t page = address - address % COMPARED_BYTES, start = MAX(page, text->start);
	const struct request request = { .type = REQUEST_COPY_CODE,
					 .task = memory->sighting.task,
					 .address = start,
					 .size = MIN(page + COMPARED_BYTES, text->end) - start };
	AUTO_BUFFER struct buffer copy = { 0 };
	AUTO_ERROR struct error *error =
		broker_read(set->finder->link, &request, COMPARED_BYTES, &copy);
	uint8_t original[COMPARED_BYTES];

	return !error && copy.len == request.size && !is_blank(&copy) &&
	       verified_read(set, file, &of_file->sighting, start - bias, original, copy.len) &&
	       memcmp(original, copy.data, copy.len) == 0;
}
