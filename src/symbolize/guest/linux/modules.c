/* Reads a guest's list of modules, and keeps track of when each was loaded. */
#include "modules.h"

#include "kernel/kernel_file.h"

#define MAX_MODULES 2048
#define MAX_SYMBOLS (1U << 18)
#define MAX_NAME_BYTES 512
#define MAX_TABLE_BYTES (64U << 20) /* of all of one guest's modules */
#define MAX_READING_NS (2 * NS_PER_S)
#define STATE_UNFORMED 3
#define BUILD_ID_BYTES 20
#define ORC_BYTES_EACH 10
/* For a list that was changing when it was read. */
#define RETRY_INTERVAL (100 * NS_PER_MS)
/* The stamp counts each insertion into the kernel's tree of modules, and each removal, twice. */
#define STAMP_STEP 2

static void module_destroy(struct guest_modules *modules, struct guest_module *module)
{
	if (!module)
		return;
	modules->bytes -= module->bytes;
	image_deinit(&module->image);
	symtab_deinit(&module->symbols);
	orc_table_deinit(&module->orc);
	free(module);
}

void guest_modules_deinit(struct guest_modules *modules)
{
	vec_each(module, &modules->list)
		module_destroy(modules, *module);
	vec_deinit(&modules->list);
}

static bool read_range(struct guest_memory *memory, uint64_t base, uint64_t size, uint64_t *start,
		       uint64_t *end)
{
	*start = guest_memory_u64(memory, base);
	*end = *start ? *start + guest_memory_u32(memory, size) : 0;
	return !*start || (*start >= GUEST_LINUX.start && *end >= *start);
}

static bool describe(const struct guest_modules *modules, uint64_t address,
		     struct guest_module *seen)
{
	const struct module_layout *at = &modules->layout->modules;
	struct guest_memory *memory = modules->memory;
	struct text_ranges *text = &seen->text;

	*seen = (struct guest_module){ .address = address };
	return guest_memory_u32(memory, address + at->state) < STATE_UNFORMED &&
	       guest_memory_string(memory, address + at->name, seen->name, sizeof(seen->name)) &&
	       seen->name[0] &&
	       read_range(memory, address + at->text, address + at->text_size, &text->start,
			  &text->end) &&
	       (!at->init_text ||
		read_range(memory, address + at->init_text, address + at->init_text_size,
			   &text->init_start, &text->init_end));
}

/* A module gives up its init code once that has run. */
static bool is_same(const struct guest_module *known, const struct guest_module *seen)
{
	return known && known->address == seen->address && known->text.start == seen->text.start &&
	       known->text.end == seen->text.end && strcmp(known->name, seen->name) == 0 &&
	       (!seen->text.init_start || known->text.init_start == seen->text.init_start);
}

/*
 * A module can be unloaded and come back to the same place, with another there meanwhile. That
 * takes its own removal and insertion, and an insertion of each module ahead of it in the list.
 */
static bool may_have_left(uint32_t position, uint32_t stamp_before, uint32_t stamp_after)
{
	return stamp_after - stamp_before >= (position + 2) * STAMP_STEP;
}

static struct guest_module *take_or_create(struct guest_modules *modules,
					   const struct guest_module *seen, uint32_t stamp)
{
	vec_each(known, &modules->list) {
		if (is_same(*known, seen) &&
		    !may_have_left(seen->position, modules->stamp, stamp)) {
			(*known)->text = seen->text;
			(*known)->position = seen->position;
			return TAKE(*known);
		}
	}

	struct guest_module *module = malloc(sizeof(*module));

	if (!module)
		return NULL;
	*module = *seen;
	image_init(&module->image, LAYER_MODULE, modules->memory->domain, module->name,
		   UNNAMED_GUEST_MODULE_SYMBOLS);
	module->image.def.placement = PLACED_IN_MODULE;
	module->image.def.base = module->image.bias = module->text.start;
	module->image.symbols = &module->symbols;
	return module;
}

static uint32_t read_stamp(const struct guest_modules *modules)
{
	guest_memory_forget(modules->memory);
	return guest_memory_u32(modules->memory, modules->layout->plan.modules_stamp);
}

