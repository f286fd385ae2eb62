/* opannotate: samples beside the source or the instructions. */
#include <string.h>
#include <sys/stat.h>

#include <xprof/base/io.h>

#include "compat.h"
#include "reading.h"
#include "session.h"

static const char help[] =
	"Usage: opannotate -s|-a [options] [specification]\n"
	"\n"
	"Show a session's samples beside the source or the instructions.\n"
	"\n"
	"  -s, --source                  whole source files; with -a, their lines mixed in\n"
	"  -a, --assembly                the instructions of each function\n"
	"  -o, --output-dir DIR          write each source file under this folder\n"
	"  -d, --search-dirs LIST        look for source files here first\n"
	"  -b, --base-dirs LIST          take these off the front of their paths for that\n"
	"      --include-file LIST       only these source files; globs are allowed\n"
	"      --exclude-file LIST       all but these\n" SYMBOL_HELP READING_HELP;

enum {
	OPTION_INCLUDE_FILE = OPTION_READER,
	OPTION_EXCLUDE_FILE,
	OPTION_OBJDUMP_PARAMS,
};

static const struct option long_options[] = {
	{ "source", no_argument, NULL, 's' },
	{ "assembly", no_argument, NULL, 'a' },
	{ "output-dir", required_argument, NULL, 'o' },
	{ "search-dirs", required_argument, NULL, 'd' },
	{ "base-dirs", required_argument, NULL, 'b' },
	{ "include-file", required_argument, NULL, OPTION_INCLUDE_FILE },
	{ "exclude-file", required_argument, NULL, OPTION_EXCLUDE_FILE },
	{ "objdump-params", required_argument, NULL, OPTION_OBJDUMP_PARAMS },
	SYMBOL_OPTIONS,
	READING_OPTIONS,
	{ 0 },
};

struct opannotate {
	struct reading_job job;
	const char *output_dir;
	bool as_assembly;
};

static struct opannotate *opannotate_of(struct reading_job *job)
{
	return CONTAINER_OF(job, struct opannotate, job);
}

static struct error *take(struct reading_job *job, int option, char **argv)
{
	struct opannotate *args = opannotate_of(job);

	switch (option) {
	case 's':
		job->with_lines = true;
		return NULL;
	case 'a':
		args->as_assembly = true;
		return NULL;
	case 'o':
		args->output_dir = optarg;
		return *optarg ? NULL : error_new("--output-dir needs a folder's name");
	case 'd':
		return in_option("--search-dirs", parse_list(optarg, &job->options.search_dirs));
	case 'b':
		return in_option("--base-dirs", parse_list(optarg, &job->options.base_dirs));
	case OPTION_INCLUDE_FILE:
		return in_option("--include-file", parse_list(optarg, &job->options.files));
	case OPTION_EXCLUDE_FILE:
		return in_option("--exclude-file",
				 parse_list(optarg, &job->options.excluded_files));
	case OPTION_OBJDUMP_PARAMS:
		say("--objdump-params has no effect: xprof does not run objdump");
		return NULL;
	default:
		return reading_take(job, option, argv);
	}
}

static struct error *check(struct reading_job *job)
{
	const struct opannotate *args = opannotate_of(job);

	job->format = args->as_assembly ? "assembly" : "source";
	job->with_addresses = job->options.long_names = true;
	if (job->options.base_dirs.len && !job->options.search_dirs.len)
		return error_new("--base-dirs says what --search-dirs stands for; give both");
	if (!args->as_assembly)
		return job->with_lines ? NULL : error_new("give --source, --assembly or both");
	if (args->output_dir || job->options.files.len || job->options.excluded_files.len ||
	    job->options.search_dirs.len)
		return error_new("--assembly goes by function; leave out --output-dir, "
				 "--search-dirs, --include-file and --exclude-file");
	return NULL;
}

/* With -o at the top of the source tree, the path would be that of the source itself. */
static struct error *check_replaceable(const char *path)
{
	AUTO_BUFFER struct buffer text = { 0 };
	static const char mark[] = "\n" ANNOTATION_MARK "opannotate";
	struct stat status;

	if (lstat(path, &status) < 0)
		return NULL;
	if (S_ISREG(status.st_mode))
		error_destroy(read_path(path, 4 * SOURCE_MAX_BYTES, &text));
	if (text.len && memmem(text.data, text.len, mark, strlen(mark)))
		return NULL;
	return error_new("%s is no annotation and will not be overwritten; give -o another folder",
			 path);
}

static struct error *write_file(const struct profile *profile, size_t index, const char *output_dir)
{
	AUTO_BUFFER struct buffer path = { 0 };
	FILE *to;

	buffer_printf(&path, "%s/.", output_dir);
	append_confined(&path, op_source_path(profile, index));

	CLEANUP(analysis_deinit) struct analysis file = { .output = buffer_string(&path) };

	TRY_ALLOC(!path.failed);

	AUTO_FREE char *folder =
		strndup(file.output, (size_t)(basename(file.output) - file.output));

	TRY_ALLOC(folder);
	TRY(check_replaceable(file.output));
	TRY(make_folders(folder));
	TRY(analysis_open_output(&file, &to));
	return analysis_finish_output(&file, op_write_source(profile, index, to));
}

static struct error *run(struct reading_job *job, const struct profile *profile)
{
	const char *output_dir = opannotate_of(job)->output_dir;

	if (!output_dir)
		return reading_write(job, profile);
	for (size_t i = 0; op_source_path(profile, i); i++)
		TRY(write_file(profile, i, output_dir));
	say_profile_warnings(profile);
	return NULL;
}

int opannotate_main(int argc, char **argv)
{
	static const struct reading_command command = {
		help, READING_LETTERS SYMBOL_LETTERS "sao:d:b:", long_options, false, take, check,
		run,
	};
	struct opannotate args = { 0 };
	const int status = reading_main(&command, &args.job, argc, argv);

	reading_job_deinit(&args.job);
	return status;
}
