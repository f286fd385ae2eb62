/* The running Xen. */
#pragma once

#include <xprof/arch/arch.h>

#include "debug/file_finder.h"
#include "kernel_file.h"
#include "symbol_lines.h"

struct hypervisor {
	struct file_finder *finder;
	struct image image;
	struct core_symbols core;
	struct kernel_file file;
	bool loaded;
};

void hypervisor_init(struct hypervisor *xen, struct file_finder *finder, const struct arch *arch);
void hypervisor_deinit(struct hypervisor *xen);

/* Takes names from a xen-syms, which must have the image's build id. The path must outlive xen. */
MUST_CHECK struct error *hypervisor_use_file(struct hypervisor *xen, const char *path);

/* Reads Xen's own table now, rather than at the first sample. A failure shows in the image. */
void hypervisor_load(struct hypervisor *xen);

struct location hypervisor_locate(struct hypervisor *xen, uint64_t address);
