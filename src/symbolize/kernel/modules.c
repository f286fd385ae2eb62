#include "modules.h"

#include <string.h>

#include <xprof/io.h>

#define LISTING_MAX_BYTES (16U << 20)

static void drop_modules(struct module_set *set)
{
	vec_each(module, &set->modules) {
		image_deinit(&(*module)->image);
		symtab_deinit(&(*module)->symbols);
		free(*module);
	}
	vec_deinit(&set->modules);
}

/* Of "NAME SIZE USERS DEPENDENTS STATE ADDRESS", the counts come and go without meaning anything.
 */
static void keep_identities(char *text, struct buffer *listing)
{
	char *lines, *words;

	for (char *line = strtok_r(text, "\n", &lines); line; line = strtok_r(NULL, "\n", &lines)) {
		int index = 0;

		for (char *word = strtok_r(line, " ", &words); word;
		     word = strtok_r(NULL, " ", &words), index++)
			if (index != 2 && index != 3)
				buffer_printf(listing, "%s ", word);
	}
}

struct error *module_set_refresh(struct module_set *set, const struct broker_link *link,
				 bool *changed)
{
	AUTO_BUFFER struct buffer text = { 0 };
	AUTO_BUFFER struct buffer listing = { 0 };
	AUTO_CLOSE int fd = -1;
	/* A kernel without modules has no such file. */
	AUTO_ERROR struct error *absent = broker_open_listed(link, MODULES_PATH, &fd);

	*changed = false;
	if (absent)
		return NULL;
	TRY(read_to_end(fd, LISTING_MAX_BYTES, &text));
	buffer_string(&text);
	TRY_ALLOC(!text.failed);
	keep_identities((char *)text.data, &listing);
	if (strcmp(buffer_string(&listing), buffer_string(&set->listing)) == 0)
		return NULL;

	*changed = true;
	drop_modules(set);
	buffer_deinit(&set->listing);
	set->listing = listing;
	listing = (struct buffer){ 0 };
	return NULL;
}

/* kallsyms also files generated code under brackets, but gives it no sizes to bound it by. */
static bool is_generated(const char *module)
{
	return strcmp(module, "bpf") == 0 ||
	       strncmp(module, "__builtin__", strlen("__builtin__")) == 0;
}

/* A module's lines come together. */
struct error *module_set_add(struct module_set *set, const struct symbol_line *line)
{
	struct module *module = set->modules.len ? set->modules.data[set->modules.len - 1] : NULL;

	if (!line->address || !symbol_line_is_code(line) || is_generated(line->module))
		return NULL;
	if (!module || strcmp(module->image.def.name, line->module) != 0) {
		TRY_ALLOC(vec_reserve(&set->modules, set->modules.len + 1) &&
			  (module = calloc(1, sizeof(*module))));
		set->modules.data[set->modules.len++] = module;
		image_init(&module->image, LAYER_MODULE, HOST_DOMAIN, "", "");
		module->image.def.name = image_text(&module->image, "%s", line->module);
	}
	return symbol_line_add(&module->symbols, line, UINT64_MAX);
}

static int compare_bases(const void *a, const void *b)
{
	return COMPARE((*(struct module *const *)a)->image.def.base,
		       (*(struct module *const *)b)->image.def.base);
}

/* Nothing says where the last function ends. Text fills whole pages, so to the page's end is safe.
 */
void module_set_finish(struct module_set *set)
{
	vec_each(item, &set->modules) {
		struct module *module = *item;
		struct image *image = &module->image;

		symtab_finish(&module->symbols, true);

		struct symtab_entry *last =
			&module->symbols.entries.data[module->symbols.entries.len - 1];

		module->end = last->end = saturating_add(last->start | (PAGE_BYTES - 1), 1);
		image->symbols = &module->symbols;
		image->bias = image->def.base = module->symbols.entries.data[0].start & -PAGE_BYTES;
		image->def.placement = PLACED_IN_MODULE;
		image->def.machine = EM_X86_64;
		image->def.word_size = 8;
	}
	vec_sort(&set->modules, compare_bases);

	/* While a module loads, its init code lies elsewhere, and others may lie in between. */
	for (size_t i = 1; i < set->modules.len; i++)
		set->modules.data[i - 1]->end =
			MIN(set->modules.data[i - 1]->end, set->modules.data[i]->image.def.base);
}

bool module_set_locate(const struct module_set *set, uint64_t address, struct location *location)
{
	for (size_t low = 0, high = set->modules.len; low < high;) {
		size_t middle = low + (high - low) / 2;
		struct module *module = set->modules.data[middle];

		if (address < module->image.def.base) {
			high = middle;
		} else if (address >= module->end) {
			low = middle + 1;
		} else {
			*location = image_locate(&module->image, address);
			return true;
		}
	}
	return false;
}

void module_set_deinit(struct module_set *set)
{
	drop_modules(set);
	buffer_deinit(&set->listing);
}
