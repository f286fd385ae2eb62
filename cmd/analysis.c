#include "analysis.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include <xprof/io.h>

#define PROGRESS_NAME_MAX 32

void analysis_deinit(struct analysis *analysis)
{
	vec_deinit(&analysis->request.inputs);
	filter_deinit(&analysis->request.filter);
	renamer_destroy(analysis->request.renamer);
	image_options_deinit(&analysis->images);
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

static bool is_file(const char *path, const struct stat *file)
{
	struct stat status;

	return path && stat(path, &status) == 0 && status.st_dev == file->st_dev &&
	       status.st_ino == file->st_ino;
}

/* -o for -i is an easy slip, and a recording cannot be made again. */
static struct error *check_output(const struct analysis *analysis)
{
	const struct image_options *images = &analysis->images;
	char start[SELFMAG + 1];
	struct stat output;
	bool is_input, is_recording;

	if (!writes_to_file(analysis) || stat(analysis->output, &output) < 0 ||
	    !S_ISREG(output.st_mode))
		return NULL;
	read_line(analysis->output, start, sizeof(start));
	is_input = is_file(images->xen, &output) || is_file(images->vmlinux, &output);
	vec_each(guest, &images->guests)
		is_input |= is_file(guest->path, &output);
	vec_each(input, &analysis->request.inputs)
		is_input |= is_file(*input, &output);
	if (is_input || strcmp(start, ELFMAG) == 0)
		return error_new("%s is %s and will not be overwritten; give -o another name",
				 analysis->output, is_input ? "an input" : "a binary");
	TRY(looks_like_recording(analysis->output, &is_recording));
	if (is_recording)
		return error_new("%s is a recording and will not be overwritten; "
				 "read it with -i, or give -o another name",
				 analysis->output);
	return NULL;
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
	return renamer_create(&analysis->images, isatty(STDERR_FILENO) ? show_download : NULL,
			      &analysis->request.renamer);
}

struct error *analysis_open_output(const struct analysis *analysis, FILE **to)
{
	*to = writes_to_file(analysis) ? fopen(analysis->output, "we") : stdout;
	return *to ? NULL : error_system(errno, "cannot create %s", analysis->output);
}

struct error *analysis_finish_output(const struct analysis *analysis, FILE *to, struct error *error)
{
	bool failed = fflush(to) != 0 || ferror(to);

	if (to != stdout)
		failed |= fclose(to) != 0;
	if (failed)
		error_keep_first(&error,
				 error_system(errno, "cannot write %s",
					      writes_to_file(analysis) ? analysis->output
								       : "standard output"));
	return error;
}
