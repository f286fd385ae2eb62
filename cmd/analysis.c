/* The options, output file and symbolizer that the reporting commands share. */
#include "analysis.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#define PROGRESS_NAME_MAX 32

void analysis_deinit(struct analysis *analysis)
{
	vec_deinit(&analysis->request.inputs);
	filter_deinit(&analysis->request.filter);
	symbolizer_destroy(analysis->request.symbolizer);
	image_options_deinit(&analysis->images);
	output_deinit(&analysis->file);
	stand_in_vec_deinit(&analysis->request.stand_ins);
}

struct error *analysis_take(struct analysis *analysis, int option, char **argv)
{
	struct image_options *images = &analysis->images;

	if (option >= OPTION_FILTER && option < OPTION_OWN) {
		enum filter_kind kind = (enum filter_kind)(option - OPTION_FILTER);

		return in_option(filter_option_name(kind),
				 filter_add(&analysis->request.filter, kind, optarg));
	}
	if ((option == 'i' || option == 'o') && !*optarg)
		return error_new("-%c needs a file's name; see xprof %s --help", option, argv[0]);
	switch (option) {
	case 'i':
		TRY_ALLOC(vec_push(&analysis->request.inputs, optarg));
		return NULL;
	case 'o':
		analysis->output = optarg;
		return NULL;
	case 'h':
		analysis->wants_help = true;
		return NULL;
	case OPTION_IMAGE_PATH:
		return in_option("--image-path", image_options_add_folders(images, optarg));
	case OPTION_GUEST_ROOT:
		return in_option("--guest-root", image_options_add_root(images, optarg));
	case OPTION_XEN:
		images->xen = optarg;
		return NULL;
	case OPTION_VMLINUX:
		images->vmlinux = optarg;
		return NULL;
	case OPTION_PASSIVE_IMAGES:
		return in_option("--passive-images", image_options_add_guests(images, optarg));
	default:
		return bad_option(option, argv);
	}
}

static bool writes_to_file(const struct analysis *analysis)
{
	return analysis->output && strcmp(analysis->output, "-") != 0;
}

struct error *check_images_kept(const char *path, enum output_kind kind,
				const struct image_options *images)
{
	TRY(output_check_input(path, kind, images->xen));
	TRY(output_check_input(path, kind, images->vmlinux));
	vec_each(guest, &images->guests)
		TRY(output_check_input(path, kind, guest->path));
	return NULL;
}

/* -o for -i is an easy slip, and a recording cannot be made again. */
static struct error *check_output(const struct analysis *analysis)
{
	if (!writes_to_file(analysis))
		return NULL;
	TRY(check_images_kept(analysis->output, analysis->output_kind, &analysis->images));
	vec_each(input, &analysis->request.inputs)
		TRY(output_check_input(analysis->output, analysis->output_kind, *input));
	TRY(output_check(analysis->output, analysis->output_kind));
	return check_packed_output(analysis->output);
}

/* One line, which is drawn again and again and then erased. */
static void show_download(const char *name, uint64_t bytes, uint64_t total)
{
	fputs("\r\033[K", stderr);
	if (!name)
		return;
	fputs("xprof: debuginfod: ", stderr);
	for (size_t i = 0; name[i] && i < PROGRESS_NAME_MAX; i++)
		fputc(name[i] >= ' ' && name[i] <= '~' ? name[i] : '?', stderr);
	fprintf(stderr, ": %.1f MB", (double)bytes / 1e6);
	if (total)
		fprintf(stderr, " of %.1f", (double)total / 1e6);
}

struct error *analysis_prepare(struct analysis *analysis)
{
	/* A limit on file size is a write error like any other. */
	signal(SIGXFSZ, SIG_IGN);
	if (!analysis->request.inputs.len)
		TRY_ALLOC(vec_push(&analysis->request.inputs, DEFAULT_RECORDING));
	TRY(check_output(analysis));
	TRY(convert_inputs(&analysis->request, &analysis->images));
	return symbolizer_create(&analysis->images, isatty(STDERR_FILENO) ? show_download : NULL,
				 &analysis->request.symbolizer);
}

struct error *analysis_open_output(struct analysis *analysis, FILE **to)
{
	if (writes_to_file(analysis))
		TRY(output_init(&analysis->file, analysis->output, OUTPUT_REPORT, tell_user));
	*to = analysis->file.stream ?: stdout;
	return NULL;
}

struct error *analysis_finish_output(struct analysis *analysis, struct error *error)
{
	if (analysis->file.stream)
		return error ?: output_finish(&analysis->file, false);
	if (fflush(stdout) != 0 || ferror(stdout))
		error_keep_first(&error, error_system(errno, "cannot write standard output"));
	return error;
}
