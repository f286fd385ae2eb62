/* opannotate --source: whole source files, with the sums of each line. */
#include "opannotate.h"

#include <fnmatch.h>
#include <string.h>

#include <xprof/base/io.h>
#include <xprof/symbolize/code.h>

#include "formats/formats.h"
#include "warnings.h"

static struct error *post(const struct posting *posting)
{
	const struct source_line place = BY_ID(posting->profile->sites, posting->function)->line;
	uint32_t id;

	if (place.file) {
		TRY(post_row(posting,
			     (struct row_key){ ROW_FILE, ROOT_ROW, 0, 0, (uintptr_t)place.file },
			     place, &id));
		TRY(post_row(posting, (struct row_key){ ROW_LINE, id, 0, 0, place.line }, place,
			     &id));
	}
	return post_function(posting, &id);
}

static struct error *warn_of_missing_lines(const struct crosstab *crosstab)
{
	uint64_t missing = 0;

	vec_each(column, &crosstab->columns) {
		missing += row_tally(crosstab, ROOT_ROW, column).samples;
		vec_each(id, &crosstab_row(crosstab, ROOT_ROW)->children)
			if (crosstab_row(crosstab, *id)->key.kind == ROW_FILE)
				missing -= row_tally(crosstab, *id, column).samples;
	}
	if (!missing)
		return NULL;
	return warn_once(crosstab->profile,
			 "%s without a source line; build with -g, or give the debug files' folder "
			 "with --image-path",
			 format_plural(missing, "sample").text);
}

/* A pattern may stand for the path, the file's name, or any folder above it. */
static bool is_listed(const string_vec *patterns, const char *path)
{
	vec_each(pattern, patterns)
		for (const char *tail = path; tail; tail = strchr(tail, '/'), tail += tail != NULL)
			if (fnmatch(*pattern, tail, FNM_LEADING_DIR) == 0)
				return true;
	return false;
}

void append_confined(struct buffer *out, const char *path)
{
	const size_t top = out->len;

	for (size_t length; *path; path += length + (path[length] == '/')) {
		length = strcspn(path, "/");
		if (length == 2 && strncmp(path, "..", 2) == 0)
			while (out->len > top && out->data[--out->len] != '/')
				continue;
		else if (length > 1 || (length && *path != '.'))
			buffer_printf(out, "/%.*s", (int)length, path);
	}
}

static void search_source(const struct op_options *options, const char *built, struct buffer *text)
{
	AUTO_BUFFER struct buffer path = { 0 };
	const char *tail = built;

	vec_each(base, &options->base_dirs)
		if (tail == built && strncmp(tail, *base, strlen(*base)) == 0)
			tail += strlen(*base);
	vec_each(folder, &options->search_dirs) {
		AUTO_CLOSE int fd = -1;

		path.len = 0;
		buffer_printf(&path, "%s", *folder);
		append_confined(&path, tail);

		AUTO_ERROR struct error *error = open_regular(buffer_string(&path), &fd)
							 ?: read_to_end(fd, SOURCE_MAX_BYTES, text);

		if (!error)
			return;
		text->len = 0;
	}
}

struct source_reader {
	struct crosstab *crosstab;
	struct map wanted; /* the files' rows, by path */
};

static void source_reader_deinit(struct source_reader *reader)
{
	map_deinit(&reader->wanted);
}

/* Empties text that was searched for, unless it is the file that was built. */
static struct error *check_source(struct profile *profile, const struct part *part,
				  const struct frame_def *frame, const char *path,
				  struct buffer *text)
{
	CLEANUP(source_file_deinit) struct source_file file = { .path = path, .text = *text };

	source_file_check(&file, profile->request->symbolizer, part, frame);
	*text = file.text;
	file.text = (struct buffer){ 0 };
	return file.warning ? warn_once(profile, "%s", file.warning->message) : NULL;
}

static struct error *read_source(void *opaque, const struct part *part,
				 const struct frame_def *frame, uint32_t function_row)
{
	CLEANUP(function_code_deinit) struct function_code code = { 0 };
	struct source_reader *reader = opaque;
	struct profile *profile = reader->crosstab->profile;
	struct source_chain chain;

	(void)function_row;
	TRY(symbolizer_find_source(profile->request->symbolizer, part, frame, &chain));
	if (!chain.count || chain.why_missing.code || !chain.places->file)
		return NULL;

	const char *path = chain.places->file;

	TRY(profile_keep(profile, &path));

	const uint64_t row = map_get(&reader->wanted, (uintptr_t)path);

	if (!row)
		return NULL;

	struct buffer *text = &BY_ID(reader->crosstab->rows, row)->text;

	if (text->len)
		TRY(check_source(profile, part, frame, chain.places->file, text));
	if (text->len) {
		map_remove(&reader->wanted, (uintptr_t)path);
		return NULL;
	}
	TRY(function_code_read(&code, profile->request->symbolizer, part, frame));
	vec_each(file, &code.files) {
		if (strcmp(file->path, path) != 0 || text->len)
			continue;
		map_remove(&reader->wanted, (uintptr_t)path);
		buffer_append(text, file->text.data, file->text.len);
		TRY_ALLOC(!text->failed);
		if (file->warning)
			TRY(warn_once(profile, "%s", file->warning->message));
	}
	return NULL;
}

