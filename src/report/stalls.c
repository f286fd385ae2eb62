/* Tells by a sleeping thread's stack whether it is held up, and sums such waits for the findings.
 */
#include "stalls.h"

#include <string.h>

#include <xprof/stream/waits.h>

#define MAX_DEPTH 24
/* A thread that waits for requests sleeps for longer than one that waits for answers. */
#define BRIEF_WAIT (200 * NS_PER_MS)

/*
 * Parts of the names of Linux's and libraries' functions. Condition variables, semaphores and
 * listening sockets are absent, as idle threads wait on them.
 */
static const struct sign {
	const char *name;
	enum wait_kind wait;
	bool only_if_brief;
} signs[] = {
	{ "mutex_lock", WAIT_LOCK, false },
	{ "mutex_timedlock", WAIT_LOCK, false },
	{ "lll_lock_wait", WAIT_LOCK, false },
	{ "pthread_rwlock_", WAIT_LOCK, false },
	{ "lock_contended", WAIT_LOCK, false }, /* Rust */
	{ "futex_lock_pi", WAIT_LOCK, false },
	{ "rwsem_", WAIT_LOCK, false },
	{ "down_read", WAIT_LOCK, false },
	{ "down_write", WAIT_LOCK, false },
	{ "lock_sock", WAIT_LOCK, false },
	{ "lock_inode_wait", WAIT_LOCK, false },
	{ "fcntl_setlk", WAIT_LOCK, false },
	{ "read_events", WAIT_DISK, true },
	{ "sk_stream_wait_memory", WAIT_NETWORK, false },
	{ "udp_sendmsg", WAIT_NETWORK, false },
	{ "inet_stream_connect", WAIT_NETWORK, false },
	{ "rpc_wait", WAIT_NETWORK, false },
	{ "tcp_recvmsg", WAIT_NETWORK, true },
};

static const struct sign *sign_in(const struct part *part, uint32_t stack, enum wait_kind wait)
{
	const uint32_t symbol = part->frames.data[part->stacks.data[stack].frame].symbol;

	for (size_t i = 0; symbol && i < ARRAY_LEN(signs); i++)
		if (signs[i].wait == wait && strstr(part->symbols.data[symbol].name, signs[i].name))
			return &signs[i];
	return NULL;
}

/* Moves *stack to the outermost of the functions that have a sign. */
static const struct sign *find_sign(const struct part *part, uint32_t *stack, enum wait_kind wait)
{
	const struct sign *found = NULL;
	uint32_t at = *stack;

	for (size_t depth = 0; at && depth < MAX_DEPTH; depth++) {
		const struct sign *sign = sign_in(part, at, wait);

		if (found && !sign)
			break;
		found = found ?: sign;
		*stack = at;
		at = part->stacks.data[at].caller;
	}
	return found;
}

static struct error *name_lock(struct translator *translator, uint32_t stack, struct stall *stall)
{
	const struct part *part = translator->part;
	const uint32_t caller = part->stacks.data[stack].caller;

	TRY(translate_function(translator, part->stacks.data[stack].frame, &stall->lock_function));
	return caller ? translate_function(translator, part->stacks.data[caller].frame,
					   &stall->function)
		      : NULL;
}

struct error *stalls_add(struct translator *translator, uint32_t context_id, uint32_t stack,
			 struct tally tally)
{
	struct profile *profile = translator->profile;
	const struct context *context = profile_context(profile, context_id);
	const enum wait_kind wait = context->wait;
	const bool needs_sign = wait == WAIT_LOCK || wait == WAIT_NETWORK;

	if (!needs_sign && wait != WAIT_DISK && wait != WAIT_RUNNABLE)
		return NULL;

	const struct sign *sign = find_sign(translator->part, &stack, wait);
	struct stall stall = { .comm = context->comm,
			       .account = context->account,
			       .wait = wait,
			       .only_if_brief = sign && sign->only_if_brief };

	if (needs_sign && !sign)
		return NULL;
	if (wait == WAIT_LOCK)
		TRY(name_lock(translator, stack, &stall));

	const uint32_t id = intern_add(&profile->stalls, &stall, sizeof(stall));

	TRY_ALLOC(id && vec_resize(&profile->stall_tallies, profile->stalls.keys.len));
	tally_add(BY_ID(profile->stall_tallies, id), tally);
	return NULL;
}

bool stall_counts(const struct stall *stall, struct tally tally)
{
	return !stall->only_if_brief || tally.weight / BRIEF_WAIT < tally.samples;
}
