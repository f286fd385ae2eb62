/* The files that programs have mapped: opened, verified, and read when first sampled. */
#pragma once

#include <sys/stat.h>

#include <xprof/base/intern.h>
#include <xprof/base/map.h>
#include <xprof/stream/request.h>

#include "debug/file_finder.h"
#include "program_file.h"

enum file_state {
	FILE_UNOPENED,
	FILE_OPEN,
	FILE_SETTLED, /* its symbols are read, or cannot be */
};

/* How an open file was reached, and its state before it was read. */
struct verification {
	enum route route;
	struct stat status;
	bool is_dated; /* any later change moves its change time */
};

/* A program's file, and what shows that it is the one that the host's processes mapped. */
struct mapped_file {
	struct program_file program;
	enum file_state state;
	bool is_vdso;
	bool is_memory; /* no file on a disk: unless it has symbols, it has JIT code */
	struct verification verified;
	uint64_t device, inode, generation; /* as the kernel told them, if it gave no build id */
	struct timespec changed;	    /* the inode's change time, as it was at seen_at */
	uint64_t seen_at;
	size_t mappings;
	uint64_t last_used;
};

/* Where and when a task had a file mapped. */
struct sighting {
	uint32_t task;
	bool by_scan;
	uint64_t start, size;
	uint64_t wall_time;
	uint64_t stamp_floor;	/* as in the message */
	bool in_compat_process; /* set only for a vDSO. x32 programs have another. */
};

struct file_set {
	struct file_finder *finder;
	bool wants_cfi;
	struct intern keys;
	VEC(struct mapped_file *) files; /* in the order of the keys */
	struct map by_inode;		 /* the file that was last seen there */
	struct map devices; /* pairs of the kernel's number for one and stat's, where they differ */
	struct mapped_file *compat_vdso; /* or NULL */
	size_t unused;
	uint64_t clock;
	uint64_t next_expiry, clock_at_expiry;
	struct error *error; /* of an expiry, for the next file_set_get */
};

void file_set_init(struct file_set *set, struct file_finder *finder, bool wants_cfi);

/* Counts one more mapping of the file that the message describes. */
MUST_CHECK struct error *file_set_get(struct file_set *set, const struct mapping_message *mapping,
				      const struct sighting *sighting, struct mapped_file **out);
void file_set_retain(struct file_set *set, struct mapped_file *file);
void file_set_release(struct file_set *set, struct mapped_file *file);

/* Now and then drops the files that nothing has mapped for a while. */
void file_set_expire(struct file_set *set, uint64_t now);

/* Whether only a perf map or a jitdump can name its code. That may show only once it is settled. */
bool mapped_file_may_be_jit(const struct mapped_file *file);

/* Reads the symbols, or notes in the image why not. */
void file_set_settle(const struct file_set *set, struct mapped_file *file,
		     const struct sighting *sighting);

void file_set_deinit(struct file_set *set);
