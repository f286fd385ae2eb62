/* Where a kernel was loaded is a secret, so recordings hold offsets in place of its addresses. */
#pragma once

#include <xprof/arch/arch.h>
#include <xprof/stream/reader.h>

#define KASLR_STEP (UINT64_C(2) << 20) /* part of the format: see PLACED_FROM_ORIGIN */

#define GUEST_MODULES_NAME "[modules]"

static inline bool kaslr_is_secret(const struct arch *arch, uint64_t address)
{
	return is_upper_half(address) && !range_has(arch->addresses.unikernels, address);
}

/* Whether an offset is a kernel's address in no known code. That is recorded as 0. */
static inline bool kaslr_must_hide(const struct arch *arch, const struct image_def *image,
				   uint64_t offset)
{
	return kaslr_is_secret(arch, offset) &&
	       (image->layer == LAYER_XEN ? offset >= arch->addresses.xen.end
					  : image->placement == PLACED_AT_RUN_TIME);
}

/* Where an address lies in a guest's kernel whose image is not known. */
enum kernel_area {
	AREA_FIXED, /* it is recorded as it is */
	AREA_MOVED, /* it is recorded as its distance from the origin */
	/* These lie near known addresses, so their distance from the origin would give it away. */
	AREA_MODULES,
	AREA_ELSEWHERE,
	AREA_COUNT,
};

/*
 * *origin is 0 until the first secret address of the kernel's code sets it. Begin with the
 * system-call entry if that is known.
 */
enum kernel_area kaslr_area_of(const struct arch *arch, uint64_t *origin, uint64_t address);

/* The image for a guest's addresses in AREA_MODULES or AREA_ELSEWHERE. Its offsets are all 0. */
struct image_def kaslr_outside_image(enum kernel_area area, uint32_t domain);

/* Turns the addresses that xprof 0.1 recorded into offsets. It may add images. */
MUST_CHECK struct error *kaslr_hide(struct part *part);
