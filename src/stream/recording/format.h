/* The constants of docs/format.md, and the chunk header. */
#pragma once

#include <xprof/base/base.h>

#define FORMAT_VERSION 1
#define CHUNK_MAGIC "XPROF\r\n\x1a"
#define CHUNK_MAGIC_BYTES 8
#define CHUNK_MAX_BYTES (16U << 20)
#define KNOWN_INCOMPATIBLE_FLAGS 0

#define STRING_MAX_BYTES 65536
#define PART_MAX_STRING_BYTES (256U << 20)
#define MAX_SOURCES 1024
#define MAX_DOMAINS (1U << 16)
#define MAX_IMAGES (1U << 18)
#define MAX_SYMBOLS (1U << 21)
#define MAX_FRAMES (1U << 21)
#define MAX_STACKS (1U << 23)
#define MAX_CONTEXTS (1U << 20)
#define MAX_EVIDENCE (1U << 16)
#define MAX_NOTES (1U << 14)
#define MAX_CHUNK_ENTRIES (1U << 20)

enum chunk_kind {
	CHUNK_DEFINITIONS = 1,
	CHUNK_COPY = 2,
	CHUNK_DATA = 3,
	CHUNK_END = 4,
};

enum record_type {
	RECORD_MACHINE = 1,
	RECORD_SOURCE = 2,
	RECORD_DOMAIN = 3,
	RECORD_IMAGE = 4,
	RECORD_SYMBOL = 5,
	RECORD_FRAMES = 6,
	RECORD_STACKS = 7,
	RECORD_CONTEXT = 8,
	RECORD_EVIDENCE = 9,
	RECORD_NOTE = 10,
	RECORD_SAMPLES = 32,
	RECORD_LOSS = 33,
	RECORD_VCPU_TIME = 34,
	RECORD_DAMAGE = 35,
	/* 36 to 39 are enum domain_event_kind. */
	RECORD_END = 64,
};

enum vcpu_time_flag {
	VCPU_TIME_TRACED = 1 << 0,
	VCPU_TIME_CLOCK_STEPPED_BACK = 1 << 1,
};

struct chunk_header {
	char magic[CHUNK_MAGIC_BYTES];
	uint16_t version;
	uint16_t kind;
	uint16_t compatible_flags;
	uint16_t incompatible_flags;
	uint32_t recording_id;
	uint32_t part;
	uint32_t sequence;
	uint32_t stored_size;
	uint64_t payload_hash;
	uint32_t raw_size;
	uint32_t header_hash;
};

_Static_assert(sizeof(struct chunk_header) == 48, "the header has no padding");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the header is used in place");

uint32_t chunk_header_hash(const struct chunk_header *header);
uint64_t chunk_payload_hash(const void *payload, size_t size);

static inline uint64_t zigzag_encode(uint64_t difference)
{
	return difference << 1 ^ -(difference >> 63);
}

static inline uint64_t zigzag_decode(uint64_t value)
{
	return value >> 1 ^ -(value & 1);
}
