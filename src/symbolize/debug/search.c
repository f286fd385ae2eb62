/* Tries each place where an image's file may be, and checks the build id or the debuglink. */
#include "search.h"

#include <stdarg.h>
#include <stdio.h>
#include <zlib.h>

#include <xprof/base/cursor.h>
#include <xprof/base/io.h>
#include <xprof/base/tree.h>

#define DEBUG_ROOT "/usr/lib/debug"
#define CRC_MAX_BYTES (UINT64_C(8) << 30)
/* In a folder with no more files than this, a file is found whatever it is called. */
#define SMALL_FOLDER 2000

enum goal {
	GOAL_CODE,
	GOAL_DEBUG,
	GOAL_ANY,
	GOAL_PACKAGE,
};

struct listed_file {
	const char *path;
	bool was_read;
	uint32_t id_start; /* of its build id, so that it is not opened in vain again */
};

struct folder_listing {
	char *folder;
	struct buffer paths;
	VEC(struct listed_file) files;
};

struct lookup {
	struct search *search;
	struct wanted wanted;
	enum goal goal;
	const char *link; /* the name in a debuglink, or "" */
	uint32_t link_crc;
	struct found_file *found; /* the best so far */
	bool done;
	uint32_t last_id_start;
};

void found_file_deinit(struct found_file *found)
{
	elf_file_deinit(&found->elf);
	found->path[0] = '\0';
}

void search_deinit(struct search *search)
{
	vec_each(listing, &search->listings) {
		free((*listing)->folder);
		buffer_deinit(&(*listing)->paths);
		vec_deinit(&(*listing)->files);
		free(*listing);
	}
	vec_deinit(&search->listings);
}

static uint32_t id_start(const struct build_id *id)
{
	uint32_t start = 0;

	memcpy(&start, id->bytes, MIN(id->size, sizeof(start)));
	return start;
}

static bool has_crc(int fd, uint32_t expected)
{
	uint8_t block[1 << 16];
	uLong crc = 0;
	size_t got = sizeof(block);

	for (uint64_t at = 0; got == sizeof(block); at += got) {
		AUTO_ERROR struct error *error = read_at(fd, at, block, sizeof(block), &got);

		if (error || at > CRC_MAX_BYTES)
			return false;
		crc = crc32(crc, block, (uInt)got);
	}
	return crc == expected;
}

static bool is_wanted(const struct lookup *lookup, const struct elf_file *file, const char *path)
{
	if (lookup->goal == GOAL_PACKAGE)
		return elf_file_has_section(file, ".debug_cu_index");
	if (lookup->wanted.build_id.size && file->build_id.size)
		return elf_file_is_build(file, &lookup->wanted.build_id);
	return *lookup->link && strcmp(basename(path), basename(lookup->link)) == 0 &&
	       has_crc(file->fd, lookup->link_crc);
}

static struct error *open_candidate(const struct lookup *lookup, const char *path, bool in_root,
				    struct elf_file *file)
{
	const struct opener *opener = lookup->search->opener;
	int fd;

	if (opener)
		TRY(opener->open(opener->context, path, in_root, &fd));
	else
		TRY(in_root ? open_in_root(lookup->wanted.root, path, &fd)
			    : open_regular(path, &fd));
	if (lookup->wanted.layer == LAYER_MODULE && strstr(basename(path), ".ko."))
		return elf_file_init_packed(file, fd);
	return elf_file_init(file, fd);
}

static bool has_dwarf(const struct elf_file *file)
{
	return elf_file_has_section(file, ".debug_info") ||
	       elf_file_has_section(file, ".zdebug_info");
}

