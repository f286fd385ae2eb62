/* xprof archive: packs recordings with their binaries. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "analysis.h"

#define DEFAULT_OUTPUT "xprof.archive"

static const char help[] =
	"Usage: xprof archive [-i FILE]... [options]\n"
	"\n"
	"Make one file of a recording and its binaries, debug files and source, which\n"
	"report, info, annotate and diff read on any machine. What a filter rejects is\n"
	"left out: its samples, names and files. So are the profiled command's arguments.\n"
	"\n"
	"  -i, --input FILE        a recording or a folder of segments (default " DEFAULT_RECORDING
	")\n"
	"  -o, --output FILE       the archive, which must not exist (default " DEFAULT_OUTPUT ")\n"
	"      --no-source         leave source files out\n" ANALYSIS_HELP;

enum {
	OPTION_NO_SOURCE = OPTION_OWN,
};

static const struct option long_options[] = {
	{ "input", required_argument, NULL, 'i' },
	{ "no-source", no_argument, NULL, OPTION_NO_SOURCE },
	ANALYSIS_OPTIONS,
	{ 0 },
};

static struct error *parse_arguments(int argc, char **argv, struct analysis *analysis,
				     bool *with_source)
{
	for (int option; (option = getopt_long(argc, argv, ":i:o:h", long_options, NULL)) != -1;) {
		if (option == OPTION_NO_SOURCE)
			*with_source = false;
		else
			TRY(analysis_take(analysis, option, argv));
	}
	if (analysis->wants_help)
		return NULL;
	if (optind < argc)
		return error_new("unexpected argument '%s'; name a recording with -i, and the "
				 "archive with -o",
				 argv[optind]);
	if (strcmp(analysis->output, "-") == 0)
		return error_new(
			"an archive is not written to standard output; give -o a file's name");
	return filter_check(&analysis->request.filter);
}

struct error *archive_save(struct report_request *request, struct sample_test test,
			   const char *path, enum output_kind kind, bool with_source)
{
	CLEANUP(output_deinit) struct output output = { 0 };
	CLEANUP(packer_deinit) struct packer packer = { .with_source = with_source };
	CLEANUP(profile_destroyp) struct profile *profile = NULL;
	struct stat status;

	TRY(output_init(&output, path, kind, tell_user));
	TRY(archive_write(request, test, output.fd, &packer, &profile));
	if (fstat(output.fd, &status) < 0 || (S_ISREG(status.st_mode) && fsync(output.fd) < 0))
		return error_system(errno, "cannot write %s", path);
	TRY(output_finish(&output, false));
	vec_each(warning, profile_warnings(profile))
		if (warning->urgent)
			say("warning: %s", warning->text);
	vec_each(gap, &packer.omitted)
		say("warning: left out %s", *gap);
	say("wrote %s (%.1f MB): images with code: %" PRIu64 ", source files added: %" PRIu64, path,
	    (double)status.st_size / 1e6, packer.images, packer.source_files);
	return NULL;
}

static struct error *archive(struct analysis *analysis, bool with_source)
{
	/* Any file may turn out to be an input: a binary, say, or a source file. */
	analysis->output_kind = OUTPUT_NEW;
	TRY(analysis_prepare(analysis));
	return archive_save(&analysis->request, (struct sample_test){ 0 }, analysis->output,
			    OUTPUT_NEW, with_source);
}

int archive_main(int argc, char **argv)
{
	CLEANUP(analysis_deinit) struct analysis analysis = { .output = DEFAULT_OUTPUT };
	bool with_source = true;
	struct error *error = parse_arguments(argc, argv, &analysis, &with_source);

	if (error)
		return fail(error, EXIT_USAGE);
	if (analysis.wants_help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	error = archive(&analysis, with_source);
	return error ? fail(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
