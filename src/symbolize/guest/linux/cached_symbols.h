/* The symbols of a guest's file, from the pages of it that the guest has. */
#pragma once

#include "cached_file.h"

/* All zeroes is none. */
struct cached_symbols {
	struct stored_symbols *stored; /* NULL if they could not be read */
};

void cached_symbols_read(struct cached_symbols *symbols, struct cached_file *file);
void cached_symbols_deinit(struct cached_symbols *symbols, const struct cached_file *file);

bool cached_symbols_have_holes(const struct cached_symbols *symbols);

/* Reads them again if that failed, or a hole has been filled. */
void cached_symbols_update(struct cached_symbols *symbols, struct cached_file *file);
