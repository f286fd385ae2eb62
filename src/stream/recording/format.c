/* The hashes of a chunk's header and payload. */
#include "format.h"

#include <xxhash.h>

uint32_t chunk_header_hash(const struct chunk_header *header)
{
	return (uint32_t)XXH3_64bits(header, offsetof(struct chunk_header, header_hash));
}

uint64_t chunk_payload_hash(const void *payload, size_t size)
{
	return XXH3_64bits(payload, size);
}
