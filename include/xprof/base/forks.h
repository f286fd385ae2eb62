/*
 * Finds a node's child by its label, in a tree whose nodes are numbered as they are added. A new
 * stack adds each node right after its parent, where it is found without hashing, so only the
 * other nodes, the forks, are in the map. A node begins with two uint32_t: its parent's id, or 0,
 * and its label.
 */
#pragma once

#include <string.h>

#include <xprof/base/map.h>

/* next is the node with the id after the parent's, or NULL if there is none. 0 if it is new. */
static inline uint32_t forks_find(const struct map *forks, const void *next, uint32_t parent,
				  uint32_t label)
{
	const uint32_t wanted[] = { parent, label };

	if (!next)
		return 0;
	if (memcmp(next, wanted, sizeof(wanted)) == 0)
		return parent + 1;
	return (uint32_t)map_get(forks, pair_key(parent, label));
}

/* Tells of a new node. False if memory ran out. */
MUST_CHECK static inline bool forks_add(struct map *forks, uint32_t id, uint32_t parent,
					uint32_t label)
{
	return id == parent + 1 || map_put(forks, pair_key(parent, label), id);
}
