/* Parses the arguments that OProfile's reporting commands share, and runs one. */
#include "reading.h"

#include <string.h>

#include "compat.h"

void reading_job_deinit(struct reading_job *job)
{
	analysis_deinit(&job->analysis);
	string_vec_deinit(&job->options.symbols);
	string_vec_deinit(&job->options.excluded_symbols);
	string_vec_deinit(&job->options.search_dirs);
	string_vec_deinit(&job->options.base_dirs);
	string_vec_deinit(&job->options.files);
	string_vec_deinit(&job->options.excluded_files);
	buffer_deinit(&job->command);
	for (size_t i = 0; i < ARRAY_LEN(job->specs); i++) {
		spec_deinit(&job->specs[i]);
		vec_deinit(&job->requests[i].inputs);
		filter_deinit(&job->requests[i].filter);
		image_choice_deinit(&job->requests[i].choice);
	}
}

static struct error *parse_threshold(const char *text, double *percent)
{
	char *end;

	*percent = strtod(text, &end);
	if (end > text && (!*end || strcmp(end, "%") == 0) && *percent >= 0 && *percent <= 100)
		return NULL;
	return error_new("'%s' is not a percentage from 0 to 100", text);
}

static struct error *parse_merge(const char *list, unsigned int *merged)
{
	static const struct {
		const char *name;
		unsigned int merged;
	} kinds[] = {
		{ "lib", SEPARATE_LIB | SEPARATE_KERNEL },
		{ "library", SEPARATE_LIB | SEPARATE_KERNEL },
		{ "cpu", SEPARATE_CPU },
		{ "tid", SEPARATE_THREAD },
		{ "tgid", SEPARATE_THREAD | SEPARATE_PROCESS },
		{ "unitmask", SEPARATE_UNIT_MASK },
		{ "all", ~0U },
	};
	CLEANUP(string_vec_deinit) string_vec names = { 0 };

	TRY(parse_list(list, &names));
	vec_each(name, &names) {
		unsigned int found = 0;

		for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
			found |= strcmp(*name, kinds[i].name) == 0 ? kinds[i].merged : 0;
		if (!found)
			return error_new("'%s' is not lib, cpu, tid, tgid, unitmask or all", *name);
		*merged |= found;
	}
	return NULL;
}

struct error *reading_take(struct reading_job *job, int option, char **argv)
{
	struct op_options *options = &job->options;

	switch (option) {
	case 'v':
		job->wants_version = true;
		return NULL;
	case 'V':
		job->is_verbose = true;
		return NULL;
	case OPTION_SESSION_DIR:
		job->specs[0].session_dir = job->specs[1].session_dir = optarg;
		return *optarg ? NULL : error_new("--session-dir needs a folder's name");
	case 'p':
	case 'R':
		return in_option(option == 'p' ? "--image-path" : "--root",
				 image_options_add_folders(&job->analysis.images, optarg));
	case 'x':
		job->no_dependents = true;
		return NULL;
	case 't':
		return in_option("--threshold", parse_threshold(optarg, &options->threshold));
	case 'i':
		return in_option("--include-symbols",
				 symbol_patterns_add(&options->symbols, optarg));
	case 'e':
		return in_option("--exclude-symbols",
				 symbol_patterns_add(&options->excluded_symbols, optarg));
	case 'm':
		return in_option("--merge", parse_merge(optarg, &options->merged));
	case 'D':
		options->mangled = strcmp(optarg, "none") == 0;
		if (options->mangled || strcmp(optarg, "normal") == 0 ||
		    strcmp(optarg, "smart") == 0)
			return NULL;
		return error_new("--demangle: '%s' is not none, normal or smart", optarg);
	default:
		return analysis_take(&job->analysis, option, argv);
	}
}

static struct error *add_word(struct reading_job *job, size_t side, const char *word)
{
	return spec_add(&job->specs[side], word, &job->requests[side].filter,
			&job->requests[side].choice);
}

