/*
 * Preloaded, it makes perf_event_open refuse PERF_FORMAT_LOST, as Linux did before 6.0, and the
 * highest precision. Each event that is opened is logged to the file $PERF_LOG. Hardware events
 * become timers.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FORMAT_LOST (1U << 4)

static void log_event(const struct perf_event_attr *attr, pid_t task)
{
	int log = open(getenv("PERF_LOG") ?: "/dev/null", O_WRONLY | O_APPEND | O_CREAT, 0600);

	dprintf(log,
		"{\"hardware\": %d, \"task\": %d, \"period\": %llu, \"precise\": %d, "
		"\"build_id\": %d, \"ksymbol\": %d, \"sample_id_all\": %d}\n",
		attr->type == PERF_TYPE_HARDWARE, task, attr->sample_period, (int)attr->precise_ip,
		(int)attr->build_id, (int)attr->ksymbol, (int)attr->sample_id_all);
	close(log);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
long syscall(long number, ...)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	va_list list;
	long args[6];

	va_start(list, number);
	for (size_t i = 0; i < 6; i++)
		args[i] = va_arg(list, long);
	va_end(list);
	if (number != SYS_perf_event_open)
		return real(number, args[0], args[1], args[2], args[3], args[4], args[5]);

	/* NOLINTNEXTLINE(performance-no-int-to-ptr): a system call's arguments are all numbers */
	struct perf_event_attr attr = *(struct perf_event_attr *)args[0];

	if ((attr.read_format & FORMAT_LOST) || attr.precise_ip == 3) {
		errno = attr.read_format & FORMAT_LOST ? EINVAL : EOPNOTSUPP;
		return -1;
	}
	log_event(&attr, (pid_t)args[1]);
	if (attr.type == PERF_TYPE_HARDWARE) {
		attr.type = PERF_TYPE_SOFTWARE;
		attr.config = PERF_COUNT_SW_CPU_CLOCK;
	}
	return real(number, &attr, args[1], args[2], args[3], args[4]);
}
