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
};

struct listed_file {
	const char *path;
	bool was_read;
	uint32_t id_start; /* of its build id, so that it is not opened in vain again */
};

struct listing {
	char *folder;
	struct buffer paths;
	VEC(struct listed_file) files;
};

struct quest {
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

static bool is_wanted(const struct quest *quest, const struct elf_file *file, const char *path)
{
	if (quest->wanted.build_id.size && file->build_id.size)
		return build_id_equal(&quest->wanted.build_id, &file->build_id);
	return *quest->link && strcmp(basename(path), basename(quest->link)) == 0 &&
	       has_crc(file->fd, quest->link_crc);
}

static struct error *open_candidate(const struct quest *quest, const char *path, bool in_root,
				    struct elf_file *file)
{
	const struct opener *opener = quest->search->opener;
	int fd;

	if (opener)
		TRY(opener->open(opener->context, path, in_root, &fd));
	else
		TRY(in_root ? open_in_root(quest->wanted.root, path, &fd)
			    : open_regular(path, &fd));
	if (quest->wanted.layer == LAYER_MODULE && strstr(basename(path), ".ko."))
		return elf_file_init_packed(file, fd);
	return elf_file_init(file, fd);
}

static bool has_dwarf(const struct elf_file *file)
{
	return elf_file_has_section(file, ".debug_info") ||
	       elf_file_has_section(file, ".zdebug_info");
}

static PRINTF(3) void consider(struct quest *quest, bool in_root, const char *format, ...)
{
	CLEANUP(elf_file_deinit) struct elf_file file = { 0 };
	char path[MESSAGE_PATH_BYTES];
	va_list args;

	if (quest->done)
		return;
	va_start(args, format);
	size_t length = (size_t)vsnprintf(path, sizeof(path), format, args);

	va_end(args);
	if (length >= sizeof(path))
		return;

	AUTO_ERROR struct error *error = open_candidate(quest, path, in_root, &file);

	quest->last_id_start = id_start(&file.build_id);
	if (error || !is_wanted(quest, &file, path))
		return;
	if (quest->goal == GOAL_DEBUG)
		quest->done = has_dwarf(&file) && elf_file_has_section(&file, ".symtab");
	else
		quest->done = quest->goal == GOAL_ANY || elf_file_has_code(&file);
	if (!quest->done && (quest->goal != GOAL_DEBUG || quest->found->elf.elf ||
			     !(has_dwarf(&file) || elf_file_has_section(&file, ".symtab"))))
		return;
	found_file_deinit(quest->found);
	quest->found->elf = file;
	file = (struct elf_file){ 0 };
	SET_TEXT(quest->found->path, path);
}

/* GDB's layout, then that of perf's cache. */
static void consider_build_id(struct quest *quest, bool in_root, const char *folder,
			      const char *below)
{
	static const char *const endings[] = { ".debug", "", "/debug", "/elf", "/vdso" };
	const struct build_id_text id = build_id_format(&quest->wanted.build_id);
	size_t count = strcmp(folder, DEBUG_ROOT) == 0 ? 2 : ARRAY_LEN(endings);

	for (size_t i = 0; quest->wanted.build_id.size > 1 && i < count; i++)
		consider(quest, in_root, "%s%s/.build-id/%.2s/%s%s", folder, below, id.text,
			 id.text + 2, endings[i]);
}

static struct listing *get_listing(struct search *search, const char *folder)
{
	struct listing *listing;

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

static void consider_tree(struct quest *quest, const char *folder, bool any_name)
{
	struct listing *listing = quest->done ? NULL : get_listing(quest->search, folder);
	const struct wanted *wanted = &quest->wanted;

	if (!listing)
		return;
	any_name &= listing->files.len <= SMALL_FOLDER && wanted->build_id.size;
	vec_each(file, &listing->files) {
		const char *name = basename(file->path);

		if (quest->done)
			return;
		if (is_named_after(name, wanted->name) ||
		    is_named_after(name, basename(quest->link))) {
			consider(quest, false, "%s", file->path);
		} else if (any_name && !strstr(name, ".ko.") &&
			   (!file->was_read || file->id_start == id_start(&wanted->build_id))) {
			consider(quest, false, "%s", file->path);
			file->was_read = true;
			file->id_start = quest->last_id_start;
		}
	}
}

static void consider_program(struct quest *quest, bool in_root)
{
	const char *path = quest->wanted.path;
	int folder = (int)(basename(path) - path);
	/* With a merged /usr, a package may know the file by its older path. */
	int usr = strncmp(path, "/usr/", 5) == 0 ? 4 : 0;

	if (*quest->link && folder) {
		consider(quest, in_root, "%.*s%s", folder, path, quest->link);
		consider(quest, in_root, "%.*s.debug/%s", folder, path, quest->link);
		consider(quest, in_root, DEBUG_ROOT "%.*s%s", folder, path, quest->link);
		if (usr)
			consider(quest, in_root, DEBUG_ROOT "%.*s%s", folder - usr, path + usr,
				 quest->link);
	}
	if (quest->goal == GOAL_DEBUG && folder) {
		consider(quest, in_root, "%s.debug", path);
		consider(quest, in_root, DEBUG_ROOT "%s.debug", path);
		consider(quest, in_root, DEBUG_ROOT "%s", path);
	}
	if (strcmp(quest->wanted.name, "[vdso]") != 0 || !*quest->wanted.release)
		return;
	for (int bits = 64; bits >= 32; bits -= 32) {
		consider(quest, in_root, DEBUG_ROOT "/lib/modules/%s/vdso/vdso%d.so",
			 quest->wanted.release, bits);
		consider(quest, in_root, "/lib/modules/%s/vdso/vdso%d.so", quest->wanted.release,
			 bits);
	}
}

static void consider_kernel(struct quest *quest, bool in_root)
{
	static const char *const places[][2] = {
		{ DEBUG_ROOT "/boot/vmlinux-", "" },	    /* Debian, Ubuntu */
		{ DEBUG_ROOT "/lib/modules/", "/vmlinux" }, /* Fedora */
		{ DEBUG_ROOT "/boot/vmlinux-", ".debug" },  /* SUSE */
		{ "/boot/vmlinux-", "" },
		{ "/lib/modules/", "/vmlinux" },
		{ "/lib/modules/", "/build/vmlinux" },
	};

	for (size_t i = 0; *quest->wanted.release && i < ARRAY_LEN(places); i++)
		consider(quest, in_root, "%s%s%s", places[i][0], quest->wanted.release,
			 places[i][1]);
}

static void consider_module(struct quest *quest, bool in_root)
{
	static const char *const trees[] = { DEBUG_ROOT "/lib/modules", "/lib/modules" };
	char folder[MESSAGE_PATH_BYTES];

	for (size_t i = 0; *quest->wanted.release && i < ARRAY_LEN(trees); i++) {
		snprintf(folder, sizeof(folder), "%s%s/%s", in_root ? quest->wanted.root : "",
			 trees[i], quest->wanted.release);
		consider_tree(quest, folder, false);
	}
}

/* Its files are named after versions that the running Xen does not quite tell. */
static void consider_xen(struct quest *quest)
{
	consider_tree(quest, DEBUG_ROOT "/boot", false);
	consider_tree(quest, "/boot", false);
	consider(quest, false, DEBUG_ROOT "/xen-syms-%s", quest->wanted.release);
}

static void consider_system(struct quest *quest, bool in_root)
{
	if (*quest->wanted.path == '/' && quest->goal == GOAL_CODE)
		consider(quest, in_root, "%s", quest->wanted.path);
	consider_build_id(quest, in_root, DEBUG_ROOT, "");
	if (quest->wanted.layer == LAYER_USER)
		consider_program(quest, in_root);
	else if (quest->wanted.layer == LAYER_KERNEL)
		consider_kernel(quest, in_root);
	else if (quest->wanted.layer == LAYER_MODULE)
		consider_module(quest, in_root);
	else if (!in_root)
		consider_xen(quest);
	if (*quest->wanted.path == '/' && quest->goal == GOAL_DEBUG)
		consider(quest, in_root, "%s", quest->wanted.path);
}

static bool pursue(struct quest *quest)
{
	const struct image_options *options = quest->search->options;
	const size_t folders = options ? options->search_folders.len : 0;

	if (!quest->wanted.build_id.size && !*quest->link)
		return false;
	if (*quest->wanted.root)
		consider_system(quest, true);
	consider_system(quest, false);
	for (size_t i = 0; i < folders; i++) {
		const char *folder = options->search_folders.data[i];

		consider_build_id(quest, false, folder, "");
		consider_build_id(quest, false, folder, DEBUG_ROOT);
		if (*quest->wanted.path == '/')
			consider(quest, false, "%s%s", folder, quest->wanted.path);
		consider_tree(quest, folder, true);
	}
	if (quest->search->home)
		consider_build_id(quest, false, quest->search->home, "/.debug");
	return quest->found->elf.elf;
}

static struct quest begin(struct search *search, const struct wanted *wanted, enum goal goal,
			  struct found_file *found)
{
	found->elf = (struct elf_file){ 0 };
	found->path[0] = '\0';
	return (struct quest){
		.search = search,
		.wanted = { wanted->layer, wanted->build_id, wanted->name ?: "", wanted->path ?: "",
			    wanted->release ?: "", wanted->root ?: "" },
		.goal = goal,
		.link = "",
		.found = found,
	};
}

static struct cursor section_contents(const struct elf_file *file, const char *name)
{
	GElf_Shdr header;
	const Elf_Data *data =
		file && file->elf
			? elf_file_section_data(file, elf_file_section(file, name, &header))
			: NULL;

