/* Keeps one object for each version of a mapped file, and reads it when it is first needed. */
#include "files.h"

#include <string.h>

#include "vdso.h"
#include "verified_open.h"

#define DELETED " (deleted)"
/* Files that nothing maps are kept a while, because the same programs run again and again. */
#define MAX_UNUSED 256
#define EXPIRY_INTERVAL (15 * NS_PER_S)
#define READ_ATTEMPTS 2

/* What tells files apart. The path follows it in a key. */
struct identity {
	struct build_id build_id;
	uint64_t device, inode, generation;
	uint64_t version; /* see version_of; or the scan that saw it */
};

static void file_destroy(struct mapped_file *file)
{
	if (!file)
		return;
	program_file_deinit(&file->program);
	free(file);
}

static void file_destroyp(struct mapped_file **file)
{
	file_destroy(*file);
}

static void explain(struct mapped_file *file, const struct error *error)
{
	struct image *image = &file->program.image;

	image->def.why_unnamed =
		(struct reason){ .code = UNNAMED_FILE_UNUSABLE,
				 .detail = image_text(image, "%s", error->message) };
}

/* On failure the file stays unopened, and its image says why. */
static void open_file(const struct file_set *set, struct mapped_file *file,
		      const struct sighting *sighting)
{
	AUTO_ERROR struct error *error = verified_open(set, file, sighting);

	if (!error) {
		image_describe_file(&file->program.image, &file->program.elf);
		file->program.image.def.why_unnamed = (struct reason){ 0 };
		file->state = FILE_OPEN;
		return;
	}
	elf_file_deinit(&file->program.elf);
	if (!file->program.image.def.why_unnamed.code)
		explain(file, error);
}

/* Any file of the same build will do as well. */
static void open_same_build(const struct file_set *set, struct mapped_file *file, uint32_t task)
{
	const struct wanted wanted = file_finder_describe(set->finder, &file->program.image, task);
	struct found_file found;

	if (!search_binary(&set->finder->search, &wanted, &found))
		return;
	elf_file_deinit(&file->program.elf);
	file->program.elf = found.elf;
	image_describe_file(&file->program.image, &file->program.elf);
	if (verify_by_build_id(file))
		file->state = FILE_OPEN;
	else
		elf_file_deinit(&file->program.elf);
}

static enum reason_code why_unnamed(const struct mapped_file *file, bool complete)
{
	if (complete)
		return UNNAMED_BETWEEN_SYMBOLS;
	return file->is_vdso ? UNNAMED_VDSO : UNNAMED_STRIPPED;
}

static struct error *read_symbols(const struct file_set *set, struct mapped_file *file,
				  uint32_t task, bool *complete)
{
	CLEANUP(found_file_deinit) struct found_file debug = { 0 };

	if (!elf_file_has_section(&file->program.elf, ".symtab") ||
	    elf_file_has_section(&file->program.elf, ".gnu_debuglink")) {
		const struct wanted wanted =
			file_finder_describe(set->finder, &file->program.image, task);

		search_debug_file(&set->finder->search, &wanted, &file->program.elf, &debug);
	}
	TRY(program_file_read(&file->program, &debug.elf, set->wants_cfi, complete));
	if (file->is_vdso)
		TRY(vdso_name_bodies(&file->program.elf, &file->program.symbols));
	if (debug.elf.elf && debug.elf.fd >= 0 && !elf_file_reread_is_same(&debug.elf))
		return error_new("its debug file was overwritten while it was read");
	return NULL;
}

/* Leaves the file settled, or unopened if it changed meanwhile. */
static void read_open_file(const struct file_set *set, struct mapped_file *file,
			   const struct sighting *sighting)
{
	bool complete = false;
	AUTO_ERROR struct error *error = read_symbols(set, file, sighting->task, &complete);

	file->state = verify_unchanged(set, file, sighting) ? FILE_SETTLED : FILE_UNOPENED;
	elf_file_close(&file->program.elf);
	if (file->state == FILE_UNOPENED) {
		error_destroy(error);
		error = error_new("it may have been overwritten before its symbols were read");
	}
	if (error) {
		explain(file, error);
		program_file_drop_tables(&file->program);
		return;
	}
	program_file_use_tables(&file->program);
	file->program.image.def.why_unnamed =
		(struct reason){ .code = why_unnamed(file, complete) };
}

