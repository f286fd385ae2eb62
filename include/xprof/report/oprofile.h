/* Recordings as OProfile's tools show them: by application, with a column for each event. */
#pragma once

#include <xprof/report/report.h>

#define COMM_MAX 15 /* Linux cuts a command's name here */

/* All but the last are stored in recordings, and must keep their values. */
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

struct peek;

/* opcontrol's --image, for the recorder to apply to a sample. A report applies it again. */
bool op_images_take(const string_vec *patterns, unsigned int separate, const struct peek *peek);

enum op_order {
	ORDER_SAMPLE,
	ORDER_IMAGE,
	ORDER_APP_NAME,
	ORDER_SYMBOL,
	ORDER_DEBUG,
	ORDER_VMA,
	ORDER_COUNT,
};

/* How a layout is shown. All zeroes is the default. */
struct op_options {
	const char *command; /* as typed */
	enum op_order order[ORDER_COUNT];
	size_t order_len;
	unsigned int merged; /* separations to undo */
	double threshold;    /* in percent */
	string_vec symbols, excluded_symbols;
	bool addresses, accumulated, long_names, mangled;
	bool reversed, global_percent, no_header;

	/* For the format "source". */
	string_vec search_dirs, base_dirs, files, excluded_files;
};

/* For the format "summary". Appends the path, or without one the name, of each image in it. */
MUST_CHECK struct error *op_list_images(const struct profile *profile, string_vec *paths);

#define SOURCE_MAX_BYTES (64U << 20)

/* Every annotation has this, and then the command. */
#define ANNOTATION_MARK " * Command line: "

/* For the format "source". As the debug information has it; NULL after the last. */
const char *op_source_path(const struct profile *profile, size_t index);

/* Writes that file alone. Its totals come last, so that each line keeps its number. */
MUST_CHECK struct error *op_write_source(const struct profile *profile, size_t index, FILE *to);

/* Whoever built the program chose the path, so ".." is worked out and never leads above the top. */
void append_confined(struct buffer *out, const char *path);
