/*
 * Two processes, ping and pong, that take turns for ever, each in a function of its own. Most turns
 * are very short, and a few are long. Once a second it prints how many there were.
 */
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "spin.h"

SPINNER(spin_ping)
SPINNER(spin_pong)

static int take_turns(const char *name, void (*spin)(uint64_t), int from, int to)
{
	time_t second = time(NULL);
	uint64_t turns_before = 0;
	char ball;

	prctl(PR_SET_NAME, name);
	for (uint64_t turn = 1; read(from, &ball, 1) == 1; turn++) {
		spin(turn % 128 ? 10000 + turn * 7919 % 20000 : 2000000);
		if (write(to, &ball, 1) != 1)
			break;
		if (spin == spin_ping && time(NULL) != second) {
			dprintf(STDOUT_FILENO, "%lu switches\n", 2 * (turn - turns_before));
			second = time(NULL);
			turns_before = turn;
		}
	}
	return EXIT_FAILURE;
}

int main(void)
{
	int there[2], back[2];

	if (pipe(there) < 0 || pipe(back) < 0 || write(back[1], "", 1) != 1)
		return EXIT_FAILURE;
	return fork() ? take_turns("ping", spin_ping, back[0], there[1])
		      : take_turns("pong", spin_pong, there[0], back[1]);
}
