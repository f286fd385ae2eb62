#include "finisher.h"

#include <xprof/collector/collector.h>

static void *wait_and_finish(void *argument)
{
	struct finisher *finisher = argument;

	error_destroy(privileges_keep(PRIVILEGES_TO_WRITE));
	while (sem_wait(&finisher->go) < 0)
		continue;
	return output_finish(finisher->output, finisher->run_failed);
}

struct error *finisher_start(struct finisher *finisher, struct output *output)
{
	sem_init(&finisher->go, 0, 0);
	finisher->output = output;

	const int errnum = pthread_create(&finisher->thread, NULL, wait_and_finish, finisher);

	if (!errnum)
		return NULL;
	finisher->output = NULL;
	return error_system(errnum, "cannot start a thread");
}

struct error *finisher_run(struct finisher *finisher, bool run_failed)
{
	void *error = NULL;

	finisher->run_failed = run_failed;
	sem_post(&finisher->go);
	pthread_join(finisher->thread, &error);
	sem_destroy(&finisher->go);
	return error;
}
