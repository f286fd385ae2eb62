/* Code that the kernel generates: BPF programs, and trampolines. */
#pragma once

#include <xprof/stream/request.h>

#include "image.h"

struct bpf_function {
	uint64_t start, size;
	uint64_t since, until; /* as far as is known, nothing else was there in that time */
	uint64_t loaded_by;
	uint32_t copies; /* not unloaded yet: the next copy's load may be heard of first */
	uint64_t offset; /* in its image, once it was sampled */
	char *name;	 /* NULL until kallsyms has told it */
	bool is_bpf;
	bool was_sampled;
};

struct bpf_code {
	VEC(struct bpf_function) functions; /* sorted, and none overlap */
	struct image images[2];		    /* by is_bpf */
	size_t unloaded;		    /* about how many of the functions */
	uint64_t listed_at;
	uint64_t next_offset;  /* functions are laid end to end, as their addresses are secret */
	bool has_all_sideband; /* otherwise only that of the profiled tasks' own programs */
};

void bpf_code_init(struct bpf_code *code);
void bpf_code_deinit(struct bpf_code *code);

/* For programs that no sideband tells of: the first finds their extents, the second names each. */
MUST_CHECK struct error *bpf_code_list(struct bpf_code *code, const struct broker_link *link);
MUST_CHECK struct error *bpf_code_name(struct bpf_code *code, uint64_t address, const char *name);

/* Lists them again if need be. True if kallsyms should be read, before the address is located. */
bool bpf_code_lacks_name(struct bpf_code *code, const struct broker_link *link, uint64_t address,
			 uint64_t time);

MUST_CHECK struct error *bpf_code_update(struct bpf_code *code,
					 const struct kernel_symbol_message *message);

/* Sideband was lost, so any of them may have been replaced. */
void bpf_code_forget(struct bpf_code *code);

/* The location holds until the next call. */
bool bpf_code_locate(struct bpf_code *code, uint64_t address, uint64_t time,
		     struct location *location);
