/* Hands each guest's plan from the broker's thread to the collector's. All zeroes is empty. */
#pragma once

#include <pthread.h>

#include <xprof/guest_request.h>
#include <xprof/vec.h>

struct posted_plan {
	struct guest_plan plan;
	uint64_t root_frame; /* of plan.kernel_root, if there are levels */
	unsigned int levels;
};

struct plan_board {
	pthread_mutex_t lock;
	VEC(struct posted_plan) plans; /* by the guest's id in the feed */
};

/* False if memory ran out. */
MUST_CHECK bool plan_board_post(struct plan_board *board, uint32_t id,
				const struct posted_plan *plan);

/* All zeroes if none was posted. */
struct posted_plan plan_board_read(struct plan_board *board, uint32_t id);

void plan_board_deinit(struct plan_board *board);
