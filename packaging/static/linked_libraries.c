/* The static build has no loader, so this takes the place of src/base/library.c. */
#include <xprof/base/library.h>

#include <capstone/capstone.h>
#include <perfmon/pfmlib_perf_event.h>
#include <string.h>

#include <xprof/base/base.h>

#define LINKED(function) #function, (void *)(function)

static const struct {
	const char *name;
	void *address;
} functions[] = {
	{ LINKED(cs_open) },
	{ LINKED(cs_option) },
	{ LINKED(cs_disasm) },
	{ LINKED(cs_free) },
	{ LINKED(cs_close) },
	{ LINKED(pfm_initialize) },
	{ LINKED(pfm_find_event) },
	{ LINKED(pfm_get_pmu_info) },
	{ LINKED(pfm_get_event_info) },
	{ LINKED(pfm_get_event_attr_info) },
	{ LINKED(pfm_get_event_next) },
	{ LINKED(pfm_get_os_event_encoding) },
	{ LINKED(pfm_strerror) },
};

void *library_find(const char *soname, const char *function)
{
	(void)soname;
	for (size_t i = 0; i < ARRAY_LEN(functions); i++)
		if (strcmp(functions[i].name, function) == 0)
			return functions[i].address;
	return NULL;
}
