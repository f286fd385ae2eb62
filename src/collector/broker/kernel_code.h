/* Reads the running kernel's code for the resolver, which is never given its bytes. */
#pragma once

#include <xprof/stream/request.h>

MUST_CHECK struct error *offer_kernel_site(int kernel_memory, const struct request *request,
					   int *fd);
