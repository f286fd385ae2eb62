/*
 * The scheduler source: sends the settings of dom0 and the profiled guests, and the causes of the
 * waiting that other sources measure. Each function does nothing if it is given no source.
 */
#pragma once

#include <xprof/stream/source.h>

#include "holders.h"

struct sched_source;
struct xen;

/*
 * Without xen it opens Xen itself, and gives NULL if it may not. Add it before the sources that
 * call it, so that it outlasts them.
 */
MUST_CHECK struct error *sched_source_add(struct feed *feed, struct xen *xen, source_vec *sources,
					  struct sched_source **out);

/* Sends estimated causes for times that were just sent, unless the trace gives them. */
void sched_explain(struct sched_source *source, uint32_t domid, const struct vcpu_time *time);

/* For the trace: whether a cap can have parked that domain's vCPUs of late. */
bool sched_is_capped(struct sched_source *source, uint32_t domid);

/* The holders' times are nanoseconds. */
void sched_send_causes(struct sched_source *source, const struct vcpu_time *time,
		       const holder_vec *holders, uint64_t capped_ns);
