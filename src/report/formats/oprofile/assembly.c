/* opannotate --assembly: each function's instructions, and with lines its source between them. */
#include "opannotate.h"

#include <inttypes.h>

#include "annotate/steps.h"
#include "formats/formats.h"
#include "warnings.h"

struct lister {
	struct crosstab *crosstab;
	struct map no_code; /* binaries */
};

static void put_function(const struct crosstab *crosstab, uint32_t row,
			 const struct function_code *code, const step_vec *steps, FILE *to)
{
	AUTO_BUFFER struct buffer line = { 0 };
	struct code_place latest = { 0 };

	put_margin(crosstab, NULL, 0, to);
	fprintf(to, "%016" PRIx64 " <", code->address);
	put_printable(row_symbol(crosstab, row)->function->linkage, to);
	fputs(">:", to);
	put_total(crosstab, row, to);
	fputc('\n', to);
	vec_each(step, steps) {
		const struct code_place place = step->place;

		line.len = 0;
		if (crosstab->profile->request->with_lines && step->text && place.line &&
		    (place.line != latest.line || place.file != latest.file) &&
		    source_file_line(&code->files.data[place.file], place.line, &line)) {
			put_margin(crosstab, NULL, 0, to);
			put_source_text(line.data, line.len, to);
			fputc('\n', to);
		}
		latest = place;
		put_margin(crosstab, crosstab_row(crosstab, row)->children.data + step->first,
			   step->count, to);
		fprintf(to, "%8" PRIx64 ":\t", code->address + step->offset);
		put_printable(step->text ?: "(no code)", to);
		fputc('\n', to);
	}
}

/* The text is kept, and not the code, which has whole source files. */
static struct error *keep_listing(struct crosstab *crosstab, uint32_t row,
				  const struct function_code *code, const step_vec *steps)
{
	struct buffer *listing = &BY_ID(crosstab->rows, row)->text;
	AUTO_FREE char *text = NULL;
	size_t length;
	FILE *to = open_memstream(&text, &length);

	TRY_ALLOC(to);
	put_function(crosstab, row, code, steps, to);
	TRY_ALLOC(fclose(to) == 0);
	buffer_append(listing, text, length);
	TRY_ALLOC(!listing->failed);
	return NULL;
}

static struct error *list_function(void *opaque, const struct part *part,
				   const struct frame_def *frame, uint32_t row)
{
	CLEANUP(function_code_deinit) struct function_code code = { 0 };
	CLEANUP(u32_vec_deinit) u32_vec offsets = { 0 };
	CLEANUP(step_vec_deinit) step_vec steps = { 0 };
	struct lister *lister = opaque;
	struct crosstab *crosstab = lister->crosstab;
	struct profile *profile = crosstab->profile;
	const uint32_t image = row_symbol(crosstab, row)->image;

	if (crosstab_row(crosstab, row)->text.len || map_get(&lister->no_code, image) ||
	    !row_is_shown(crosstab, row, ROOT_ROW))
		return NULL;
	vec_each(id, &crosstab_row(crosstab, row)->children)
		TRY_ALLOC(vec_push(&offsets, (uint32_t)crosstab_row(crosstab, *id)->key.number));
	TRY(function_code_read(&code, profile->request->symbolizer, part, frame));
	TRY(list_steps(&code, &offsets, &steps));
	if (code.no_code) {
		TRY_ALLOC(map_put(&lister->no_code, image, true));
		return warn_once(profile, "no disassembly of %s: %s", binary_label(crosstab, image),
				 code.no_code->message);
	}
	vec_each(file, &code.files)
		if (file->warning && profile->request->with_lines)
			TRY(warn_once(profile, "%s", file->warning->message));
	return keep_listing(crosstab, row, &code, &steps);
}

static struct error *post(const struct posting *posting)
{
	uint32_t row;

	TRY(post_function(posting, &row));
	return post_address(posting, row);
}

static struct error *prepare(struct profile *profile)
{
	TRY(crosstab_build(profile, post));

	struct lister lister = { .crosstab = profile->crosstab };
	struct error *error = visit_frames(profile->crosstab, list_function, &lister);

	map_deinit(&lister.no_code);
	return error;
}

static struct error *write_assembly(const struct profile *profile, FILE *to)
{
	const struct crosstab *crosstab = profile->crosstab;

	put_preamble(crosstab, to);
	vec_each(id, &crosstab_row(crosstab, ROOT_ROW)->children) {
		const struct buffer *listing = &crosstab_row(crosstab, *id)->text;

		if (!row_is_shown(crosstab, *id, ROOT_ROW))
			continue;
		put_margin(crosstab, NULL, 0, to);
		fputc('\n', to);
		put_margin(crosstab, NULL, 0, to);
		put_printable(binary_label(crosstab, row_symbol(crosstab, *id)->image), to);
		fputc(':', to);
		if (!listing->len)
			put_total(crosstab, *id, to);
		fputc('\n', to);
		if (listing->len)
			fwrite(listing->data, 1, listing->len, to);
	}
	return NULL;
}

const struct report_format opannotate_assembly_format = {
	.name = "assembly",
	.by_application = true,
	.prepare = prepare,
	.write = write_assembly,
};
