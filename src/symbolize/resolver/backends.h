/* Tells for which guest a sample of dom0, a driver domain or a stub domain worked. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/base/error.h>
#include <xprof/base/map.h>
#include <xprof/stream/backends_message.h>

struct resolver;

/* All zeroes knows nothing from xenstore. */
struct backends {
	struct buffer facts;
	struct map names;     /* by domid */
	struct map targets;   /* by a stub domain's domid */
	struct map drivers;   /* by the domids of a driver domain and a guest */
	struct map processes; /* by domid and pid: where in facts */
	char device[COMM_BYTES];
};

MUST_CHECK struct error *backends_update(struct resolver *resolver, const struct message *message);

/* Records which of the live domains are stub or driver domains, and for whom. */
void backends_write_roles(struct resolver *resolver);

/* The context has the sample's task. What this adds to it lasts until the next call. */
void backends_assign(struct resolver *resolver, const struct sample_message *sample,
		     struct context_def *context);

/* The guest's domid, and its device; or 0 if Linux's backends give no thread that name. */
uint32_t backend_thread_guest(const char *comm, char device[COMM_BYTES]);

void backends_deinit(struct backends *backends);
