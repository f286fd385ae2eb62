/* opreport's summary by application and image. Scripts read it by position. */
#include "heading.h"

#include <inttypes.h>
#include <string.h>

#include "formats/formats.h"

#define WIDTH_SAMPLES 9
#define WIDTH_SUMMARY (WIDTH_SAMPLES + 1 + PERCENT_WIDTH)

static struct error *post(const struct posting *posting)
{
	const uint32_t image = BY_ID(posting->crosstab->symbols, posting->symbol)->image;
	const struct source_line nowhere = { 0 };
	uint32_t id;

	TRY(post_row(posting, (struct row_key){ ROW_APP, ROOT_ROW, posting->app, 0, 0 }, nowhere,
		     &id));
	return post_row(posting, (struct row_key){ ROW_IMAGE, id, posting->app, 0, image }, nowhere,
			&id);
}

static struct error *prepare(struct profile *profile)
{
	return crosstab_build(profile, post);
}

static void put_summary_header(const struct crosstab *crosstab, const char *indent, FILE *to)
{
	AUTO_BUFFER struct buffer name = { 0 };

	if (crosstab->options->no_header)
		return;
	fputs(indent, to);
	vec_each(column, &crosstab->columns) {
		column_name(crosstab, column, &name);
		if (name.len > WIDTH_SUMMARY) {
			name.len = WIDTH_SUMMARY - strlen("...");
			buffer_printf(&name, "...");
		}
		fprintf(to, "%*s", (int)(WIDTH_SUMMARY - name.len), "");
		put_printable(buffer_string(&name), to);
		fputc('|', to);
	}
	fprintf(to, "\n%s", indent);
	for (size_t i = 0; i < crosstab->columns.len; i++)
		fprintf(to, "%*s|%*s|", WIDTH_SAMPLES, "samples", PERCENT_WIDTH, "%");
	fprintf(to, "\n%s", indent);
	put_rule(crosstab->columns.len * (WIDTH_SUMMARY + 1), to);
}

static void put_summary_row(const struct crosstab *crosstab, uint32_t row, uint32_t whole,
			    uint32_t binary, FILE *to)
{
	vec_each(column, &crosstab->columns)
		fprintf(to, "%*" PRIu64 " %s ", WIDTH_SAMPLES,
			row_tally(crosstab, row, column).samples,
			format_percent(row_percent(crosstab, row, whole, column), false).text);
	put_printable(binary_label(crosstab, binary), to);
	fputc('\n', to);
}

static struct error *write_summary(const struct profile *profile, FILE *to)
{
	const struct crosstab *crosstab = profile->crosstab;

	if (!crosstab->options->no_header)
		put_heading(crosstab, "", to);
	put_summary_header(crosstab, "", to);
	vec_each(id, &crosstab_row(crosstab, ROOT_ROW)->children) {
		const struct crosstab_row *app = crosstab_row(crosstab, *id);

		if (!row_is_shown(crosstab, *id, ROOT_ROW))
			continue;
		put_summary_row(crosstab, *id, ROOT_ROW, app->key.app, to);
		if (app->children.len == 1 &&
		    crosstab_row(crosstab, app->children.data[0])->key.number == app->key.app)
			continue;
		put_summary_header(crosstab, "\t", to);
		vec_each(image, &app->children) {
			fputc('\t', to);
			put_summary_row(crosstab, *image,
					crosstab->options->global_percent ? ROOT_ROW : *id,
					(uint32_t)crosstab_row(crosstab, *image)->key.number, to);
		}
	}
	return NULL;
}

struct error *op_list_images(const struct profile *profile, string_vec *paths)
{
	CLEANUP(map_deinit) struct map listed = { 0 };

	vec_each(row, &profile->crosstab->rows) {
		if (row->key.kind != ROW_IMAGE || map_get(&listed, row->key.number))
			continue;

		const struct binary *image =
			crosstab_binary(profile->crosstab, (uint32_t)row->key.number);

		TRY_ALLOC(map_put(&listed, row->key.number, true));
		TRY(string_vec_add(paths, strchr(image->path, '/') ? image->path : image->name));
	}
	return NULL;
}

const struct report_format opreport_summary_format = {
	.name = "summary",
	.by_application = true,
	.prepare = prepare,
	.write = write_summary,
};
