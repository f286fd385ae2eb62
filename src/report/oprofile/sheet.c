#include "sheet.h"

#include <stdarg.h>
#include <string.h>

#include "formatting.h"
#include "namesakes.h"

struct error *sheet_keep(struct sheet *sheet, const char **string)
{
	uint32_t id = intern_add_string(&sheet->strings, *string);

	TRY_ALLOC(id);
	*string = intern_get(&sheet->strings, id);
	return NULL;
}

struct error *sheet_add_binary(struct sheet *sheet, const char *name, const char *path,
			       uint32_t *id)
{
	struct binary binary = { name, path };

	TRY(sheet_keep(sheet, &binary.name));
	TRY(sheet_keep(sheet, &binary.path));
	TRY_ALLOC(*id = intern_add(&sheet->binaries, &binary, sizeof(binary)));
	return NULL;
}

struct error *sheet_warn(struct sheet *sheet, const char *format, ...)
{
	AUTO_BUFFER struct buffer safe = { 0 };
	char line[4096];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	append_printable(&safe, line);

	const char *text = buffer_string(&safe);

	TRY(sheet_keep(sheet, &text));
	vec_each(warning, &sheet->warnings)
		if (warning->text == text)
			return NULL;
	TRY_ALLOC(vec_push(&sheet->warnings, (struct warning){ .text = text, .urgent = true }));
	return NULL;
}

/* One hit on its way into the items. */
struct posting {
	struct sheet *sheet;
	size_t side;
	const struct hit *hit;
	const struct task *task;
	unsigned int separate;
	uint32_t serial;
	uint32_t column;
};

static struct error *add_item(struct sheet *sheet, struct item_key key, struct place place,
			      uint32_t *id)
{
	TRY_ALLOC(*id = intern_add(&sheet->item_keys, &key, sizeof(key)));
	if (*id <= sheet->items.len)
		return NULL;
	TRY_ALLOC(vec_push(&sheet->items, (struct item){ .key = key, .place = place }));
	if (key.parent && key.kind != ITEM_CALLERS && key.kind != ITEM_CALLEES)
		TRY_ALLOC(vec_push(&BY_ID(sheet->items, key.parent)->children, *id));
	return NULL;
}

static struct error *add_tally(const struct posting *posting, uint32_t item)
{
	struct sheet *sheet = posting->sheet;
	const uint64_t key = cell_key(item, BY_ID(sheet->columns, posting->column), posting->side);

	if (!map_get(&sheet->cell_ids, key))
		TRY_ALLOC(vec_push(&sheet->cells, (struct tally){ 0 }) &&
			  map_put(&sheet->cell_ids, key, sheet->cells.len));
	tally_add(BY_ID(sheet->cells, map_get(&sheet->cell_ids, key)), posting->hit->tally);
	return NULL;
}

static struct error *post(const struct posting *posting, struct item_key key, struct place place,
			  uint32_t *id)
{
	TRY(add_item(posting->sheet, key, place, id));
	return add_tally(posting, *id);
}

/* Two builds of a program may lie in different folders, and are still to be compared. */
static struct error *match_by_name(struct sheet *sheet, uint32_t *app, uint32_t *symbol)
{
	struct symbol named = *BY_ID(sheet->symbols, *symbol);

	TRY(sheet_add_binary(sheet, sheet_binary(sheet, *app)->name, "", app));
	TRY(sheet_add_binary(sheet, sheet_binary(sheet, named.image)->name, "", &named.image));

	const uint64_t key[] = { named.image, (uintptr_t)named.label };

	TRY_ALLOC(*symbol = intern_add(&sheet->symbol_keys, key, sizeof(key)));
	if (*symbol > sheet->symbols.len)
		TRY_ALLOC(vec_push(&sheet->symbols, named));
	return NULL;
}

static struct error *add_symbol_item(const struct posting *posting, uint32_t symbol, uint32_t *id)
{
	struct sheet *sheet = posting->sheet;
	uint32_t app = 0;

