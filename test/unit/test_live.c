/* The ring between the two processes, and what the feed does when it is full. */
#include <string.h>
#include <sys/socket.h>

#include <xprof/arch/host.h>
#include <xprof/stream/feed.h>

#include "testing.h"

#define RING_BYTES MAX(16384, host_page_bytes())

struct pair {
	struct ring producer, consumer;
	struct feed feed;
	int doorbell[2];
};

static int set_up(void **state)
{
	struct pair *pair = calloc(1, sizeof(*pair));

	assert_non_null(pair);
	assert_null(ring_init(&pair->producer, RING_BYTES));
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair->doorbell), 0);
	pair->consumer = pair->producer;
	pair->feed = (struct feed){ .ring = &pair->producer, .doorbell = pair->doorbell[0] };
	*state = pair;
	return 0;
}

static int tear_down(void **state)
{
	struct pair *pair = *state;

	feed_deinit(&pair->feed);
	ring_deinit(&pair->producer);
	close(pair->doorbell[0]);
	close(pair->doorbell[1]);
	free(pair);
	return 0;
}

static void send_sample(struct pair *pair, uint64_t number)
{
	uint64_t addresses[40];
	struct sample_message sample = { .weight = number,
					 .source = 1,
					 .domain = 1,
					 .inner_frames = (uint16_t)(1 + number % 40) };

	for (size_t i = 0; i < ARRAY_LEN(addresses); i++)
		addresses[i] = number + i;
	feed_sample(&pair->feed, &sample, addresses);
}

/* Checks each sample, and adds up what arrived and what was reported lost. */
static void receive(struct pair *pair, uint64_t *arrived, uint64_t *lost)
{
	for (const struct message *message; (message = ring_peek(&pair->consumer));) {
		const struct sample_message *sample = (const void *)message;

		if (message->type == MESSAGE_LOSS)
			*lost += ((const struct loss_message *)message)->loss.count;
		if (message->type == MESSAGE_SAMPLE) {
			assert_int_equal(sample->inner_frames, 1 + sample->weight % 40);
			for (size_t i = 0; i < sample->inner_frames; i++)
				assert_int_equal(sample->addresses[i], sample->weight + i);
			++*arrived;
		}
		ring_release(&pair->consumer, message);
	}
}

static void messages_stay_whole_as_the_ring_wraps(void **state)
{
	uint64_t arrived = 0, lost = 0;

	for (uint64_t number = 0; number < 5000; number++) {
		send_sample(*state, number);
		if (number % 7 == 0)
			receive(*state, &arrived, &lost);
	}
	receive(*state, &arrived, &lost);
	assert_int_equal(arrived, 5000);
}

static void they_do_so_with_a_backlog_too(void **state)
{
	struct pair *pair = *state;

	send_sample(pair, 0);
	for (uint64_t number = 1; number < 5000; number++) {
		send_sample(pair, number);

		const struct sample_message *oldest = (const void *)ring_peek(&pair->consumer);

		assert_int_equal(oldest->weight, number - 1);
		assert_int_equal(oldest->addresses[oldest->inner_frames - 1],
				 number + oldest->inner_frames - 2);
		ring_release(&pair->consumer, &oldest->header);
	}
}

static void a_full_ring_counts_samples_and_keeps_room_for_sideband(void **state)
{
	struct pair *pair = *state;
	struct task_message sideband = { .header.type = MESSAGE_EXEC };
	uint64_t arrived = 0, lost = 0;

	for (uint64_t number = 0; number < 1000; number++) {
		send_sample(pair, number);
		feed_flush(&pair->feed);
	}
	assert_true(feed_try(&pair->feed, &sideband, sizeof(sideband), NULL));
	while (feed_try(&pair->feed, &sideband, sizeof(sideband), NULL))
		;
	feed_mark(&pair->feed, MESSAGE_END);
	assert_null(pair->feed.error);

	receive(pair, &arrived, &lost);
	feed_flush(&pair->feed);
	receive(pair, &arrived, &lost);
	assert_in_range(arrived, 1, 999);
	assert_int_equal(arrived + lost, 1000);
}

static void a_false_tail_frees_nothing(void **state)
{
	struct pair *pair = *state;

	assert_non_null(ring_reserve(&pair->producer, RING_BYTES, 0));
	ring_commit(&pair->producer, RING_BYTES);
	ring_release(&pair->consumer, &(struct message){ .size = 2 * (uint32_t)RING_BYTES });
	assert_null(ring_reserve(&pair->producer, 8, 0));
}

#define WITH_RING(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_RING(messages_stay_whole_as_the_ring_wraps),
		WITH_RING(they_do_so_with_a_backlog_too),
		WITH_RING(a_full_ring_counts_samples_and_keeps_room_for_sideband),
		WITH_RING(a_false_tail_frees_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
