/* Remembers in a file's image which of its undescribed functions keep no frame pointer. */
#include "prologues.h"

#include "verified_open.h"

/* A compiler may put a test before the instructions that set the frame pointer. */
#define PROLOGUE_MAX_BYTES 512

/* The loader begins with the kernel's zeroes, and a cold part runs in its function's frame. */
static bool has_own_prologue(const char *name)
{
	return strcmp(name, "_start") != 0 && strcmp(name, "_dl_start_user") != 0 &&
	       !strstr(name, ".cold");
}

bool prologue_study(const struct tasks *tasks, const struct mapping *mapping,
		    struct location location)
{
	struct image *image = location.image;
	uint8_t code[PROLOGUE_MAX_BYTES];
	struct symbol_def function;

	if (!image->cfi || mapping->file->is_vdso || !image_find_symbol(location, &function) ||
	    map_get(&image->prologues, function.start))
		return false;

	const size_t size = MIN(function.size, sizeof(code));
	const struct arch_code *isa = &image->cfi->arch->code;
	const bool lacks = isa->sets_frame_pointer && has_own_prologue(function.name) &&
			   verified_read(&tasks->files, mapping->file, &mapping->sighting,
					 function.start, code, size) &&
			   !isa->sets_frame_pointer(cursor_over(code, size));

	return map_put(&image->prologues, function.start,
		       lacks ? PROLOGUE_LACKS : PROLOGUE_MAY_KEEP) &&
	       lacks;
}
