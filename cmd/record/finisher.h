/* A thread that keeps the right to write files, which the sampling one gives up, for the end. */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include <xprof/stream/output.h>

struct finisher {
	struct output *output; /* NULL until it is started */
	pthread_t thread;
	sem_t go;
	bool run_failed;
};

MUST_CHECK struct error *finisher_start(struct finisher *finisher, struct output *output);

/* Has the thread call output_finish, and ends it. */
MUST_CHECK struct error *finisher_run(struct finisher *finisher, bool run_failed);
