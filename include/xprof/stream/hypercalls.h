/* The names that Xen's public headers give to hypercalls and to their operations. */
#pragma once

#include <xprof/base/base.h>

#define HYPERCALLS_IMAGE "[hypercalls]"
#define UNKNOWN_HYPERCALL "[unknown hypercall]"

#define HYPERCALL_XEN_VERSION 17
#define HYPERCALL_OPERATIONS 64 /* all that have names are below this */

/* NULL if that number has none. */
const char *hypercall_known_name(uint64_t number);

/* Of the operation that a first argument chooses, whose number goes in *operation; or NULL. */
const char *hypercall_operation_name(uint64_t number, uint32_t argument, uint32_t *operation);
