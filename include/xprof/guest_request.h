/* What the resolver may ask about a guest. The broker passes it to the Xen folder, unread. */
#pragma once

#include <xprof/base.h>

/* For whole pages of the guest kernel's memory. */
struct guest_request {
	uint32_t domain;
	uint32_t pages;
	uint64_t address;
};

#define WINDOW_PAGES 512

/* Whole pages of a guest kernel's virtual memory. The collector only ever writes it. */
struct guest_window {
	uint8_t pages[WINDOW_PAGES][PAGE_BYTES];
	bool present[WINDOW_PAGES];
	uint64_t resume; /* nothing is mapped from the end of the request up to here; 0: to the top
			  */
};
