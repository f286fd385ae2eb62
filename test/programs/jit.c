/*
 * jit STEP...: generates code and tells of it, step by step.
 *
 *	map=FORMAT	a line for the perf map, from the code's address and size; \n is not added
 *	dump=NAME	a jitdump record
 *	hold=NAME	the same, which stays in a buffer
 *	flush		writes that
 *	bridge=FORM	makes the code a stub that calls a spinner: "odd", with a jitdump's
 *unwinding record; or Python's "bare" or "framed" move		moves the code, and says so in the
 *jitdump run=SECONDS	runs the code shell=COMMAND	with $MAP set
 *	exec		takes the remaining steps in a new program
 *	fork		takes the remaining steps in a child
 *	pause		long enough for a profiler to see what has been written
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

/* 1: dec %rdi; jnz 1b; ret */
static const uint8_t loop[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };

static size_t code_size = sizeof(loop);

SPINNER(callee)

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
		(56 + strlen(name) + 1 + code_size) << 32, time, 0, code, code, code_size, 0
	};

	put(fd, record, sizeof(record));
	put(fd, name, strlen(name) + 1);
	put(fd, (const void *)code, code_size);
}

static void dump_move(uintptr_t from, uintptr_t to)
{
	const uint64_t record[] = { 64ULL << 32 | 1, now(), 0, to, from, to, sizeof(loop), 0 };

	put(jitdump(), record, sizeof(record));
}

/* push %rbp; xor %ebp, %ebp; call *%rcx; pop %rbp; ret, which a CIE and an FDE follow. */
static void dump_odd_frames(void)
{
	static const char frames[] = "\x14\0\0\0\0\0\0\0\1zR\0\1\x78\x10\1\x1b\x0c\7\x08\x90\1\0\0"
				     "\x1c\0\0\0\x1c\0\0\0\xd8\xff\xff\xff\7\0\0\0\0"
				     "\x41\x0e\x10\x86\2\x45\x0e\x08\xc6\0\0\0\0\0";
	const uint64_t record[] = { (40 + sizeof(frames)) << 32 | 4, now(), sizeof(frames), 0, 0 };

	put(jitdump(), record, sizeof(record));
	put(jitdump(), frames, sizeof(frames));
}

static void make_bridge(uint8_t *code, const char *form)
{
	const char *bytes = *form == 'o'   ? "\x55\x31\xed\xff\xd1\x5d\xc3"
			    : *form == 'b' ? "\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3"
					   : "\x55\x48\x89\xe5\xff\xd1\x5d\xc3";

	code_size = strlen(bytes);
	memcpy(code, bytes, code_size);
	if (*form == 'o')
		dump_odd_frames();
}

__attribute__((noinline)) static void run(const uint8_t *code, double seconds)
{
	for (double end = thread_seconds() + seconds; thread_seconds() < end;)
		((void (*)(uint64_t, int, int, void (*)(uint64_t)))code)(200000, 0, 0, callee);
}

static void write_map(const char *path, const char *format, uintptr_t code)
{
	FILE *map = fopen(path, "a");

	if (!map)
		exit(1);
	fprintf(map, format, code, code_size);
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
			run(code, strtod(value, NULL));
		} else if (strncmp(argv[i], "bridge=", 7) == 0) {
			make_bridge(code, value);
		} else if (strcmp(argv[i], "fork") == 0) {
			if (fork())
				return wait(NULL) < 0;
			snprintf(map, sizeof(map), "/tmp/perf-%d.map", getpid());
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
