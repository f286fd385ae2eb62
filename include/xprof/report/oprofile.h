/* Recordings as OProfile's tools show them: by application, with a column for each event. */
#pragma once

#include <xprof/report/report.h>

#define COMM_MAX 15 /* Linux cuts a command's name here */

enum separation {
	SEPARATE_LIB = 1 << 0,
	SEPARATE_KERNEL = 1 << 1,
	SEPARATE_THREAD = 1 << 2, /* a column for each */
	SEPARATE_CPU = 1 << 3,
	SEPARATE_PROCESS = 1 << 4,
	SEPARATE_UNIT_MASK = 1 << 5,
};

/* Reads a list for --separate. */
MUST_CHECK struct error *separation_parse(const char *list, unsigned int *out);

/*
 * What OProfile settled while it recorded, and xprof leaves to the report. It travels as a comment
 * at the end of a recording's command line, and so into saved sessions and archives.
 */
struct op_setup {
	unsigned int separate;
	unsigned int depth; /* how many callers count */
	double mhz;	    /* 0: unknown */
	const char *images; /* the list of those that count; "" for all */
	bool is_recorded;   /* otherwise these are operf's defaults */
};

void op_setup_append(const struct op_setup *setup, struct buffer *command_line);

/* It points into the command line. */
struct op_setup op_setup_read(const char *command_line);

/* Each is a list of patterns from image_patterns_add. An empty one asks nothing. */
struct image_choice {
	string_vec images;	       /* the application, or the image itself */
	string_vec libraries;	       /* the image itself */
	string_vec excluded;	       /* either */
	string_vec excluded_libraries; /* the image itself */
};

void image_choice_deinit(struct image_choice *choice);

enum op_view {
	VIEW_IMAGES,
	VIEW_SYMBOLS,
	VIEW_CALLS,
	VIEW_SOURCE,
	VIEW_ASSEMBLY,
};

enum op_order {
	ORDER_SAMPLE,
	ORDER_IMAGE,
	ORDER_APP_NAME,
	ORDER_SYMBOL,
	ORDER_DEBUG,
	ORDER_VMA,
	ORDER_COUNT,
};

/* All zeroes is the summary by image. */
struct op_options {
	enum op_view view;
	const char *command; /* as typed */
	enum op_order order[ORDER_COUNT];
	size_t order_len;
	unsigned int merged; /* separations to undo */
	double threshold;    /* in percent */
	string_vec symbols, excluded_symbols;
	bool details, lines, addresses, accumulated, long_names, mangled;
	bool reversed, global_percent, no_header, no_dependents;
};

/* One profile specification. The request's filter has all of it that is not about images. */
struct op_selection {
	struct report_request request;
	struct image_choice choice;
};

struct sheet;

/*
 * Sums one selection, or two for their difference. Completes their requests. The options and the
 * selections must outlive the sheet. It is an error if one has no samples.
 */
MUST_CHECK struct error *sheet_load(const struct op_options *options,
				    struct op_selection *selections, size_t count,
				    struct sheet **out);
void sheet_destroy(struct sheet *sheet);
DEFINE_CLEANUP(sheet)

/* Those that bear on what the sheet shows. Writing may add some. */
const warning_vec *sheet_warnings(const struct sheet *sheet);

/* Appends the path, or without one the name, of each image with samples. */
MUST_CHECK struct error *sheet_list_images(const struct sheet *sheet, string_vec *paths);

/* For VIEW_IMAGES, VIEW_SYMBOLS and VIEW_CALLS; XML for the last two. */
MUST_CHECK struct error *sheet_write_text(const struct sheet *sheet, FILE *to);
MUST_CHECK struct error *sheet_write_xml(const struct sheet *sheet, FILE *to);

/* For VIEW_ASSEMBLY. With the options' lines, the source is mixed in. */
MUST_CHECK struct error *sheet_write_assembly(struct sheet *sheet, FILE *to);

/* A file of VIEW_SOURCE. */
struct op_source {
	const char *path;   /* as the debug information has it */
	struct buffer text; /* empty if there is none */
	uint32_t item;
};

typedef VEC(struct op_source) op_source_vec;
void op_source_vec_deinit(op_source_vec *sources);

/* The files that reach the threshold, heaviest first, with no text yet. */
MUST_CHECK struct error *sheet_list_sources(const struct sheet *sheet, op_source_vec *sources);

/* Checks the text that they have, and gives the others the file that was built, or warns. */
MUST_CHECK struct error *sheet_read_sources(struct sheet *sheet, op_source_vec *sources);

#define ANNOTATION_MARK " * Command line: "

/* The comment that says how an annotation was made. It has ANNOTATION_MARK. */
void sheet_write_preamble(const struct sheet *sheet, FILE *to);

/* With keeps_lines the file's totals come last, so that each line keeps its number. */
MUST_CHECK struct error *sheet_write_source(const struct sheet *sheet,
					    const struct op_source *source, bool keeps_lines,
					    FILE *to);