static PRINTF(3) void consider(struct lookup *lookup, bool in_root, const char *format, ...)
{
	CLEANUP(elf_file_deinit) struct elf_file file = { 0 };
	char path[MESSAGE_PATH_BYTES];
	va_list args;

	if (lookup->done)
		return;
	va_start(args, format);
	size_t length = (size_t)vsnprintf(path, sizeof(path), format, args);

	va_end(args);
	if (length >= sizeof(path))
		return;

	AUTO_ERROR struct error *error = open_candidate(lookup, path, in_root, &file);

	lookup->last_id_start = id_start(&file.build_id);
	if (error || !is_wanted(lookup, &file, path))
		return;
	if (lookup->goal == GOAL_DEBUG)
		lookup->done = has_dwarf(&file) && elf_file_has_section(&file, ".symtab");
	else
		lookup->done = lookup->goal != GOAL_CODE || elf_file_has_code(&file);
	if (!lookup->done && (lookup->goal != GOAL_DEBUG || lookup->found->elf.elf ||
			      !(has_dwarf(&file) || elf_file_has_section(&file, ".symtab"))))
		return;
	found_file_deinit(lookup->found);
	lookup->found->elf = file;
	file = (struct elf_file){ 0 };
	SET_TEXT(lookup->found->path, path);
}

/* GDB's layout, then that of perf's cache. */
static void consider_build_id(struct lookup *lookup, bool in_root, const char *folder,
			      const char *below)
{
	static const char *const endings[] = { ".debug", "", "/debug", "/elf", "/vdso" };
	const struct build_id_text id = build_id_format(&lookup->wanted.build_id);
	size_t count = strcmp(folder, DEBUG_ROOT) == 0 ? 2 : ARRAY_LEN(endings);

	for (size_t i = 0; lookup->wanted.build_id.size > 1 && i < count; i++)
		consider(lookup, in_root, "%s%s/.build-id/%.2s/%s%s", folder, below, id.text,
			 id.text + 2, endings[i]);
}

static struct folder_listing *get_listing(struct search *search, const char *folder)
{
	struct folder_listing *listing;

	vec_each(known, &search->listings)
		if (strcmp((*known)->folder, folder) == 0)
			return *known;
	if (!vec_reserve(&search->listings, search->listings.len + 1) ||
	    !(listing = calloc(1, sizeof(*listing))))
		return NULL;
	if (!(listing->folder = strdup(folder))) {
		free(listing);
		return NULL;
	}
	search->listings.data[search->listings.len++] = listing;
	if (search->opener)
		search->opener->list(search->opener->context, folder, &listing->paths);
	else
		list_tree(folder, &listing->paths);
	for (struct cursor paths = cursor_over(listing->paths.data, listing->paths.len);
	     paths.left;)
		if (!vec_push(&listing->files,
			      (struct listed_file){ .path = cursor_string(&paths) }))
			break;
	return listing;
}

/* NAME, NAME.debug, NAME-6.1 and the like. A module's name has _ where its file's may have -. */
static bool is_named_after(const char *file, const char *name)
{
	if (!*name)
		return false;
	for (; *name; name++, file++)
		if (*file != *name && !(*file == '-' && *name == '_'))
			return false;
	return !*file || *file == '.' || *file == '-';
}

static void consider_tree(struct lookup *lookup, const char *folder, bool any_name)
{
	struct folder_listing *listing = lookup->done ? NULL : get_listing(lookup->search, folder);
	const struct wanted *wanted = &lookup->wanted;

	if (!listing)
		return;
	any_name &= listing->files.len <= SMALL_FOLDER && wanted->build_id.size;
	vec_each(file, &listing->files) {
		const char *name = basename(file->path);

		if (lookup->done)
			return;
		if (is_named_after(name, wanted->name) ||
		    is_named_after(name, basename(lookup->link))) {
			consider(lookup, false, "%s", file->path);
		} else if (any_name && !strstr(name, ".ko.") &&
			   (!file->was_read || file->id_start == id_start(&wanted->build_id))) {
			consider(lookup, false, "%s", file->path);
			file->was_read = true;
			file->id_start = lookup->last_id_start;
		}
	}
}

