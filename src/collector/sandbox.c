/* Confines the resolver: no capabilities, and a seccomp list of the calls that it may make. */
#include <xprof/collector/collector.h>

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <seccomp.h>

/* Work on descriptors that are already open, memory, time, and leaving. */
static const int allowed_calls[] = {
	SCMP_SYS(read),
	SCMP_SYS(pread64),
	SCMP_SYS(write),
	SCMP_SYS(writev),
	SCMP_SYS(lseek),
	SCMP_SYS(close),
	SCMP_SYS(fstat),
	SCMP_SYS(newfstatat),
	SCMP_SYS(fdatasync),
	SCMP_SYS(poll),
	SCMP_SYS(ppoll),
	SCMP_SYS(sendto),
	SCMP_SYS(recvfrom),
	SCMP_SYS(recvmsg),
	SCMP_SYS(mmap),
	SCMP_SYS(munmap),
	SCMP_SYS(mremap),
	SCMP_SYS(mprotect),
	SCMP_SYS(madvise),
	SCMP_SYS(brk),
	SCMP_SYS(futex),
	SCMP_SYS(clock_gettime),
	SCMP_SYS(clock_nanosleep),
	SCMP_SYS(getrandom),
	SCMP_SYS(sysinfo),
	SCMP_SYS(getpid),
	SCMP_SYS(gettid),
	SCMP_SYS(rt_sigprocmask),
	SCMP_SYS(rt_sigreturn),
	SCMP_SYS(sigaltstack),
	SCMP_SYS(restart_syscall),
	SCMP_SYS(exit),
	SCMP_SYS(exit_group),
};

struct error *sandbox_enter(void)
{
	TRY(privileges_keep(0));

	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));

	TRY_ALLOC(filter);
	/* libelf asks whether a descriptor is valid. */
	int result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1,
				      SCMP_A1(SCMP_CMP_EQ, F_GETFD, 0));

	/* An inode's generation. */
	if (!result)
		result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1,
					  SCMP_A1(SCMP_CMP_EQ, FS_IOC_GETVERSION, 0));
	for (size_t i = 0; i < ARRAY_LEN(allowed_calls) && !result; i++)
		result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0);
	if (!result)
		result = seccomp_load(filter);
	seccomp_release(filter);
	if (result)
		return error_advise(error_system(-result, "cannot confine the resolver"),
				    "the kernel needs CONFIG_SECCOMP_FILTER");
	return NULL;
}
