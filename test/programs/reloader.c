/*
 * reloader [-c] LIBRARY... runs each library in turn for ever, mostly at one address. While one is
 * loaded, the command has its name. With -c there is one, and other memory is unmapped meanwhile.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

static _Noreturn void churn(void (*work)(double))
{
	for (;;) {
		work(0.01);
		munmap(mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
		       1);
	}
}

int main(int argc, char **argv)
{
	const bool churns = argc > 1 && strcmp(argv[1], "-c") == 0;
	const int first = 1 + churns;

	for (int turn = 0; argc > first; turn++) {
		const char *path = argv[first + turn % (argc - first)];
		void *library = dlopen(path, RTLD_NOW);

		if (!library)
			return 1;

		void (*work)(double) = (void (*)(double))dlsym(library, "work");

		prctl(PR_SET_NAME, basename(path));
		if (churns)
			churn(work);
		work(turn % 3 ? 0.01 : 0.5);
		/* A library's own code also runs as it is unloaded and loaded. */
		prctl(PR_SET_NAME, "between");
		dlclose(library);
	}
	return 2;
}
