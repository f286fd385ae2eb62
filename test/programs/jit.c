/*
 * jit STEP...: generates code and tells of it, step by step.
 *
 *	map=FORMAT	a line for the perf map, from the code's address and size; \n is not added
 *	dump=NAME	a jitdump record
 *	hold=NAME	the same, which stays in a buffer
 *	flush		writes that
 *	move		moves the code, and says so in the jitdump
 *	run=SECONDS	runs the code
 *	shell=COMMAND	with $MAP set
 *	exec		takes the remaining steps in a new program
 *	pause		long enough for a profiler to see what has been written
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

/* 1: dec %rdi; jnz 1b; ret */
static const uint8_t loop[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void put(int fd, const void *bytes, size_t size)
{
	if (write(fd, bytes, size) != (ssize_t)size)
		exit(1);
}

static int jitdump(void)
{
	static int fd;
	const uint64_t header[] = { 0x14a695444, 62ULL << 32 | 40, (uint64_t)getpid() << 32, now(),
				    0 };
	char name[32];

	if (fd)
		return fd;
	snprintf(name, sizeof(name), "jit-%d.dump", getpid());
	fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
	if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
		exit(1);
	put(fd, header, sizeof(header));
	return fd;
}

static void dump_load(uintptr_t code, const char *name, uint64_t time)
{
	int fd = jitdump();
	const uint64_t record[] = {
		(56 + strlen(name) + 1 + sizeof(loop)) << 32, time, 0, code, code, sizeof(loop), 0
	};

	put(fd, record, sizeof(record));
	put(fd, name, strlen(name) + 1);
	put(fd, loop, sizeof(loop));
}

static void dump_move(uintptr_t from, uintptr_t to)
{
	const uint64_t record[] = { 64ULL << 32 | 1, now(), 0, to, from, to, sizeof(loop), 0 };

	put(jitdump(), record, sizeof(record));
}

static void write_map(const char *path, const char *format, uintptr_t code)
{
	FILE *map = fopen(path, "a");

	if (!map)
		exit(1);
	fprintf(map, format, code, sizeof(loop));
	fclose(map);
}

int main(int argc, char **argv)
{
	uint8_t *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const char *held = "";
	uint64_t held_at = 0;
	char map[32];

	snprintf(map, sizeof(map), "/tmp/perf-%d.map", getpid());
	setenv("MAP", map, 1);
	puts(map);
	fflush(stdout);
	memcpy(code, loop, sizeof(loop));
	for (int i = 1; i < argc; i++) {
		const char *value = strchrnul(argv[i], '=') + 1;

		if (strncmp(argv[i], "map=", 4) == 0) {
			write_map(map, value, (uintptr_t)code);
		} else if (strncmp(argv[i], "dump=", 5) == 0) {
			dump_load((uintptr_t)code, value, now());
		} else if (strncmp(argv[i], "hold=", 5) == 0) {
			held = value;
			held_at = now();
		} else if (strcmp(argv[i], "flush") == 0) {
			dump_load((uintptr_t)code, held, held_at);
		} else if (strcmp(argv[i], "move") == 0) {
			dump_move((uintptr_t)code, (uintptr_t)code + 64);
			code = memcpy(code + 64, loop, sizeof(loop));
		} else if (strncmp(argv[i], "run=", 4) == 0) {
			spin_for((void (*)(uint64_t))code, strtod(value, NULL));
		} else if (strcmp(argv[i], "pause") == 0) {
			usleep(400000);
		} else if (strcmp(argv[i], "exec") == 0) {
			execv("/proc/self/exe", argv + i);
			return 1;
		} else if (system(value) != 0) { /* NOLINT(cert-env33-c) */
			return 1;
		}
	}
	return 0;
}
