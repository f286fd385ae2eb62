/* An error that a child process leaves for its parent, in memory that both have mapped. */
#pragma once

#include <stdio.h>
#include <sys/mman.h>

#include <xprof/base/error.h>

/* Unlike a packed_error, it has room for long paths: its message is for the user. */
struct shared_error {
	uint32_t code;
	int errnum;
	char message[4096]; /* "" if there is none */
};

/* Zeroed, and shared with the children that are forked later. NULL if memory ran out. */
static inline void *shared_memory_map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

/* Consumes the error, which may be NULL. */
static inline void shared_error_put(struct shared_error *shared, struct error *error)
{
	shared->code = error ? error->code : ERROR_OTHER;
	shared->errnum = error ? error->errnum : 0;
	snprintf(shared->message, sizeof(shared->message), "%s", error ? error->message : "");
	error_destroy(error);
}

/* The resolver can write there, so the message is not trusted to end. */
static inline struct error *shared_error_get(const struct shared_error *shared)
{
	if (!*shared->message)
		return NULL;

	struct error *error = error_new("%.*s", (int)sizeof(shared->message), shared->message);

	if (error != error_no_memory())
		error->errnum = shared->errnum;
	return error_with_code(shared->code, error);
}