static void consider_program(struct lookup *lookup, bool in_root)
{
	const char *path = lookup->wanted.path;
	int folder = (int)(basename(path) - path);
	/* With a merged /usr, a package may know the file by its older path. */
	int usr = strncmp(path, "/usr/", 5) == 0 ? 4 : 0;

	if (*lookup->link && folder) {
		consider(lookup, in_root, "%.*s%s", folder, path, lookup->link);
		consider(lookup, in_root, "%.*s.debug/%s", folder, path, lookup->link);
		consider(lookup, in_root, DEBUG_ROOT "%.*s%s", folder, path, lookup->link);
		if (usr)
			consider(lookup, in_root, DEBUG_ROOT "%.*s%s", folder - usr, path + usr,
				 lookup->link);
	}
	if (lookup->goal == GOAL_DEBUG && folder) {
		consider(lookup, in_root, "%s.debug", path);
		consider(lookup, in_root, DEBUG_ROOT "%s.debug", path);
		consider(lookup, in_root, DEBUG_ROOT "%s", path);
	}
	if (strcmp(lookup->wanted.name, "[vdso]") != 0 || !*lookup->wanted.release)
		return;
	for (int bits = 64; bits >= 32; bits -= 32) {
		consider(lookup, in_root, DEBUG_ROOT "/lib/modules/%s/vdso/vdso%d.so",
			 lookup->wanted.release, bits);
		consider(lookup, in_root, "/lib/modules/%s/vdso/vdso%d.so", lookup->wanted.release,
			 bits);
	}
}

static void consider_kernel(struct lookup *lookup, bool in_root)
{
	static const char *const places[][2] = {
		{ DEBUG_ROOT "/boot/vmlinux-", "" },	    /* Debian, Ubuntu */
		{ DEBUG_ROOT "/lib/modules/", "/vmlinux" }, /* Fedora */
		{ DEBUG_ROOT "/boot/vmlinux-", ".debug" },  /* SUSE */
		{ "/boot/vmlinux-", "" },
		{ "/lib/modules/", "/vmlinux" },
		{ "/lib/modules/", "/build/vmlinux" },
	};

	for (size_t i = 0; *lookup->wanted.release && i < ARRAY_LEN(places); i++)
		consider(lookup, in_root, "%s%s%s", places[i][0], lookup->wanted.release,
			 places[i][1]);
}

static void consider_module(struct lookup *lookup, bool in_root)
{
	static const char *const trees[] = { DEBUG_ROOT "/lib/modules", "/lib/modules" };
	char folder[MESSAGE_PATH_BYTES];

	for (size_t i = 0; *lookup->wanted.release && i < ARRAY_LEN(trees); i++) {
		snprintf(folder, sizeof(folder), "%s%s/%s", in_root ? lookup->wanted.root : "",
			 trees[i], lookup->wanted.release);
		consider_tree(lookup, folder, false);
	}
}

/* Its files are named after versions that the running Xen does not quite tell. */
static void consider_xen(struct lookup *lookup)
{
	consider_tree(lookup, DEBUG_ROOT "/boot", false);
	consider_tree(lookup, "/boot", false);
	consider(lookup, false, DEBUG_ROOT "/xen-syms-%s", lookup->wanted.release);
}

static void consider_system(struct lookup *lookup, bool in_root)
{
	if (*lookup->wanted.path == '/' && lookup->goal == GOAL_CODE)
		consider(lookup, in_root, "%s", lookup->wanted.path);
	consider_build_id(lookup, in_root, DEBUG_ROOT, "");
	if (lookup->wanted.layer == LAYER_USER)
		consider_program(lookup, in_root);
	else if (lookup->wanted.layer == LAYER_KERNEL)
		consider_kernel(lookup, in_root);
	else if (lookup->wanted.layer == LAYER_MODULE)
		consider_module(lookup, in_root);
	else if (!in_root)
		consider_xen(lookup);
	if (*lookup->wanted.path == '/' && lookup->goal == GOAL_DEBUG)
		consider(lookup, in_root, "%s", lookup->wanted.path);
}

