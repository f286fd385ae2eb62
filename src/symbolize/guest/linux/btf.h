/* As much of BTF, the kernel's description of its own types, as it takes to find a field. */
#pragma once

#include <xprof/base/cursor.h>
#include <xprof/base/vec.h>

#define BTF_MAX_BYTES (32U << 20)

/* It borrows the bytes. */
struct btf {
	struct cursor types, strings;
	struct cursor layout; /* from Linux 7.1: how long each kind of type is */
	u32_vec places;	      /* of each type in types, by its id - 1 */
	u32_vec structures;   /* the ids of those that have a name */
};

/* Its length, if BTF's header is at the cursor; otherwise 0. */
size_t btf_length(struct cursor bytes);

/* False if it is damaged. Call deinit either way. */
bool btf_init(struct btf *btf, struct cursor bytes);
void btf_deinit(struct btf *btf);

/* The path is "STRUCTURE.FIELD[.FIELD]...". */
bool btf_offset(const struct btf *btf, const char *path, uint32_t *offset);
bool btf_size(const struct btf *btf, const char *structure, uint32_t *size);

/* Of an enumeration's constant, and of a per-CPU variable's place in its section. */
bool btf_constant(const struct btf *btf, const char *name, uint32_t *value);
bool btf_variable(const struct btf *btf, const char *name, uint32_t *offset);
