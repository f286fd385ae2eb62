/* Remembers the mappings of a guest's processes, and for which samples each is valid. */
#include "programs.h"

#include <string.h>

#define MAX_SPACES 1024
#define MAX_MAPPINGS 256 /* of one space */
#define MAX_COPIED_CODE 64
#define MAX_FILES 512

/*
 * Mappings are read some time after a sample, and one library can take another's place at any
 * moment. So a mapping names only samples whose count of TLB flushes lies between those at which it
 * was seen; and where it has once been replaced, only those with the very count.
 */
struct known_mapping {
	struct guest_mapping mapping;
	struct guest_file *file; /* NULL if it has none, or that is yet to be read */
	uint64_t first, last;	 /* counts of flushes; it names none if first is greater */
	bool is_contested;
};

typedef VEC(struct known_mapping) mapping_vec;

struct space {
	bool gone;
	mapping_vec mappings;
	mapping_vec copied; /* by the collector, with a recent sample */
};

void guest_programs_init(struct guest_programs *programs, struct guest_memory *memory,
			 const struct mapping_layout *layout)
{
	*programs = (struct guest_programs){ .source = { .memory = memory,
							 .layout = layout,
							 .cache = { .memory = memory,
								    .layout = layout } } };
	guest_jits_init(&programs->jits, &programs->source.cache);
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
		vec_deinit(&space->copied);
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
	guest_jits_deinit(&programs->jits);
}

static struct space *space_of(struct guest_programs *programs, uint64_t id)
{
	if (programs->files.len >= MAX_FILES || programs->source.bytes >= MAX_GUEST_FILE_BYTES)
		forget_files(programs);

	struct space *known = map_get_pointer(&programs->spaces, id);

	if (known)
		return known;
	if (programs->spaces.len >= MAX_SPACES)
		forget_spaces(programs);

	AUTO_FREE struct space *space = calloc(1, sizeof(*space));

	return space && map_put_pointer(&programs->spaces, id, space) ? TAKE(space) : NULL;
}

/* A mapping may grow or be split, and stay what it was. */
static bool is_same(const struct guest_mapping *a, const struct guest_mapping *b)
{
	return a->file == b->file && guest_inode_is_same(&a->inode, &b->inode) &&
	       a->inode.size == b->inode.size && a->vdso_image == b->vdso_image &&
	       (!a->file || a->start - a->offset == b->start - b->offset);
}

/* A library that is unloaded and loaded again may well get the same struct file. */
static bool is_untouched(const struct guest_mapping *a, const struct guest_mapping *b)
{
	return !a->file || (a->area == b->area && a->stamp == b->stamp);
}

static bool still_holds(const struct file_source *source, const struct guest_snapshot *snapshot,
			const struct guest_mapping *mapping)
{
	struct guest_mapping now;

	return mapping_find(source->memory, source->layout, snapshot, mapping->start, &now) ==
		       MAPPING_FOUND &&
	       is_same(&now, mapping);
}

static struct guest_file *read_file(struct file_source *source,
				    const struct guest_snapshot *snapshot,
				    const struct guest_mapping *mapping)
{
	char room[MESSAGE_PATH_BYTES];

	if (!guest_memory_can_afford(source->memory, NEED_PROGRAM))
		return NULL;
	guest_memory_forget(source->memory);
	if (!mapping->file)
		return guest_file_create_vdso(source, mapping->vdso_image);

	const char *path =
		mapping_path(source->memory, source->layout, mapping, room, sizeof(room));

	/* The guest ran on meanwhile, and may have used those structures for something else. */
	if (!path || !(mapping_file_remains(source->memory, source->layout, mapping) ||
		       still_holds(source, snapshot, mapping)))
		return NULL;
	return guest_file_create(source, path, &mapping->inode);
}

/* A file that is known already costs no reading, and need not even exist any more. */
static struct guest_file *file_of(struct guest_programs *programs,
				  const struct guest_snapshot *snapshot,
				  const struct guest_mapping *mapping)
{
	const struct {
		struct guest_inode inode;
		uint64_t dentry, mount, vdso_image;
	} key = { mapping->inode, mapping->dentry, mapping->mount, mapping->vdso_image };
	const uint32_t known = intern_find(&programs->keys, &key, sizeof(key));

	if (known)
		return programs->files.data[known - 1];

	struct guest_file *file = read_file(&programs->source, snapshot, mapping);

	if (file && vec_reserve(&programs->files, programs->files.len + 1) &&
	    intern_add(&programs->keys, &key, sizeof(key)))
		return programs->files.data[programs->files.len++] = file;
	guest_file_destroy(file);
	return NULL;
}

static struct known_mapping *known_at(const mapping_vec *mappings, uint64_t address)
{
	vec_each(known, mappings)
		if (address >= known->mapping.start && address < known->mapping.end)
			return known;
	return NULL;
}

static bool names(const struct known_mapping *known, uint64_t flushes)
{
	return known && flushes >= known->first && flushes <= known->last;
}

/* The program itself and its vDSO are there from the exec on. */
static bool is_permanent(const struct guest_mapping *mapping)
{
	return mapping->is_main_program || mapping->vdso_image;
}

/* It was read between those counts of flushes. */
static struct known_mapping seen_between(const struct guest_mapping *mapping, uint64_t before,
					 uint64_t after)
{
	return (struct known_mapping){ .mapping = *mapping,
				       .first = is_permanent(mapping) ? 0 : MAX(before, after),
				       .last = is_permanent(mapping) ? UINT64_MAX : before };
}

