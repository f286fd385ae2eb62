/* What the unit tests share. */
#pragma once

#include <elf.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include <xprof/arch/arch.h>
#include <xprof/base/error.h>

#define UNUSED __attribute__((unused))

/* cmocka's failures jump away, but it does not tell the analyser so. */
#define require(condition)                                  \
	do {                                                \
		if (!(condition)) {                         \
			fail_msg("not so: %s", #condition); \
			abort();                            \
		}                                           \
	} while (0)

static inline void skip_if(bool condition, const char *why)
{
	if (condition) {
		print_message("skipped: %s\n", why);
		skip();
	}
}

/* Under qemu-user, where code takes forty times as long and system calls are not all there. */
static inline bool is_emulated(void)
{
	return getenv("XPROF_EMULATED");
}

static inline void skip_unless_x86(const char *why)
{
	skip_if(host_arch->elf_machine != EM_X86_64, why);
}

static inline void assert_ok(struct error *error)
{
	if (error) {
		fail_msg("%s", error->message);
		abort();
	}
}

static inline void assert_contains(const char *text, const char *phrase)
{
	if (!strstr(text, phrase))
		fail_msg("no '%s' in:\n%s", phrase, text);
}

static inline void assert_lacks(const char *text, const char *phrase)
{
	if (strstr(text, phrase))
		fail_msg("'%s' is in:\n%s", phrase, text);
}

static inline void assert_refused(struct error *error, const char *phrase)
{
	require(error);
	assert_contains(error->message, phrase);
	error_destroy(error);
}

/* The same numbers on every run, so that a failure can be repeated. */
static inline uint32_t random_below(uint64_t *state, uint32_t limit)
{
	*state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (uint32_t)(*state >> 32) % limit;
}

/* A file that has a path but leaves nothing behind. */
struct scratch_file {
	int fd;
	char path[32];
};

static inline struct scratch_file scratch_file_create(void)
{
	struct scratch_file file = { .fd = memfd_create("scratch", MFD_CLOEXEC) };

	require(file.fd >= 0);
	snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
	return file;
}
