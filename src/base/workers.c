/* Hands out the steps of a loop in small shares, to whichever thread asks next. */
#include <xprof/base/workers.h>

#include <pthread.h>

/* A step takes about a microsecond, and waking a thread about ten. */
#define STEPS_IN_SHARE 32
#define SHARES_FOR_A_HELPER 2

struct workers {
	pthread_mutex_t lock;
	pthread_cond_t has_work, is_done;
	pthread_t threads[MAX_HELPERS];
	size_t helpers, ready;
	struct error *(*confine)(void);
	struct error *error;
	bool is_ending;

	workers_job *job;
	void *context;
	size_t steps, taken, done;
};

/* With the lock held. */
static void work(struct workers *workers, size_t worker)
{
	while (workers->taken < workers->steps) {
		const size_t first = workers->taken;
		const size_t end = workers->taken = MIN(first + STEPS_IN_SHARE, workers->steps);

		pthread_mutex_unlock(&workers->lock);
		workers->job(workers->context, worker, first, end);
		pthread_mutex_lock(&workers->lock);
		workers->done += end - first;
	}
	if (workers->done == workers->steps)
		pthread_cond_signal(&workers->is_done);
}

static void *help(void *context)
{
	struct workers *workers = context;

	pthread_mutex_lock(&workers->lock);
	error_keep_first(&workers->error, workers->confine ? workers->confine() : NULL);
	for (const size_t worker = ++workers->ready; !workers->is_ending;) {
		work(workers, worker);
		pthread_cond_wait(&workers->has_work, &workers->lock);
	}
	pthread_mutex_unlock(&workers->lock);
	return NULL;
}

struct error *workers_create(size_t helpers, struct error *(*confine)(void), struct workers **out)
{
	*out = NULL;
	if (!helpers)
		return NULL;

	CLEANUP(workers_destroyp) struct workers *workers = malloc(sizeof(*workers));

	TRY_ALLOC(workers);
	*workers = (struct workers){ .lock = PTHREAD_MUTEX_INITIALIZER,
				     .has_work = PTHREAD_COND_INITIALIZER,
				     .is_done = PTHREAD_COND_INITIALIZER,
				     .confine = confine };
	while (workers->helpers < MIN(helpers, MAX_HELPERS) &&
	       pthread_create(&workers->threads[workers->helpers], NULL, help, workers) == 0)
		workers->helpers++;
	pthread_mutex_lock(&workers->lock);
	while (workers->ready < workers->helpers)
		pthread_cond_wait(&workers->is_done, &workers->lock);
	pthread_mutex_unlock(&workers->lock);
	TRY(TAKE(workers->error));
	*out = TAKE(workers);
	return NULL;
}

void workers_destroy(struct workers *workers)
{
	if (!workers)
		return;
	pthread_mutex_lock(&workers->lock);
	workers->is_ending = true;
	pthread_cond_broadcast(&workers->has_work);
	pthread_mutex_unlock(&workers->lock);
	for (size_t i = 0; i < workers->helpers; i++)
		pthread_join(workers->threads[i], NULL);
	error_destroy(workers->error);
	free(workers);
}

size_t workers_count(const struct workers *workers)
{
	return 1 + (workers ? workers->helpers : 0);
}

void workers_run(struct workers *workers, workers_job *job, void *context, size_t steps)
{
	const size_t wanted = steps / STEPS_IN_SHARE / SHARES_FOR_A_HELPER;

	if (!workers || !wanted) {
		job(context, 0, 0, steps);
		return;
	}
	pthread_mutex_lock(&workers->lock);
	workers->job = job;
	workers->context = context;
	workers->steps = steps;
	workers->taken = workers->done = 0;
	for (size_t i = 0; i < MIN(wanted, workers->helpers); i++)
		pthread_cond_signal(&workers->has_work);
	work(workers, 0);
	while (workers->done < steps)
		pthread_cond_wait(&workers->is_done, &workers->lock);
	pthread_mutex_unlock(&workers->lock);
}
