/*
 * stubs labs|indirect: takes a hundred page faults in that function's stub. A timer would not do,
 * as some CPUs are hardly ever interrupted there.
 * stubs clock SECONDS: reads the clock.
 */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "spin.h"

#define PAGE 4096UL

extern char code_start[] __asm__("__executable_start"), etext[];

static volatile long sink;

static long identity(long value)
{
	return value;
}

__attribute__((used)) static long (*choose(void))(long)
{
	return identity;
}

long indirect(long value) __attribute__((ifunc("choose")));

/* Without libc, whose stub would bring the pages back. */
static inline __attribute__((always_inline)) void unmap_code(uintptr_t start, uintptr_t end)
{
	long call = SYS_madvise;

#if defined(__aarch64__)
	__asm__ volatile("mov x8, %0\nmov x0, %1\nmov x1, %2\nmov x2, %3\nsvc 0"
			 :
			 : "r"(call), "r"(start), "r"(end - start), "i"(MADV_DONTNEED)
			 : "x0", "x1", "x2", "x8", "memory");
#elif defined(__x86_64__)
	__asm__ volatile("syscall"
			 : "+a"(call)
			 : "D"(start), "S"(end - start), "d"(MADV_DONTNEED)
			 : "rcx", "r11", "memory");
#else
	__asm__ volatile("int $0x80"
			 : "+a"(call)
			 : "b"(start), "c"(end - start), "d"(MADV_DONTNEED)
			 : "memory");
#endif
}

/* It has a page to itself. */
__attribute__((noinline, aligned(PAGE))) static void call_cold(char which)
{
	for (long i = 0; i < 100; i++) {
		unmap_code((uintptr_t)code_start, (uintptr_t)call_cold);
		unmap_code((uintptr_t)call_cold + PAGE, (uintptr_t)etext);
		sink = which == 'l' ? labs(i) : indirect(i);
	}
	__asm__ volatile(".pushsection .text, 1; .balign 4096; .popsection");
}

int main(int argc, char **argv)
{
	struct timespec now;

	if (argc == 2)
		call_cold(argv[1][0]);
	while (argc == 3 && thread_seconds() < strtod(argv[2], NULL))
		for (long i = 0; i < 100000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
	return 0;
}
