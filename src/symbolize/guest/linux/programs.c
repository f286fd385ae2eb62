#include "programs.h"

#include <string.h>
#include <xxhash.h>

#define MAX_SPACES 1024
#define MAX_MAPPINGS 64 /* of one space */
#define MAX_FILES 512
/* One library can take another's place without changing the amount of code. */
#define CHECK_INTERVAL (250 * NS_PER_MS)

struct known_mapping {
	struct guest_mapping mapping;
	struct image *image;
	uint64_t code_pages; /* that its space had when it was checked */
	uint64_t checked_at;
};

struct space {
	bool gone;
	VEC(struct known_mapping) mappings;
};

void guest_programs_init(struct guest_programs *programs, struct guest_memory *memory,
			 const struct mapping_layout *layout)
{
	*programs = (struct guest_programs){ .memory = memory, .layout = layout };
	image_init(&programs->anonymous, LAYER_USER, memory->domain, "[anonymous]",
		   "the code was generated at run time, and no file describes it");
}

static void forget_spaces(struct guest_programs *programs)
{
	map_each(entry, &programs->spaces) {
		struct space *space = (struct space *)(uintptr_t)entry->value;

		vec_deinit(&space->mappings);
		free(space);
	}
	map_deinit(&programs->spaces);
	programs->spaces = (struct map){ 0 };
}

static void forget_files(struct guest_programs *programs)
{
	forget_spaces(programs);
	vec_each(file, &programs->files)
		program_file_destroy(*file);
	vec_deinit(&programs->files);
	intern_deinit(&programs->keys);
	programs->keys = (struct intern){ 0 };
}

void guest_programs_deinit(struct guest_programs *programs)
{
	forget_files(programs);
	program_file_destroy(programs->vdso);
}

static struct space *space_of(struct guest_programs *programs, uint64_t id)
{
	if (programs->files.len >= MAX_FILES)
		forget_files(programs);

	struct space *known = map_get_pointer(&programs->spaces, id);

	if (known)
		return known;
	if (programs->spaces.len >= MAX_SPACES)
		forget_spaces(programs);

	AUTO_FREE struct space *space = calloc(1, sizeof(*space));

	return space && map_put_pointer(&programs->spaces, id, space) ? TAKE(space) : NULL;
}

static struct image *vdso_image(struct guest_programs *programs,
				const struct guest_mapping *mapping)
{
	const struct mapping_layout *at = programs->layout;
	struct guest_memory *memory = programs->memory;

	/* A 32-bit process has another. */
	if (mapping->start <= UINT32_MAX)
		return &programs->anonymous;
	if (!programs->vdso)
		programs->vdso = program_file_create_vdso(
			memory, guest_memory_u64(memory, at->vdso_image + at->vdso_data),
			guest_memory_u64(memory, at->vdso_image + at->vdso_size));
	return programs->vdso ? &programs->vdso->image : NULL;
}

static bool still_holds(struct guest_programs *programs, const struct guest_snapshot *snapshot,
			const struct guest_mapping *mapping)
{
	struct guest_mapping now;

	return mapping_find(programs->memory, programs->layout, snapshot, mapping->start, &now) ==
		       MAPPING_FOUND &&
	       memcmp(&now, mapping, sizeof(now)) == 0;
}

static struct image *file_image(struct guest_programs *programs,
				const struct guest_snapshot *snapshot,
				const struct guest_mapping *mapping)
{
	AUTO_BUFFER struct buffer key = { 0 };
	char room[MESSAGE_PATH_BYTES];
	uint8_t page[PAGE_BYTES];
	struct program_sighting seen = {
		.path = mapping_path(programs->memory, programs->layout, mapping, room,
				     sizeof(room)),
		.size = mapping->size,
		.first_page = mapping_first_page(programs->memory, programs->layout, mapping, page)
				      ? page
				      : NULL,
	};

	/* The guest ran on meanwhile, and may have used those structures for something else. */
	if (!seen.path || !still_holds(programs, snapshot, mapping))
		return NULL;
	buffer_varint(&key, seen.size);
	buffer_varint(&key, seen.first_page ? XXH3_64bits(page, MIN(seen.size, sizeof(page))) : 0);
	buffer_append(&key, seen.path, strlen(seen.path));

	uint32_t id = key.failed ? 0 : intern_add(&programs->keys, key.data, key.len);

	if (!id || !vec_resize(&programs->files, programs->keys.keys.len))
		return NULL;

	struct program_file **file = &programs->files.data[id - 1];

	if (!*file)
		*file = program_file_create(programs->memory, &seen);
	return *file ? &(*file)->image : NULL;
}

static struct known_mapping *known_at(const struct space *space, uint64_t address)
{
	vec_each(known, &space->mappings)
		if (address >= known->mapping.start && address < known->mapping.end)
			return known;
	return NULL;
}

/* known is what was there at the last look, or NULL. */
static struct known_mapping *look_up(struct guest_programs *programs,
				     const struct guest_snapshot *snapshot, struct space *space,
				     struct known_mapping *known, uint64_t address)
{
	struct known_mapping fresh = { .code_pages = snapshot->mm_code_pages,
				       .checked_at = monotonic_ns() };
	const struct guest_mapping *mapping = &fresh.mapping;
	enum mapping_result result =
		mapping_find(programs->memory, programs->layout, snapshot, address, &fresh.mapping);

	space->gone = result == MAPPING_GONE;
	if (result != MAPPING_FOUND)
		return result == MAPPING_NONE ? NULL : known;
	if (known && memcmp(mapping, &known->mapping, sizeof(*mapping)) == 0)
		fresh.image = known->image;
	else if (mapping->file)
		fresh.image = file_image(programs, snapshot, mapping);
	else
		fresh.image =
			mapping->is_vdso ? vdso_image(programs, mapping) : &programs->anonymous;
	if (!fresh.image)
		return NULL;
	if (known) {
		*known = fresh;
		return known;
	}
	if (space->mappings.len == MAX_MAPPINGS)
		space->mappings.len = 0;
	return vec_push(&space->mappings, fresh) ? &space->mappings.data[space->mappings.len - 1]
						 : NULL;
}

bool guest_programs_locate(struct guest_programs *programs, const struct guest_snapshot *snapshot,
			   uint64_t time, uint64_t address, struct location *location)
{
	struct space *space = snapshot->mm_id ? space_of(programs, snapshot->mm_id) : NULL;

	if (!space)
		return false;

	struct known_mapping *known = known_at(space, address);
	bool agrees = known && known->code_pages == snapshot->mm_code_pages;
	bool fresh = agrees && time < known->checked_at + CHECK_INTERVAL;

	if (!fresh && !space->gone &&
	    guest_memory_can_afford(programs->memory, agrees ? NEED_SECOND_LOOK : NEED_PROGRAM))
		known = look_up(programs, snapshot, space, known, address);
	if (!known || known->code_pages != snapshot->mm_code_pages)
		return false;
	if (known->image != &programs->anonymous)
		address += known->mapping.offset - known->mapping.start;
	*location = (struct location){ known->image, address };
	return true;
}
