/* What the small guest's profiles and its platforms, PV, PVH and arm64, need of each other. */
#ifndef LAB_GUEST_H
#define LAB_GUEST_H

#include <stdbool.h>
#include <stdint.h>

/* Without this the headers give the numbers of hypercalls that Xen no longer has. */
#define __XEN_INTERFACE_VERSION__ 0x00040e00 /* NOLINT */
#include <xen/xen.h>

#define PAGE_SHIFT 12

/* Sets up the console, given what Xen passed at entry. Returns the command line. */
const char *platform_init(const void *boot_info);

/* Starts vCPU 1 in second_vcpu_main(). False if there is none, or the platform cannot. */
bool start_second_vcpu(void);

long hypercall(unsigned long number, unsigned long a, unsigned long b, unsigned long c);

void console_init(void *page, uint32_t event_port);

/* Does not wait for room, so all of a guest's output must fit the ring. */
void console_write(const char *text);

bool equal(const char *a, const char *b);

_Noreturn void guest_main(const char *profile);
_Noreturn void second_vcpu_main(void);

#endif
