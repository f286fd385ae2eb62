#include "plans.h"

bool plan_board_post(struct plan_board *board, uint32_t id, const struct posted_plan *plan)
{
	pthread_mutex_lock(&board->lock);
	bool fits = id < board->plans.len || vec_resize(&board->plans, (size_t)id + 1);

	if (fits)
		board->plans.data[id] = *plan;
	pthread_mutex_unlock(&board->lock);
	return fits;
}

struct posted_plan plan_board_read(struct plan_board *board, uint32_t id)
{
	struct posted_plan plan = { 0 };

	pthread_mutex_lock(&board->lock);
	if (id < board->plans.len)
		plan = board->plans.data[id];
	pthread_mutex_unlock(&board->lock);
	return plan;
}

void plan_board_deinit(struct plan_board *board)
{
	vec_deinit(&board->plans);
}
