/* hot_line SECONDS: a function with one hot loop, and a cold one before it. */
#include "spin.h"

__attribute__((noinline)) static void two_loops(uint64_t count)
{
	uint64_t few = count / 50;

	__asm__ volatile("1: imul %%eax, %%eax; dec %0; jnz 1b" : "+r"(few)::"eax");   /* cold */
	__asm__ volatile("1: imul %%edx, %%edx; dec %0; jnz 1b" : "+r"(count)::"edx"); /* hot */
}

int main(int argc, char **argv)
{
	spin_for(two_loops, argc > 1 ? strtod(argv[1], NULL) : 1);
	return 0;
}
