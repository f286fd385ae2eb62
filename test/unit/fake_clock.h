/* A monotonic clock of the test's own, so that no budget runs out because the machine is busy. */
#pragma once

#include <sys/syscall.h>

#include "testing.h"

/* Each reading moves it on by a microsecond. */
static uint64_t fake_now = 1000 * NS_PER_S;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (clock != CLOCK_MONOTONIC)
		return (int)syscall(SYS_clock_gettime, clock, time);
	*time = ns_timespec(fake_now += 1000);
	return 0;
}
