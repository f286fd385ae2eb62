/* VM exits and hypercalls, by small numbers that index a table. A guest picks its hypercalls. */
#pragma once

#include <xprof/base/base.h>

/* The last of each stands for all that are out of range. */
#define EXIT_CODES 264
#define HYPERCALL_CODES 65

uint32_t exit_code(uint32_t reason, bool is_svm);
uint32_t hypercall_code(uint32_t number);

/* The names are Xen's. A code that has none is given by its number. */
void exit_name(uint32_t code, bool is_svm, char *name, size_t size);
void hypercall_name(uint32_t code, char *name, size_t size);

/* Whether this host's exits have AMD's numbers. */
bool cpu_has_svm(void);
