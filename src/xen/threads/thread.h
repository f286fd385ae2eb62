/* One thread of a Linux guest, read while the guest runs, and the account of its time off a CPU. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/stream/feed.h>
#include <xprof/stream/object_copier.h>

#include "vcpu/task_copy.h"

/* While these stay the same, a thread that is off its CPU has not run. */
struct switch_state {
	uint64_t switches;
	uint32_t bits; /* Linux's own */
	uint8_t on_cpu;
};

struct guest_thread {
	uint64_t task;
	struct switch_state state;
	uint64_t seen_at;	/* 0 until it has been read */
	uint64_t active_until;	/* 0 unless it is read at every pass */
	uint64_t owed, paid_at; /* time that the resolver has not been told of */
	uint32_t tid;
	bool has_run; /* during the recording */
	bool has_program;
	bool is_sent; /* the resolver has the stack that it sleeps in */
};

/* Where a guest's threads are read, and where their samples go. */
struct thread_reader {
	struct vcpu_view view;
	struct feed *feed;
	uint32_t source, domain;
	struct buffer *message;
	struct object_copier *copier;
};

/* False if it has ended, or cannot be read. */
bool switch_state_read(const struct vcpu_view *view, uint64_t task, struct switch_state *state);

static inline bool thread_has_stayed(const struct switch_state *before,
				     const struct switch_state *after)
{
	return !after->on_cpu && after->switches == before->switches && after->bits == before->bits;
}

/* Whether its time counts just now. */
bool thread_is_waiting(const struct guest_thread *thread);

/* It was in its present state for that time. Copies its stacks if the resolver lacks them. */
void thread_add_time(struct guest_thread *thread, const struct thread_reader *reader, uint64_t ns,
		     uint64_t now);

/* Sends the time that is owed for its last stack. */
void thread_settle(struct guest_thread *thread, const struct thread_reader *reader, uint64_t now);
