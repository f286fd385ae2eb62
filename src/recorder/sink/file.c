/* The sink of one file. A thread keeps the right to write files, which the sampling one drops. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>

#include <xprof/stream/output.h>

#include "sink.h"

struct output_file {
	struct recorder_sink sink;
	struct output output;
	pthread_t thread;
	bool has_thread;
	sem_t go;
	bool run_failed;
};

static struct error *create(const struct recorder_options *options, struct recorder_sink **out,
			    int *fd)
{
	struct output_file *file = calloc(1, sizeof(*file));

	TRY_ALLOC(file);
	file->sink.ops = &file_sink;
	sem_init(&file->go, 0, 0);
	*out = &file->sink;
	TRY(output_init(&file->output, options->sink.path, OUTPUT_RECORDING,
			options->callbacks.tell_user));
	*fd = fcntl(file->output.fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	return *fd < 0 ? error_system(errno, "cannot open %s", options->sink.path) : NULL;
}

static void *wait_and_finish(void *argument)
{
	struct output_file *file = argument;

	error_destroy(privileges_keep(PRIVILEGES_TO_WRITE));
	while (sem_wait(&file->go) < 0)
		continue;
	return output_finish(&file->output, file->run_failed);
}

static struct error *publish(struct recorder_sink *sink)
{
	struct output_file *file = CONTAINER_OF(sink, struct output_file, sink);

	TRY(output_publish(&file->output));

	const int errnum = pthread_create(&file->thread, NULL, wait_and_finish, file);

	file->has_thread = !errnum;
	return errnum ? error_system(errnum, "cannot start a thread") : NULL;
}

static struct error *finish(struct recorder_sink *sink, bool is_complete, bool run_failed)
{
	AUTO_FREE struct output_file *file = CONTAINER_OF(sink, struct output_file, sink);
	struct error *error = is_complete ? output_verify_recording(&file->output) : NULL;
	void *threads_error = NULL;

	file->run_failed = run_failed || error;
	sem_post(&file->go);
	if (file->has_thread)
		pthread_join(file->thread, &threads_error);
	error_keep_first(&error, threads_error);
	sem_destroy(&file->go);
	output_deinit(&file->output);
	return error;
}

const struct sink_ops file_sink = { .create = create, .publish = publish, .finish = finish };
