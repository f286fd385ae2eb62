/* Keeps each thread's wait, and the time of those that had no stack until one can stand for them.
 */
#include "sleepers.h"

#define FLUSH_INTERVAL (500 * NS_PER_MS)
#define REST_FOR_A_THREAD (500 * NS_PER_US) /* between flushes, as each sends its stack again */
#define LONG_WAIT (4 * NS_PER_MS)	    /* worth a peek */
#define PEEK_TIME NS_PER_MS		    /* at once */
#define PEEK_REST_FACTOR 10
#define MAX_BYTES (128U << 20)
#define CLASS_LIFE (10 * NS_PER_S) /* after its last wait */
#define AFTERLIFE (2 * NS_PER_S)

/*
 * A thread's waits of about one length. Only a stack of its own class stands for a wait, so that
 * rare long waits are neither missed among many short ones, nor multiplied by their number.
 */
struct wait_class {
	uint32_t rank;
	uint64_t count, ns;	      /* of those without a stack, since the last that had one */
	struct sample_message *stack; /* the last, or NULL */
	uint64_t used_at;
};

enum thread_state {
	AWAKE,
	ASLEEP,
	UNKNOWN,
	ENDED, /* its last switch is still to come, and is no wait */
};

struct sleeper {
	uint32_t tid;
	enum thread_state state;
	bool is_listed; /* in lacking */
	uint64_t since; /* in that state; or if asleep, up to which it has been sent */
	struct sample_message *stack; /* of this wait or the coming one, or NULL */
	uint64_t peeked_at;	      /* 0 unless that is where the stack is from */
	VEC(struct wait_class) classes;
};

static struct sleeper *sleeper_in(const struct map_entry *entry)
{
	return (struct sleeper *)(uintptr_t)entry->value;
}

static void out_of_memory(const struct sleepers *sleepers)
{
	error_keep_first(&sleepers->feed->error, error_no_memory());
}

static struct sleeper *find_or_add(struct sleepers *sleepers, uint32_t tid)
{
	struct sleeper *thread = map_get_pointer(&sleepers->threads, tid);

	if (thread)
		return thread;
	thread = calloc(1, sizeof(*thread));
	if (thread && map_put_pointer(&sleepers->threads, tid, thread)) {
		thread->tid = tid;
		return thread;
	}
	free(thread);
	out_of_memory(sleepers);
	return NULL;
}

static void drop_stack(struct sleepers *sleepers, struct sample_message **stack)
{
	sleepers->bytes -= *stack ? (*stack)->header.size : 0;
	free(TAKE(*stack));
}

static void set_stack(struct sleepers *sleepers, struct sleeper *thread,
		      struct sample_message *stack, uint64_t peeked_at)
{
	drop_stack(sleepers, &thread->stack);
	thread->peeked_at = peeked_at;
	if (sleepers->bytes + stack->header.size > MAX_BYTES) {
		free(stack);
		return;
	}
	sleepers->bytes += stack->header.size;
	thread->stack = stack;
}

static void send_stack(const struct sleepers *sleepers, struct sample_message *stack, uint64_t ns,
		       uint64_t time)
{
	void *room = ns ? feed_reserve_sample(sleepers->feed, sleepers->source, HOST_DOMAIN,
					      stack->header.size)
			: NULL;

	if (!room)
		return;
	stack->header.time = time;
	stack->weight = ns;
	memcpy(room, stack, stack->header.size);
	feed_commit(sleepers->feed, stack->header.size);
}

static void send_unsampled(const struct sleepers *sleepers, uint64_t ns)
{
	feed_add_loss(sleepers->feed, (struct loss){ .source = sleepers->source,
						     .domain = HOST_DOMAIN,
						     .kind = LOSS_UNSAMPLED,
						     .ns = ns,
						     .reason = UNSAMPLED_WAITS });
}

/* A class for each doubling; or four, of long waits, which are few and so must be well sorted. */
static uint32_t rank_of(uint64_t ns)
{
	const uint32_t top = 63 - (uint32_t)__builtin_clzll(ns | 1);

	return 4 * top + (ns >= LONG_WAIT ? (uint32_t)(ns >> (top - 2)) & 3 : 0);
}

/* NULL if it has none and adds is false. */
static struct wait_class *class_of(const struct sleepers *sleepers, struct sleeper *thread,
				   uint64_t ns, bool adds)
{
	const uint32_t rank = rank_of(ns);

	vec_each(class, &thread->classes)
		if (class->rank == rank)
			return class;
	if (!adds)
		return NULL;
	if (vec_push(&thread->classes, (struct wait_class){ .rank = rank }))
		return &thread->classes.data[thread->classes.len - 1];
	out_of_memory(sleepers);
	return NULL;
}

/*
 * The kernel takes every nth stack, whatever the wait's length. So a length times the number that
 * it stands for is unbiased, which the sum of their own lengths would not be for any one stack.
 * A peek favours long waits, and stands for its own only.
 */