/* Each link must lead back to the one before, so a cycle ends the walk where it closes. */
static void walk_list(struct guest_modules *modules)
{
	const struct module_layout *at = &modules->layout->modules;
	typeof(modules->list) found = { 0 };
	uint64_t deadline = monotonic_ns() + MAX_READING_NS;
	uint64_t before = at->head;
	bool whole = true;
	const uint32_t stamp = read_stamp(modules);

	for (uint32_t count = 0; count < MAX_MODULES && monotonic_ns() < deadline; count++) {
		uint64_t link = guest_memory_u64(modules->memory, before);
		struct guest_module seen, *module = NULL;

		if (link == at->head || guest_memory_u64(modules->memory, link + 8) != before) {
			whole &= link == at->head;
			break;
		}

		const bool is_described = describe(modules, link - at->list, &seen);

		seen.position = count;
		if (!is_described || !(module = take_or_create(modules, &seen, stamp)) ||
		    !vec_push(&found, module)) {
			module_destroy(modules, module);
			whole = false;
		}
		before = link;
	}
	guest_modules_deinit(modules);
	modules->list = found;

	const uint32_t after = read_stamp(modules);

	/* One that came during the walk must not be taken for older than it is. */
	vec_each(item, &modules->list) {
		struct guest_module *module = *item;

		if (!module->seen_at) {
			module->since = after;
			module->seen_at = monotonic_ns();
		}
	}
	modules->stamp = stamp;
	modules->is_settled =
		whole && after == modules->stamp && modules->layout->plan.modules_stamp;
}

void guest_modules_poll(struct guest_modules *modules)
{
	modules->checked_at = monotonic_ns();
	if (modules->layout->modules.known &&
	    (!modules->is_settled || read_stamp(modules) != modules->stamp))
		walk_list(modules);
}

/*
 * Linux overwrote each symbol's st_info with its letter in kallsyms until 5.0, and then its size
 * until 5.2. No st_info of ELF is such a letter, and the first symbol is always undefined.
 */
static void remove_letters(Elf64_Sym *symbols, size_t count)
{
	const bool lacks_sizes = count && symbols[0].st_size == 'U' && !symbols[0].st_shndx;

	for (size_t i = 0; i < count; i++) {
		if (symbols[i].st_info == 't' || symbols[i].st_info == 'w')
			symbols[i].st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC);
		if (lacks_sizes)
			symbols[i].st_size = 0;
	}
}

static bool add_function(struct guest_modules *modules, struct guest_module *module,
			 const Elf64_Sym *symbol, uint64_t strings)
{
	const struct text_ranges *text = &module->text;
	uint64_t start = symbol->st_value;
	uint64_t bound = start >= text->start && start < text->end ? text->end : text->init_end;
	unsigned int type = ELF64_ST_TYPE(symbol->st_info);
	char name[MAX_NAME_BYTES];

	if (!text_ranges_have(text, start) || (type != STT_FUNC && type != STT_NOTYPE))
		return true;
	if (!guest_memory_string(modules->memory, strings + symbol->st_name, name, sizeof(name)))
		return false;
	/* Labels, and on Arm the assembler's marks for code and data. */
	if (!name[0] || name[0] == '.' || name[0] == '$')
		return true;

	struct symtab_entry entry = {
		.start = start,
		.end = symbol->st_size ? MIN(bound, saturating_add(start, symbol->st_size)) : bound,
		.binding = ELF64_ST_BIND(symbol->st_info) == STB_GLOBAL ? BINDING_GLOBAL
									: BINDING_LOCAL,
		.sized = symbol->st_size,
	};
	AUTO_ERROR struct error *error = symtab_add(&module->symbols, entry, name, strlen(name));

	module->bytes += sizeof(entry) + strlen(name);
	return !error && modules->bytes + module->bytes < MAX_TABLE_BYTES;
}

/* Before Linux 4.5, the fields of its kallsyms are the module's own. */
static uint64_t find_kallsyms(const struct guest_modules *modules,
			      const struct guest_module *module)
{
	const uint32_t pointer = modules->layout->modules.kallsyms;

	return pointer ? guest_memory_u64(modules->memory, module->address + pointer)
		       : module->address;
}

static bool read_symbols(struct guest_modules *modules, struct guest_module *module)
{
	const struct module_layout *at = &modules->layout->modules;
	struct guest_memory *memory = modules->memory;
	uint64_t deadline = monotonic_ns() + MAX_READING_NS;
	uint64_t table = find_kallsyms(modules, module);
	uint64_t first = guest_memory_u64(memory, table + at->symbols);
	uint64_t strings = guest_memory_u64(memory, table + at->strings);
	size_t count = guest_memory_u32(memory, table + at->symbol_count);

	if (count > MAX_SYMBOLS)
		return false;

	AUTO_FREE Elf64_Sym *symbols = guest_memory_copy(memory, first, count * sizeof(Elf64_Sym));

	if (!symbols)
		return false;
	remove_letters(symbols, count);
	for (size_t i = 0; i < count; i++)
		if (!add_function(modules, module, &symbols[i], strings) ||
		    (i % 64 == 0 && monotonic_ns() > deadline))
			return false;
	symtab_finish(&module->symbols, false);

	/* The table that a module starts with is freed along with its init code. */
	guest_memory_forget(memory);
	return guest_memory_u64(memory, find_kallsyms(modules, module) + at->symbols) == first;
}

