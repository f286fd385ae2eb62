/* Remembers the mappings of a guest's processes, and for which samples each is valid. */
#include "programs.h"

#include <string.h>
#include <xxhash.h>

#define MAX_SPACES 1024
#define MAX_MAPPINGS 256 /* of one space */
#define MAX_FILES 512

/*
 * Mappings are read some time after a sample, and one library can take another's place at any
 * moment. So a mapping names only samples whose count of TLB flushes lies between those at which it
 * was seen; and where it has once been replaced, only those with the very count.
 */
struct known_mapping {
	struct guest_mapping mapping;
	struct image *image;
	uint64_t first, last; /* counts of flushes; it names none if first is greater */
	bool is_contested;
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
		   UNNAMED_GUEST_JIT);
	image_init(&programs->uncertain, LAYER_USER, memory->domain, "[unknown]",
		   UNNAMED_GUEST_CODE_REPLACED);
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
		guest_file_destroy(*file);
	vec_deinit(&programs->files);
	intern_deinit(&programs->keys);
	programs->keys = (struct intern){ 0 };
}

void guest_programs_deinit(struct guest_programs *programs)
{
	forget_files(programs);
	guest_file_destroy(programs->vdso);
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
		programs->vdso = guest_file_create_vdso(
			memory, guest_memory_u64(memory, at->vdso_image + at->vdso_data),
			guest_memory_u64(memory, at->vdso_image + at->vdso_size));
	return programs->vdso ? &programs->vdso->image : NULL;
}

/* A mapping may grow or be split, and stay what it was. */
static bool is_same(const struct guest_mapping *a, const struct guest_mapping *b)
{
	return a->file == b->file && a->inode == b->inode && a->inode_number == b->inode_number &&
	       a->generation == b->generation && a->size == b->size && a->is_vdso == b->is_vdso &&
	       (!a->file || a->start - a->offset == b->start - b->offset);
}

/* A library that is unloaded and loaded again may well get the same struct file. */
static bool is_untouched(const struct guest_mapping *a, const struct guest_mapping *b)
{
	return !a->file || (a->area == b->area && a->stamp == b->stamp);
}

static bool still_holds(struct guest_programs *programs, const struct guest_snapshot *snapshot,
			const struct guest_mapping *mapping)
{
	struct guest_mapping now;

	return mapping_find(programs->memory, programs->layout, snapshot, mapping->start, &now) ==
		       MAPPING_FOUND &&
	       is_same(&now, mapping);
}

static struct image *file_image(struct guest_programs *programs,
				const struct guest_snapshot *snapshot,
				const struct guest_mapping *mapping)
{
	AUTO_BUFFER struct buffer key = { 0 };
	char room[MESSAGE_PATH_BYTES];
	uint8_t page[XEN_PAGE_BYTES];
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
		*file = guest_file_create(programs->memory, &seen);
	return *file ? &(*file)->image : NULL;
}

static struct known_mapping *known_at(const struct space *space, uint64_t address)
{
	vec_each(known, &space->mappings)
		if (address >= known->mapping.start && address < known->mapping.end)
			return known;
	return NULL;
}

static struct image *image_of(struct guest_programs *programs,
			      const struct guest_snapshot *snapshot,
			      const struct guest_mapping *mapping)
{
	if (mapping->file)
		return file_image(programs, snapshot, mapping);
	return mapping->is_vdso ? vdso_image(programs, mapping) : &programs->anonymous;
}

/* Takes the place of all that were known at its addresses. */
static struct known_mapping *remember(struct space *space, struct known_mapping fresh)
{
	size_t kept = 0;

	vec_each(old, &space->mappings) {
		if (old->mapping.end <= fresh.mapping.start ||
		    old->mapping.start >= fresh.mapping.end)
			space->mappings.data[kept++] = *old;
		else
			fresh.is_contested |=
				old->is_contested || !is_same(&old->mapping, &fresh.mapping);
	}
	space->mappings.len = kept < MAX_MAPPINGS ? kept : 0;
	return vec_push(&space->mappings, fresh) ? &space->mappings.data[space->mappings.len - 1]
						 : NULL;
}

/* known is what was there when it was last read, or NULL. */
static struct known_mapping *look_up(struct guest_programs *programs,
				     const struct guest_snapshot *snapshot, struct space *space,
				     struct known_mapping *known, uint64_t address)
{
	struct guest_memory *memory = programs->memory;
	struct known_mapping fresh = { 0 };

	/* Reading on would cost much, and could not name this sample. */
	if (known && known->is_contested &&
	    mapping_count_flushes(memory, programs->layout, snapshot) != snapshot->mm_flushes)
		return known;

	const struct guest_mapping *mapping = &fresh.mapping;
	const enum mapping_result result =
		mapping_find(memory, programs->layout, snapshot, address, &fresh.mapping);

	space->gone = result == MAPPING_GONE;
	if (known && result == MAPPING_NONE)
		known->is_contested = true;
	if (result != MAPPING_FOUND)
		return known;

	const bool has_stayed = known && is_same(&known->mapping, mapping);

	fresh.last = mapping->flushes;
	/* The program itself and its vDSO are there from the exec on. */
	if (mapping->is_main_program || mapping->is_vdso)
		fresh.last = UINT64_MAX;
	else if (has_stayed && !known->is_contested && is_untouched(&known->mapping, mapping))
		fresh.first = known->first;
	else
		fresh.first =
			MAX(mapping_count_flushes(memory, programs->layout, snapshot), fresh.last);
	fresh.image = has_stayed ? known->image : image_of(programs, snapshot, mapping);
	return fresh.image ? remember(space, fresh) : NULL;
}

bool guest_programs_locate(struct guest_programs *programs, const struct guest_snapshot *snapshot,
			   uint64_t address, struct location *location)
{
	struct space *space = snapshot->mm_id ? space_of(programs, snapshot->mm_id) : NULL;

	if (!space)
		return false;

	const uint64_t flushes = snapshot->mm_flushes;
	struct known_mapping *known = known_at(space, address);

	if ((!known || flushes > known->last) && !space->gone &&
	    guest_memory_can_afford(programs->memory, NEED_PROGRAM))
		known = look_up(programs, snapshot, space, known, address);
	if (!known)
		return false;
	if (flushes < known->first || flushes > known->last)
		*location = (struct location){ &programs->uncertain, address };
	else if (known->image == &programs->anonymous)
		*location = (struct location){ known->image, address };
	else
		*location = (struct location){ known->image, address + known->mapping.offset -
								     known->mapping.start };
	return true;
}
