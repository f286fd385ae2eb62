/* Takes the samples of one guest: what is read of a vCPU, and the pause that it needs. */
#pragma once

#include <xprof/base/buffer.h>

#include "registers.h"

struct sample_request {
	uint32_t vcpu, cpu;
	uint64_t weight;
	bool taken; /* set if a sample was sent, or counted as lost */
};

/* What the captures of all guests share. */
struct capture_buffers {
	struct register_reader reader;
	struct buffer samples; /* they are sent once the guest runs again */
};

struct capture;

/* NULL if memory ran out. The guest and the buffers must outlive it. */
struct capture *capture_create(struct xen *xen, const struct guest *guest, uint32_t source,
			       struct capture_buffers *buffers);

/* Lets go of the guest's pages. */
void capture_destroy(struct capture *capture);

/* Call about once a second. */
void capture_refresh(struct capture *capture);

/* Whether the last samples took a pause of the whole domain. */
bool capture_pauses(const struct capture *capture);

/*
 * The domain was seen unpaused just now. Returns the longest that a vCPU stood still. More than
 * VCPUS_PER_READ requests take more than one pause.
 */
uint64_t capture_take(struct capture *capture, uint64_t time, struct sample_request *requests,
		      size_t count);
