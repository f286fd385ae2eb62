/* The state that jit.c and jit_host.c share. */
#pragma once

#include "jit.h"
#include "jit_claims.h"
#include "jit_rules.h"

/* In order of trust. */
enum {
	JITDUMP,
	PERF_MAP,
	SOURCE_COUNT,
};

struct jit_source {
	struct jit_file file;
	struct error *error;
	bool is_broken;
	VEC(struct image) generations;
	struct jit_claims claims;
};

/* A frame that was recorded without a name, and when it was sampled. */
struct awaited {
	uint64_t address;
	uint64_t first, last;
};

struct jit_code {
	const struct broker_link *link; /* NULL in a guest */
	struct writer *writer;
	uint32_t domain, pid;
	uint32_t image_flags;
	struct process_facts facts; /* all zeroes until they are needed */
	size_t users;		    /* its process, and those that have inherited it */
	struct jit_heritage heritage;
	size_t ancestors;
	struct jit_rules rules; /* without an arch if none are wanted */
	bool is_timed;
	bool is_live; /* an import has judged the maps that came after it */
	uint64_t updated_at;
	uint64_t active_at; /* when it was last sampled, or a file of its grew */
	uint64_t horizon;   /* later samples are not expected to be older */
	struct jit_source sources[SOURCE_COUNT];
	struct image unnamed, unsure;
	VEC(struct awaited) awaited; /* in the part where unnamed was last recorded */
	struct map awaited_index;    /* by address, plus one */
};

static inline void jit_source_set_error(struct jit_source *source, struct error *error)
{
	error_destroy(source->error);
	source->error = error;
}

/* NULL if memory ran out. */
struct jit_code *jit_code_allocate(struct writer *writer, uint32_t domain, bool is_timed);

bool jit_host_ask_for_facts(struct jit_code *code);
void jit_host_open_perf_map(struct jit_code *code);
void jit_host_unwatch(const struct jit_code *code);
