#include "files.h"

#include <string.h>

#include "debug/symbols.h"
#include "vdso.h"

#define DELETED " (deleted)"
/* Files that nothing maps are kept a while, because the same programs run again and again. */
#define MAX_UNUSED 256
#define FILE_TIME_LAG (10 * NS_PER_MS) /* files are stamped by a coarse clock */

/* What tells files apart. The path follows it in a key. */
struct identity {
	struct build_id build_id;
	uint64_t device, inode;
	uint64_t version; /* the inode's change time, or the scan that saw it */
};

static void file_destroy(struct mapped_file *file)
{
	if (!file)
		return;
	image_deinit(&file->image);
	elf_file_deinit(&file->elf);
	symtab_deinit(&file->symbols);
	cfi_deinit(&file->cfi);
	free(file);
}

static void file_destroyp(struct mapped_file **file)
{
	file_destroy(*file);
}

/*
 * Without a build id, the inode must be the mapped one and unchanged since. Deleting or renaming
 * moves the change time too; then it is enough that the contents are older, provided that the
 * inode number cannot have passed to another file.
 */
static bool is_mapped_inode(const struct mapped_file *file, enum route route, uint64_t mapped_at)
{
	const struct stat *status = &file->status;
	/*
	 * Overlays and btrfs show a different device, so that is checked only where paths
	 * are weak.
	 */
	bool weak_route = route != ROUTE_MAP_FILES && route != ROUTE_TASK_ROOT;
	bool pinned = route != ROUTE_TASK_ROOT && route != ROUTE_OWN_ROOT;
	/* Once its process has gone, a program can be overwritten within one tick of that clock. */
	uint64_t doubt = route == ROUTE_OWN_ROOT ? FILE_TIME_LAG : 0;

	if (status->st_ino != file->inode || (weak_route && status->st_dev != file->device))
		return false;
	return timespec_ns(status->st_ctim) + doubt <= mapped_at ||
	       (pinned && timespec_ns(status->st_mtim) <= mapped_at);
}

static struct error *open_by_route(const struct file_set *set, struct mapped_file *file,
				   const struct sighting *sighting, enum route route)
{
	struct request request = { .type = REQUEST_OPEN_MAPPED,
				   .route = route,
				   .task = sighting->task,
				   .address = sighting->start,
				   .size = sighting->size };
	const struct build_id *wanted = &file->image.def.build_id;
	int fd;

	SET_TEXT(request.path, file->image.def.path);
	elf_file_deinit(&file->elf);
	TRY(broker_ask(set->finder->link, &request, &fd));
	TRY(elf_file_init(&file->elf, fd));
	if (fstat(fd, &file->status) < 0 ||
	    !(wanted->size ? build_id_equal(wanted, &file->elf.build_id)
			   : is_mapped_inode(file, route, sighting->wall_time)))
		return error_new(wanted->size || file->inode
					 ? "another file has taken its place"
					 : "nothing shows that it is the same file");
	return NULL;
}

static bool is_missing(const struct error *error)
{
	return strncmp(error->message, "cannot open", strlen("cannot open")) == 0;
}

static struct error *open_file(const struct file_set *set, struct mapped_file *file,
			       const struct sighting *sighting)
{
	AUTO_ERROR struct error *reason = NULL;

	if (file->is_vdso)
		return vdso_open(set->finder, file, sighting);
	for (enum route route = set->finder->is_import ? ROUTE_OWN_ROOT : 0; route < ROUTE_COUNT;
	     route++) {
		AUTO_ERROR struct error *error = open_by_route(set, file, sighting, route);

		if (!error)
			return NULL;
		/* The task's executable is merely another file, if this one is a library. */
		if (route != ROUTE_EXECUTABLE && (!reason || is_missing(reason))) {
			error_destroy(reason);
			reason = TAKE(error);
		}
	}
	return TAKE(reason);
}

static void explain(struct mapped_file *file, const struct error *error)
{
	struct image *image = &file->image;
	const char *cause = image_text(
		image, "%s: %s", file->is_vdso ? "the vDSO" : image->def.path, error->message);

	image->def.unnamed = file_finder_remedy(image, cause, "the file");
}

/* On failure the file stays unopened, and its image says why. */
static void take_hold(const struct file_set *set, struct mapped_file *file,
		      const struct sighting *sighting)
{
	AUTO_ERROR struct error *error = open_file(set, file, sighting);

	if (!error) {
		image_describe_file(&file->image, &file->elf);
		file->image.def.unnamed = "";
		file->state = FILE_HELD;
		return;
	}
	elf_file_deinit(&file->elf);
	if (!*file->image.def.unnamed)
		explain(file, error);
}

