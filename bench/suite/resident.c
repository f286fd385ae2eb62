/* resident FILE...: prints each file's name, and a 1 or a 0 for each page: is it in memory? */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_BYTES 4096

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		const int fd = open(argv[i], O_RDONLY);
		const size_t size = (size_t)lseek(fd, 0, SEEK_END);
		const size_t pages = (size + PAGE_BYTES - 1) / PAGE_BYTES;
		void *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
		unsigned char *states = bytes == MAP_FAILED ? NULL : malloc(pages);

		if (!states || mincore(bytes, size, states) < 0) {
			perror(argv[i]);
			free(states);
			return 1;
		}
		printf("resident %s ", argv[i]);
		for (size_t page = 0; page < pages; page++)
			putchar('0' + (states[page] & 1));
		putchar('\n');
		free(states);
	}
	return 0;
}
