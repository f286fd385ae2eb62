/* opannotate: samples beside the source or the instructions. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include <xprof/base/io.h>

#include "compat.h"
#include "reading.h"
#include "session.h"

#define SOURCE_MAX_BYTES (64U << 20)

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
	string_vec search_dirs, base_dirs, files, excluded_files;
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
		job->options.lines = true;
		return NULL;
	case 'a':
		job->options.view = VIEW_ASSEMBLY;
		return NULL;
	case 'o':
		args->output_dir = optarg;
		return *optarg ? NULL : error_new("--output-dir needs a folder's name");
	case 'd':
		return in_option("--search-dirs", parse_list(optarg, &args->search_dirs));
	case 'b':
		return in_option("--base-dirs", parse_list(optarg, &args->base_dirs));
	case OPTION_INCLUDE_FILE:
		return in_option("--include-file", parse_list(optarg, &args->files));
	case OPTION_EXCLUDE_FILE:
		return in_option("--exclude-file", parse_list(optarg, &args->excluded_files));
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

	job->options.long_names = true;
	if (args->base_dirs.len && !args->search_dirs.len)
		return error_new("--base-dirs says what --search-dirs stands for; give both");
	if (job->options.view != VIEW_ASSEMBLY) {
		job->options.view = VIEW_SOURCE;
		return job->options.lines ? NULL : error_new("give --source, --assembly or both");
	}
	if (args->output_dir || args->files.len || args->excluded_files.len ||
	    args->search_dirs.len)
		return error_new("--assembly goes by function; leave out --output-dir, "
				 "--search-dirs, --include-file and --exclude-file");
	return NULL;
}

/* A pattern may stand for the path, the file's name, or any folder above it. */
static bool is_listed(const string_vec *patterns, const char *path)
{
	vec_each(pattern, patterns)
		for (const char *tail = path; tail; tail = strchr(tail, '/'), tail += tail != NULL)
			if (fnmatch(*pattern, tail, FNM_LEADING_DIR) == 0)
				return true;
	return false;
}

/* Whoever built the program chose the path, so ".." is worked out and never leads above the top. */
static void append_confined(struct buffer *out, const char *path)
{
	const size_t top = out->len;

	for (size_t length; *path; path += length + (path[length] == '/')) {
		length = strcspn(path, "/");
		if (length == 2 && strncmp(path, "..", 2) == 0)
			while (out->len > top && out->data[--out->len] != '/')
				continue;
		else if (length > 1 || (length && *path != '.'))
			buffer_printf(out, "/%.*s", (int)length, path);
	}
}

static void search_source(const struct opannotate *args, struct op_source *source)
{
	AUTO_BUFFER struct buffer path = { 0 };
	const char *tail = source->path;

	vec_each(base, &args->base_dirs)
		if (tail == source->path && strncmp(tail, *base, strlen(*base)) == 0)
			tail += strlen(*base);
	vec_each(folder, &args->search_dirs) {
		AUTO_CLOSE int fd = -1;

		path.len = 0;
		buffer_printf(&path, "%s", *folder);
		append_confined(&path, tail);

		AUTO_ERROR struct error *error =
			open_regular(buffer_string(&path), &fd)
				?: read_to_end(fd, SOURCE_MAX_BYTES, &source->text);

		if (!error)
			return;
		source->text.len = 0;
	}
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

static struct error *write_file(const struct sheet *sheet, const struct op_source *source,
				const char *output_dir)
{
	AUTO_BUFFER struct buffer path = { 0 };
	FILE *to;

	buffer_printf(&path, "%s/.", output_dir);
	append_confined(&path, source->path);

	CLEANUP(analysis_deinit) struct analysis file = { .output = buffer_string(&path) };

	TRY_ALLOC(!path.failed);

	AUTO_FREE char *folder =
		strndup(file.output, (size_t)(basename(file.output) - file.output));

	TRY_ALLOC(folder);
	TRY(check_replaceable(file.output));
	TRY(make_folders(folder));
	TRY(analysis_open_output(&file, &to));

	struct error *error = sheet_write_source(sheet, source, true, to);

	sheet_write_preamble(sheet, to);
	return analysis_finish_output(&file, error);
}

static struct error *write_sources(const struct opannotate *args, struct sheet *sheet)
{
	CLEANUP(op_source_vec_deinit) op_source_vec sources = { 0 };
	size_t kept = 0;

	TRY(sheet_list_sources(sheet, &sources));
	vec_each(source, &sources)
		if ((!args->files.len || is_listed(&args->files, source->path)) &&
		    !is_listed(&args->excluded_files, source->path))
			sources.data[kept++] = *source;
	sources.len = kept;
	if (!kept)
		return error_new(
			"no source file is left to show; build with -g, choose more files, "
			"or use --assembly");
	vec_each(source, &sources)
		search_source(args, source);
	TRY(sheet_read_sources(sheet, &sources));
	if (!args->output_dir)
		sheet_write_preamble(sheet, stdout);
	vec_each(source, &sources)
		TRY(args->output_dir ? write_file(sheet, source, args->output_dir)
				     : sheet_write_source(sheet, source, false, stdout));
	return NULL;
}

static struct error *run(struct reading_job *job)
{
	CLEANUP(sheet_destroyp) struct sheet *sheet = NULL;

	TRY(sheet_load(&job->options, job->selections, 1, &sheet));
	TRY(analysis_finish_output(&job->analysis,
				   job->options.view == VIEW_ASSEMBLY
					   ? sheet_write_assembly(sheet, stdout)
					   : write_sources(opannotate_of(job), sheet)));
	say_sheet_warnings(sheet);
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
	string_vec_deinit(&args.search_dirs);
	string_vec_deinit(&args.base_dirs);
	string_vec_deinit(&args.files);
	string_vec_deinit(&args.excluded_files);
	return status;
}
