/* Workloads with a known profile. They run by CPU time, so a busy machine changes no share. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#ifdef __aarch64__
#define MULTIPLY() __asm__ volatile("mul x9, x9, x9" ::: "x9")
#else
#define MULTIPLY() __asm__ volatile("imul %%eax, %%eax" ::: "eax")
#endif

/*
 * The volatile counter also forces a frame, so that on x86 a frame pointer walk sees the caller. On
 * arm64 that frame has no record.
 */
#define SPINNER(name)                                                     \
	__attribute__((noinline, aligned(64))) void name(uint64_t count); \
	void name(uint64_t count)                                         \
	{                                                                 \
		volatile uint64_t frame[32];                              \
		frame[0] = count;                                         \
		for (count = frame[0]; count; count--)                    \
			MULTIPLY();                                       \
	}

static inline double thread_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline void spin_for(void (*spinner)(uint64_t), double seconds)
{
	for (double end = thread_seconds() + seconds; thread_seconds() < end;)
		spinner(200000);
}
