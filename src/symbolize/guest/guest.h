/* Names the addresses of one guest. */
#pragma once

#include <xprof/image_options.h>

#include "evidence.h"
#include "frames.h"

struct guest_symbols {
	struct domain_message domain;
	const struct image_options *images;
	void (*tell_user)(const char *line); /* the creator may set it */
	struct image kernel, modules, elsewhere, programs, stale;
	struct kernel_file file;
	bool has_file; /* and it is what the guest runs */
	bool keeps_frame_pointers;
	struct witness witness;
	bool searched;	 /* for build id notes */
	bool unreadable; /* its memory */
};

MUST_CHECK struct error *guest_symbols_create(const struct broker_link *link,
					      const struct domain_message *domain, uint32_t id,
					      const struct image_options *images,
					      struct guest_symbols **out);
void guest_symbols_destroy(struct guest_symbols *guest);

/*
 * Checks the guest's image. One that the user gave and that is wrong is an error; if it could not
 * be checked, *warning says so. One from xenstore is used only if it passes.
 */
MUST_CHECK struct error *guest_symbols_prepare(struct guest_symbols *guest, const char **warning);

/* Adds at least one frame, and sets in the context what it can tell of the task. */
void guest_symbols_resolve(struct guest_symbols *guest, const struct sample_message *sample,
			   struct frames *frames, struct context_def *context);
