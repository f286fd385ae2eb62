/* An archive is a folder with one file for each session, which xprof's own commands read too. */
#include <fcntl.h>
#include <string.h>

#include <xprof/base/io.h>

#include "compat.h"
#include "reading.h"
#include "session.h"

static const char help[] =
	"Usage: oparchive -o DIR [options] [specification]\n"
	"\n"
	"Pack sessions with their binaries, debug files and source, for archive:DIR on any\n"
	"machine. What the specification does not choose is left out: samples, names, files.\n"
	"\n"
	"  -o, --output-directory DIR    where the archive goes\n"
	"  -l, --list-files              only list the recordings and the images\n" READING_HELP;

static const struct option long_options[] = {
	{ "output-directory", required_argument, NULL, 'o' },
	{ "list-files", no_argument, NULL, 'l' },
	READING_OPTIONS,
	{ 0 },
};

struct oparchive {
	struct reading_job job;
	const char *folder;
	bool only_lists;
};

static struct oparchive *oparchive_of(struct reading_job *job)
{
	return CONTAINER_OF(job, struct oparchive, job);
}

static struct error *take(struct reading_job *job, int option, char **argv)
{
	if (option == 'o')
		oparchive_of(job)->folder = optarg;
	else if (option == 'l')
		oparchive_of(job)->only_lists = true;
	else
		return reading_take(job, option, argv);
	return NULL;
}

static struct error *check(struct reading_job *job)
{
	const struct oparchive *args = oparchive_of(job);

	job->format = "summary";
	if (args->only_lists || (args->folder && *args->folder))
		return NULL;
	return error_new("give the archive's folder with -o, or list its files with -l");
}

static struct error *list_files(const struct spec *spec, string_vec *images)
{
	vec_each(path, &spec->paths) {
		CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };
		AUTO_CLOSE int folder = open(*path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

		if (folder < 0)
			puts(*path);
		else
			TRY(segments_list(folder, &segments));
		vec_each(segment, &segments)
			printf("%s/%s\n", *path, segment->name);
	}
	vec_each(image, images)
		if (**image == '/')
			puts(make_printable(*image));
	return NULL;
}

static struct error *pack(struct reading_job *job, const struct profile *profile)
{
	CLEANUP(sample_test_deinit) struct sample_test test = { 0 };
	const char *folder = oparchive_of(job)->folder;
	CLEANUP(string_vec_deinit) string_vec paths = { 0 };
	AUTO_BUFFER struct buffer path = { 0 };

	vec_each(name, &job->specs->names) {
		path.len = 0;
		buffer_printf(&path, "%s%s%s" ARCHIVE_SUFFIX, folder,
			      folder[strlen(folder) - 1] == '/' ? "" : "/", *name);
		TRY_ALLOC(!path.failed);
		TRY(string_vec_add(&paths, buffer_string(&path)));
		vec_each(input, &job->specs->paths)
			TRY(output_check_input(buffer_string(&path), OUTPUT_ARCHIVE, *input));
	}
	TRY(sample_test_init(&test, profile));
	TRY(make_folders(folder));
	for (size_t i = 0; i < paths.len; i++) {
		const char *input = job->specs->paths.data[i];
		struct report_request request = *job->requests;

		request.inputs.data = &input;
		request.inputs.len = 1;
		TRY(archive_save(&request, test, paths.data[i], OUTPUT_ARCHIVE, true));
	}
	return NULL;
}

static struct error *run(struct reading_job *job, const struct profile *profile)
{
	CLEANUP(string_vec_deinit) string_vec images = { 0 };

	TRY(op_list_images(profile, &images));
	if (oparchive_of(job)->only_lists)
		return analysis_finish_output(&job->analysis, list_files(job->specs, &images));
	return pack(job, profile);
}

int oparchive_main(int argc, char **argv)
{
	static const struct reading_command command = {
		help, READING_LETTERS "o:l", long_options, false, take, check, run,
	};
	struct oparchive args = { 0 };
	const int status = reading_main(&command, &args.job, argc, argv);

	reading_job_deinit(&args.job);
	return status;
}
