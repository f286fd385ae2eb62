/* Copies the kernel's objects that describe a young process, as guest_objects.h explains. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/stream/guest_request.h>
#include <xprof/stream/guest_snapshot.h>

#define WATCHED_SPACES 512

/* False unless all of those bytes of the guest's kernel are there. */
typedef bool read_kernel_fn(void *context, uint64_t address, void *to, size_t size);

/* All zeroes is a new one. */
struct object_copier {
	struct watched_space {
		uint64_t id;
		uint64_t flushes; /* when it was last copied */
		uint64_t old_at;
	} spaces[WATCHED_SPACES];
	struct buffer message;
};

void object_copier_deinit(struct object_copier *copier);

/*
 * A MESSAGE_GUEST_OBJECTS for that sample, which lasts until the next call; NULL if it needs none.
 * The guest need not be paused.
 */
const struct guest_objects_message *object_copier_copy(struct object_copier *copier,
						       const struct object_plan *plan,
						       const struct sample_message *sample,
						       read_kernel_fn *read, void *context);
