/* Sends a profile to a store: Pyroscope or Parca. */
#pragma once

#include <xprof/report/report.h>

enum store_kind {
	STORE_PYROSCOPE,
	STORE_PARCA,
};

/* Each is NULL if it is not given. */
struct store_access {
	const char *user, *password, *token, *tenant;
	const char *ca_file;
};

struct push_target {
	enum store_kind kind;
	const char *url; /* the server's, without the path of its API */
	struct store_access access;
	unsigned int retries; /* of each request */

	/* A file that lists what the store has had already, and is added to; or -1. */
	int receipts;
	void (*tell_user)(const char *line);
};

/* In profiles: one has a minute of one layer of one domain. */
struct push_totals {
	uint64_t sent, sent_earlier;
};

/* Sets what a request needs for its profile to be pushed. */
void push_prepare_request(struct report_request *request);

/* Refuses a URL that is not one, or that would expose a secret. */
MUST_CHECK struct error *push_target_check(const struct push_target *target);

/* If the store refuses some profiles for what they hold, the rest are sent before that is told. */
MUST_CHECK struct error *push_profile(const struct profile *profile,
				      const struct push_target *target, struct push_totals *totals);
