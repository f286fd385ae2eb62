/*
 * opannotate's source and assembly. Code can be read only while its recording is open, and what is
 * worth reading is known only afterwards, so the recordings are gone through a second time.
 */
#include "heading.h"

#include <inttypes.h>
#include <string.h>

#include <xprof/symbolize/code.h>

#define COUNT_WIDTH 6

static void put_counts(const struct sheet *sheet, const struct tally *tallies, FILE *to)
{
	vec_each(column, &sheet->columns) {
		const uint64_t total = item_tally(sheet, ROOT_ITEM, column).weight;

		fprintf(to, "%*" PRIu64 " %s", COUNT_WIDTH, tallies->samples,
			format_percent(percent_of(tallies->weight, total), false).text);
		tallies++;
	}
}

/* What stands before each line: the sums of some items, or blanks for none. */
static struct error *put_sums(const struct sheet *sheet, const uint32_t *items, size_t count,
			      const char *after, FILE *to)
{
	AUTO_FREE struct tally *sums = calloc(sheet->columns.len, sizeof(*sums));

	TRY_ALLOC(sums);
	for (size_t i = 0; i < count; i++)
		for (size_t column = 0; column < sheet->columns.len; column++)
			tally_add(&sums[column],
				  item_tally(sheet, items[i], &sheet->columns.data[column]));
	if (count)
		put_counts(sheet, sums, to);
	else
		fprintf(to, "%*s", (int)sheet->columns.len * (COUNT_WIDTH + 1 + PERCENT_WIDTH), "");
	fputs(after, to);
	return NULL;
}

static struct error *put_margin(const struct sheet *sheet, const uint32_t *items, size_t count,
				FILE *to)
{
	TRY(put_sums(sheet, items, count, "", to));
	fprintf(to, "%*s :", 2 * ((int)sheet->columns.len - 1), "");
	return NULL;
}

static struct error *put_total(const struct sheet *sheet, uint32_t item, FILE *to)
{
	fputs(" /* ", to);
	put_safely(symbol_label(sheet, item_symbol(sheet, item)), to);
	fputs(" total: ", to);
	return put_sums(sheet, &item, 1, " */", to);
}

/* Tabs and form feeds are ordinary in source; other control characters are not passed on. */
static void put_source_text(const uint8_t *text, size_t length, FILE *to)
{
	AUTO_BUFFER struct buffer piece = { 0 };

	length -= length && text[length - 1] == '\r';
	for (size_t i = 0; i <= length; i++) {
		if (i < length && text[i] != '\t' && text[i] != '\f') {
			buffer_append(&piece, text + i, 1);
			continue;
		}
		put_safely(buffer_string(&piece), to);
		piece.len = 0;
		if (i < length)
			fputc(text[i], to);
	}
}

void sheet_write_preamble(const struct sheet *sheet, FILE *to)
{
	fputs("/* \n" ANNOTATION_MARK, to);
	put_safely(sheet->options->command, to);
	fputs("\n * \n", to);
	put_heading(sheet, " * ", to);
	fputs(" */\n", to);
}

/* The second pass. */
struct visit {
	struct sheet *sheet;
	struct error *(*at)(struct visit *visit, const struct part *part,
			    const struct frame_def *frame, uint32_t item);
	struct map seen;
	struct map wanted;   /* sources, by path */
	struct map listings; /* text, by item */
	struct map no_code;  /* binaries */
};

static void visit_deinit(struct visit *visit)
{
	map_deinit(&visit->seen);
	map_deinit(&visit->wanted);
	map_each(entry, &visit->listings)
		free(map_get_pointer(&visit->listings, entry->key));
	map_deinit(&visit->listings);
	map_deinit(&visit->no_code);
}

static struct error *observe(void *opaque, const struct profile *profile, const struct part *part,
			     const struct sample *sample, uint32_t context, uint32_t node)
{
	struct visit *visit = opaque;
	const struct frame_def *frame = &part->frames.data[part->stacks.data[sample->stack].frame];
	const uint64_t key = pair_key(node, (uint32_t)frame->offset);
	uint32_t symbol;

	(void)profile;
	(void)context;
	if (!frame->symbol || map_get(&visit->seen, key))
		return NULL;
	TRY_ALLOC(map_put(&visit->seen, key, true));
	TRY(find_symbol(visit->sheet->sides, part, frame, &symbol));

	const uint32_t item =
		find_item(visit->sheet, (struct item_key){ ITEM_SYMBOL, ROOT_ITEM, 0, symbol, 0 });

	return item ? visit->at(visit, part, frame, item) : NULL;
}

static struct error *visit_samples(struct visit *visit)
{
	CLEANUP(profile_destroyp) struct profile *profile = NULL;
	struct report_request request = visit->sheet->sides->selection->request;

	request.observe = observe;
	request.observer = visit;

	struct error *error = profile_load(&request, &profile);

	profile_destroy(TAKE(profile));
	return error;
}

static struct symbolizer *symbolizer_of(const struct visit *visit)
{
	return visit->sheet->sides->selection->request.symbolizer;
}