	if (sheet->options->view < VIEW_SOURCE)
		TRY(find_application(sheet, posting->task, symbol, posting->separate, &app));
	if (sheet->side_count > 1)
		TRY(match_by_name(sheet, &app, &symbol));
	return add_item(sheet, (struct item_key){ ITEM_SYMBOL, ROOT_ITEM, app, symbol, 0 },
			BY_ID(sheet->symbols, symbol)->place, id);
}

/* A sample counts once for a call, however often a recursion repeats it. */
static struct error *post_call(const struct posting *posting, uint32_t owner, enum item_kind list,
			       enum item_kind kind, uint32_t other)
{
	struct sheet *sheet = posting->sheet;
	const struct item named = *sheet_item(sheet, other);
	uint32_t group, call;

	TRY(add_item(sheet, (struct item_key){ .kind = list, .parent = owner }, (struct place){ 0 },
		     &group));
	TRY(add_item(sheet, (struct item_key){ kind, group, named.key.app, named.key.symbol, 0 },
		     named.place, &call));
	if (sheet_item(sheet, call)->last_hit == posting->serial)
		return NULL;
	BY_ID(sheet->items, call)->last_hit = posting->serial;
	TRY(add_tally(posting, group));
	return add_tally(posting, call);
}

/* A function has its own line among its callees even if it has no samples. */
static struct error *add_self(struct sheet *sheet, uint32_t owner)
{
	const struct item named = *sheet_item(sheet, owner);
	uint32_t id;

	TRY(add_item(sheet, (struct item_key){ .kind = ITEM_CALLEES, .parent = owner },
		     (struct place){ 0 }, &id));
	return add_item(sheet,
			(struct item_key){ ITEM_SELF, id, named.key.app, named.key.symbol, 0 },
			named.place, &id);
}

static struct error *post_calls(const struct posting *posting, uint32_t callee)
{
	const u32_vec *callers = &posting->sheet->sides[posting->side].callers;

	TRY(post_call(posting, callee, ITEM_CALLEES, ITEM_SELF, callee));
	for (size_t i = 0; i < posting->hit->callers; i++) {
		uint32_t caller;

		TRY(add_symbol_item(posting, callers->data[posting->hit->first_caller + i],
				    &caller));
		TRY(add_self(posting->sheet, caller));
		TRY(post_call(posting, callee, ITEM_CALLERS, ITEM_CALL, caller));
		TRY(post_call(posting, caller, ITEM_CALLEES, ITEM_CALL, callee));
		callee = caller;
	}
	return NULL;
}

static struct error *post_hit(const struct posting *posting, uint32_t app)
{
	const struct op_options *options = posting->sheet->options;
	const struct hit *hit = posting->hit;
	const uint32_t image = BY_ID(posting->sheet->symbols, hit->symbol)->image;
	uint32_t id;

	TRY(add_tally(posting, ROOT_ITEM));
	if (options->view == VIEW_IMAGES) {
		TRY(post(posting, (struct item_key){ ITEM_APP, ROOT_ITEM, app, 0, 0 }, hit->place,
			 &id));
		return post(posting, (struct item_key){ ITEM_IMAGE, id, app, 0, image }, hit->place,
			    &id);
	}
	if (options->view == VIEW_SOURCE && hit->place.file) {
		TRY(post(
			posting,
			(struct item_key){ ITEM_FILE, ROOT_ITEM, 0, 0, (uintptr_t)hit->place.file },
			hit->place, &id));
		TRY(post(posting, (struct item_key){ ITEM_LINE, id, 0, 0, hit->place.line },
			 hit->place, &id));
	}
	TRY(add_symbol_item(posting, hit->symbol, &id));
	TRY(add_tally(posting, id));
	if (options->view == VIEW_CALLS)
		return post_calls(posting, id);
	if (!options->details && options->view != VIEW_ASSEMBLY)
		return NULL;
	return post(posting, (struct item_key){ ITEM_ADDRESS, id, app, hit->symbol, hit->offset },
		    hit->place, &id);
}

