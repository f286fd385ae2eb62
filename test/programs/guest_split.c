/*
 * 60, 30 and 10 percent in three functions, for ever. With -DLIBRARY it is the shared library that
 * holds the second.
 */
#include "spin.h"

#ifdef LIBRARY
SPINNER(spin_30)
#else
void spin_30(uint64_t count);
SPINNER(spin_60)
SPINNER(spin_10)

__attribute__((noinline)) static void run_round(uint64_t unit)
{
	spin_60(6 * unit);
	spin_30(3 * unit);
	spin_10(unit);
}

int main(void)
{
	for (uint64_t round = 0;; round++)
		run_round(20000 + round * 7919 % 20000);
}
#endif