void file_set_settle(const struct file_set *set, struct mapped_file *file,
		     const struct sighting *sighting)
{
	if (file->state == FILE_OPEN && file->program.elf.build_id.size &&
	    !verify_by_build_id(file))
		file->state = FILE_UNOPENED;
	for (int i = 0; i < READ_ATTEMPTS && file->state != FILE_SETTLED; i++) {
		if (file->state == FILE_UNOPENED)
			open_file(set, file, sighting);
		if (file->state == FILE_UNOPENED)
			open_same_build(set, file, sighting->task);
		if (file->state != FILE_OPEN)
			break;
		read_open_file(set, file, sighting);
	}
	file->state = FILE_SETTLED;
}

bool mapped_file_may_be_jit(const struct mapped_file *file)
{
	return file->state == FILE_SETTLED && !file->program.image.symbols &&
	       !file->program.image.def.build_id.size &&
	       (file->is_memory || *file->program.image.def.path);
}

static bool is_memory(const char *path)
{
	static const char *const starts[] = { "//anon",	   "/memfd:",	     "/dev/zero",
					      "/dev/shm/", "/anon_hugepage", "/SYSV",
					      "[heap",	   "[stack",	     "[anon" };

	for (size_t i = 0; i < ARRAY_LEN(starts); i++)
		if (strncmp(path, starts[i], strlen(starts[i])) == 0)
			return true;
	return !*path;
}

static bool is_file(const struct mapping_message *mapping)
{
	return mapping->path[0] == '/' && strcmp(mapping->path, "//anon") != 0;
}

static bool is_vdso(const struct mapping_message *mapping)
{
	return strcmp(mapping->path, "[vdso]") == 0;
}

static struct mapped_file *file_create(const struct mapping_message *mapping)
{
	struct mapped_file *file = calloc(1, sizeof(*file));
	size_t length = strlen(mapping->path);

	if (!file)
		return NULL;

	struct image *image = &file->program.image;

	image_init(image, LAYER_USER, HOST_DOMAIN, "[anonymous]", REASON_NONE);
	file->is_memory = is_memory(mapping->path);
	file->is_vdso = is_vdso(mapping);
	if (mapping->path[0] == '[')
		image->def.name = image_text(image, "%s", mapping->path);
	if (file->is_vdso) {
		image->def.placement = PLACED_IN_FILE;
		/* perf files the 64-bit one's build id under this name. */
		if (mapping->start > UINT32_MAX)
			image->def.build_id = mapping->build_id;
		return file;
	}
	if (!is_file(mapping)) {
		file->state = FILE_SETTLED;
		image->def.why_unnamed.code = UNNAMED_JIT_OTHER_BOOT;
		return file;
	}

	if (length > strlen(DELETED) &&
	    strcmp(mapping->path + length - strlen(DELETED), DELETED) == 0)
		length -= strlen(DELETED);
	image->def.path = image_text(image, "%.*s", (int)length, mapping->path);
	image->def.name = basename(image->def.path);
	image->def.placement = PLACED_IN_FILE;
	image->def.build_id = mapping->build_id;
	file->device = mapping->device;
	file->inode = mapping->inode;
	file->generation = mapping->generation;
	return file;
}

static uint32_t add_key(struct file_set *set, const struct mapping_message *mapping,
			const struct build_id *build_id, uint64_t version)
{
	struct {
		struct identity identity;
		char path[MESSAGE_PATH_BYTES];
	} key;

	memset(&key.identity, 0, sizeof(key.identity));
	if (is_file(mapping)) {
		key.identity.build_id.size = build_id->size;
		memcpy(key.identity.build_id.bytes, build_id->bytes, build_id->size);
		key.identity.device = mapping->device;
		key.identity.inode = mapping->inode;
		key.identity.generation = mapping->generation;
	}
	key.identity.version = version;
	SET_TEXT(key.path, mapping->path);

	uint32_t id = intern_add(&set->keys, &key, sizeof(key.identity) + strlen(key.path));

	return id && vec_resize(&set->files, set->keys.keys.len) ? id : 0;
}

