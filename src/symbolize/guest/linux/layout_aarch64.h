/* What is particular to Linux on arm64 in where it keeps tasks, variables and pages. */
#pragma once

#include "kernel_copy.h"
#include "layout.h"

/*
 * Amends what linux_layout_init has found. page_bits is of the kernel's pages. Without BTF there
 * is little to find.
 */
void linux_layout_amend_aarch64(struct linux_layout *layout, const struct kallsyms *symbols,
				const struct btf *btf, uint8_t page_bits);

/* Finds the vDSO, and where the kernel has its pages and their descriptions. */
void mapping_layout_search_aarch64(struct mapping_layout *at, const struct kernel_copy *copy,
				   const struct kallsyms *symbols, const struct symtab *functions);
