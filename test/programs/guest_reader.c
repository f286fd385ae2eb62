/* Spins, and has the kernel make random bytes, for ever. */
#include <fcntl.h>
#include <unistd.h>

#include "spin.h"

SPINNER(spin_alone)

__attribute__((noinline)) static int read_some(int fd)
{
	static char bytes[16384];

	return read(fd, bytes, sizeof(bytes)) > 0;
}

int main(void)
{
	const int fd = open("/dev/urandom", O_RDONLY);

	while (read_some(fd))
		spin_alone(100000);
	return 1;
}
