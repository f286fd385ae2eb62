/* Takes the samples of one guest: what is read of a vCPU, and the pause that it needs. */
#pragma once

#include "session.h"

struct sample_request {
	uint32_t vcpu;
	uint64_t weight;
	bool taken; /* set if a sample was sent, or counted as lost */
};

struct capture;

/* NULL if memory ran out. The guest must outlive it. */
struct capture *capture_create(struct xen *xen, const struct guest *guest);

/* Lets go of the guest's pages. */
void capture_destroy(struct capture *capture);

/* Call about once a second. */
void capture_refresh(struct capture *capture);

/* The domain was seen unpaused just now. Returns the longest that a vCPU stood still. */
uint64_t capture_take(struct capture *capture, uint32_t source, uint64_t time,
		      struct sample_request *requests, size_t count);
