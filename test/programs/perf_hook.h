/* For a preloaded library: gives it each perf_event_open that is made through syscall(). */
#pragma once

#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

struct perf_call {
	struct perf_event_attr attr;
	long task, cpu, group, flags;
};

static long open_event(struct perf_call call);

static inline long real_syscall(long number, const long args[6])
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");

	return real(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

static inline long really_open_event(struct perf_call call)
{
	return real_syscall(SYS_perf_event_open, (long[6]){ (long)&call.attr, call.task, call.cpu,
							    call.group, call.flags });
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
long syscall(long number, ...)
{
	va_list list;
	long args[6];

	va_start(list, number);
	for (size_t i = 0; i < 6; i++)
		args[i] = va_arg(list, long);
	va_end(list);
	if (number != SYS_perf_event_open)
		return real_syscall(number, args);
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): a system call's arguments are all numbers */
	return open_event((struct perf_call){ *(struct perf_event_attr *)args[0], (pid_t)args[1],
					      (int)args[2], (int)args[3], args[4] });
}
