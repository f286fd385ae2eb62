/* The vDSO of this boot's 32-bit programs, for when none of them is left to copy it from. */
#pragma once

#include <xprof/base/error.h>

/* Needs a kernel with CONFIG_CHECKPOINT_RESTORE. */
MUST_CHECK struct error *copy_i386_vdso(int *fd);
