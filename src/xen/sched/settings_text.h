/* A domain's scheduler and affinities, in the words of a recording. */
#pragma once

#include "census.h"

/* "" for one that is not known. */
const char *scheduler_name(uint32_t scheduler);

/* Appends such as "0-2,5", of the CPUs below the limit. */
void append_cpu_list(struct buffer *out, const struct cpu_mask *mask, uint32_t limit);

/* Fills two empty buffers with a list for each vCPU. False if Xen did not say. */
bool affinities_read(const struct xen_handles *handles, const struct census_domain *domain,
		     struct buffer *hard, struct buffer *soft);
