/* What the running kernel tells of its modules and BPF programs. */
#pragma once

#include <xprof/stream/request.h>

/* From its folder in sysfs. Only the name may be the resolver's. */
MUST_CHECK struct error *open_module_file(const char *name, const char *file, int *fd);

/* kallsyms has their names, but not their sizes. Without CAP_SYS_ADMIN the list is empty. */
MUST_CHECK struct error *list_bpf_code(int *fd);
