/*
 * linux_4_19 COMMAND...: runs it with whatever is newer than Linux 4.19 failing as it does there.
 * It is a seccomp filter, so it holds a static program too. Each perf event that it refuses adds a
 * line to the file "refused". It needs root.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* The last of each that 4.19 has. */
#define LAST_CALL SYS_rseq
#define LAST_CAPABILITY 37 /* CAP_AUDIT_READ */
#define LAST_ADVICE MADV_KEEPONFORK
#define LAST_FLAG_BIT 28 /* namespaces */
#define LAST_SAMPLE_TYPE PERF_SAMPLE_PHYS_ADDR
#define LAST_READ_FORMAT PERF_FORMAT_GROUP
#define LAST_SOFTWARE_EVENT PERF_COUNT_SW_BPF_OUTPUT
#define ATTR_BYTES PERF_ATTR_SIZE_VER5

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS(test, value, skipped) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, skipped)
#define ANSWER(action) BPF_STMT(BPF_RET | BPF_K, action)

static struct sock_filter rules[] = {
	LOAD(nr),
	UNLESS(BPF_JGT, LAST_CALL, 1),
	ANSWER(SECCOMP_RET_ERRNO | ENOSYS),
	UNLESS(BPF_JEQ, SYS_perf_event_open, 1),
	ANSWER(SECCOMP_RET_USER_NOTIF),
	UNLESS(BPF_JEQ, SYS_madvise, 4),
	LOAD(args[2]),
	UNLESS(BPF_JGT, LAST_ADVICE, 1),
	ANSWER(SECCOMP_RET_ERRNO | EINVAL),
	ANSWER(SECCOMP_RET_ALLOW),
	UNLESS(BPF_JEQ, SYS_prctl, 5),
	LOAD(args[0]),
	UNLESS(BPF_JEQ, PR_CAPBSET_READ, 3),
	LOAD(args[1]),
	UNLESS(BPF_JGT, LAST_CAPABILITY, 1),
	ANSWER(SECCOMP_RET_ERRNO | EINVAL),
	ANSWER(SECCOMP_RET_ALLOW),
};

/* In the order of 4.19's perf_copy_attr. */
static int judge(const struct perf_event_attr *attr)
{
	uint64_t flags;

	memcpy(&flags, &attr->read_format + 1, sizeof(flags));
	for (size_t i = ATTR_BYTES; i < sizeof(*attr) && i < attr->size; i++)
		if (((const char *)attr)[i])
			return E2BIG;
	if (flags >> LAST_FLAG_BIT > 1 || attr->sample_type >= 2 * LAST_SAMPLE_TYPE ||
	    attr->read_format >= 2 * LAST_READ_FORMAT ||
	    (attr->inherit && attr->sample_type & PERF_SAMPLE_READ))
		return EINVAL;
	return attr->type == PERF_TYPE_SOFTWARE && attr->config > LAST_SOFTWARE_EVENT ? ENOENT : 0;
}

static void answer(int listener, int log)
{
	struct seccomp_notif call = { 0 };
	struct perf_event_attr attr = { 0 };

	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
		return;

	/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address in the caller */
	const struct iovec theirs = { (void *)call.data.args[0], sizeof(attr) };
	const ssize_t got = process_vm_readv(
		(pid_t)call.pid, &(struct iovec){ &attr, sizeof(attr) }, 1, &theirs, 1, 0);
	struct seccomp_notif_resp response = { call.id, 0, got < 0 ? -EFAULT : -judge(&attr), 0 };

	if (response.error)
		dprintf(log, "%s\n", attr.ksymbol ? "ksymbol" : "other");
	else
		response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
	ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

int main(int argc, char **argv)
{
	const struct sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };

	for (int capability = LAST_CAPABILITY + 1; capability < 64; capability++)
		prctl(PR_CAPBSET_DROP, capability);

	const int listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
					  SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);

	if (argc < 2 || listener < 0) {
		perror("linux_4_19");
		return 99;
	}
	if (fork()) {
		execvp(argv[1], argv + 1);
		return 99;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		close(fd);
	for (const int log = open("refused", O_WRONLY | O_CREAT | O_APPEND, 0600);;)
		answer(listener, log);
}
