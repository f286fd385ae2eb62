/* Follows the loading and unloading of modules, and gives each its lines of kallsyms. */
#include "modules.h"

#include <string.h>
#include <sys/stat.h>

#include <xprof/arch/host.h>
#include <xprof/base/io.h>

#include "elf/notes.h"

#define LISTING_MAX_BYTES (16U << 20)
#define NOTE_MAX_BYTES 4096
#define MAX_MODULES 16384
#define POLL_INTERVAL (100 * NS_PER_MS)
#define KEPT_AFTER_UNLOAD (10 * NS_PER_S)
#define FOREVER UINT64_MAX

static void module_destroy(struct module *module)
{
	image_deinit(&module->image);
	symtab_deinit(&module->symbols);
	free(module);
}

void module_set_deinit(struct module_set *set)
{
	vec_each(module, &set->modules)
		module_destroy(*module);
	vec_deinit(&set->modules);
	if (set->has_event_count)
		close_fd(&set->event_count);
}

static struct module *add_module(struct module_set *set, const char *name, uint64_t base,
				 uint64_t size)
{
	struct module *module;

	if (set->modules.len == MAX_MODULES || !vec_reserve(&set->modules, set->modules.len + 1) ||
	    !(module = calloc(1, sizeof(*module))))
		return NULL;
	set->modules.data[set->modules.len++] = module;
	image_init(&module->image, LAYER_MODULE, HOST_DOMAIN, "", REASON_NONE);
	module->image.def.name = image_text(&module->image, "%s", name);
	module->image.def.placement = PLACED_IN_MODULE;
	module->image.def.machine = set->arch->elf_machine;
	module->image.def.word_size = set->arch->word_size;
	module->image.def.base = base;
	module->size = size;
	module->until = FOREVER;
	return module;
}

/* Leaves both as they are if the module has no note. */
static void read_note(const struct module_set *set, const char *name, struct build_id *id,
		      uint64_t *inode)
{
	struct request request = { .type = REQUEST_MODULE_NOTE };
	AUTO_BUFFER struct buffer note = { 0 };
	AUTO_CLOSE int fd = -1;
	struct stat status;

	SET_TEXT(request.path, name);

	AUTO_ERROR struct error *error = broker_ask(set->finder->link, &request, &fd)
						 ?: read_to_end(fd, NOTE_MAX_BYTES, &note);

	if (error)
		return;
	note_read_build_id(cursor_over(note.data, note.len), id);
	if (fstat(fd, &status) == 0)
		*inode = status.st_ino;
}

/* 0 if it is not known. */
static uint64_t count_events(struct module_set *set)
{
	char text[32] = "";

	if (!set->has_event_count) {
		set->has_event_count = true;
		set->event_count = -1;
		error_destroy(broker_open_listed(set->finder->link, UEVENT_COUNT_PATH,
						 &set->event_count));
	}
	return pread(set->event_count, text, sizeof(text) - 1, 0) > 0 ? strtoull(text, NULL, 10)
								      : 0;
}

static struct module *find_present(const struct module_set *set, const char *name)
{
	vec_each(module, &set->modules)
		if ((*module)->until == FOREVER && strcmp((*module)->image.def.name, name) == 0)
			return *module;
	return NULL;
}

/* What one poll found to have changed since the one before. */
struct poll {
	uint64_t began, ended;
	uint64_t events;
	size_t lines;
	size_t first_new; /* an index into the modules */
	size_t loads, unloads;
};

/*
 * A module can be unloaded and come back to the same place, with another there meanwhile. Without
 * an inode to tell, that takes two events of its own, and one of each module listed before it.
 */
static bool has_stayed(const struct module *known, uint64_t inode, const struct poll *poll)
{
	return inode && known->inode ? inode == known->inode : poll->events <= poll->lines;
}

