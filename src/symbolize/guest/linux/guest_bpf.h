/* A guest's BPF programs and trampolines, from the tree in which its kernel keeps their names. */
#pragma once

#include "btf.h"
#include "guest/memory.h"
#include "image.h"
#include "kallsyms.h"

struct bpf_layout {
	uint64_t tree; /* its address; 0 if any of this is unknown */
	uint32_t stamp, root;
	uint32_t start, end, name, node, is_program; /* in a symbol */
	uint32_t symbol, id;			     /* in what the kernel knows of a program */
};

void bpf_layout_init(struct bpf_layout *at, const struct kallsyms *symbols, const struct btf *btf);

struct guest_bpf {
	struct guest_memory *memory;
	const struct bpf_layout *layout;
	VEC(struct guest_bpf_function) functions; /* those that were sampled */
	uint32_t stamp;				  /* it counts loads and unloads, */
	uint64_t stamp_since, stamp_until;	  /* and was seen not to change in this time */
	uint64_t next_offset; /* functions are laid end to end, as their addresses are secret */
	struct image image;
};

void guest_bpf_init(struct guest_bpf *bpf, struct guest_memory *memory,
		    const struct bpf_layout *layout);
void guest_bpf_deinit(struct guest_bpf *bpf);

/* When a sample was taken. */
struct bpf_moment {
	uint64_t earliest, latest;
	uint32_t stamp; /* 0 if unknown */
};

/* The location holds until the next call. */
bool guest_bpf_locate(struct guest_bpf *bpf, uint64_t address, struct bpf_moment moment,
		      struct location *location);
