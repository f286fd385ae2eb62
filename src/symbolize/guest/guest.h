/* Names the addresses of one guest. */
#pragma once

#include <xprof/base/image_options.h>

#include "chain_finder.h"
#include "evidence.h"
#include "guest_hypercalls.h"
#include "leaves_aarch64.h"
#include "linux/sample.h"
#include "sleeps.h"

enum guest_file_state {
	GUEST_FILE_NONE,
	GUEST_FILE_WAITING, /* for the guest to get far enough to check it */
	GUEST_FILE_IN_USE,
};

enum guest_system {
	SYSTEM_LINUX,	/* or a unikernel, or not known yet */
	SYSTEM_OTHER,	/* as a BSD, or any 32-bit kernel */
	SYSTEM_NOT_ELF, /* as Windows */
};

struct guest_symbols {
	struct domain_message domain;
	void (*tell_user)(const char *line); /* the creator may set it */
	struct guest_memory memory;
	struct fallback_images fallback;
	struct image stale, shim;
	struct guest_hypercalls hypercalls;

	/* A Linux that was read from its memory. */
	struct linux_kernel *linux_kernel;
	uint64_t next_search, search_interval; /* for one, or for another in its place */
	uint32_t failed_searches;
	enum guest_system system;
	uint64_t syscall_entry, banner_hash; /* at the last sample */
	char comm[COMM_BYTES];
	struct guest_sleeps sleeps;

	/* Any other kernel. */
	struct image kernel; /* as its file has it; without one, for AREA_FIXED */
	struct image moved;  /* for AREA_MOVED, with the origin as its base */
	evidence_vec evidence;
	size_t offered_to_kernel, offered_to_moved; /* how much of the evidence */
	uint64_t slide;				    /* of the file */
	const char *why_not_linux;
	struct chain_finder chains;
	struct code_cache code; /* on arm64 */
	struct guest_plan plan; /* as last posted */
	struct witness witness;
	bool may_keep_frame_pointers;
	bool searched[2]; /* for build id notes: below Linux's window, and in it */
	bool unreadable;  /* its memory */

	struct kernel_file file;
	enum guest_file_state file_state;
	struct cfi cfi;

	struct intern notes; /* packed */
	size_t notes_written;
	uint32_t notes_part;
	bool told_of_no_stacks;
};

MUST_CHECK struct error *guest_symbols_create(const struct broker_link *link,
					      const struct domain_message *domain, uint32_t id,
					      const struct image_options *images,
					      struct guest_symbols **out);
void guest_symbols_destroy(struct guest_symbols *guest);

/* Gives the images that have no names the reason that suits the system. */
void guest_explain_unnamed(struct guest_symbols *guest);

void guest_tell(const struct guest_symbols *guest, const char *line);

/* Tells the user, unless it has before, and keeps the note for each part of the recording. */
void guest_warn(struct guest_symbols *guest, const struct note *about_guest);

/*
 * Reads the guest's kernel and checks its image. One that the user gave and that is wrong is an
 * error; if it could not be checked, a note says so. One from xenstore is used only if it passes.
 * What has to wait for the guest to boot is done at later samples.
 */
MUST_CHECK struct error *guest_symbols_prepare(struct guest_symbols *guest, struct writer *writer);

/*
 * Adds at least one frame, and sets in the context what it can tell of the task. The sample was
 * taken no sooner than earliest.
 */
void guest_symbols_resolve(struct guest_symbols *guest, const struct sample_message *sample,
			   uint64_t earliest, struct frames *frames, struct context_def *context);

/* For an idle sample: whether the guest was keeping its CPU. */
bool guest_symbols_spins(struct guest_symbols *guest, const struct sample_message *sample);

/* The image of the innermost frame, until the next call. Writes nothing to the recording. */
const struct image_def *guest_symbols_peek(struct guest_symbols *guest,
					   const struct sample_message *sample);
