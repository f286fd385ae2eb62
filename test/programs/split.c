/* split SECONDS: 60, 30 and 10 percent in three functions. */
#include "spin.h"

SPINNER(spin_60)
SPINNER(spin_30)
SPINNER(spin_10)

__attribute__((noinline)) static void run_round(uint64_t unit)
{
	spin_60(6 * unit);
	spin_30(3 * unit);
	spin_10(unit);
}

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 1;

	/* Rounds of changing length cannot keep step with a timer. */
	for (uint64_t round = 0; thread_seconds() < seconds; round++)
		run_round(20000 + round * 7919 % 20000);
	return 0;
}