/* "NAME SIZE USERS DEPENDENTS STATE ADDRESS" */
static void take_line(struct module_set *set, char *line, struct poll *poll)
{
	char *fields[6], *rest;

	for (size_t i = 0; i < ARRAY_LEN(fields); i++)
		if (!(fields[i] = strtok_r(i ? NULL : line, " ", &rest)))
			return;

	const uint64_t base = strtoull(fields[5], NULL, 16);
	const bool is_loading = strcmp(fields[4], "Loading") == 0;
	struct module *known = find_present(set, fields[0]);
	struct build_id id = { 0 };
	uint64_t inode = 0;

	poll->lines++;
	if (!base)
		return;
	/* Another build may have been loaded in the same place. The first poll must be quick. */
	if (set->polled_at && (!known || known->is_loading || poll->events))
		read_note(set, fields[0], &id, &inode);

	bool is_same = known && known->image.def.base == base && has_stayed(known, inode, poll) &&
		       (!id.size || !known->image.def.build_id.size ||
			build_id_equal(&id, &known->image.def.build_id));

	if (is_same && known->is_loading == is_loading) {
		known->is_listed = true;
		known->inode = known->inode ?: inode;
		return;
	}

	struct module *module = add_module(set, fields[0], base, strtoull(fields[1], NULL, 10));

	if (!module)
		return;
	module->image.def.build_id = id;
	module->inode = inode;
	module->is_loading = is_loading;
	module->is_listed = true;
	module->from = set->polled_at ? poll->ended : 0;
	if (is_same && known->is_loading) {
		module->from = known->from;
		known->until = set->polled_at;
	}
	/* The event of a load comes when it is complete. */
	poll->loads += !is_loading;
}

static bool overlap(const struct module *a, const struct module *b)
{
	return a->image.def.base - b->image.def.base < b->size ||
	       b->image.def.base - a->image.def.base < a->size;
}

/*
 * Between two polls any number of modules may have come and gone. But if the kernel has counted
 * no more events than the changes that are seen, then there were no others, and the time between
 * belongs to the module that came or went, unless one took another's place.
 */
static void settle_changes(struct module_set *set, struct poll *poll, uint64_t events)
{
	struct module **modules = set->modules.data;

	for (size_t i = 0; i < poll->first_new; i++)
		poll->unloads += modules[i]->until == FOREVER && !modules[i]->is_listed;

	const bool saw_all = events && events - set->events == poll->loads + poll->unloads;

	for (size_t i = poll->first_new; saw_all && i < set->modules.len; i++)
		modules[i]->from = MIN(modules[i]->from, set->polled_at);
	for (size_t i = 0; i < poll->first_new; i++) {
		struct module *gone = modules[i];

		if (gone->until != FOREVER || gone->is_listed)
			continue;
		gone->until = saw_all ? poll->ended : set->checked_at;
		for (size_t next = poll->first_new; next < set->modules.len; next++) {
			if (overlap(gone, modules[next])) {
				gone->until = set->checked_at;
				modules[next]->from = poll->ended;
			}
		}
	}
}

void module_set_poll(struct module_set *set)
{
	AUTO_BUFFER struct buffer text = { 0 };
	struct poll poll = { .began = monotonic_ns(), .first_new = set->modules.len };
	char *rest;

	if (set->is_unavailable || origin_is_past(&set->finder->origin))
		return;

	const uint64_t events_before = count_events(set);
	AUTO_ERROR struct error *error =
		broker_read_listed(set->finder->link, MODULES_PATH, LISTING_MAX_BYTES, &text);

	/* A kernel without modules has no such file. */
	set->is_unavailable = error && !set->polled_at;
	buffer_string(&text);
	if (error || text.failed)
		text.len = 0;
	poll.ended = monotonic_ns();

	const uint64_t events = count_events(set);

	poll.events = events - set->events;
	vec_each(module, &set->modules)
		(*module)->is_listed = false;
	for (char *line = text.len ? strtok_r((char *)text.data, "\n", &rest) : NULL; line;
	     line = strtok_r(NULL, "\n", &rest))
		take_line(set, line, &poll);
	settle_changes(set, &poll, events);
	set->events = events_before;
	set->polled_at = set->checked_at = poll.began;
}