static struct error *put_instructions(const struct sheet *sheet, const struct function_code *code,
				      const u32_vec *addresses, FILE *to)
{
	AUTO_BUFFER struct buffer line = { 0 };
	struct code_place latest = { 0 };
	size_t next = 0;

	vec_each(instruction, &code->instructions) {
		const struct code_place place = instruction->offset < code->places.len
							? code->places.data[instruction->offset]
							: latest;
		const size_t first = next;

		line.len = 0;
		if (sheet->options->lines && place.line &&
		    (place.line != latest.line || place.file != latest.file) &&
		    source_file_line(&code->files.data[place.file], place.line, &line)) {
			TRY(put_margin(sheet, NULL, 0, to));
			put_source_text(line.data, line.len, to);
			fputc('\n', to);
		}
		latest = place;
		while (next < addresses->len &&
		       sheet_item(sheet, addresses->data[next])->key.number <
			       instruction->offset + instruction->size)
			next++;
		TRY(put_margin(sheet, addresses->data + first, next - first, to));
		fprintf(to, "%8" PRIx64 ":\t", code->address + instruction->offset);
		put_safely(instruction->text, to);
		fputc('\n', to);
	}
	for (; next < addresses->len; next++) {
		TRY(put_margin(sheet, addresses->data + next, 1, to));
		fprintf(to, "%8" PRIx64 ":\t(no code)\n",
			code->address + sheet_item(sheet, addresses->data[next])->key.number);
	}
	return NULL;
}

static struct error *put_function(const struct sheet *sheet, uint32_t item,
				  const struct function_code *code, FILE *to)
{
	TRY(put_margin(sheet, NULL, 0, to));
	fprintf(to, "%016" PRIx64 " <", code->address);
	put_safely(item_symbol(sheet, item)->mangled, to);
	fputs(">:", to);
	TRY(put_total(sheet, item, to));
	fputc('\n', to);
	return put_instructions(sheet, code, &sheet_item(sheet, item)->children, to);
}

static struct error *list_function(struct visit *visit, const struct part *part,
				   const struct frame_def *frame, uint32_t item)
{
	CLEANUP(function_code_deinit) struct function_code code = { 0 };
	CLEANUP(u32_vec_deinit) u32_vec starts = { 0 };
	struct sheet *sheet = visit->sheet;
	const uint32_t image = item_symbol(sheet, item)->image;
	AUTO_FREE char *text = NULL;
	size_t length;

	if (map_get(&visit->listings, item) || map_get(&visit->no_code, image) ||
	    !item_is_shown(sheet, item, ROOT_ITEM))
		return NULL;
	vec_each(id, &sheet_item(sheet, item)->children)
		TRY_ALLOC(vec_push(&starts, (uint32_t)sheet_item(sheet, *id)->key.number));
	TRY(function_code_read(&code, symbolizer_of(visit), part, frame));
	TRY(function_code_disassemble(&code, &starts));
	if (code.no_code) {
		TRY_ALLOC(map_put(&visit->no_code, image, true));
		return sheet_warn(sheet, "no disassembly of %s: %s", binary_label(sheet, image),
				  code.no_code->message);
	}
	vec_each(file, &code.files)
		if (file->misgiving && sheet->options->lines)
			TRY(sheet_warn(sheet, "%s", file->misgiving->message));

	FILE *to = open_memstream(&text, &length);

	TRY_ALLOC(to);

	struct error *error = put_function(sheet, item, &code, to);

	if (fclose(to) != 0 || !map_put_pointer(&visit->listings, item, text))
		return error ?: error_no_memory();
	text = NULL;
	return error;
}

struct error *sheet_write_assembly(struct sheet *sheet, FILE *to)
{
	CLEANUP(visit_deinit) struct visit visit = { .sheet = sheet, .at = list_function };

	TRY(visit_samples(&visit));
	sheet_write_preamble(sheet, to);
	vec_each(id, &sheet_item(sheet, ROOT_ITEM)->children) {
		const char *listing = map_get_pointer(&visit.listings, *id);

		if (!item_is_shown(sheet, *id, ROOT_ITEM))
			continue;
		TRY(put_margin(sheet, NULL, 0, to));
		fputc('\n', to);
		TRY(put_margin(sheet, NULL, 0, to));
		put_safely(binary_label(sheet, item_symbol(sheet, *id)->image), to);
		fputc(':', to);
		if (!listing)
			TRY(put_total(sheet, *id, to));
		fprintf(to, "\n%s", listing ?: "");
	}
	return NULL;
}

void op_source_vec_deinit(op_source_vec *sources)
{
	vec_each(source, sources)
		buffer_deinit(&source->text);
	vec_deinit(sources);
}

struct error *sheet_list_sources(const struct sheet *sheet, op_source_vec *sources)
{
	vec_each(id, &sheet_item(sheet, ROOT_ITEM)->children) {
		const struct item *item = sheet_item(sheet, *id);

		if (item->key.kind == ITEM_FILE && item_is_shown(sheet, *id, ROOT_ITEM))
			TRY_ALLOC(vec_push(sources, (struct op_source){ .path = item->place.file,
									.item = *id }));
	}
	return NULL;
}

