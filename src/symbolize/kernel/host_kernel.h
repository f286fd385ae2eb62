/* The Linux kernel that the host's samples were taken in, and its modules. */
#pragma once

#include "bpf_code.h"
#include "idle.h"
#include "kernel_file.h"
#include "modules.h"
#include "read_ahead.h"

struct host_kernel {
	struct file_finder *finder;
	const struct arch *arch;
	struct image image;
	struct image elsewhere; /* kernel addresses in no known code */
	struct core_symbols core;
	struct idle_section idle;
	struct kernel_file file;
	struct module_set modules;
	struct bpf_code bpf;
	struct read_ahead kallsyms;
	uint64_t hypercall_page; /* or 0 */
	bool unwinds_by_orc;
	bool has_tried_reading_ahead;
	bool loaded;
	bool has_kallsyms;   /* the running kernel's fits the samples */
	uint64_t own_anchor; /* where the running kernel has the origin's anchor; or 0 */
};

void host_kernel_init(struct host_kernel *kernel, struct file_finder *finder,
		      const struct arch *arch);
void host_kernel_deinit(struct host_kernel *kernel);

/* Takes names from a vmlinux, which must be the sampled build. The path must outlive the kernel. */
MUST_CHECK struct error *host_kernel_use_file(struct host_kernel *kernel, const char *path);

/* Reads kallsyms now, rather than at the first sample. A failure shows in the image. */
void host_kernel_load(struct host_kernel *kernel);

/*
 * Whether a sample of the past had better wait, as kallsyms is being read for it by another thread.
 * The first call starts that.
 */
bool host_kernel_is_coming(struct host_kernel *kernel);

/* The location holds until the next call. */
struct location host_kernel_locate(struct host_kernel *kernel, uint64_t address, uint64_t time);

/* Of a sample in the kernel: the depth of the frame whose callers are not known, or SIZE_MAX. */
size_t host_kernel_find_gap(struct host_kernel *kernel, const struct sample_message *sample);

/* Whether the CPU had nothing to do. The sample is in the kernel, and may be of the idle task. */
bool host_kernel_is_idling(struct host_kernel *kernel, const struct sample_message *sample);