static void end_wait(struct sleepers *sleepers, struct sleeper *thread, uint64_t time)
{
	const uint64_t ns = time - MIN(time, thread->since);
	/* A thread whose every wait has had a stack needs no classes. */
	struct wait_class *class =
		class_of(sleepers, thread, ns, !thread->stack || thread->classes.len);

	if (class)
		class->used_at = time;
	if (!thread->stack) {
		if (class) {
			class->count++;
			class->ns += ns;
		}
		return;
	}

	const bool pays = class && !thread->peeked_at;

	send_stack(sleepers, thread->stack, pays ? ns * (1 + class->count) : ns, time);
	if (pays)
		class->count = class->ns = 0;
	if (pays || (class && !class->stack)) {
		drop_stack(sleepers, &class->stack);
		class->stack = TAKE(thread->stack);
	}
}

/* Time that has no stack yet may get one, unless the class or the thread ends. */
static void pay_classes(struct sleepers *sleepers, struct sleeper *thread, uint64_t time,
			bool is_last)
{
	size_t kept = 0;

	vec_each(class, &thread->classes) {
		const bool is_in_use = !is_last && time < class->used_at + CLASS_LIFE;

		if (class->stack)
			send_stack(sleepers, class->stack, class->ns, time);
		else if (!is_in_use)
			send_unsampled(sleepers, class->ns);
		if (class->stack)
			class->count = class->ns = 0;
		if (is_in_use)
			thread->classes.data[kept++] = *class;
		else
			drop_stack(sleepers, &class->stack);
	}
	thread->classes.len = kept;
}

static void list_as_lacking(struct sleepers *sleepers, struct sleeper *thread)
{
	if (!thread->is_listed && !vec_push(&sleepers->lacking, thread->tid))
		out_of_memory(sleepers);
	thread->is_listed = true;
}

void sleepers_add_stack(struct sleepers *sleepers, struct sample_message *stack)
{
	struct sleeper *thread = find_or_add(sleepers, stack->tid);

	/* It comes just before its switch, but a coarse clock may give both the same time. */
	if (thread && thread->state == ASLEEP && stack->header.time > thread->since)
		thread->state = AWAKE;
	if (thread && thread->state != ENDED)
		set_stack(sleepers, thread, stack, 0);
	else
		free(stack);
}

void sleepers_fall_asleep(struct sleepers *sleepers, uint32_t tid, uint64_t time)
{
	struct sleeper *thread = find_or_add(sleepers, tid);

	if (!thread || thread->state == ENDED)
		return;
	/* It was thought to be asleep, and was running. */
	if (thread->state == ASLEEP)
		drop_stack(sleepers, &thread->stack);
	thread->state = ASLEEP;
	thread->since = time;
	if (!thread->stack)
		list_as_lacking(sleepers, thread);
}

void sleepers_wake(struct sleepers *sleepers, uint32_t tid, uint64_t time)
{
	struct sleeper *thread = map_get_pointer(&sleepers->threads, tid);

	if (!thread || thread->state == ENDED)
		return;
	if (time < thread->peeked_at) /* what was seen is of a later wait, or half of one */
		drop_stack(sleepers, &thread->stack);
	if (thread->state == ASLEEP)
		end_wait(sleepers, thread, time);
	else if (thread->state == UNKNOWN)
		send_unsampled(sleepers, time - MIN(time, thread->since));
	sleepers_stay_awake(sleepers, tid);
}

void sleepers_stay_awake(struct sleepers *sleepers, uint32_t tid)
{
	struct sleeper *thread = map_get_pointer(&sleepers->threads, tid);

	if (!thread || thread->state == ENDED)
		return;
	drop_stack(sleepers, &thread->stack);
	thread->state = AWAKE;
}

void sleepers_follow(struct sleepers *sleepers, const struct task_message *task)
{
	const bool has_ended = task->header.type == MESSAGE_EXIT;
	struct sleeper *thread = has_ended ? find_or_add(sleepers, task->tid)
					   : map_get_pointer(&sleepers->threads, task->tid);

	if (!thread || task->header.type == MESSAGE_COMM)
		return;
	/* Now, while the resolver still has the mappings that its stacks are in. */
	pay_classes(sleepers, thread, task->header.time, true);
	drop_stack(sleepers, &thread->stack);
	thread->state = has_ended ? ENDED : AWAKE;
	thread->since = task->header.time;
}

static void doubt(struct sleepers *sleepers, struct sleeper *thread, uint64_t time)
{
	drop_stack(sleepers, &thread->stack);
	thread->state = UNKNOWN;
	thread->since = time;
	list_as_lacking(sleepers, thread);
}

void sleepers_suspect(struct sleepers *sleepers, uint32_t tid, uint64_t time)
{
	struct sleeper *thread = find_or_add(sleepers, tid);

	if (thread)
		doubt(sleepers, thread, time);
}

