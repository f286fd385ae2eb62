/* Opens what tasks have mapped, and refuses anything that is not code. */
#include "files.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include <xprof/base/io.h>
#include <xprof/base/tree.h>

#include "perf/tasks.h"

#define DELETED " (deleted)"
#define MAX_DESCRIPTORS_SEARCHED 1024
#define VDSO_MAX_BYTES (1U << 20)
#define CODE_MAX_BYTES 4096
#define MAPS_MAX_BYTES (64U << 20)

/* Opening or reading one of these can take data away from its owner, or wait for ever. */
static bool is_kernel_interface(int handle)
{
	struct statfs system;

	return fstatfs(handle, &system) < 0 || system.f_type == PROC_SUPER_MAGIC ||
	       system.f_type == SYSFS_MAGIC || system.f_type == DEBUGFS_MAGIC ||
	       system.f_type == TRACEFS_MAGIC || system.f_type == XENFS_SUPER_MAGIC;
}

/* Without the mark of a deleted file. "" on failure. */
static void read_target(int folder, const char *link, char target[static MESSAGE_PATH_BYTES])
{
	ssize_t count = readlinkat(folder, link, target, MESSAGE_PATH_BYTES - 1);
	size_t length = (size_t)MAX(count, 0);

	target[length] = '\0';
	if (length > strlen(DELETED) && strcmp(target + length - strlen(DELETED), DELETED) == 0)
		target[length - strlen(DELETED)] = '\0';
}

bool is_called(int fd, const char *pattern)
{
	char link[32], target[MESSAGE_PATH_BYTES];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	read_target(AT_FDCWD, link, target);
	return fnmatch(pattern, basename(target), FNM_EXTMATCH) == 0;
}

static int locate_descriptor(const struct request *request)
{
	char folder[32], target[MESSAGE_PATH_BYTES];
	const struct dirent *entry;
	int handle = -1;

	snprintf(folder, sizeof(folder), "/proc/%u/fd", request->task);

	DIR *entries = opendir(folder);

	if (!entries)
		return -1;
	for (int i = 0; handle < 0 && i < MAX_DESCRIPTORS_SEARCHED && (entry = readdir(entries));
	     i++) {
		read_target(dirfd(entries), entry->d_name, target);
		if (*target && strcmp(target, request->path) == 0)
			handle = openat(dirfd(entries), entry->d_name, O_PATH | O_CLOEXEC);
	}
	closedir(entries);
	errno = ENOENT;
	return handle;
}

static int locate_mapped(const struct request *request)
{
	char link[96];

	if (request->route != ROUTE_OWN_ROOT && !proc_is_own()) {
		errno = ENOENT;
		return -1;
	}
	switch (request->route) {
	case ROUTE_MAP_FILES:
		snprintf(link, sizeof(link), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64,
			 request->task, request->address, request->address + request->size);
		return open(link, O_PATH | O_CLOEXEC);
	case ROUTE_TASK_ROOT:
		snprintf(link, sizeof(link), "/proc/%u/root", request->task);
		return locate_in_root(link, request->path);
	case ROUTE_EXECUTABLE:
		snprintf(link, sizeof(link), "/proc/%u/exe", request->task);
		return open(link, O_PATH | O_CLOEXEC);
	case ROUTE_DESCRIPTOR:
		return locate_descriptor(request);
	default:
		return open(request->path, O_PATH | O_CLOEXEC);
	}
}

struct error *open_mapped(const struct request *request, int *fd)
{
	AUTO_CLOSE int handle = locate_mapped(request);

	if (handle < 0)
		return error_system(errno, "cannot open");
	if (is_kernel_interface(handle))
		return error_new("not a regular file");
	if (request->route != ROUTE_OWN_ROOT || access("/proc/self/fd", F_OK) == 0)
		return open_located(handle, fd);

	/* Without /proc a handle cannot be opened, so the path is looked up again. */
	TRY(open_regular(request->path, fd));
	return is_kernel_interface(*fd) ? error_new("not a regular file") : NULL;
}

struct error *open_mapped_elf(const struct request *request, int *fd)
{
	Elf32_Ehdr header = { 0 }; /* the wider one begins alike */
	size_t got;

	TRY(open_mapped(request, fd));
	TRY(read_at(*fd, 0, &header, sizeof(header), &got));
	/* A core dump is ELF too, and full of secrets. */
	if (memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type != ET_CORE)
		return NULL;
	return is_called(*fd, "*.ko.@(gz|xz|zst)") ? NULL : error_new("not an ELF file");
}

struct error *offer_bytes(const struct buffer *bytes, int *fd)
{
	TRY_ALLOC(!bytes->failed);
	*fd = memfd_create("xprof-answer", MFD_CLOEXEC);
	if (*fd < 0)
		return error_system(errno, "cannot make a file in memory");
	TRY(write_all(*fd, bytes->data, bytes->len));
	lseek(*fd, 0, SEEK_SET);
	return NULL;
}

/* fields is what follows the addresses in a mapping's line. */
typedef bool mapping_test(uint64_t start, uint64_t end, const char *fields,
			  const struct request *request);

/* No file can be mistaken for it: a path starts with a slash. */
static bool is_vdso(uint64_t start, uint64_t end, const char *fields, const struct request *request)
{
	return start == request->address && end - start == request->size &&
	       request->size <= VDSO_MAX_BYTES &&
	       strcmp(fields + strcspn(fields, "/["), "[vdso]") == 0;
}

/* In old programs, the heap and the stack are executable too. */
static bool is_code(uint64_t start, uint64_t end, const char *fields, const struct request *request)
{
	(void)start;
	return request->size <= MIN(end - request->address, CODE_MAX_BYTES) &&
	       fnmatch(" r?x*", fields, 0) == 0 && !strstr(fields, "[heap]") &&
	       !strstr(fields, "[stack");
}

static bool lies_in(char *maps, mapping_test *test, const struct request *request)
{
	char *rest;

	for (char *line = strtok_r(maps, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		char *at;
		const uint64_t start = strtoull(line, &at, 16);
		const uint64_t end = *at == '-' ? strtoull(at + 1, &at, 16) : 0;

		if (start <= request->address && request->address < end)
			return test(start, end, at, request);
	}
	return false;
}

static struct error *copy_memory(const struct request *request, mapping_test *test, int *fd)
{
	AUTO_BUFFER struct buffer maps = { 0 };
	AUTO_BUFFER struct buffer copy = { 0 };
	char path[32];

	if (!proc_is_own())
		return error_new(FOREIGN_PROC);

	/* Opened first: after an exec it reads nothing, rather than the new program's memory. */
	snprintf(path, sizeof(path), "/proc/%u/mem", request->task);

	AUTO_CLOSE int memory = open(path, O_RDONLY | O_CLOEXEC);

	if (memory < 0)
		return error_system(errno, "cannot read its process's memory");
	snprintf(path, sizeof(path), "/proc/%u/maps", request->task);
	TRY(read_path(path, MAPS_MAX_BYTES, &maps));
	buffer_string(&maps);
	if (maps.failed || !lies_in((char *)maps.data, test, request))
		return error_new("its process has ended");
	TRY_ALLOC(buffer_room(&copy, request->size));
	TRY(read_at(memory, request->address, copy.data, request->size, &copy.len));
	return offer_bytes(&copy, fd);
}

struct error *copy_vdso(const struct request *request, int *fd)
{
	return copy_memory(request, is_vdso, fd);
}

struct error *copy_code(const struct request *request, int *fd)
{
	return copy_memory(request, is_code, fd);
}
