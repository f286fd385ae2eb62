/* What may be given as a guest's kernel: an ELF file, a vmlinuz, a System.map or a copy of
 * kallsyms. */
#pragma once

#include "kernel/kernel_file.h"

/* As kernel_file_open, or with a link as kernel_file_request. */
MUST_CHECK struct error *guest_image_open(struct kernel_file *file, const struct broker_link *link,
					  const char *path);