/* Any file of the same build will do as well. */
static void take_twin(const struct file_set *set, struct mapped_file *file, uint32_t task)
{
	const struct wanted wanted = file_finder_describe(set->finder, &file->image, task);
	struct found_file found;

	if (!search_binary(&set->finder->search, &wanted, &found))
		return;
	file->elf = found.elf;
	image_describe_file(&file->image, &file->elf);
	fstat(file->elf.fd, &file->status);
	file->state = FILE_HELD;
}

static bool was_written(const struct mapped_file *file)
{
	struct stat now;

	return file->elf.fd >= 0 &&
	       (fstat(file->elf.fd, &now) < 0 || now.st_size != file->status.st_size ||
		timespec_ns(now.st_mtim) != timespec_ns(file->status.st_mtim));
}

static const char *explain_gaps(struct mapped_file *file, bool complete)
{
	if (complete)
		return "no function of its symbol table covers their addresses";
	if (file->is_vdso)
		return "the vDSO names only its entry points; install the kernel's debug package";
	return file_finder_remedy(&file->image, "it is stripped",
				  file->image.def.build_id.size ? "its debug file"
								: "its symbol table");
}

static struct error *read_symbols(const struct file_set *set, struct mapped_file *file,
				  uint32_t task)
{
	CLEANUP(found_file_deinit) struct found_file debug = { 0 };
	bool complete;

	if (!elf_file_has_section(&file->elf, ".symtab") ||
	    elf_file_has_section(&file->elf, ".gnu_debuglink")) {
		const struct wanted wanted = file_finder_describe(set->finder, &file->image, task);

		search_debug_file(&set->finder->search, &wanted, &file->elf, &debug);
	}
	TRY(symbols_build(&file->elf, &debug.elf, &file->symbols, &complete));
	if (file->is_vdso)
		TRY(vdso_name_bodies(&file->elf, &file->symbols));
	if (set->wants_cfi)
		cfi_load(&file->cfi, &file->elf, debug.elf.elf ? &debug.elf : NULL);
	if (was_written(file))
		return error_new("it was overwritten before its symbols were read");
	file->image.symbols = &file->symbols;
	file->image.file = &file->elf;
	file->image.cfi = set->wants_cfi ? &file->cfi : NULL;
	file->image.def.unnamed = explain_gaps(file, complete);
	return NULL;
}

void file_set_settle(const struct file_set *set, struct mapped_file *file,
		     const struct sighting *sighting)
{
	/* It may have been touched, or copied over with the same build. */
	if (file->state == FILE_HELD && file->image.def.build_id.size && was_written(file))
		file->state = FILE_UNOPENED;
	if (file->state == FILE_UNOPENED)
		take_hold(set, file, sighting);
	if (file->state == FILE_UNOPENED)
		take_twin(set, file, sighting->task);
	if (file->state == FILE_HELD) {
		AUTO_ERROR struct error *error = read_symbols(set, file, sighting->task);

		if (error) {
			explain(file, error);
			symtab_deinit(&file->symbols);
			cfi_deinit(&file->cfi);
		}
		elf_file_close(&file->elf);
	}
	file->state = FILE_SETTLED;
}

bool mapped_file_may_be_generated(const struct mapped_file *file)
{
	return file->state == FILE_SETTLED && !file->image.symbols &&
	       !file->image.def.build_id.size && (file->is_memory || *file->image.def.path);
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

static struct mapped_file *file_create(const struct mapping_message *mapping)
{
	struct mapped_file *file = calloc(1, sizeof(*file));
	size_t length = strlen(mapping->path);

	if (!file)
		return NULL;

	struct image *image = &file->image;

	image_init(image, LAYER_USER, HOST_DOMAIN, "[anonymous]", "");
	file->is_memory = is_memory(mapping->path);
	file->is_vdso = strcmp(mapping->path, "[vdso]") == 0;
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
		image->def.unnamed = "the code was generated at run time, and no file describes it";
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
	return file;
}

static uint32_t add_key(struct file_set *set, const struct mapping_message *mapping,
			uint64_t version)
{
	struct {
		struct identity identity;
		char path[MESSAGE_PATH_BYTES];
	} key;

	memset(&key.identity, 0, sizeof(key.identity));
	if (is_file(mapping)) {
		key.identity.build_id.size = mapping->build_id.size;
		memcpy(key.identity.build_id.bytes, mapping->build_id.bytes,
		       mapping->build_id.size);
		key.identity.device = mapping->device;
		key.identity.inode = mapping->inode;
		key.identity.version = version;
	} else {
		key.identity.version = mapping->start <= UINT32_MAX;
	}
	SET_TEXT(key.path, mapping->path);

	uint32_t id = intern_add(&set->keys, &key, sizeof(key.identity) + strlen(key.path));

	return id && vec_resize(&set->files, set->keys.keys.len) ? id : 0;
}

void file_set_hold(struct file_set *set, struct mapped_file *file)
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
	if (file->state == FILE_HELD && !file->is_vdso) {
		elf_file_deinit(&file->elf);
		file->state = FILE_UNOPENED;
	}
}

