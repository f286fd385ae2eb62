/*
 * remapper same|other SECONDS: moves a function into anonymous memory at its own address, as is
 * done for huge pages, or puts other code there. Then it says so, and runs that.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "spin.h"

#define PAGE 4096

void moved(uint64_t count);
__asm__(".text\n.balign 4096\n.type moved, @function\nmoved:\n.cfi_startproc\n"
	"dec %rdi\njnz moved\nret\n.cfi_endproc\n.size moved, . - moved\n.balign 4096");

int main(int argc, char **argv)
{
	static char copy[PAGE];
	void *const text = (void *)moved;

	if (argc < 3)
		return 1;
	memcpy(copy, text, PAGE);
	if (strcmp(argv[1], "other") == 0)
		memcpy(copy, "\xff\xcf\x75\xfc\xc3", 6);
	if (mmap(text, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != text)
		return 1;
	memcpy(text, copy, PAGE);
	puts("moved");
	fflush(stdout);
	spin_for(moved, strtod(argv[2], NULL));
	return 0;
}