void sleepers_doubt_all(struct sleepers *sleepers, uint64_t time)
{
	map_each(entry, &sleepers->threads)
		if (sleeper_in(entry)->state != ENDED)
			doubt(sleepers, sleeper_in(entry), time);
}

/* Whether it is to stay in the list. */
static bool peek_at(struct sleepers *sleepers, struct sleeper *thread, uint64_t time, peek_fn *peek,
		    void *context)
{
	if (thread->state == ASLEEP && !thread->stack && time < thread->since + LONG_WAIT)
		return true;
	if (thread->state != UNKNOWN && (thread->state != ASLEEP || thread->stack))
		return false;

	enum peek_failure why = PEEK_UNREADABLE;
	struct sample_message *stack = peek(context, thread->tid, &why);

	if (stack)
		set_stack(sleepers, thread, stack, monotonic_ns());
	if (thread->state != UNKNOWN)
		return false;
	if (stack || why == PEEK_RUNNING)
		thread->state = stack ? ASLEEP : AWAKE;
	/* The record of its end may have been lost, and then nothing else would end its wait. */
	else if (why == PEEK_GONE)
		sleepers_follow(sleepers, &(struct task_message){ { MESSAGE_EXIT, 0, time },
								  .tid = thread->tid });
	return false;
}

static void peek_at_some(struct sleepers *sleepers, uint64_t time, peek_fn *peek, void *context)
{
	const uint64_t start = monotonic_ns();
	size_t kept = 0;

	if (start < sleepers->next_peek)
		return;
	vec_each(tid, &sleepers->lacking) {
		struct sleeper *thread = map_get_pointer(&sleepers->threads, *tid);

		if (thread)
			thread->is_listed = monotonic_ns() > start + PEEK_TIME ||
					    peek_at(sleepers, thread, time, peek, context);
		if (thread && thread->is_listed)
			sleepers->lacking.data[kept++] = *tid;
	}
	sleepers->lacking.len = kept;
	sleepers->next_peek = start + PEEK_REST_FACTOR * MIN(monotonic_ns() - start, 2 * PEEK_TIME);
}

static void destroy(struct sleepers *sleepers, struct sleeper *thread)
{
	drop_stack(sleepers, &thread->stack);
	vec_each(class, &thread->classes)
		drop_stack(sleepers, &class->stack);
	vec_deinit(&thread->classes);
	free(thread);
}

static void flush_thread(struct sleepers *sleepers, struct sleeper *thread, uint64_t time,
			 bool is_last)
{
	const bool is_asleep = thread->state == ASLEEP && time > thread->since;

	if (is_asleep && thread->stack && thread->peeked_at <= time) {
		send_stack(sleepers, thread->stack, time - thread->since, time);
		thread->since = time;
		/* What is left of it is of no class: it must not stand for others. */
		thread->peeked_at = thread->peeked_at ?: time;
	} else if (is_last && (is_asleep || thread->state == UNKNOWN)) {
		send_unsampled(sleepers, time - MIN(time, thread->since));
	}
	pay_classes(sleepers, thread, time, is_last);
}

static void flush(struct sleepers *sleepers, uint64_t time)
{
	CLEANUP(u32_vec_deinit) u32_vec gone = { 0 };

	map_each(entry, &sleepers->threads) {
		struct sleeper *thread = sleeper_in(entry);

		/* A wait that has only just begun is left whole, to stand for its class. */
		if (thread->state == ASLEEP && time < thread->since + FLUSH_INTERVAL / 2)
			pay_classes(sleepers, thread, time, false);
		else
			flush_thread(sleepers, thread, time, false);
		if (thread->state == ENDED && time > thread->since + AFTERLIFE &&
		    !vec_push(&gone, thread->tid))
			out_of_memory(sleepers);
	}
	vec_each(tid, &gone) {
		destroy(sleepers, map_get_pointer(&sleepers->threads, *tid));
		map_remove(&sleepers->threads, *tid);
	}
	sleepers->next_flush =
		time + MAX(FLUSH_INTERVAL, sleepers->threads.len * REST_FOR_A_THREAD);
}

uint64_t sleepers_poll(struct sleepers *sleepers, uint64_t time, peek_fn *peek, void *context)
{
	if (time >= sleepers->next_flush)
		flush(sleepers, time);
	peek_at_some(sleepers, time, peek, context);
	return sleepers->lacking.len ? MAX(sleepers->next_peek, time + LONG_WAIT)
				     : sleepers->next_flush;
}

void sleepers_finish(struct sleepers *sleepers, uint64_t time)
{
	map_each(entry, &sleepers->threads)
		flush_thread(sleepers, sleeper_in(entry), time, true);
}

void sleepers_deinit(struct sleepers *sleepers)
{
	map_each(entry, &sleepers->threads)
		destroy(sleepers, sleeper_in(entry));
	map_deinit(&sleepers->threads);
	vec_deinit(&sleepers->lacking);
}
