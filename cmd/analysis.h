/* What the subcommands that read recordings share: filters, images, and a safe output. */
#pragma once

#include <xprof/report/archive.h>
#include <xprof/stream/output.h>

#include "cmd.h"
#include "conversion.h"

enum {
	OPTION_IMAGE_PATH = 256,
	OPTION_GUEST_ROOT,
	OPTION_XEN,
	OPTION_VMLINUX,
	OPTION_PASSIVE_IMAGES,
	OPTION_FILTER,					/* plus its kind */
	OPTION_OWN = OPTION_FILTER + FILTER_KIND_COUNT, /* the first for a subcommand's own use */
};

/* clang-format off */
#define ANALYSIS_OPTIONS                                                     \
	{ "output", required_argument, NULL, 'o' },                           \
	{ "help", no_argument, NULL, 'h' },                                   \
	{ "domain", required_argument, NULL, OPTION_FILTER + FILTER_DOMAIN }, \
	{ "comm", required_argument, NULL, OPTION_FILTER + FILTER_COMM },     \
	{ "pid", required_argument, NULL, OPTION_FILTER + FILTER_PID },       \
	{ "tid", required_argument, NULL, OPTION_FILTER + FILTER_TID },       \
	{ "cpu", required_argument, NULL, OPTION_FILTER + FILTER_CPU },       \
	{ "image", required_argument, NULL, OPTION_FILTER + FILTER_IMAGE },   \
	{ "symbol", required_argument, NULL, OPTION_FILTER + FILTER_SYMBOL }, \
	{ "event", required_argument, NULL, OPTION_FILTER + FILTER_EVENT },   \
	{ "since", required_argument, NULL, OPTION_FILTER + FILTER_SINCE },   \
	{ "until", required_argument, NULL, OPTION_FILTER + FILTER_UNTIL },   \
	{ "image-path", required_argument, NULL, OPTION_IMAGE_PATH },         \
	{ "guest-root", required_argument, NULL, OPTION_GUEST_ROOT },         \
	{ "xen", required_argument, NULL, OPTION_XEN },                       \
	{ "vmlinux", required_argument, NULL, OPTION_VMLINUX },               \
	{ "passive-images", required_argument, NULL, OPTION_PASSIVE_IMAGES }
/* clang-format on */

#define ANALYSIS_HELP                                                                   \
	"  -h, --help              show this\n"                                         \
	"\n"                                                                            \
	"Filters, as for xprof report:\n"                                               \
	"      --domain LIST  --comm LIST  --pid LIST  --tid LIST  --cpu LIST\n"        \
	"      --image LIST  --symbol LIST  --event LIST  --since TIME  --until TIME\n" \
	"\n"                                                                            \
	"Where images are, as for xprof report:\n"                                      \
	"      --image-path LIST  --guest-root DOMAIN:DIR\n"                            \
	"      --xen FILE  --vmlinux FILE  --passive-images LIST\n"

/* All zeroes is a new one. */
struct analysis {
	struct report_request request;
	struct image_options images;
	const char *output; /* NULL: none was given */
	enum output_kind output_kind;
	struct output file;
	bool wants_help, shuns_pager;
};

void analysis_deinit(struct analysis *analysis);

/* Takes -i or one of ANALYSIS_OPTIONS from getopt_long. Any other is an error. */
MUST_CHECK struct error *analysis_take(struct analysis *analysis, int option, char **argv);

/*
 * Refuses an output that would replace a recording, an image or an input. Then converts the
 * inputs that need it, and opens the images.
 */
MUST_CHECK struct error *analysis_prepare(struct analysis *analysis);

/* The output may be standard output. A file takes its name only if finished with no error. */
MUST_CHECK struct error *analysis_open_output(struct analysis *analysis, FILE **to);
MUST_CHECK struct error *analysis_finish_output(struct analysis *analysis, struct error *error);

/* Refuses an output that would replace one of the images that the user gave. */
MUST_CHECK struct error *check_images_kept(const char *path, enum output_kind kind,
					   const struct image_options *images);

/* Writes an archive, and says what is in it. */
MUST_CHECK struct error *archive_save(struct report_request *request, struct sample_test test,
				      const char *path, enum output_kind kind, bool with_source);
