/* Opens a module's build id in sysfs, and lists the loaded BPF programs. */
#include "kernel.h"

#include <linux/bpf.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include <xprof/base/io.h>

#include "files.h"

#define MAX_BPF_FUNCTIONS 257 /* in one program */
#define MAX_BPF_PROGRAMS 65536

struct error *open_module_file(const char *name, const char *file, int *fd)
{
	char path[160];

	if (*name == '.' || strchr(name, '/') || strlen(name) > 64)
		return error_new("not a module's name");
	snprintf(path, sizeof(path), "/sys/module/%.64s/%s", name, file);
	return open_regular(path, fd);
}

static int bpf(enum bpf_cmd command, union bpf_attr *attr)
{
	return (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
}

static void add_program(uint32_t id, struct buffer *extents)
{
	uint64_t addresses[MAX_BPF_FUNCTIONS] = { 0 };
	uint32_t sizes[MAX_BPF_FUNCTIONS] = { 0 };
	struct bpf_prog_info info = { .nr_jited_ksyms = MAX_BPF_FUNCTIONS,
				      .nr_jited_func_lens = MAX_BPF_FUNCTIONS,
				      .jited_ksyms = (uintptr_t)addresses,
				      .jited_func_lens = (uintptr_t)sizes };
	uint64_t awake = monotonic_ns();
	uint64_t slept = clock_ns(CLOCK_BOOTTIME) - awake;
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.prog_id = id;

	AUTO_CLOSE int program = bpf(BPF_PROG_GET_FD_BY_ID, &attr);

	attr.info.bpf_fd = (uint32_t)program;
	attr.info.info_len = sizeof(info);
	attr.info.info = (uintptr_t)&info;
	if (program < 0 || bpf(BPF_OBJ_GET_INFO_BY_FD, &attr) < 0)
		return;
	for (size_t i = 0; i < MAX_BPF_FUNCTIONS && addresses[i]; i++) {
		struct bpf_extent extent = { addresses[i], sizes[i],
					     info.load_time - MIN(info.load_time, slept) };

		buffer_append(extents, &extent, sizeof(extent));
	}
}

struct error *list_bpf_code(int *fd)
{
	AUTO_BUFFER struct buffer extents = { 0 };
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	for (int i = 0; i < MAX_BPF_PROGRAMS && bpf(BPF_PROG_GET_NEXT_ID, &attr) == 0; i++) {
		add_program(attr.next_id, &extents);
		attr.start_id = attr.next_id;
	}
	return offer_bytes(&extents, fd);
}