void file_set_retain(struct file_set *set, struct mapped_file *file)
{
	set->unused -= !file->mappings++;
}

/* An open descriptor would keep a deleted file's space, and its file system from unmounting. */
void file_set_release(struct file_set *set, struct mapped_file *file)
{
	if (--file->mappings)
		return;
	file->last_used = ++set->clock;
	set->unused++;
	if (file->state == FILE_OPEN && !file->is_vdso) {
		elf_file_deinit(&file->program.elf);
		file->state = FILE_UNOPENED;
	}
}

/* Drops the files that have been unused since that clock, and with them their keys. */
static struct error *drop_unused(struct file_set *set, uint64_t clock)
{
	CLEANUP(intern_deinit) struct intern old_keys = set->keys;
	size_t count = set->files.len;
	bool fits = true;

	set->keys = (struct intern){ 0 };
	set->files.len = 0;
	set->compat_vdso = NULL;
	map_deinit(&set->by_inode);
	for (size_t i = 0; i < count; i++) {
		struct mapped_file *file = set->files.data[i];
		const struct intern_key *key = &old_keys.keys.data[i];

		if (file && !file->mappings && file->last_used <= clock) {
			file_destroy(file);
			set->unused--;
		} else if (file) {
			fits &= intern_add(&set->keys, key->bytes, key->size) != 0;
			set->files.data[set->files.len++] = file;
		}
	}
	return fits ? NULL : error_no_memory();
}

void file_set_expire(struct file_set *set, uint64_t now)
{
	if (now < set->next_expiry)
		return;
	if (set->unused && set->clock_at_expiry)
		error_keep_first(&set->error, drop_unused(set, set->clock_at_expiry));
	set->clock_at_expiry = set->clock;
	set->next_expiry = now + EXPIRY_INTERVAL;
}

/* A change time tells contents apart only once the next change would get another. */
static uint64_t version_of(struct file_set *set, const struct mapped_file *file)
{
	return file->verified.is_dated || file->program.elf.build_id.size
		       ? timespec_ns(file->verified.status.st_ctim)
		       : ++set->clock;
}

static uint64_t inode_key(const struct mapping_message *mapping)
{
	return hash_u64(mapping->inode) ^ mapping->device;
}

/* Spares a resolver that is behind from opening libc anew for each of many short processes. */
static struct mapped_file *find_proven(const struct file_set *set,
				       const struct mapping_message *mapping,
				       const struct sighting *sighting)
{
	struct mapped_file *file = map_get_pointer(&set->by_inode, inode_key(mapping));

	if (!file || file->device != mapping->device || file->inode != mapping->inode ||
	    file->generation != mapping->generation ||
	    strcmp(file->program.image.def.path, mapping->path) != 0)
		return NULL;
	return verified_for(file, sighting) ? file : NULL;
}

/* Gives the file that has the key. If there is none it adds *fresh, or failing that a new one. */
static struct error *find_or_add(struct file_set *set, const struct mapping_message *mapping,
				 uint64_t version, struct mapped_file **fresh,
				 struct mapped_file **out)
{
	uint32_t key = add_key(set, mapping,
			       *fresh ? &(*fresh)->program.image.def.build_id : &mapping->build_id,
			       version);

	TRY_ALLOC(key);
	struct mapped_file **slot = &set->files.data[key - 1];

	if (!*slot) {
		TRY_ALLOC(*slot = *fresh ? TAKE(*fresh) : file_create(mapping));
		set->unused++;
	} else if (*fresh && (*fresh)->state == FILE_OPEN && !(*slot)->mappings &&
		   !(*slot)->program.image.symbols) {
		/* It was closed, or was gone when it was last sampled. */
		map_remove(&set->by_inode, inode_key(mapping));
		file_destroy(*slot);
		*slot = TAKE(*fresh);
	}
	*out = *slot;
	return NULL;
}