/* One system call, where a poll takes twenty. A sample in a module's range still causes a poll. */
static bool has_changed(struct module_set *set)
{
	vec_each(module, &set->modules)
		if ((*module)->is_loading && (*module)->until == FOREVER)
			return true;
	return !set->events || count_events(set) != set->events;
}

void module_set_tick(struct module_set *set, uint64_t time)
{
	const uint64_t now = monotonic_ns();
	size_t kept = 0;

	if (now >= set->checked_at + POLL_INTERVAL) {
		if (has_changed(set))
			module_set_poll(set);
		else
			set->checked_at = now;
	}
	for (size_t i = 0; i < set->modules.len; i++) {
		struct module *module = set->modules.data[i];

		if (saturating_add(module->until, KEPT_AFTER_UNLOAD) < time)
			module_destroy(module);
		else
			set->modules.data[kept++] = module;
	}
	set->modules.len = kept;
}

struct error *module_set_add_recorded(struct module_set *set, const struct mapping_message *mapping)
{
	char name[64];

	/* "/lib/modules/.../snd-pcm.ko.xz" and "[snd_pcm]" are both snd_pcm. */
	SET_TEXT(name, basename(mapping->path) + (mapping->path[0] == '['));
	name[strcspn(name, ".]")] = '\0';
	for (char *dash = name; (dash = strchr(dash, '-'));)
		*dash = '_';
	if (!*name || strncmp(mapping->path, "[kernel.", strlen("[kernel.")) == 0 ||
	    set->modules.len == MAX_MODULES)
		return NULL;

	struct module *module = add_module(set, name, mapping->start, mapping->size);

	TRY_ALLOC(module);
	module->image.def.build_id = mapping->build_id;
	if (mapping->path[0] == '/')
		module->image.def.path = image_text(&module->image, "%s", mapping->path);
	return NULL;
}

void module_set_begin_symbols(struct module_set *set)
{
	module_set_poll(set);
	set->last_named = NULL;
	vec_each(item, &set->modules) {
		struct module *module = *item;

		if (module->state != SYMBOLS_UNREAD || module->until != FOREVER)
			continue;
		module->state = SYMBOLS_BEING_READ;
		if (!module->image.def.build_id.size && !origin_is_past(&set->finder->origin))
			read_note(set, module->image.def.name, &module->image.def.build_id,
				  &module->inode);
	}
}

struct error *module_set_add_symbol(struct module_set *set, const struct symbol_line *line)
{
	/* A module's lines come together. */
	if (!set->last_named || strcmp(set->last_named->image.def.name, line->module) != 0)
		set->last_named = find_present(set, line->module);

	struct module *module = set->last_named;

	if (!module || module->state != SYMBOLS_BEING_READ || !line->address)
		return NULL;
	/* A module of the past may have been loaded again since, in another place. */
	if (origin_is_past(&set->finder->origin) &&
	    line->address - module->image.def.base >= module->size)
		return NULL;
	return symbol_line_add(&module->symbols, line, UINT64_MAX);
}

/* The loader's stubs for far calls have no symbols, and would pass for the last function's end. */
static void add_stubs(const struct module_set *set, struct module *module)
{
	struct request request = { .type = REQUEST_MODULE_PLT };
	struct symbol_line line = { .type = 't', .name = MODULE_STUBS };
	AUTO_CLOSE int fd = -1;
	char text[32] = "";

	SET_TEXT(request.path, module->image.def.name);
	error_destroy(broker_ask(set->finder->link, &request, &fd));
	if (fd >= 0 && read(fd, text, sizeof(text) - 1) > 0)
		line.address = strtoull(text, NULL, 16);
	if (line.address - module->image.def.base < module->size)
		error_destroy(symbol_line_add(&module->symbols, &line, UINT64_MAX));
}