static void read_orc(struct guest_modules *modules, struct guest_module *module)
{
	const struct module_layout *at = &modules->layout->modules;
	struct guest_memory *memory = modules->memory;
	size_t count = guest_memory_u32(memory, module->address + at->orc_count);

	if (modules->bytes + module->bytes + count * ORC_BYTES_EACH < MAX_TABLE_BYTES &&
	    orc_table_read(&module->orc, memory,
			   guest_memory_u64(memory, module->address + at->orc_addresses),
			   guest_memory_u64(memory, module->address + at->orc_entries), count))
		module->bytes += count * ORC_BYTES_EACH;
}

static void read_tables(struct guest_modules *modules, struct guest_module *module, bool with_orc)
{
	const struct module_layout *at = &modules->layout->modules;
	struct build_id *id = &module->image.def.build_id;
	struct guest_module now;

	module->is_read = true;
	guest_memory_forget(modules->memory);
	if (at->has_build_id && guest_memory_read(modules->memory, module->address + at->build_id,
						  id->bytes, BUILD_ID_BYTES))
		id->size = BUILD_ID_BYTES;
	if (at->has_orc && with_orc)
		read_orc(modules, module);
	if (!read_symbols(modules, module) || !describe(modules, module->address, &now) ||
	    !is_same(module, &now) ||
	    may_have_left(module->position, modules->stamp, read_stamp(modules))) {
		symtab_deinit(&module->symbols);
		orc_table_deinit(&module->orc);
		module->bytes = id->size = 0;
	}
	modules->bytes += module->bytes;
}

static bool is_after(uint32_t stamp, uint32_t other)
{
	return (int32_t)(stamp - other) > 0;
}

static struct guest_module *search(const struct guest_modules *modules, uint64_t address)
{
	vec_each(module, &modules->list)
		if (text_ranges_have(&(*module)->text, address))
			return *module;
	return NULL;
}

/* Where the kernel's count of changes is not known, this spares a walk of the list at each sample.
 */
static bool is_still_listed(struct guest_modules *modules, struct guest_module *module,
			    uint64_t latest)
{
	struct guest_memory *memory = modules->memory;
	const uint64_t now = monotonic_ns();
	struct guest_module seen;

	if (!module || modules->layout->plan.modules_stamp)
		return false;
	if (latest <= module->checked_at)
		return true;

	const uint64_t link = module->address + modules->layout->modules.list;

	guest_memory_forget(memory);
	if (!describe(modules, module->address, &seen) || !is_same(module, &seen) ||
	    guest_memory_u64(memory, guest_memory_u64(memory, link) + 8) != link)
		return false;
	module->checked_at = now;
	return true;
}

struct guest_module *guest_modules_find(struct guest_modules *modules, uint64_t address,
					uint64_t earliest, uint64_t latest,
					const struct guest_snapshot *snapshot)
{
	const bool stamped = snapshot && snapshot->has_modules_stamp;
	const bool overdrawn = !guest_memory_can_afford(modules->memory, NEED_KERNEL);
	const bool may_retry =
		!modules->is_settled && latest > modules->checked_at + RETRY_INTERVAL;

	if (!modules->layout->modules.known)
		return NULL;
	/* A module must have been seen both before the sample and after it. */
	if (stamped ? !modules->checked_at || is_after(snapshot->modules_stamp, modules->stamp) ||
			      (may_retry && !search(modules, address))
		    : latest > modules->checked_at) {
		if (overdrawn)
			return NULL;
		if (!is_still_listed(modules, search(modules, address), latest))
			guest_modules_poll(modules);
	}

	struct guest_module *module = search(modules, address);

	if (!module || (!module->is_read && overdrawn) ||
	    (stamped ? is_after(module->since, snapshot->modules_stamp)
		     : module->seen_at > earliest))
		return NULL;
	if (!module->is_read)
		read_tables(modules, module, !snapshot || snapshot->wants_stack);
	return module;
}
