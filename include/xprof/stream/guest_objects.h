/*
 * A process may end before the resolver has read its mappings. So the collector copies the kernel's
 * objects that describe them, by following pointers blindly, and the resolver reads that copy.
 */
#pragma once

#include <xprof/base/cursor.h>
#include <xprof/stream/message.h>

#define OBJECT_KINDS 6 /* the first is that of an address space */
#define OBJECT_LINKS 7
#define OBJECT_MAX_BYTES 4096
#define MAX_COPIED_MAPPINGS 256
#define MAX_COPIED_OBJECTS 512
#define MAX_COPIED_BYTES (128U << 10)

/* Pointers in a row, in each object of one kind, that lead to objects of another. */
struct object_link {
	uint8_t from, to;
	uint8_t count;
	uint8_t flag; /* if not 0, they are followed only if the byte at flags has it */
	uint32_t flags;
	uint32_t offset;
	uint32_t within;       /* where in their objects they point */
	uint8_t low_bits;      /* that are no part of the address */
	uint8_t tag_mask, tag; /* a pointer is followed only if those bits of it have this value */
};

/* All zeroes asks for nothing. */
struct object_plan {
	uint32_t mapping_count;	 /* in an address space */
	uint32_t at_each_sample; /* no count says when they have changed */
	uint32_t sizes[OBJECT_KINDS];
	struct object_link links[OBJECT_LINKS];
};

struct copied_object {
	uint64_t address;
	uint32_t size; /* of the bytes that follow; a multiple of 8 */
	uint32_t kind;
};

/* It comes before the sample that it was copied for. The first object was copied last. */
struct guest_objects_message {
	struct message header;
	uint64_t mm, mm_id, mm_flushes; /* as the sample has them */
	uint32_t domain;
	uint64_t objects[]; /* each a struct copied_object and its bytes */
};

/* The bytes of the next object; NULL after the last. */
static inline const uint8_t *copied_object_next(struct cursor *objects,
						struct copied_object *object)
{
	cursor_read(objects, sizeof(*object), object);
	return objects->failed ? NULL : cursor_take(objects, object->size);
}
