/*
 * Times the waits of threads from the records of their switches, and sends each with its stack.
 * Every wait is timed. Under a storm only some have stacks, and those stand for the others.
 */
#pragma once

#include <xprof/base/map.h>
#include <xprof/stream/feed.h>

/* All zeroes but for the first two is an empty one. */
struct sleepers {
	struct feed *feed;
	uint32_t source;
	struct map threads; /* by tid */
	u32_vec lacking;    /* tids of those that may be asleep without a stack */
	size_t bytes;	    /* of all the stacks that are kept */
	uint64_t next_flush, next_peek;
};

void sleepers_deinit(struct sleepers *sleepers);

/* Takes a sample, from malloc, of a thread that is about to leave its CPU. */
void sleepers_add_stack(struct sleepers *sleepers, struct sample_message *stack);

void sleepers_fall_asleep(struct sleepers *sleepers, uint32_t tid, uint64_t time);
void sleepers_wake(struct sleepers *sleepers, uint32_t tid, uint64_t time);

/* The thread has left its CPU, but not to wait: it was preempted. */
void sleepers_stay_awake(struct sleepers *sleepers, uint32_t tid);

/* Takes MESSAGE_FORK, MESSAGE_EXEC and MESSAGE_EXIT. */
void sleepers_follow(struct sleepers *sleepers, const struct task_message *task);

/* No switch of the thread has been seen, so it may have been asleep since that time. */
void sleepers_suspect(struct sleepers *sleepers, uint32_t tid, uint64_t time);

/* Switches were lost, so nothing is known of the waits that were under way. */
void sleepers_doubt_all(struct sleepers *sleepers, uint64_t time);

enum peek_failure {
	PEEK_UNREADABLE,
	PEEK_RUNNING,
	PEEK_GONE,
};

/* A sample, from malloc, of a thread that is asleep now. Or NULL, and why if that is known. */
typedef struct sample_message *peek_fn(void *context, uint32_t tid, enum peek_failure *why);

/*
 * All records up to that time have been given. Now and then it sends what long waits have lasted so
 * far, and it peeks at those that lack a stack. Returns when to call it again.
 */
uint64_t sleepers_poll(struct sleepers *sleepers, uint64_t time, peek_fn *peek, void *context);

/* Sends all that is left. */
void sleepers_finish(struct sleepers *sleepers, uint64_t time);
