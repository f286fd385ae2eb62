/* The state that the files of the resolver share. */
#pragma once

#include <xprof/symbolize/resolver.h>

#include "dom0_time.h"
#include "domains.h"
#include "kernel/host_kernel.h"
#include "kernel/hypervisor.h"
#include "recall.h"
#include "unwind/chain.h"

/* A sample in the host's kernel, of which only the program's frames are known yet. */
struct waiting_sample {
	const struct sample_message *sample; /* up to the end of its kernel's addresses */
	const uint32_t *ids;
	size_t count;
	enum cut_reason cut;
	char comm[COMM_BYTES];
};

/* Each part of the recording defines all sources in order, so their ids are the feed's. */
struct resolver {
	struct resolver_options options;
	struct writer *writer;
	VEC(struct source_message) sources;
	struct domains domains;
	struct dom0_time dom0;
	uint64_t wall_offset; /* wall-clock time minus the messages' time */
	struct resolver_totals totals;

	struct file_finder finder;
	struct tasks tasks;
	struct map own_processes; /* the recorder's, by pid */
	struct host_kernel kernel;
	VEC(struct waiting_sample) waiting;
	struct arena waiting_bytes;
	struct hypervisor xen;
	bool on_xen;
	struct image unmapped, taskless, outside, foreign, gap;
	struct sites sites;
	struct recall recall;
};

/* resolver.c: writes a sample, now or once its weight is known. */
void resolver_write_sample(struct resolver *resolver, const struct sample_message *sample,
			   const struct frames *frames, struct context_def *context);

/* sample.c. The last writes a sample whose frames and task are known. */
MUST_CHECK struct error *resolver_add_sample(struct resolver *resolver,
					     const struct sample_message *sample);
void resolver_record(struct resolver *resolver, const struct sample_message *sample,
		     struct frames *frames, struct context_def *context);
