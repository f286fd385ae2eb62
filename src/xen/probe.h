/* Finds out which Xen runs, by calls that change nothing. */
#pragma once

#include "handles.h"

/* Fills in what the handles say of Xen. An error if it is no release that xprof knows. */
MUST_CHECK struct error *xen_probe(struct xen_handles *handles);
