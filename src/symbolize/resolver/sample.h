/* What the other parts of the resolver use of its handling of samples. */
#pragma once

#include "state.h"

/* With a vPMU, perf delivers Xen's addresses as if they were the host's own. */
bool resolver_is_in_xen(const struct resolver *resolver, const struct sample_message *sample);

/* Adds the kernel's frames to the outer ones, and records the sample. */
void resolver_finish_postponed(struct resolver *resolver, const struct sample_message *sample,
			       const char *comm, const uint32_t *outer, size_t count,
			       enum cut_reason cut);
