/* folded SECONDS: equal functions, of which only one runs, beside true aliases. */
#include "spin.h"

#ifndef LINKAGE
#define LINKAGE
#endif

#define EQUAL(name)                                                      \
	__attribute__((noinline)) void name(uint64_t count)              \
	{                                                                \
		for (; count; count--)                                   \
			__asm__ volatile("imul %%edx, %%edx" ::: "edx"); \
	}

extern "C" {
LINKAGE EQUAL(a_never) LINKAGE EQUAL(z_never)

	__attribute__((noinline)) void __libc_called(uint64_t count)
{
	for (; count; count--)
		__asm__ volatile("imul %%ecx, %%ecx" ::: "ecx");
}
void called(uint64_t count) __attribute__((alias("__libc_called")));
}

namespace space
{
LINKAGE EQUAL(runs)
}

/* Its constructor has two symbols. */
struct C2 {
	__attribute__((noinline)) C2(uint64_t count);
};

C2::C2(uint64_t count)
{
	for (; count; count--)
		__asm__ volatile("imul %%eax, %%eax" ::: "eax");
}

static void all(uint64_t count)
{
	if (!count) {
		a_never((uint64_t)thread_seconds());
		z_never((uint64_t)thread_seconds());
	}
	space::runs(count);
	called(count);
	C2 object(count);
}

int main(int argc, char **argv)
{
	spin_for(all, argc > 1 ? strtod(argv[1], NULL) : 1);
	return 0;
}
