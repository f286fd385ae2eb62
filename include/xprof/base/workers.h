/* Threads that help the one that made them with a loop whose steps are independent. */
#pragma once

#include <xprof/base/error.h>

#define MAX_HELPERS 15

struct workers;

/* Does the steps from first up to end. worker is 0 for the caller, and from 1 for its helpers. */
typedef void workers_job(void *context, size_t worker, size_t first, size_t end);

/*
 * Returns when every helper has called confine, if that is not NULL. Under a limit on threads there
 * are fewer. *out is NULL if none are asked for, and on failure.
 */
MUST_CHECK struct error *workers_create(size_t helpers, struct error *(*confine)(void),
					struct workers **out);
void workers_destroy(struct workers *workers);
DEFINE_CLEANUP(workers)

/* With the caller. */
size_t workers_count(const struct workers *workers);

/* Returns when all steps are done. A short loop wakes nobody, and no sleeper is waited for. */
void workers_run(struct workers *workers, workers_job *job, void *context, size_t steps);
