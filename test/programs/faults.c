/* faults PAGES: touches that many fresh pages in one function. */
#include <stdlib.h>
#include <sys/mman.h>

__attribute__((noinline)) static void touch_pages(volatile char *pages, size_t count)
{
	for (size_t i = 0; i < count; i++)
		pages[i * 4096] = 1;
}

int main(int argc, char **argv)
{
	size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 1;
	char *pages = mmap(NULL, count * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);

	madvise(pages, count * 4096, MADV_NOHUGEPAGE);
	touch_pages(pages, count);
	return 0;
}
