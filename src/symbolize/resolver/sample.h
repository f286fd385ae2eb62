/* What the other parts of the resolver use of its handling of samples. */
#pragma once

#include "state.h"

/* Writes the samples that have waited for the kernel's symbols. Call it before their part ends. */
void resolver_write_waiting(struct resolver *resolver);

/* With a vPMU, perf delivers Xen's addresses as if they were the host's own. */
bool resolver_is_in_xen(const struct resolver *resolver, const struct sample_message *sample);
