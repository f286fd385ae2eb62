/* The resolver's loop: drains the ring into the sink until the collector ends it, or is gone. */
#include "resolver_process.h"

#include <malloc.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <xprof/base/io.h>
#include <xprof/base/workers.h>

#include "sink_writer.h"

#define TICK_INTERVAL_MS 250
/* Longer than a sample can wait in the kernel's ring, short of the collector being stopped. */
#define SIDEBAND_DELAY (500 * NS_PER_MS)
#define TRIM_INTERVAL (5 * NS_PER_S)
#define MESSAGES_BETWEEN_CLOCKS 256
#define MESSAGES_AHEAD 1024

static struct error *tick(struct sink_writer *sink, uint64_t time)
{
	resolver_tick(sink->resolver, time);
	return sink_writer_tick(sink, time);
}

/* Sets *count to how many messages, from the oldest on, the resolver's helpers have seen. */
static struct error *look_ahead(const struct ring *ring, struct resolver *resolver,
				const struct message *oldest, size_t *count)
{
	/* On the stack, it would fill each sample of xprof itself. */
	static const struct message *messages[MESSAGES_AHEAD];

	for (const struct message *message = oldest; message && *count < MESSAGES_AHEAD;
	     message = ring_peek_next(ring, message))
		messages[(*count)++] = message;
	return resolver_look_ahead(resolver, messages, *count);
}

/* Sets *end_time on MESSAGE_END. */
static struct error *drain_ring(const struct resolver_process *process, struct sink_writer *sink,
				uint64_t *end_time)
{
	const struct message *message;
	size_t ahead = 0;

	for (unsigned int count = 1; (message = ring_peek(process->ring)); count++) {
		const struct message *next = ring_peek_next(process->ring, message);

		if (process->helpers && !ahead)
			TRY(look_ahead(process->ring, sink->resolver, message, &ahead));
		if (ahead)
			ahead--;
		else if (next)
			resolver_expect(sink->resolver, next);
		TRY(sink_writer_handle(sink, message));
		if (message->type == MESSAGE_PREPARE)
			send(process->doorbell, "", 1, MSG_NOSIGNAL);
		if (message->type == MESSAGE_END) {
			*end_time = message->time;
			return NULL;
		}
		if (count % MESSAGES_BETWEEN_CLOCKS == 0)
			TRY(tick(sink, message->time));
		ring_release(process->ring, message);
	}
	return tick(sink, monotonic_ns() - SIDEBAND_DELAY);
}

/* False once the collector has gone. */
static bool wait_for_doorbell(int doorbell)
{
	struct pollfd watched = { doorbell, POLLIN, 0 };
	char rings[256];

	return poll(&watched, 1, TICK_INTERVAL_MS) <= 0 ||
	       recv(doorbell, rings, sizeof(rings), 0) > 0;
}

static struct recorder_totals totals_of(const struct sink_writer *sink)
{
	const struct resolver_totals totals = resolver_totals(sink->resolver);

	return (struct recorder_totals){
		.samples = totals.samples,
		.lost = totals.lost,
		.bytes = sink->earlier_bytes + writer_bytes_written(sink->writer),
		.segments = sink->segments,
	};
}

static void report_progress(const struct sink_writer *sink, uint64_t *began, uint64_t *shown)
{
	const struct recorder_totals totals = totals_of(sink);
	const uint64_t now = monotonic_ns();

	*began = *began ?: now;
	if ((now - *began) / NS_PER_S == *shown)
		return;
	*shown = (now - *began) / NS_PER_S;
	sink->options->callbacks.on_progress(*shown, &totals);
}

/* By itself malloc gives back only the top of its heap, which a burst of processes leaves in use.
 */
static void give_memory_back(uint64_t *next)
{
	const uint64_t now = monotonic_ns();

	if (now < *next)
		return;
	malloc_trim(0);
	*next = now + TRIM_INTERVAL;
}

/* Samples without stacks are small enough to wait, and a short run may have none in the kernel. */
static bool expects_kernel(const struct recorder_options *options)
{
	bool samples_kernel = !options->events.len;

	vec_each(event, &options->events)
		samples_kernel |= !event->exclude_kernel;
	return options->whole_host || (options->stacks && samples_kernel);
}

/* In a chain of addresses, the tables tell whether the link register has a caller. */
static bool needs_tables(const struct recorder_options *options)
{
	return options->stack_bytes || (options->stacks && arch_has_link_register(host_arch));
}

static struct error *resolve(const struct resolver_process *process, struct sink_writer *sink)
{
	const struct recorder_options *options = process->options;
	uint64_t end_time = 0, began = 0, seconds_shown = 0;
	uint64_t next_trim = monotonic_ns() + TRIM_INTERVAL;
	CLEANUP(workers_destroyp) struct workers *workers = NULL;

	/* The sandbox is each thread's own, and allows no new one. */
	TRY(workers_create(process->helpers, sandbox_enter, &workers));
	TRY(sandbox_enter());
	TRY(writer_create(options->sink.kind == SINK_FILE ? process->output : -1, process->machine,
			  &sink->writer));
	TRY(resolver_create(&(struct resolver_options){ .link = &process->link,
							.writer = sink->writer,
							.images = &options->images,
							.unwinds = needs_tables(options),
							.sees_whole_host = options->whole_host,
							.expects_kernel = expects_kernel(options),
							.workers = workers,
							.stack_ends = process->stack_ends,
							.tell_user = options->callbacks.tell_user },
			    &sink->resolver));

	for (bool collecting = true; collecting && !end_time;) {
		collecting = wait_for_doorbell(process->doorbell);
		TRY(drain_ring(process, sink, &end_time));
		give_memory_back(&next_trim);
		if (sink->begun && options->callbacks.on_progress)
			report_progress(sink, &began, &seconds_shown);
	}
	if (!sink->begun)
		return NULL;
	TRY(sink_writer_finish(sink, end_time ?: monotonic_ns(),
			       end_time ? ENDING_FINISHED : ENDING_INTERRUPTED));
	process->outcome->totals = totals_of(sink);
	send(process->doorbell, "", 1, MSG_NOSIGNAL);
	return NULL;
}

/* Signals stay blocked as in the collector: the resolver ends when that one has. */
_Noreturn void resolver_process_run(const struct resolver_process *process)
{
	const int keep[] = { process->link.socket, process->doorbell, process->output };
	struct sink_writer sink = { .options = process->options,
				    .output = process->output,
				    .segment = -1 };

	prctl(PR_SET_NAME, "xprof-resolver");
	close_other_fds(keep, ARRAY_LEN(keep));
	close(STDIN_FILENO);
	close(STDOUT_FILENO);

	struct error *error = resolve(process, &sink);

	/* By now the collector may have been killed. */
	if (error && sink.begun) {
		process->options->callbacks.tell_user(error->message);
		process->outcome->has_told_user = true;
	}
	process->outcome->error = error_pack(error);
	sink_writer_deinit(&sink);
	_exit(EXIT_SUCCESS);
}
