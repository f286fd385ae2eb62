/* An annotation as text and as JSON. */
#include "annotation.h"

#include <inttypes.h>
#include <string.h>

#include "formats/json_text.h"
#include "formatting.h"

static const char *path_of(const struct annotation *annotation, struct code_place place)
{
	return place.line ? annotation->code.files.data[place.file].path : NULL;
}

/* NULL if it is not known. It lasts until text is used again. */
static const char *source_of(const struct annotation *annotation, struct code_place place,
			     struct buffer *text)
{
	text->len = 0;
	if (!place.line ||
	    !source_file_line(&annotation->code.files.data[place.file], place.line, text))
		return NULL;
	return buffer_string(text);
}

static void put_line(const struct annotation *annotation, struct code_place place, FILE *to)
{
	AUTO_BUFFER struct buffer text = { 0 };
	const char *source = source_of(annotation, place, &text);

	put_printable(place.line ? basename(path_of(annotation, place)) : "[no line]", to);
	if (place.line)
		fprintf(to, ":%u", place.line);
	if (source) {
		for (size_t i = 0; i < text.len; i++)
			text.data[i] = text.data[i] == '\t' ? ' ' : text.data[i];
		fputs("  ", to);
		put_printable(source + strspn(source, " "), to);
	}
	fputc('\n', to);
}

static void put_share(const struct annotation *annotation, struct tally tally, FILE *to)
{
	fprintf(to, "%7s %8s  ",
		tally.samples ? format_share(tally.weight, annotation->total.weight).text : "",
		tally.samples ? format_count(tally.samples).text : "");
}

static void put_steps(const struct annotation *annotation, FILE *to)
{
	struct code_place latest = { 0 };

	fprintf(to, "\n%7s %8s  %s\n", "Share", "Samples", "Instruction");
	vec_each(step, &annotation->steps) {
		if (step->place.line != latest.line || step->place.file != latest.file) {
			put_share(annotation, (struct tally){ 0 }, to);
			put_line(annotation, step->place, to);
		}
		latest = step->place;
		put_share(annotation, step_tally(annotation, step), to);
		fprintf(to, "  %6" PRIx64 ":  ", annotation->code.address + step->offset);
		put_printable(step->text ?: "(no code)", to);
		fputc('\n', to);
	}
}

struct error *annotation_write_text(const struct annotation *annotation, FILE *to)
{
	const struct profile_image *image =
		profile_image(annotation->profile, annotation->function->image);

	put_printable(function_label(annotation->profile, annotation->function)
			      ?: annotation->symbol,
		      to);
	fputs(" in ", to);
	put_printable(*image->path ? image->path : image->name, to);
	fprintf(to, " (build %s)\n%s, %s of ", image->build_id,
		format_plural(annotation->total.samples, "sample").text,
		format_share(annotation->total.weight, annotation->table->shown.weight).text);
	put_printable(annotation->table->event, to);
	fputc('\n', to);
	if (!annotation->code.no_lines) {
		fprintf(to, "\n%7s %8s  %s\n", "Share", "Samples", "Line");
		vec_each(line, &annotation->lines) {
			put_share(annotation, line->tally, to);
			put_line(annotation, line->place, to);
		}
	}
	put_steps(annotation, to);
	return NULL;
}

static void put_json_place(const struct annotation *annotation, struct code_place place,
			   struct tally tally, FILE *to)
{
	json_field("file", path_of(annotation, place), to);
	if (place.line)
		fprintf(to, "\"line\": %u, ", place.line);
	else
		json_field("line", NULL, to);
	fprintf(to, "\"samples\": %" PRIu64 ", \"weight\": %" PRIu64 ", \"percent\": %.4f}",
		tally.samples, tally.weight, percent_of(tally.weight, annotation->total.weight));
}

struct error *annotation_write_json(const struct annotation *annotation, FILE *to)
{
	const struct profile_image *image =
		profile_image(annotation->profile, annotation->function->image);
	const warning_vec *warnings = annotation_warnings(annotation);
	AUTO_BUFFER struct buffer text = { 0 };

	fputs("{\"version\": 1, ", to);
	json_field("symbol", function_label(annotation->profile, annotation->function), to);
	json_field("image", image->name, to);
	json_field("build_id", strcmp(image->build_id, "none") != 0 ? image->build_id : NULL, to);
	json_field("event", annotation->table->event, to);
	json_field("unit", annotation->table->unit, to);
	fprintf(to, "\"samples\": %" PRIu64 ", \"weight\": %" PRIu64 ",\n \"lines\": [",
		annotation->total.samples, annotation->total.weight);
	vec_each(line, &annotation->lines) {
		json_begin_item((size_t)(line - annotation->lines.data), 2, to);
		fputc('{', to);
		json_field("source", source_of(annotation, line->place, &text), to);
		put_json_place(annotation, line->place, line->tally, to);
	}
	fputs("],\n \"instructions\": [", to);
	vec_each(step, &annotation->steps) {
		json_begin_item((size_t)(step - annotation->steps.data), 2, to);
		fprintf(to, "{\"address\": \"0x%" PRIx64 "\", ",
			annotation->code.address + step->offset);
		json_field("text", step->text, to);
		put_json_place(annotation, step->place, step_tally(annotation, step), to);
	}
	fputs("],\n \"warnings\": [", to);
	json_warnings(warnings, to);
	fputs("]}\n", to);
	TRY_ALLOC(!text.failed);
	return NULL;
}