static struct error *prepare(struct profile *profile)
{
	const struct op_options *options = profile->request->oprofile;

	TRY(crosstab_build(profile, post));

	struct crosstab *crosstab = profile->crosstab;
	CLEANUP(source_reader_deinit) struct source_reader reader = { .crosstab = crosstab };

	TRY(warn_of_missing_lines(crosstab));
	vec_each(id, &crosstab_row(crosstab, ROOT_ROW)->children) {
		struct crosstab_row *row = BY_ID(crosstab->rows, *id);
		const char *path = row->place.file;

		if (row->key.kind != ROW_FILE || !row_is_shown(crosstab, *id, ROOT_ROW) ||
		    (options->files.len && !is_listed(&options->files, path)) ||
		    is_listed(&options->excluded_files, path))
			continue;
		search_source(options, path, &row->text);
		TRY_ALLOC(vec_push(&crosstab->files, *id) &&
			  map_put(&reader.wanted, (uintptr_t)path, *id));
	}
	if (!crosstab->files.len)
		return error_new(
			"no source file is left to show; build with -g, choose more files, "
			"or use --assembly");
	return visit_frames(crosstab, read_source, &reader);
}

static void put_file_total(const struct crosstab *crosstab, uint32_t file, FILE *to)
{
	fputs("/* \n * Total samples for file : \"", to);
	put_printable(crosstab_row(crosstab, file)->place.file, to);
	fputs("\"\n * \n * ", to);
	put_sums(crosstab, &file, 1, to);
	fputs("\n */\n\n", to);
}

static int compare_lines(const void *left, const void *right, void *crosstab)
{
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return COMPARE(pair_key(crosstab_row(crosstab, a)->place.line, a),
		       pair_key(crosstab_row(crosstab, b)->place.line, b));
}

/* Those that begin in the file, by line. */
static struct error *list_functions(const struct crosstab *crosstab, const char *path,
				    u32_vec *rows)
{
	vec_each(id, &crosstab_row(crosstab, ROOT_ROW)->children)
		if (crosstab_row(crosstab, *id)->key.kind == ROW_SYMBOL &&
		    crosstab_row(crosstab, *id)->place.file == path)
			TRY_ALLOC(vec_push(rows, *id));
	if (rows->len)
		qsort_r(rows->data, rows->len, sizeof(uint32_t), compare_lines, (void *)crosstab);
	return NULL;
}

static struct error *put_lines(const struct crosstab *crosstab, uint32_t file, FILE *to)
{
	CLEANUP(u32_vec_deinit) u32_vec functions = { 0 };
	const struct buffer *text = &crosstab_row(crosstab, file)->text;
	uint32_t line = 0;
	size_t next = 0;

	TRY(list_functions(crosstab, crosstab_row(crosstab, file)->place.file, &functions));
	for (size_t at = 0, length; at < text->len; at += length + 1) {
		const uint8_t *end = memchr(text->data + at, '\n', text->len - at);
		const uint32_t row =
			find_row(crosstab, (struct row_key){ ROW_LINE, file, 0, 0, ++line });

		length = end ? (size_t)(end - text->data) - at : text->len - at;
		put_margin(crosstab, &row, row != 0, to);
		put_source_text(text->data + at, length, to);
		while (next < functions.len &&
		       crosstab_row(crosstab, functions.data[next])->place.line <= line)
			put_total(crosstab, functions.data[next++], to);
		fputc('\n', to);
	}
	vec_each(id, &crosstab_row(crosstab, file)->children) {
		const uint32_t number = crosstab_row(crosstab, *id)->place.line;

		if (number && number <= line)
			continue;
		put_margin(crosstab, id, 1, to);
		fprintf(to, "(line %u, of which there is no text)\n", number);
	}
	return NULL;
}

const char *op_source_path(const struct profile *profile, size_t index)
{
	const struct crosstab *crosstab = profile->crosstab;

	return index < crosstab->files.len
		       ? crosstab_row(crosstab, crosstab->files.data[index])->place.file
		       : NULL;
}

struct error *op_write_source(const struct profile *profile, size_t index, FILE *to)
{
	const struct crosstab *crosstab = profile->crosstab;

	TRY(put_lines(crosstab, crosstab->files.data[index], to));
	put_file_total(crosstab, crosstab->files.data[index], to);
	put_preamble(crosstab, to);
	return NULL;
}

static struct error *write_sources(const struct profile *profile, FILE *to)
{
	put_preamble(profile->crosstab, to);
	vec_each(file, &profile->crosstab->files) {
		put_file_total(profile->crosstab, *file, to);
		TRY(put_lines(profile->crosstab, *file, to));
	}
	return NULL;
}

const struct report_format opannotate_source_format = {
	.name = "source",
	.by_application = true,
	.prepare = prepare,
	.write = write_sources,
};
