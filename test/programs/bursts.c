/* Two bursts, each after ten seconds of sleep. It prints how long each ran. */
#include <stdio.h>
#include <unistd.h>

#include "spin.h"

SPINNER(spin_first)
SPINNER(spin_second)

static void burst(const char *name, void (*spinner)(uint64_t))
{
	sleep(10);

	const double began = thread_seconds();

	while (thread_seconds() < began + 0.4)
		spinner(2000000);
	dprintf(STDOUT_FILENO, "%s ran for %.0f ns\n", name, (thread_seconds() - began) * 1e9);
}

int main(void)
{
	burst("spin_first", spin_first);
	burst("spin_second", spin_second);
	return pause();
}
