/* In an HVM guest: polls a port that the device model serves, and asks CPUID, each in a function.
 */
#include <cpuid.h>
#include <stdlib.h>
#include <sys/io.h>

#define KEYBOARD_STATUS 0x64

__attribute__((noinline)) void poll_keyboard(void)
{
	for (int i = 0; i < 20; i++)
		inb(KEYBOARD_STATUS);
}

__attribute__((noinline)) void ask_cpu(void)
{
	for (int i = 0; i < 1000; i++) {
		unsigned int a, b, c, d;

		__cpuid(0, a, b, c, d);
	}
}

int main(void)
{
	if (ioperm(KEYBOARD_STATUS, 1, 1) != 0)
		return EXIT_FAILURE;
	for (;;) {
		poll_keyboard();
		ask_cpu();
	}
}