/*
 * kallsyms has no sizes. A function reaches to the next symbol if both lie within the module;
 * otherwise the end of its page is safe, since text fills whole pages.
 */
static void bound_functions(struct module *module, uint64_t page_bytes)
{
	const uint64_t base = module->image.def.base;
	uint64_t text_size = 0;

	symtab_finish(&module->symbols, true);
	vec_each(entry, &module->symbols.entries) {
		bool is_inside = entry->start - base < module->size;
		bool is_near = module->is_loading && entry->end - entry->start <= 2 * page_bytes;

		if (!is_near && (!is_inside || entry->end - base > module->size))
			entry->end =
				MIN(entry->end, saturating_add(entry->start | (page_bytes - 1), 1));
		if (is_inside && module->symbols.names.data[entry->name])
			text_size = entry->end - base;
	}
	module->size = text_size ?: module->size;
	module->image.bias = base;
	module->image.symbols = &module->symbols;
	module->image.def.why_unnamed.code = UNNAMED_NOT_IN_KALLSYMS;
}

void module_set_end_symbols(struct module_set *set, bool succeeded)
{
	module_set_poll(set);
	vec_each(item, &set->modules) {
		struct module *module = *item;

		if (module->state != SYMBOLS_BEING_READ)
			continue;
		/* If it has gone meanwhile, the lines may be those of a successor. */
		if (succeeded && module->until == FOREVER && module->symbols.entries.len) {
			if (set->arch->code.modules_have_stubs)
				add_stubs(set, module);
			bound_functions(module, host_page_bytes());
			module->state = SYMBOLS_SETTLED;
		} else {
			symtab_deinit(&module->symbols);
			module->state = SYMBOLS_UNLISTED;
		}
	}
}

static bool was_there(const struct module *module, uint64_t time)
{
	return time >= module->from && time <= module->until;
}

/* A module's size may count memory that lies elsewhere, so the nearest start below wins. */
struct module *module_set_find(const struct module_set *set, uint64_t address, uint64_t time)
{
	struct module *best = NULL;
	struct symbol_def symbol;

	vec_each(item, &set->modules) {
		struct module *module = *item;

		if (!was_there(module, time))
			continue;
		if (module->is_loading && module->image.symbols &&
		    symtab_find(module->image.symbols, address, &symbol))
			return module;
		if (address - module->image.def.base < module->size &&
		    (!best || module->image.def.base >= best->image.def.base))
			best = module;
	}
	return best;
}

bool module_set_lacks_symbols(struct module_set *set, uint64_t address, uint64_t time)
{
	if (time > set->polled_at && range_has(set->arch->addresses.linux_modules, address))
		module_set_poll(set);

	const struct module *found = module_set_find(set, address, time);

	vec_each(item, &set->modules) {
		const struct module *module = *item;

		if ((found ? module == found : module->is_loading) && module->until == FOREVER &&
		    module->state == SYMBOLS_UNREAD)
			return true;
	}
	return false;
}

static void read_from_file(struct module_set *set, struct module *module)
{
	struct image *image = &module->image;

	module->state = SYMBOLS_SETTLED;
	if (file_finder_read_symbols(set->finder, image, &module->symbols))
		image->symbols = &module->symbols;
	else
		image->def.why_unnamed.code = module->until == FOREVER ? UNNAMED_MODULE_UNLISTED
								       : UNNAMED_MODULE_UNLOADED;
}

bool module_set_locate(struct module_set *set, uint64_t address, uint64_t time,
		       struct location *location)
{
	struct module *module = module_set_find(set, address, time);

	if (!module)
		return false;
	if (module->state != SYMBOLS_SETTLED)
		read_from_file(set, module);
	*location = image_locate(&module->image, address);
	return true;
}
