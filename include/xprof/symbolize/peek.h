/* Chooses samples while recording, before anything of them has been written. */
#pragma once

#include <xprof/stream/message.h>
#include <xprof/symbolize/resolver.h>

/* It holds until the resolver's next call. */
struct peek {
	const struct image_def *image;	 /* of the innermost frame */
	const struct image_def *program; /* of a host's process; or NULL */
	const char *comm;		 /* of a host's task; or "" */
	uint32_t domid;			 /* of a guest; or NO_NUMBER */
};

struct peek resolver_peek(struct resolver *resolver, const struct sample_message *sample);