static struct error *find_column(struct posting *posting)
{
	struct sheet *sheet = posting->sheet;
	const struct profile *profile = sheet->sides[posting->side].profile;
	const struct context *context = &posting->task->context;
	const struct table *table = BY_ID(profile->tables, context->table);
	const unsigned int separate = sheet->side_count > 1 ? 0 : posting->separate;
	const uint64_t period = posting->hit->period;
	struct column column = {
		.key = { table->event, separate & SEPARATE_CPU ? context->cpu : NO_NUMBER,
			 separate & SEPARATE_PROCESS ? context->pid : NO_NUMBER,
			 separate & SEPARATE_THREAD ? context->tid : NO_NUMBER, 0 },
		.rank = context->table,
		.is_timer = unit_is_time(table->unit),
		.period = period,
	};
	const struct event_name name = event_name_split(table->event);

	if (sheet->options->merged & SEPARATE_UNIT_MASK)
		column.key.event = name.without_mask;
	TRY(sheet_keep(sheet, &column.key.event));
	column.id = intern_add(&sheet->column_keys, &column.key, sizeof(column.key));
	TRY_ALLOC(column.id && column.id < INT32_MAX);
	if (column.id > sheet->columns.len)
		TRY_ALLOC(vec_push(&sheet->columns, column));
	if (BY_ID(sheet->columns, column.id)->period != period)
		BY_ID(sheet->columns, column.id)->period = 0;
	posting->column = column.id;
	return NULL;
}

/*
 * Beside xenoprof the recorder always samples dom0 by a timer. Nobody asked opcontrol for that, and
 * a second pair of columns would shift the fields that scripts read. Gives its table, or 0.
 */
static uint32_t find_extra_timer(const struct side_hits *side)
{
	const struct profile *profile = side->profile;
	bool has_xenoprof = false;
	uint32_t timer = 0;

	vec_each(recording, &profile->recordings)
		if (!op_setup_read(recording->machine.command).is_recorded ||
		    strstr(recording->machine.command, "cpu-clock"))
			return 0;
	vec_each(id, &profile->table_order) {
		const struct table *table = BY_ID(profile->tables, *id);

		has_xenoprof |= table->shown.samples && table_has_source(table, "xenoprof");
		if (strcmp(table->event, "cpu-clock") == 0 && !table_has_source(table, "vcpu"))
			timer = *id;
	}
	return has_xenoprof && !side->selection->request.filter.terms[FILTER_EVENT].typed ? timer
											  : 0;
}

static struct function_name name_of(const struct symbol *symbol)
{
	return (struct function_name){ symbol->demangled, symbol->mangled,
				       symbol->namesake_address };
}

static struct error *label_symbols(struct sheet *sheet)
{
	AUTO_FREE struct namesake *all = calloc(sheet->symbols.len + 1, sizeof(*all));
	struct namesake *next = all;

	TRY_ALLOC(all);
	vec_each(symbol, &sheet->symbols)
		if (symbol->mangled)
			*next++ =
				(struct namesake){ .function = name_of(symbol),
						   .domain = "",
						   .image =
							   sheet_binary(sheet, symbol->image)->name,
						   .build = symbol->build };
	TRY(label_namesakes(&(namesake_vec){ all, (size_t)(next - all), 0 }, &sheet->strings));
	next = all;
	vec_each(symbol, &sheet->symbols)
		if (symbol->mangled)
			symbol->label = next++->label;
	return NULL;
}

static bool is_listed(const string_vec *patterns, const struct symbol *symbol)
{
	const struct function_name function = name_of(symbol);

	vec_each(pattern, patterns)
		if (symbol->mangled ? function_matches(*pattern, &function)
				    : pattern_matches(*pattern, NO_SYMBOLS))
			return true;
	return false;
}

bool symbol_is_wanted(const struct op_options *options, const struct symbol *symbol)
{
	return (!options->symbols.len || is_listed(&options->symbols, symbol)) &&
	       !is_listed(&options->excluded_symbols, symbol);
}

static struct error *sum_side(struct sheet *sheet, size_t index)
{
	const struct op_options *options = sheet->options;
	struct side_hits *side = &sheet->sides[index];
	const uint32_t extra_timer = find_extra_timer(side);
	struct posting posting = { .sheet = sheet, .side = index };

