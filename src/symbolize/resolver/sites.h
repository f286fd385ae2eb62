/* Remembers what the addresses of programs turned out to be, as most are met again and again. */
#pragma once

#include "frames.h"
#include "user/tasks.h"

/* Return addresses have sets of their own, or the many sampled ones would crowd them out. */
#define RETURN_SETS (1U << 14)
#define SAMPLED_SETS (1U << 15)
#define DEPTH_SITES (1U << 10)

struct site {
	uint64_t address;
	uint64_t key; /* that of the walk that met it; 0 if unused */
	uint32_t frame;
	struct quick_rule rule;
	bool may_be_outermost; /* these two are as in a frame_rule */
	uint8_t why_cut;
};

/* An address has two places, in one cache line. The newer comes first. */
struct site_set {
	_Alignas(64) struct site sites[2];
};

/* All zeroes is an empty one. */
struct sites {
	uint32_t part; /* of the recording, whose frames these are */
	struct site_set *sets;
	struct site *by_depth; /* the return address last met at a stack pointer */
	struct site fleeting;
};

MUST_CHECK struct error *sites_init(struct sites *sites, bool wants_huge_pages);
void sites_deinit(struct sites *sites);

static inline uint64_t sites_key(const struct process *process, bool unwinds)
{
	return process && process->layout ? process->layout << 1 | unwinds : 0;
}

static inline struct site_set *sites_set(const struct sites *sites, uint64_t key, uint64_t address,
					 bool is_return)
{
	uint64_t hash = hash_u64(address + key * GOLDEN_RATIO);

	if (is_return)
		return &sites->sets[hash % RETURN_SETS];
	return &sites->sets[RETURN_SETS + hash % SAMPLED_SETS];
}

/* One sample's way through its process. */
struct site_walk {
	struct sites *sites;
	struct tasks *tasks;
	const struct process *process;
	uint64_t time;
	uint64_t key; /* 0 if nothing may be remembered or recalled */
	bool unwinds;
};

/* The process may be NULL. Sites have rules only if the walk unwinds. */
struct site_walk site_walk_begin(struct sites *sites, struct tasks *tasks,
				 const struct process *process, uint64_t time, bool unwinds);

/* As image_frame_rule, once the code has been read of a function that has no table. */
struct frame_rule site_walk_rule(const struct site_walk *walk, uint64_t address,
				 struct location *location, bool *is_return);

/*
 * Gives the id of the frame and its whole rule, without remembering either. False if nothing is
 * known to have been mapped there.
 */
bool site_walk_study(const struct site_walk *walk, uint64_t address, bool is_return,
		     uint32_t *frame, struct frame_rule *rule);

const struct site *site_walk_learn(const struct site_walk *walk, uint64_t address, bool is_return,
				   struct site_set *set);

/* NULL if the address is not remembered. */
static inline const struct site *site_set_recall(const struct site_set *set, uint64_t key,
						 uint64_t address)
{
	const struct site *site =
		&set->sites[(set->sites[0].address != address) | (set->sites[0].key != key)];

	return site->address == address && site->key == key && key ? site : NULL;
}

static inline struct frame_rule site_rule(const struct site *site)
{
	return (struct frame_rule){ .method = METHOD_QUICK,
				    .why_cut = site->why_cut,
				    .may_be_outermost = site->may_be_outermost,
				    .quick = site->rule };
}

/* NULL if nothing is known to have been mapped there. It holds until the next call. */
static inline const struct site *site_walk_find(const struct site_walk *walk, uint64_t address,
						bool is_return)
{
	struct site_set *set = sites_set(walk->sites, walk->key, address, is_return);

	return site_set_recall(set, walk->key, address)
		       ?: site_walk_learn(walk, address, is_return, set);
}

/*
 * The same for a return address. Outer frames mostly stay from one sample to the next, and a guess
 * that needs only the stack pointer lets the CPU go on before the address has come from memory.
 */
static inline const struct site *site_walk_find_caller(const struct site_walk *walk,
						       uint64_t address, uint64_t sp)
{
	struct site *guess = &walk->sites->by_depth[sp / 16 % DEPTH_SITES];

	if (guess->address == address && guess->key == walk->key && walk->key)
		return guess;

	const struct site *site = site_walk_find(walk, address, true);

	if (site)
		*guess = *site;
	return site;
}