static struct error *check_source(struct visit *visit, const struct part *part,
				  const struct frame_def *frame, const char *path,
				  struct op_source *source)
{
	CLEANUP(source_file_deinit)
	struct source_file file = { .path = path, .text = source->text };

	source_file_check(&file, symbolizer_of(visit), part, frame);
	source->text = file.text;
	file.text = (struct buffer){ 0 };
	return file.misgiving ? sheet_warn(visit->sheet, "%s", file.misgiving->message) : NULL;
}

static struct error *read_source(struct visit *visit, const struct part *part,
				 const struct frame_def *frame, uint32_t item)
{
	CLEANUP(function_code_deinit) struct function_code code = { 0 };
	struct source_chain chain;

	(void)item;
	TRY(symbolizer_find_source(symbolizer_of(visit), part, frame, &chain));
	if (!chain.count || chain.why_missing.code || !chain.places->file)
		return NULL;

	const char *path = chain.places->file;

	TRY(sheet_keep(visit->sheet, &path));

	struct op_source *source = map_get_pointer(&visit->wanted, (uintptr_t)path);

	if (!source)
		return NULL;
	if (source->text.len)
		TRY(check_source(visit, part, frame, chain.places->file, source));
	if (source->text.len) {
		map_remove(&visit->wanted, (uintptr_t)path);
		return NULL;
	}
	TRY(function_code_read(&code, symbolizer_of(visit), part, frame));
	vec_each(file, &code.files) {
		if (strcmp(file->path, path) != 0 || source->text.len)
			continue;
		map_remove(&visit->wanted, (uintptr_t)path);
		buffer_append(&source->text, file->text.data, file->text.len);
		TRY_ALLOC(!source->text.failed);
		if (file->misgiving)
			TRY(sheet_warn(visit->sheet, "%s", file->misgiving->message));
	}
	return NULL;
}

struct error *sheet_read_sources(struct sheet *sheet, op_source_vec *sources)
{
	CLEANUP(visit_deinit) struct visit visit = { .sheet = sheet, .at = read_source };

	vec_each(source, sources)
		TRY_ALLOC(map_put_pointer(&visit.wanted, (uintptr_t)source->path, source));
	return visit.wanted.len ? visit_samples(&visit) : NULL;
}

static struct error *put_file_total(const struct sheet *sheet, const struct op_source *source,
				    FILE *to)
{
	fputs("/* \n * Total samples for file : \"", to);
	put_safely(source->path, to);
	fputs("\"\n * \n * ", to);
	return put_sums(sheet, &source->item, 1, "\n */\n\n", to);
}

static int compare_lines(const void *left, const void *right, void *sheet)
{
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return COMPARE(pair_key(sheet_item(sheet, a)->place.line, a),
		       pair_key(sheet_item(sheet, b)->place.line, b));
}

/* Those that begin in the file, by line. */
static struct error *list_functions(const struct sheet *sheet, const char *path, u32_vec *items)
{
	vec_each(id, &sheet_item(sheet, ROOT_ITEM)->children)
		if (sheet_item(sheet, *id)->key.kind == ITEM_SYMBOL &&
		    sheet_item(sheet, *id)->place.file == path)
			TRY_ALLOC(vec_push(items, *id));
	if (items->len)
		qsort_r(items->data, items->len, sizeof(uint32_t), compare_lines, (void *)sheet);
	return NULL;
}

struct error *sheet_write_source(const struct sheet *sheet, const struct op_source *source,
				 bool keeps_lines, FILE *to)
{
	CLEANUP(u32_vec_deinit) u32_vec functions = { 0 };
	const struct buffer *text = &source->text;
	uint32_t line = 0;
	size_t next = 0;

	TRY(list_functions(sheet, source->path, &functions));
	if (!keeps_lines)
		TRY(put_file_total(sheet, source, to));
	for (size_t at = 0, length; at < text->len; at += length + 1) {
		const uint8_t *end = memchr(text->data + at, '\n', text->len - at);
		const uint32_t item = find_item(
			sheet, (struct item_key){ ITEM_LINE, source->item, 0, 0, ++line });

		length = end ? (size_t)(end - text->data) - at : text->len - at;
		TRY(put_margin(sheet, &item, item != 0, to));
		put_source_text(text->data + at, length, to);
		while (next < functions.len &&
		       sheet_item(sheet, functions.data[next])->place.line <= line)
			TRY(put_total(sheet, functions.data[next++], to));
		fputc('\n', to);
	}
	vec_each(id, &sheet_item(sheet, source->item)->children) {
		const uint32_t number = sheet_item(sheet, *id)->place.line;

		if (number && number <= line)
			continue;
		TRY(put_margin(sheet, id, 1, to));
		fprintf(to, "(line %u, of which there is no text)\n", number);
	}
	return keeps_lines ? put_file_total(sheet, source, to) : NULL;
}
