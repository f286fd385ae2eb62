/*
 * All the threads of one guest. Those that have lately run are read in frequent passes. The rest
 * are swept: only their counts of switches are read, many with one mapping.
 */
#pragma once

#include <xprof/base/map.h>

#include "thread.h"

struct thread_set {
	struct thread_reader reader;
	struct guest_pages pages;
	struct guest_plan plan;
	struct object_copier copier;

	VEC(struct guest_thread) all;
	struct map places; /* from a task to its index in all, plus one */
	VEC(uint64_t) active, unread;
	size_t next_active, next_unread, next_swept;
	uint32_t next_pid; /* in the table of pids, which is read once */
	uint32_t sweeps;
	bool is_listed; /* every thread has once been read, so any other is new */
};

void thread_set_init(struct thread_set *set, const struct xen *xen, const struct guest *guest,
		     uint32_t source, struct buffer *message);
void thread_set_deinit(struct thread_set *set);

/* The rest may be called between these two. False if the plan or the guest allows no reading. */
bool thread_set_begin(struct thread_set *set, const struct posted_plan *posted);
void thread_set_end(struct thread_set *set);

/* Each goes on from where it stopped, does at least a little, and says whether it got through. */
bool thread_set_pass(struct thread_set *set, uint64_t deadline);
bool thread_set_discover(struct thread_set *set, uint64_t deadline);
bool thread_set_sweep(struct thread_set *set);

/* Leaves so much of the time since each thread was last read out of its wait. */
void thread_set_skip(struct thread_set *set, uint64_t ns);

/* Sends all the time that is owed. Gives the number of programs' threads that never counted. */
size_t thread_set_settle(struct thread_set *set);
