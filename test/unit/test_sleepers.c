/* Constructed switches: the waits that have stacks must stand for all, without bias. */
#include <xprof/stream/feed.h>

#include "collector/perf/sleepers.h"
#include "testing.h"

#define TID 7
#define SITES 4

struct scene {
	struct ring producer, consumer;
	struct feed feed;
	struct sleepers sleepers;
	uint64_t time, switches;
	uint64_t site;			     /* where the thread sleeps now; 0 if it runs */
	enum peek_failure why_not;	     /* while it has no site */
	uint64_t truth[SITES], found[SITES]; /* the first is what has no stack */
};

static int set_up(void **state)
{
	struct scene *scene = *state = calloc(1, sizeof(*scene));

	require(scene);
	assert_ok(ring_init(&scene->producer, 1 << 20));
	scene->consumer = scene->producer;
	scene->feed = (struct feed){ .ring = &scene->producer, .doorbell = -1 };
	scene->sleepers = (struct sleepers){ .feed = &scene->feed, .source = 1 };
	scene->why_not = PEEK_RUNNING;
	scene->time = monotonic_ns() + 3600 * NS_PER_S; /* after any peek */
	return 0;
}

static int tear_down(void **state)
{
	struct scene *scene = *state;

	sleepers_deinit(&scene->sleepers);
	feed_deinit(&scene->feed);
	ring_deinit(&scene->producer);
	free(scene);
	return 0;
}

static struct sample_message *stack_at(uint64_t site, uint64_t time)
{
	const uint32_t size = sizeof(struct sample_message) + sizeof(site);
	struct sample_message *stack = malloc(size);

	require(stack);
	*stack = (struct sample_message){ .header = { MESSAGE_SAMPLE, size, time },
					  .tid = TID,
					  .inner_frames = 1 };
	stack->addresses[0] = site;
	return stack;
}

static struct sample_message *peek(void *context, uint32_t tid UNUSED, enum peek_failure *why)
{
	const struct scene *scene = context;

	*why = scene->why_not;
	return scene->site ? stack_at(scene->site, 0) : NULL;
}

static void receive(struct scene *scene)
{
	feed_flush(&scene->feed);
	for (const struct message *message; (message = ring_peek(&scene->consumer));) {
		const struct sample_message *sample = (const void *)message;

		if (message->type == MESSAGE_SAMPLE)
			scene->found[sample->addresses[0]] += sample->weight;
		else
			scene->found[0] += ((const struct loss_message *)message)->loss.ns;
		ring_release(&scene->consumer, message);
	}
}

static void poll_now(struct scene *scene)
{
	scene->sleepers.next_peek = 0;
	sleepers_poll(&scene->sleepers, scene->time, peek, scene);
	receive(scene);
}

/* Every period-th has a stack. The collector polls every 10 ms of a wait. */
static void wait_at(struct scene *scene, uint64_t site, uint64_t ns, uint64_t period)
{
	const uint64_t step = 10 * NS_PER_MS;

	scene->time += NS_PER_US;
	if (++scene->switches % period == 0)
		sleepers_add_stack(&scene->sleepers, stack_at(site, scene->time));
	sleepers_fall_asleep(&scene->sleepers, TID, scene->time);
	scene->site = site;
	scene->truth[site] += ns;
	for (; ns > step; ns -= step) {
		scene->time += step;
		poll_now(scene);
	}
	scene->site = 0;
	sleepers_wake(&scene->sleepers, TID, scene->time += ns);
}

static void assert_found(struct scene *scene, uint64_t percent)
{
	sleepers_finish(&scene->sleepers, scene->time);
	receive(scene);
	for (size_t site = 0; site < SITES; site++)
		assert_in_range(scene->found[site], scene->truth[site] * (100 - percent) / 100,
				scene->truth[site] * (100 + percent) / 100);
}

static void with_every_stack_the_times_are_exact(void **state)
{
	for (int round = 0; round < 5; round++) {
		wait_at(*state, 1, 1234, 1);
		wait_at(*state, 2, 3 * NS_PER_S, 1);
	}
	assert_found(*state, 0);
}

static void waits_of_one_class_keep_their_shares_of_the_time(void **state)
{
	uint64_t seed = 3;

	for (int i = 0; i < 1000000; i++) {
		const bool is_long = random_below(&seed, 2);

		wait_at(*state, 1 + is_long, is_long ? 16000 : 8200, 53);
		if (i % 1000 == 0)
			poll_now(*state);
	}
	assert_found(*state, 4);
}

static void a_rare_long_wait_in_a_storm_is_neither_missed_nor_multiplied(void **state)
{
	struct scene *scene = *state;

	for (int i = 1; i < 100000; i++)
		wait_at(scene, i % 20000 ? 1 : 2, i % 20000 ? 5000 : 300 * NS_PER_MS, 101);
	scene->switches = 100;
	wait_at(scene, 3, 700 * NS_PER_MS, 101);
	assert_found(scene, 1);
}

static void time_that_never_had_a_stack_is_unsampled(void **state)
{
	struct scene *scene = *state;

	wait_at(scene, 0, 5000, 101);
	wait_at(scene, 1, NS_PER_MS, 1);
	assert_found(scene, 0);
}

static void a_threads_last_switch_is_no_wait(void **state)
{
	struct scene *scene = *state;

	sleepers_follow(&scene->sleepers,
			&(struct task_message){ { MESSAGE_EXIT, 0, scene->time }, .tid = TID });
	sleepers_add_stack(&scene->sleepers, stack_at(1, scene->time));
	sleepers_fall_asleep(&scene->sleepers, TID, scene->time);
	scene->time += 10 * NS_PER_S;
	poll_now(scene);
	assert_int_equal(scene->sleepers.threads.len, 0);
	assert_found(scene, 0);
}

static void a_wait_whose_end_may_have_been_lost_does_not_go_on(void **state)
{
	struct scene *scene = *state;

	sleepers_add_stack(&scene->sleepers, stack_at(1, scene->time));
	sleepers_fall_asleep(&scene->sleepers, TID, scene->time);
	sleepers_doubt_all(&scene->sleepers, scene->time);
	poll_now(scene);
	scene->time += 10 * NS_PER_S;
	assert_found(scene, 0);
}

static void a_thread_whose_end_was_lost_waits_no_more(void **state)
{
	struct scene *scene = *state;

	scene->why_not = PEEK_GONE;
	sleepers_add_stack(&scene->sleepers, stack_at(1, scene->time));
	sleepers_fall_asleep(&scene->sleepers, TID, scene->time);
	sleepers_doubt_all(&scene->sleepers, scene->time);
	poll_now(scene);
	scene->time += 10 * NS_PER_S;
	poll_now(scene);
	assert_int_equal(scene->sleepers.threads.len, 0);
	assert_found(scene, 0);
}

#define WITH_SCENE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_SCENE(with_every_stack_the_times_are_exact),
		WITH_SCENE(waits_of_one_class_keep_their_shares_of_the_time),
		WITH_SCENE(a_rare_long_wait_in_a_storm_is_neither_missed_nor_multiplied),
		WITH_SCENE(time_that_never_had_a_stack_is_unsampled),
		WITH_SCENE(a_threads_last_switch_is_no_wait),
		WITH_SCENE(a_wait_whose_end_may_have_been_lost_does_not_go_on),
		WITH_SCENE(a_thread_whose_end_was_lost_waits_no_more),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