	vec_each(hit, &side->hits) {
		struct task *task = BY_ID(side->tasks, hit->task);
		const struct run *run = BY_ID(side->runs, task->run);
		const struct symbol symbol = *BY_ID(sheet->symbols, hit->symbol);
		uint32_t app;

		/* As in OProfile, images are chosen before anything is merged. */
		TRY(find_application(sheet, task, hit->symbol, run->setup.separate, &app));
		if (task->context.table == extra_timer ||
		    !is_chosen(side, task, app, symbol.image) ||
		    (options->no_dependents && app != symbol.image && !task->domain->is_guest) ||
		    (options->view != VIEW_CALLS && !symbol_is_wanted(options, &symbol)))
			continue;
		posting.hit = hit;
		posting.task = task;
		posting.separate = run->setup.separate & ~options->merged;
		posting.serial++;
		sheet->run = run;
		sheet->has_guests |= task->domain->is_guest;
		TRY(find_application(sheet, task, hit->symbol, posting.separate, &app));
		TRY(find_column(&posting));
		TRY(post_hit(&posting, app));
	}
	if (!posting.serial)
		return explain_emptiness(side);
	if (extra_timer)
		TRY(sheet_warn(sheet, "a timer also sampled dom0, with its programs; add "
				      "event:cpu-clock to see that"));
	return NULL;
}

struct error *sheet_load(const struct op_options *options, struct op_selection *selections,
			 size_t count, struct sheet **out)
{
	CLEANUP(sheet_destroyp) struct sheet *sheet = calloc(1, sizeof(*sheet));
	uint32_t root;

	TRY_ALLOC(sheet);
	sheet->options = options;
	sheet->side_count = count;
	TRY(add_item(sheet, (struct item_key){ 0 }, (struct place){ 0 }, &root));
	for (size_t i = 0; i < count; i++) {
		sheet->sides[i] = (struct side_hits){ .sheet = sheet, .selection = &selections[i] };
		TRY(gather_hits(&sheet->sides[i]));
		TRY(find_programs(&sheet->sides[i]));
	}
	TRY(label_symbols(sheet));
	for (size_t i = 0; i < count; i++)
		TRY(sum_side(sheet, i));
	sheet_sort(sheet);
	TRY(sheet_check(sheet));
	*out = TAKE(sheet);
	return NULL;
}

void sheet_destroy(struct sheet *sheet)
{
	if (!sheet)
		return;
	for (struct side_hits *side = sheet->sides; side < sheet->sides + SIDE_COUNT; side++) {
		profile_destroy(side->profile);
		vec_deinit(&side->tasks);
		vec_each(run, &side->runs)
			string_vec_deinit(&run->images);
		vec_deinit(&side->runs);
		intern_deinit(&side->hit_keys);
		vec_deinit(&side->hits);
		vec_deinit(&side->callers);
	}
	intern_deinit(&sheet->strings);
	intern_deinit(&sheet->binaries);
	intern_deinit(&sheet->symbol_keys);
	intern_deinit(&sheet->column_keys);
	intern_deinit(&sheet->item_keys);
	vec_deinit(&sheet->symbols);
	vec_deinit(&sheet->columns);
	vec_each(item, &sheet->items)
		vec_deinit(&item->children);
	vec_deinit(&sheet->items);
	map_deinit(&sheet->cell_ids);
	vec_deinit(&sheet->cells);
	vec_deinit(&sheet->warnings);
	free(sheet);
}

const warning_vec *sheet_warnings(const struct sheet *sheet)
{
	return &sheet->warnings;
}

struct error *sheet_list_images(const struct sheet *sheet, string_vec *paths)
{
	CLEANUP(map_deinit) struct map listed = { 0 };

	vec_each(item, &sheet->items) {
		if (item->key.kind != ITEM_IMAGE || map_get(&listed, item->key.number))
			continue;

		const struct binary *image = sheet_binary(sheet, (uint32_t)item->key.number);

		TRY_ALLOC(map_put(&listed, item->key.number, true));
		TRY(string_vec_add(paths, strchr(image->path, '/') ? image->path : image->name));
	}
	return NULL;
}
