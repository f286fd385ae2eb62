/* HTTP by running curl, so that TLS, its roots, proxies and name lookup are the host's own. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/base/error.h>

struct http_request {
	/* In curl's configuration syntax. It gets there by a descriptor, so it may hold secrets. */
	struct buffer options;
	const struct buffer *body; /* to POST, or NULL */

	/* Gets the answer's body, piece by piece. An error ends the request. */
	struct error *(*receive)(struct http_request *request, const void *bytes, size_t size);

	/* Of the last answer, after any redirection. There from the first piece on. */
	struct buffer headers;
	unsigned int status;

	bool was_cut_off; /* the server was out of reach, or fell silent: that may pass */
};

/* One of curl's long options, without the dashes. value is NULL for one that takes none. */
void http_option(struct http_request *request, const char *name, const char *value);

/* In seconds, with 0 for none: how long the server may be silent, and the whole may take. */
void http_limit_time(struct http_request *request, uint64_t silence, uint64_t total);

/*
 * An answer of any status is a success. An error's errnum is ETIMEDOUT for a time limit, and ENOENT
 * for a file: URL that leads nowhere.
 */
MUST_CHECK struct error *http_send(struct http_request *request, const char *url);

/* The value of one of the answer's headers, which ends at "\r" or "\n"; or NULL. */
const char *http_header(struct http_request *request, const char *name);

void http_request_deinit(struct http_request *request);