/* What stands outside the braces of a difference holds for both sides. */
static struct error *parse_specs(struct reading_job *job, char **words, bool takes_differences)
{
	size_t closed = 0;
	bool is_open = false, is_sound = true;

	for (; *words && is_sound; words++) {
		const bool is_empty = strcmp(*words, "{}") == 0;

		if (is_empty || strcmp(*words, "{") == 0) {
			is_sound = !is_open && closed < 2;
			is_open = !is_empty;
			closed += is_empty;
		} else if (strcmp(*words, "}") == 0) {
			is_sound = is_open;
			is_open = false;
			closed++;
		} else {
			for (size_t side = 0; side < 2; side++)
				if (!is_open || side == closed)
					TRY(add_word(job, side, *words));
		}
	}
	if (!is_sound || is_open || closed == 1)
		return error_new(
			"the braces do not pair up; write a difference as { SPEC } { SPEC }");
	if (closed && !takes_differences)
		return error_new("only opreport shows differences; leave out the braces");
	job->count = closed ?: 1;
	return NULL;
}

static struct error *parse_arguments(const struct reading_command *command, struct reading_job *job,
				     int argc, char **argv)
{
	for (int i = 0; i < argc; i++)
		buffer_printf(&job->command, "%s%s", i ? " " : "", argv[i]);
	job->options.command = buffer_string(&job->command);
	for (int option;
	     (option = compat_getopt(argc, argv, command->letters, command->long_options)) != -1;)
		TRY(command->take(job, option == OPTION_HELP ? 'h' : option, argv));
	if (job->analysis.wants_help || job->wants_version)
		return NULL;
	TRY(parse_specs(job, argv + optind, command->takes_differences));
	return command->check(job);
}

static struct error *prepare(struct reading_job *job)
{
	struct report_request *all = &job->analysis.request;

	for (size_t i = 0; i < job->count; i++) {
		TRY(spec_find_inputs(&job->specs[i], &job->requests[i]));
		vec_each(path, &job->specs[i].paths) {
			TRY_ALLOC(vec_push(&all->inputs, *path));
			if (job->is_verbose ||
			    !(job->specs[i].session_dir || job->specs[i].archive))
				say("reading %s", *path);
		}
	}
	TRY(analysis_prepare(&job->analysis));
	for (struct report_request *request = job->requests; request < job->requests + job->count;
	     request++) {
		TRY(oprofile_format_find(job->format, &request->format));
		request->stand_ins = all->stand_ins;
		request->symbolizer = all->symbolizer;
		request->oprofile = &job->options;
		request->choice.no_dependents = job->no_dependents;
		request->with_addresses = job->with_addresses;
		request->with_lines = job->with_lines;
		request->with_callers = job->with_callers;
	}
	job->requests[1].baseline = &job->requests[0];
	return NULL;
}

static struct error *load_and_run(const struct reading_command *command, struct reading_job *job)
{
	CLEANUP(profile_destroyp) struct profile *profile = NULL;

	TRY(prepare(job));
	TRY(profile_load(&job->requests[job->count - 1], &profile));
	return command->run(job, profile);
}

int reading_main(const struct reading_command *command, struct reading_job *job, int argc,
		 char **argv)
{
	struct error *error = parse_arguments(command, job, argc, argv);

	if (error)
		return fail(error, EXIT_USAGE);
	if (job->analysis.wants_help)
		return fputs(command->help, stdout) < 0;
	if (job->wants_version)
		return compat_print_version(argv[0]);
	error = load_and_run(command, job);
	return error ? fail(error, EXIT_FAILURE) : EXIT_SUCCESS;
}

struct error *reading_write(struct reading_job *job, const struct profile *profile)
{
	FILE *to;

	TRY(analysis_open_output(&job->analysis, &to));
	TRY(analysis_finish_output(&job->analysis, job->requests->format->write(profile, to)));
	say_profile_warnings(profile);
	return NULL;
}

void say_profile_warnings(const struct profile *profile)
{
	vec_each(warning, profile_warnings(profile))
		say("warning: %s", warning->text);
}