/* An inode number alone does not say which contents were mapped: the file must be seen. */
static struct error *get_by_inode(struct file_set *set, const struct mapping_message *mapping,
				  const struct sighting *sighting, struct mapped_file **out)
{
	*out = find_proven(set, mapping, sighting);
	if (*out)
		return NULL;

	CLEANUP(file_destroyp) struct mapped_file *fresh = file_create(mapping);
	const uint64_t now = clock_ns(CLOCK_REALTIME);

	TRY_ALLOC(fresh);
	open_file(set, fresh, sighting);
	if (fresh->state != FILE_OPEN) {
		fresh->state = FILE_SETTLED;
		return find_or_add(set, mapping, 0, &fresh, out);
	}

	const struct stat status = fresh->verified.status;

	TRY(find_or_add(set, mapping, version_of(set, fresh), &fresh, out));
	(*out)->changed = status.st_ctim;
	(*out)->seen_at = now;
	TRY_ALLOC(map_put_pointer(&set->by_inode, inode_key(mapping), *out));
	if (status.st_dev != mapping->device)
		TRY_ALLOC(map_put(&set->devices,
				  pair_key((uint32_t)mapping->device, (uint32_t)status.st_dev), 1));
	return NULL;
}

/*
 * i386 and x32 programs have different ones, both low in memory, so its own bytes say which it is.
 * Not every kernel gives a copy once the process has ended.
 */
static struct error *get_narrow_vdso(struct file_set *set, const struct mapping_message *mapping,
				     const struct sighting *sighting, struct mapped_file **out)
{
	*out = sighting->in_compat_process ? set->compat_vdso : NULL;
	if (*out)
		return NULL;

	CLEANUP(file_destroyp) struct mapped_file *fresh = file_create(mapping);

	TRY_ALLOC(fresh);
	open_file(set, fresh, sighting);
	if (fresh->state != FILE_OPEN)
		fresh->state = FILE_SETTLED;
	TRY(find_or_add(set, mapping,
			1 + pair_key(fresh->program.elf.machine, fresh->program.elf.word_size),
			&fresh, out));
	if (arch_by_elf_machine((*out)->program.image.def.machine) == host_arch->compat)
		set->compat_vdso = *out;
	return NULL;
}

struct error *file_set_get(struct file_set *set, const struct mapping_message *mapping,
			   const struct sighting *sighting, struct mapped_file **out)
{
	/*
	 * A file that a scan found belongs to a process that has lasted: there is time to
	 * open it.
	 */
	bool urgent = is_file(mapping) && !mapping->scan;
	struct mapped_file *none = NULL;

	TRY(TAKE(set->error));
	if (set->unused > MAX_UNUSED)
		TRY(drop_unused(set, set->clock - MIN(set->clock, MAX_UNUSED / 2)));
	if (urgent)
		TRY(get_by_inode(set, mapping, sighting, out));
	else if (is_vdso(mapping) && mapping->start <= UINT32_MAX)
		TRY(get_narrow_vdso(set, mapping, sighting, out));
	else
		TRY(find_or_add(set, mapping, is_file(mapping) ? mapping->scan : 0, &none, out));

	struct mapped_file *file = *out;

	if (urgent && file->state == FILE_UNOPENED)
		open_file(set, file, sighting);
	/* Without a build id, nothing could show later that the contents are still these. */
	if (file->state == FILE_OPEN && !file->is_vdso && !file->program.elf.build_id.size)
		file_set_settle(set, file, sighting);
	file_set_retain(set, file);
	return NULL;
}

void file_set_init(struct file_set *set, struct file_finder *finder, bool wants_cfi)
{
	*set = (struct file_set){ .finder = finder, .wants_cfi = wants_cfi };
}

void file_set_deinit(struct file_set *set)
{
	vec_each(file, &set->files)
		file_destroy(*file);
	vec_deinit(&set->files);
	intern_deinit(&set->keys);
	map_deinit(&set->by_inode);
	map_deinit(&set->devices);
	error_destroy(set->error);
}