/* Drops the older half of the unused files, and with them their keys. */
static struct error *drop_unused(struct file_set *set)
{
	CLEANUP(intern_deinit) struct intern old_keys = set->keys;
	size_t count = set->files.len;
	bool fits = true;

	set->keys = (struct intern){ 0 };
	set->files.len = 0;
	for (size_t i = 0; i < count; i++) {
		struct mapped_file *file = set->files.data[i];
		const struct intern_key *key = &old_keys.keys.data[i];

		if (file && !file->mappings && file->last_used + MAX_UNUSED / 2 <= set->clock) {
			file_destroy(file);
			set->unused--;
		} else if (file) {
			fits &= intern_add(&set->keys, key->bytes, key->size) != 0;
			set->files.data[set->files.len++] = file;
		}
	}
	return fits ? NULL : error_no_memory();
}

/* A file that was gone when it was last sampled may be back. */
static struct error *retry_failed(const struct file_set *set, const struct mapping_message *mapping,
				  const struct sighting *sighting, struct mapped_file **slot)
{
	CLEANUP(file_destroyp) struct mapped_file *fresh = NULL;

	if ((*slot)->state != FILE_SETTLED || (*slot)->image.symbols)
		return NULL;
	TRY_ALLOC(fresh = file_create(mapping));
	take_hold(set, fresh, sighting);
	if (fresh->state == FILE_HELD) {
		file_destroy(*slot);
		*slot = TAKE(fresh);
	}
	return NULL;
}

struct error *file_set_get(struct file_set *set, const struct mapping_message *mapping,
			   uint64_t wall_time, struct mapped_file **out)
{
	const struct sighting sighting = { mapping->tid, mapping->start, mapping->size, wall_time };
	/*
	 * A file that a scan found belongs to a process that has lasted: there is time to
	 * open it.
	 */
	bool urgent = is_file(mapping) && !mapping->scan && !set->finder->is_import;
	CLEANUP(file_destroyp) struct mapped_file *fresh = NULL;
	uint64_t version = mapping->scan;

	if (set->unused > MAX_UNUSED)
		TRY(drop_unused(set));

	/* An inode number alone does not say which contents were mapped: the file must be seen. */
	if (is_file(mapping) && !mapping->scan && !mapping->build_id.size) {
		TRY_ALLOC(fresh = file_create(mapping));
		take_hold(set, fresh, &sighting);
		if (fresh->state == FILE_HELD)
			version = timespec_ns(fresh->status.st_ctim);
		else
			fresh->state = FILE_SETTLED;
	}

	uint32_t key = add_key(set, mapping, version);

	TRY_ALLOC(key);
	struct mapped_file **slot = &set->files.data[key - 1];

	if (!*slot) {
		TRY_ALLOC(*slot = fresh ? TAKE(fresh) : file_create(mapping));
		set->unused++;
	}
	if (urgent && mapping->build_id.size && !(*slot)->mappings)
		TRY(retry_failed(set, mapping, &sighting, slot));
	/* Only a 32-bit process itself has its vDSO, so that is copied while the process lasts. */
	if ((urgent || ((*slot)->is_vdso && mapping->start <= UINT32_MAX)) &&
	    (*slot)->state == FILE_UNOPENED)
		take_hold(set, *slot, &sighting);
	file_set_hold(set, *slot);
	*out = *slot;
	return NULL;
}

void file_set_deinit(struct file_set *set)
{
	vec_each(file, &set->files)
		file_destroy(*file);
	vec_deinit(&set->files);
	intern_deinit(&set->keys);
}
