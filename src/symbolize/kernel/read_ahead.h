/* Has a thread read a file that the kernel is slow to make up, as kallsyms is, into memory. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* All zeroes is one that has not begun. */
struct read_ahead {
	pthread_t thread;
	bool has_begun;
	atomic_bool is_done;
	int file, copy;
};

/* Takes the descriptor. If no thread can be had, it has not begun. */
void read_ahead_begin(struct read_ahead *ahead, int file);

static inline bool read_ahead_is_busy(const struct read_ahead *ahead)
{
	return ahead->has_begun && !ahead->is_done;
}

/* Waits for the copy, and gives its descriptor away. -1 if there is none. */
int read_ahead_finish(struct read_ahead *ahead);
