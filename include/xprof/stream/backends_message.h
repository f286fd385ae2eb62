/* What xenstore says of who works for which guest. See message.h. */
#pragma once

#include <xprof/stream/domain_message.h>

enum backend_fact_kind {
	FACT_NAME = 1, /* the text is the guest's name */
	FACT_STUB,     /* the backend is the guest's stub domain */
	FACT_DRIVER,   /* the backend, which is not dom0, has a device of the guest's */
	FACT_PROCESS,  /* the backend's process of that pid serves the device that the text names */
};

/* Its text and a NUL follow it. Domains are given by Xen's numbers. */
struct backend_fact {
	uint32_t kind;
	uint32_t backend, guest;
	uint32_t pid;
};

/* Each replaces the one before. */
struct backends_message {
	struct message header;
	uint8_t facts[]; /* and then less padding than one more would take */
};