	return data ? cursor_over(data->d_buf, data->d_size) : cursor_over(NULL, 0);
}

bool search_binary(struct search *search, const struct wanted *wanted, struct found_file *found)
{
	struct quest quest = begin(search, wanted, GOAL_CODE, found);

	return pursue(&quest);
}

bool search_debug_file(struct search *search, const struct wanted *wanted,
		       const struct elf_file *binary, struct found_file *found)
{
	struct quest quest = begin(search, wanted, GOAL_DEBUG, found);
	struct cursor link = section_contents(binary, ".gnu_debuglink");
	const char *name = cursor_string(&link);

	cursor_take(&link, 3 - strlen(name) % 4);
	quest.link_crc = cursor_u32(&link);
	if (!link.failed)
		quest.link = name;
	return pursue(&quest);
}

bool search_alt_file(struct search *search, const struct wanted *wanted,
		     const struct elf_file *debug, const char *debug_path, struct found_file *found)
{
	struct cursor link = section_contents(debug, ".gnu_debugaltlink");
	const char *path = cursor_string(&link);
	struct wanted alt = { .layer = LAYER_USER, .name = basename(path), .root = wanted->root };
	int folder = *path == '/' ? 0 : (int)(basename(debug_path) - debug_path);

	alt.build_id.size = (uint8_t)MIN(link.left, BUILD_ID_MAX);
	cursor_read(&link, alt.build_id.size, alt.build_id.bytes);

	struct quest quest = begin(search, &alt, GOAL_ANY, found);

	if (!alt.build_id.size)
		return false;
	if (*quest.wanted.root)
		consider(&quest, true, "%.*s%s", folder, debug_path, path);
	consider(&quest, false, "%.*s%s", folder, debug_path, path);
	/* Fedora's relative links start from where a build id's link leads, and end here. */
	consider(&quest, false, DEBUG_ROOT "/.dwz/%s", alt.name);
	return pursue(&quest);
}