static bool run_lookup(struct lookup *lookup)
{
	const struct image_options *options = lookup->search->options;
	const size_t folders = options ? options->search_folders.len : 0;

	if (!lookup->wanted.build_id.size && !*lookup->link)
		return false;
	if (*lookup->wanted.root)
		consider_system(lookup, true);
	consider_system(lookup, false);
	for (size_t i = 0; i < folders; i++) {
		const char *folder = options->search_folders.data[i];

		consider_build_id(lookup, false, folder, "");
		consider_build_id(lookup, false, folder, DEBUG_ROOT);
		if (*lookup->wanted.path == '/')
			consider(lookup, false, "%s%s", folder, lookup->wanted.path);
		consider_tree(lookup, folder, true);
	}
	if (lookup->search->home)
		consider_build_id(lookup, false, lookup->search->home, "/.debug");
	return lookup->found->elf.elf;
}

static struct lookup begin(struct search *search, const struct wanted *wanted, enum goal goal,
			   struct found_file *found)
{
	found->elf = (struct elf_file){ 0 };
	found->path[0] = '\0';
	return (struct lookup){
		.search = search,
		.wanted = { wanted->layer, wanted->build_id, wanted->name ?: "", wanted->path ?: "",
			    wanted->release ?: "", wanted->root ?: "" },
		.goal = goal,
		.link = "",
		.found = found,
	};
}

bool search_binary(struct search *search, const struct wanted *wanted, struct found_file *found)
{
	struct lookup lookup = begin(search, wanted, GOAL_CODE, found);

	return run_lookup(&lookup);
}

bool search_debug_file(struct search *search, const struct wanted *wanted,
		       const struct elf_file *binary, struct found_file *found)
{
	struct lookup lookup = begin(search, wanted, GOAL_DEBUG, found);
	struct cursor link = elf_file_contents(binary, ".gnu_debuglink");
	const char *name = cursor_string(&link);

	cursor_take(&link, 3 - strlen(name) % 4);
	lookup.link_crc = cursor_u32(&link);
	if (!link.failed)
		lookup.link = name;
	return run_lookup(&lookup);
}

bool search_alt_file(struct search *search, const struct wanted *wanted,
		     const struct elf_file *debug, const char *debug_path, struct found_file *found)
{
	struct wanted alt = { .layer = LAYER_USER, .root = wanted->root };
	const char *path = "";

	elf_file_alt_link(debug, &path, &alt.build_id);
	alt.name = basename(path);

	const int folder = *path == '/' ? 0 : (int)(basename(debug_path) - debug_path);
	struct lookup lookup = begin(search, &alt, GOAL_ANY, found);

	if (!alt.build_id.size)
		return false;
	if (*lookup.wanted.root)
		consider(&lookup, true, "%.*s%s", folder, debug_path, path);
	consider(&lookup, false, "%.*s%s", folder, debug_path, path);
	/* Fedora's relative links start from where a build id's link leads, and end here. */
	consider(&lookup, false, DEBUG_ROOT "/.dwz/%s", alt.name);
	return run_lookup(&lookup);
}

bool search_package(struct search *search, const struct wanted *wanted, const char *debug_path,
		    struct found_file *found)
{
	const struct image_options *options = search->options;
	struct lookup lookup = begin(search, wanted, GOAL_PACKAGE, found);
	const char *suffix = strrchr(debug_path, '.');
	const size_t stem = suffix && strcmp(suffix, ".debug") == 0 ? (size_t)(suffix - debug_path)
								    : strlen(debug_path);

	for (int in_root = *lookup.wanted.root != '\0'; in_root >= 0; in_root--) {
		consider(&lookup, in_root, "%s.dwp", debug_path);
		consider(&lookup, in_root, "%.*s.dwp", (int)stem, debug_path);
		consider(&lookup, in_root, "%s.dwp", lookup.wanted.path);
		consider(&lookup, in_root, DEBUG_ROOT "%s.dwp", lookup.wanted.path);
	}
	for (size_t i = 0; options && i < options->search_folders.len; i++)
		consider_tree(&lookup, options->search_folders.data[i], false);
	return lookup.done;
}
