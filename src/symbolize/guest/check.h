/* Whether a file is the kernel that a guest runs, judged by what was seen of the guest. */
#pragma once

#include <xprof/stream/reader.h>

#include "image.h"
#include "kernel/kernel_file.h"

struct verdict {
	uint64_t slide; /* an address of the evidence minus its link-time address */
	bool checked;	/* otherwise nothing was seen that speaks for or against it */
};

/*
 * The placement is that of the evidence's addresses. An error names the file and says how it
 * differs. who is, say, "domain 1".
 */
MUST_CHECK struct error *check_guest_image(const struct kernel_file *file,
					   const evidence_vec *evidence, enum placement placement,
					   const char *who, struct verdict *verdict);

/*
 * A list of symbols has no build id, so it is compared with the names that the recording has for
 * that image. Call this after check_guest_image; other files pass.
 */
MUST_CHECK struct error *check_recorded_names(const struct kernel_file *file,
					      const struct part *part, uint32_t image,
					      const char *who, struct verdict *verdict);

/* Compares a list with the guest's own table. A few names may differ, as aliases do. */
MUST_CHECK struct error *check_listed_names(const struct kernel_file *file,
					    const struct symtab *own, uint64_t slide,
					    const char *who, size_t *differing);

static inline bool is_symbol_list(const struct kernel_file *file)
{
	return file->is_linux && !file->elf.segments.len;
}

uint32_t text_block_hash(const uint8_t *block);
