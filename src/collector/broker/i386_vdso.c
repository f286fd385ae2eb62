/* Gets the 32-bit vDSO, for a program that ended before its own could be copied. */
#include "i386_vdso.h"

#ifdef __x86_64__

#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <xprof/base/io.h>

#define MAPS_BYTES (8U << 20)

struct area {
	void *start;
	size_t size;
};

/* The first of this process's mappings whose name begins so, or an empty area. */
static struct area find_area(const char *name, char *maps)
{
	AUTO_CLOSE int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
	size_t length = 0;
	char *rest;

	for (ssize_t got; (got = read(fd, maps + length, MAPS_BYTES - 1 - length)) > 0;)
		length += (size_t)got;
	maps[length] = '\0';
	for (char *line = strtok_r(maps, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		char *at;
		uintptr_t start = strtoull(line, &at, 16);

		if (*at == '-' && strncmp(at + strcspn(at, "/["), name, strlen(name)) == 0)
			return (struct area){ (void *)start, strtoull(at + 1, NULL, 16) - start };
	}
	return (struct area){ 0 };
}

static bool unmap_all(const char *name, char *maps)
{
	for (struct area area; (area = find_area(name, maps)).size;)
		if (munmap(area.start, area.size) < 0)
			return false;
	return true;
}

/*
 * The kernel maps a vDSO only into a process that has none. This runs in a child, which allocates
 * nothing once its vDSO, and so its clock, has gone.
 */
static bool swap_vdso_and_write(int out, char *maps)
{
	/* No lock, and no handle of Xen's, may outlive the collector. */
	if (dup2(out, STDIN_FILENO) < 0)
		return false;
	close_other_fds(NULL, 0);
	close(STDOUT_FILENO);
	close(STDERR_FILENO);
	if (!unmap_all("[vdso]", maps) || !unmap_all("[vvar", maps) ||
	    syscall(SYS_arch_prctl, ARCH_MAP_VDSO_32, 0UL) < 0)
		return false;

	struct area vdso = find_area("[vdso]", maps);

	return vdso.size && pwrite(STDIN_FILENO, vdso.start, vdso.size, 0) == (ssize_t)vdso.size;
}

struct error *copy_i386_vdso(int *fd)
{
	AUTO_FREE char *maps = malloc(MAPS_BYTES);
	int status;

	TRY_ALLOC(maps);
	*fd = memfd_create("xprof-answer", MFD_CLOEXEC);
	if (*fd < 0)
		return error_system(errno, "cannot make a file in memory");

	pid_t child = fork();

	if (!child)
		_exit(!swap_vdso_and_write(*fd, maps));
	if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
		return error_system(errno, "its process has ended, and no other can be started");
	return status ? error_new("its process has ended, and this kernel gives no other copy")
		      : NULL;
}

#else

struct error *copy_i386_vdso(int *fd)
{
	*fd = -1;
	return error_new("its process has ended");
}

#endif
