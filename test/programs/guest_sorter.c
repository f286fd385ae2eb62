/* guest_sorter SECONDS: spends that long in a function that the C library calls, and in the
 * library. */
#include "spin.h"

#define COUNT 500

static int numbers[COUNT];

static int compare(const void *a, const void *b)
{
	for (int i = 0; i < 20; i++)
		__asm__ volatile("imul %%eax, %%eax" ::: "eax");
	return *(const int *)a - *(const int *)b;
}

__attribute__((noinline)) static void sort_numbers(uint64_t seed)
{
	for (uint64_t i = 0; i < COUNT; i++)
		numbers[i] = (int)((i + seed) * 7919 % 1009);
	qsort(numbers, COUNT, sizeof(*numbers), compare);
}

int main(int argc, char **argv)
{
	spin_for(sort_numbers, strtod(argv[argc - 1], NULL));
	return 0;
}
