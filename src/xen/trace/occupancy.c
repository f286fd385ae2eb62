/* Keeps the history of a physical CPU, and looks up in it who kept a vCPU waiting. */
#include "occupancy.h"

#define IDLE_DOMID 0x7fff

void occupancy_forget(struct occupancy *cpu, uint64_t tsc)
{
	cpu->current = (struct occupant_turn){ tsc, UNKNOWN_OCCUPANT };
	cpu->earlier.len = 0;
	cpu->may_unpause = false;
}

void occupancy_confirm(struct occupancy *cpu, uint32_t key)
{
	cpu->current.key = key;
}

static void begin_turn(struct occupancy *cpu, uint32_t key, uint64_t tsc)
{
	if (!vec_push(&cpu->earlier, cpu->current))
		cpu->earlier.len = 0;
	cpu->current = (struct occupant_turn){ tsc, key };
	cpu->may_unpause = false;
}

void occupancy_vacate(struct occupancy *cpu, uint32_t key, uint64_t tsc)
{
	occupancy_confirm(cpu, key);
	begin_turn(cpu, NO_OCCUPANT, tsc);
}

/* The switch is the work of whoever gets the CPU. */
void occupancy_take(struct occupancy *cpu, uint32_t key, uint64_t tsc)
{
	if (cpu->current.key == NO_OCCUPANT)
		cpu->current.key = key;
	else
		begin_turn(cpu, key, tsc);
}

void occupancy_blame(const struct occupancy *cpu, uint32_t number, uint32_t waiter, uint64_t from,
		     uint64_t to, holder_vec *holders)
{
	const struct occupant_turn *turn = &cpu->current;

	for (size_t left = cpu->earlier.len; to > from; turn = &cpu->earlier.data[--left]) {
		const uint64_t start = MAX(turn->since, from);
		const uint32_t domid = turn->key >> 16;

		if (start < to && turn->key != waiter && domid < IDLE_DOMID)
			holders_add(holders, (struct holder){ domid, number, to - start });
		to = MIN(to, start);
		if (!left)
			return;
	}
}
