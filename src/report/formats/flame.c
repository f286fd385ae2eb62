/* Lays out the boxes of a flame graph, and writes them as SVG. */
#include "flame.h"

#include <string.h>

#include "formatting.h"

#define WIDTH 1200
#define MARGIN 10
#define TOP 40
#define ROW 17
#define CHARACTER_WIDTH 7.3
#define NARROWEST 0.1

struct place {
	double x, width;
	double filled; /* by the children that are placed so far */
	uint32_t depth;
	bool is_drawn;
};

/* At most limit characters, the last an ellipsis if there were more. */
static struct error *put_text(const char *name, size_t limit, FILE *to)
{
	AUTO_BUFFER struct buffer printable = { 0 };

	append_printable(&printable, name);
	for (const char *at = buffer_string(&printable); *at; limit--) {
		const char *start = at;
		uint32_t code_point = utf8_next(&at);

		if (limit == 1 && *at) {
			fputs("&#8230;", to);
			break;
		}
		if (code_point == 0xfffe || code_point == 0xffff) /* XML has no such characters */
			fputs("&#65533;", to);
		else if (code_point < 0x80 && strchr("<>&\"'", (int)code_point))
			fprintf(to, "&#%u;", code_point);
		else
			fwrite(start, 1, (size_t)(at - start), to);
	}
	TRY_ALLOC(!printable.failed);
	return NULL;
}

static int compare_boxes(const void *left, const void *right, void *opaque)
{
	const struct flame_box *boxes = opaque;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	if (boxes[a].parent != boxes[b].parent)
		return COMPARE(boxes[a].parent, boxes[b].parent);
	return strcmp(boxes[a].name, boxes[b].name) ?: COMPARE(a, b);
}

bool flame_shows(uint64_t weight, uint64_t root_weight)
{
	return (double)weight * (WIDTH - 2 * MARGIN) >= NARROWEST * (double)MAX(root_weight, 1);
}

static struct error *place_boxes(const struct flame_box *boxes, size_t count, struct place *places,
				 uint32_t *deepest)
{
	CLEANUP(u32_vec_deinit) u32_vec order = { 0 };
	double scale = (WIDTH - 2 * MARGIN) / (double)MAX(boxes[0].weight, 1);

	for (uint32_t id = 1; id < count; id++)
		TRY_ALLOC(vec_push(&order, id));
	if (order.len)
		qsort_r(order.data, order.len, sizeof(*order.data), compare_boxes, (void *)boxes);
	places[0] = (struct place){ .x = MARGIN, .width = WIDTH - 2 * MARGIN, .is_drawn = true };
	vec_each(id, &order) {
		struct place *parent = &places[boxes[*id].parent], *place = &places[*id];

		place->x = parent->x + parent->filled;
		place->width = (double)boxes[*id].weight * scale;
		place->depth = parent->depth + 1;
		place->is_drawn =
			parent->is_drawn && flame_shows(boxes[*id].weight, boxes[0].weight);
		parent->filled += place->width;
		if (place->is_drawn)
			*deepest = MAX(*deepest, place->depth);
	}
	return NULL;
}

static struct error *put_box(const struct flame_box *box, const struct place *place, uint32_t y,
			     FILE *to)
{
	size_t characters = (size_t)(MAX(place->width - 6, 0) / CHARACTER_WIDTH);

	fputs("<g><title>", to);
	TRY(put_text(box->tooltip ?: box->name, SIZE_MAX, to));
	fprintf(to,
		"</title><rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" rx=\"2\" "
		"fill=\"#%06x\"/>",
		place->x, y, place->width, ROW - 1, box->colour);
	if (characters >= 3) {
		fprintf(to, "<text x=\"%.2f\" y=\"%u\">", place->x + 3, y + 12);
		TRY(put_text(box->name, characters, to));
		fputs("</text>", to);
	}
	fputs("</g>\n", to);
	return NULL;
}

struct error *flame_write(const char *title, const struct flame_box *boxes, size_t count, FILE *to)
{
	AUTO_FREE struct place *places = calloc(count + 1, sizeof(*places));
	uint32_t deepest = 0;

	TRY_ALLOC(places);
	if (count)
		TRY(place_boxes(boxes, count, places, &deepest));

	uint32_t height = TOP + (deepest + 1) * ROW + MARGIN;

	fprintf(to,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
		"viewBox=\"0 0 %d %u\" font-family=\"monospace\" font-size=\"12\">\n"
		"<style>g rect{stroke:#fff;stroke-width:.4}"
		"g:hover rect{stroke:#000;stroke-width:1}</style>\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		"<text x=\"%d\" y=\"24\" font-family=\"sans-serif\" font-size=\"15\">",
		WIDTH, height, WIDTH, height, MARGIN);
	TRY(put_text(title, SIZE_MAX, to));
	fputs("</text>\n", to);
	for (size_t id = 0; id < count; id++)
		if (places[id].is_drawn)
			TRY(put_box(&boxes[id], &places[id],
				    TOP + (deepest - places[id].depth) * ROW, to));
	fputs("</svg>\n", to);
	return NULL;
}
