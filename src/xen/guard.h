/*
 * The guardian: restores Xen's state. A paused guest and a running xenoprof outlive the process
 * that caused them, so the collector notes each in a file before it acts. A guardian process undoes
 * what is noted when the collector dies or a pause overstays; if it died too, the next xprof finds
 * the file.
 */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "control.h"
#include "domains.h"
#include "trace/settings.h"

struct guard {
	struct undo_log *undo_log; /* the file, mapped */
	char path[64];
	int file;     /* locked for as long as the collector or the guardian lives */
	int lifeline; /* a socket to the guardian: each sees the other's end */
	pid_t guardian;
	pthread_mutex_t
		*alive; /* the guardian holds it, so its death shows without a system call */
};

/* Forks, so no handle may be open. A zeroed guard needs no deinit. */
MUST_CHECK struct error *guard_init(struct guard *guard, bool will_pause);
void guard_deinit(struct guard *guard);

/* An error if the guardian has died: nothing may be risked without it. */
MUST_CHECK struct error *guard_check(const struct guard *guard);

/*
 * The caller has just seen that the domain is not paused. This notes a pause, and adds it to the
 * batch; or gives NULL. Run the batch at once, and then ask whether that call has paused it.
 */
const struct xen_domctl *guard_add_pause(struct guard *guard, struct xen_batch *batch,
					 const struct domain_key *domain);
bool guard_has_paused(struct guard *guard, const struct xen_batch *batch,
		      const struct xen_domctl *call);

/* False if the guardian had let the guest go on already. */
bool guard_unpause(struct guard *guard, const struct xen_handles *handles);

/*
 * Takes the host's one lock on xenoprof, which is held until its descriptor is closed. A session
 * that is there even then is another program's.
 */
MUST_CHECK struct error *guard_await_xenoprof(const struct xen_handles *handles, int *lock);
void guard_note_xenoprof(struct guard *guard, bool in_use);

/* What Xen's trace settings must be restored to; NULL once they have been. */
void guard_note_trace(struct guard *guard, const struct trace_settings *settings);
