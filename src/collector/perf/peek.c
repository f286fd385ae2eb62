/* Takes the stack of a sleeping thread from /proc, for a wait whose start left none. */
#include "perf.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include <xprof/arch/host.h>
#include <xprof/base/io.h>
#include <xprof/stream/waits.h>

#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define MAX_PAGES 32
/* For the registers that /proc does not show. It is no address, and no mark of a last frame. */
#define UNKNOWN_REGISTER 1

struct proc_path {
	char text[64];
};

static struct proc_path path_of(uint32_t tid, const char *file)
{
	struct proc_path path;

	snprintf(path.text, sizeof(path.text), "/proc/%u/task/%u/%s", tid, tid, file);
	return path;
}

/* The line ends with these two, unless the thread is running. A kernel thread's are 0. */
static bool read_pointers(uint32_t tid, uint64_t *sp, uint64_t *ip, enum peek_failure *why)
{
	char line[256];

	if (!read_line(path_of(tid, "syscall").text, line, sizeof(line))) {
		if (access(path_of(tid, "").text, F_OK) < 0 && errno == ENOENT)
			*why = PEEK_GONE;
		return false;
	}
	if (!strchr(line, ' ')) {
		*why = PEEK_RUNNING;
		return false;
	}
	*sp = *ip = 0;
	for (char *at = line; (at = strchr(at, ' '));) {
		*sp = *ip;
		*ip = strtoull(at + 1, &at, 16);
	}
	return true;
}

/* As the kernel's copy does, it ends at a page that is not in memory: that could take a disk. */
static size_t resident_bytes(uint32_t tid, uint64_t sp, size_t most)
{
	AUTO_CLOSE int fd = open(path_of(tid, "pagemap").text, O_RDONLY | O_CLOEXEC);
	const size_t page = host_page_bytes();
	uint64_t entries[MAX_PAGES];
	size_t got = 0, count = 0;

	error_destroy(read_at(fd, sp / page * sizeof(*entries), entries, sizeof(entries), &got));
	while (count < got / sizeof(*entries) && entries[count] & PAGE_IS_PRESENT)
		count++;
	return count ? MIN(count * page - sp % page, most) : 0;
}

static size_t read_stack(const struct perf_source *perf, uint32_t tid, uint64_t sp, void *bytes)
{
	AUTO_CLOSE int fd = open(path_of(tid, "mem").text, O_RDONLY | O_CLOEXEC);
	size_t got = 0;

	error_destroy(
		read_at(fd, sp, bytes, resident_bytes(tid, sp, perf->options->stack_bytes), &got));
	return got;
}

static enum wait_kind read_wait(uint32_t tid)
{
	char function[128];

	read_line(path_of(tid, "wchan").text, function, sizeof(function));
	return wait_in_function(function) ?: WAIT_OTHER;
}

struct sample_message *perf_peek(void *context, uint32_t tid, enum peek_failure *why)
{
	const struct perf_source *perf = context;
	const struct arch_registers *numbers = &host_arch->registers;
	uint64_t sp, ip, values[64];
	size_t count = 0;
	uint32_t pid = 0;

	if (!proc_is_own() || !read_pointers(tid, &sp, &ip, why))
		return NULL;
	error_destroy(find_process(tid, &pid));
	for (uint64_t mask = numbers->perf_sampled; mask; mask &= mask - 1) {
		const unsigned int number = numbers->from_perf[__builtin_ctzll(mask)] - 1U;

		values[count++] = number == numbers->sp	  ? sp
				  : number == numbers->ip ? ip
							  : UNKNOWN_REGISTER;
	}

	struct perf_sample sample = { .ip = ip,
				      .pid = pid,
				      .tid = tid,
				      .cpu = NO_NUMBER,
				      .misc = ip ? PERF_RECORD_MISC_USER : PERF_RECORD_MISC_KERNEL,
				      .arch = host_arch };

	if (ip && perf->options->stack_bytes) {
		sample.register_abi = sp > UINT32_MAX || ip > UINT32_MAX ? PERF_SAMPLE_REGS_ABI_64
									 : PERF_SAMPLE_REGS_ABI_32;
		sample.register_mask = numbers->perf_sampled;
		sample.registers = cursor_over(values, count * sizeof(*values));
		sample.stack =
			cursor_over(perf->unwrapped, read_stack(perf, tid, sp, perf->unwrapped));
		sample.has_full_stack = sample.stack.left == perf->options->stack_bytes;
		perf_trim_stack(perf, &sample);
	}

	struct sample_message *message = pid ? perf_keep_sample(perf, &sample) : NULL;

	if (!message)
		return NULL;
	message->wait = (uint8_t)read_wait(tid);
	if (!sample_stack_copy(message)) {
		message->flags |= SAMPLE_CUT;
		message->cut = CUT_STACK_NOT_COPIED;
	}
	return message;
}
