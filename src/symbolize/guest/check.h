/* Whether a file is the kernel that a guest runs, judged by what was seen of the guest. */
#pragma once

#include "image.h"
#include "kernel/kernel_file.h"

struct verdict {
	uint64_t slide; /* run-time address minus link-time address */
	bool checked;	/* otherwise nothing was seen that speaks for or against it */
};

/* An error names the file and says how it differs. who is, say, "domain 1". */
MUST_CHECK struct error *check_guest_image(const struct kernel_file *file,
					   const evidence_vec *evidence, const char *who,
					   struct verdict *verdict);

uint32_t text_block_hash(const uint8_t *block);

/* For a guest's kernel addresses that are not in its kernel's image. */
#define GUEST_MODULES_NAME "[modules]"
#define GUEST_MODULES_UNNAMED "the modules of a guest are not read"
#define GUEST_ELSEWHERE_UNNAMED "they lie outside the guest kernel's image"