/* Takes the place of all that were known at its addresses: known among them, if not NULL. */
static struct known_mapping *remember(struct space *space, const struct known_mapping *known,
				      struct known_mapping fresh)
{
	size_t kept = 0;

	if (known && is_same(&known->mapping, &fresh.mapping)) {
		fresh.file = known->file;
		if (!known->is_contested && is_untouched(&known->mapping, &fresh.mapping))
			fresh.first = MIN(fresh.first, known->first);
	}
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
static struct known_mapping *look_up(const struct file_source *source,
				     const struct guest_snapshot *snapshot, struct space *space,
				     struct known_mapping *known, uint64_t address)
{
	struct guest_memory *memory = source->memory;
	struct guest_mapping mapping;

	/* Reading on would cost much, and could not name this sample. */
	if (known && known->is_contested &&
	    mapping_count_flushes(memory, source->layout, snapshot) != snapshot->mm_flushes)
		return known;

	enum mapping_result result =
		mapping_find(memory, source->layout, snapshot, address, &mapping);

	/* The tree may have been changing. By time, a contested mapping never names again. */
	if (known && result == MAPPING_NONE && !source->layout->flushes)
		result = mapping_find(memory, source->layout, snapshot, address, &mapping);
	space->gone = result == MAPPING_GONE;
	if (known && result == MAPPING_NONE)
		known->is_contested = true;
	if (result != MAPPING_FOUND)
		return known;

	const uint64_t after = mapping_count_flushes(memory, source->layout, snapshot);

	return remember(space, known, seen_between(&mapping, mapping.flushes, after));
}

static struct known_mapping *find_mapping(const struct file_source *source,
					  const struct guest_snapshot *snapshot,
					  struct space *space, uint64_t address)
{
	const uint64_t flushes = snapshot->mm_flushes;
	struct known_mapping *known = known_at(&space->mappings, address);

	if (names(known, flushes))
		return known;

	struct known_mapping *copied = known_at(&space->copied, address);
	const bool is_newer = !known || flushes > known->last;

	if (names(copied, flushes))
		return is_newer ? remember(space, known, *copied) : copied;
	/* By time, a mapping must be seen on both sides of a sample, and that was the one before.
	 */
	if (!source->layout->flushes && !known && copied)
		known = remember(space, NULL, *copied);
	if (is_newer && !space->gone && guest_memory_can_afford(source->memory, NEED_PROGRAM))
		return look_up(source, snapshot, space, known, address);
	return known;
}

void guest_programs_add_copy(struct guest_programs *programs,
			     const struct guest_objects_message *message)
{
	const struct guest_snapshot snapshot = { .mm = message->mm, .mm_id = message->mm_id };
	const struct mapping_layout *at = programs->source.layout;
	struct guest_memory *memory = programs->source.memory;
	struct space *space = space_of(programs, message->mm_id);
	struct cursor objects =
		cursor_over(message->objects, message->header.size - sizeof(*message));
	struct copied_object object;
	struct guest_mapping mapping;

	memory->sampled_at = message->header.time;
	if (!space || !guest_memory_can_afford(memory, NEED_KERNEL))
		return;
	space->copied.len = 0;
	guest_memory_begin_work(memory);
	memory->copy = objects;
	while (space->copied.len < MAX_COPIED_CODE && copied_object_next(&objects, &object)) {
		if (object.kind == OBJECT_MAPPING &&
		    guest_memory_u64(memory, object.address + at->flags) & VM_EXEC &&
		    mapping_find(memory, at, &snapshot,
				 guest_memory_u64(memory, object.address + at->start),
				 &mapping) == MAPPING_FOUND &&
		    (!mapping.file || mapping.inode.size) &&
		    !vec_push(&space->copied,
			      at->flushes
				      ? seen_between(&mapping, message->mm_flushes, mapping.flushes)
				      : seen_between(&mapping, message->header.time,
						     message->header.time)))
			break;
	}
	memory->copy = (struct cursor){ 0 };
	guest_memory_end_work(memory);
}

bool guest_programs_locate(struct guest_programs *programs, const struct program_sample *sample,
			   uint64_t address, struct location *location)
{
	struct guest_snapshot timed;
	const struct guest_snapshot *snapshot = sample->snapshot;

	if (!programs->source.layout->flushes) {
		timed = *snapshot;
		timed.mm_flushes = sample->time;
		snapshot = &timed;
	}

	struct space *space = snapshot->mm_id ? space_of(programs, snapshot->mm_id) : NULL;
	struct known_mapping *known =
		space ? find_mapping(&programs->source, snapshot, space, address) : NULL;

	if (!known)
		return false;
	if (!names(known, snapshot->mm_flushes)) {
		*location = (struct location){ &programs->uncertain, address };
		return true;
	}

	const struct guest_mapping *mapping = &known->mapping;
	const bool has_file = mapping->file || mapping->vdso_image;

	if (has_file && !known->file && !(known->file = file_of(programs, snapshot, mapping)))
		return false;
	if (!(has_file && known->file->is_elf) &&
	    guest_jits_locate(&programs->jits, sample, address, !has_file, location))
		return true;
	*location = has_file ? (struct location){ guest_file_image(known->file, sample->time),
						  address + mapping->offset - mapping->start }
			     : (struct location){ &programs->anonymous, address };
	return true;
}
