/* The search for files, as the resolver must make it: through the broker. */
#pragma once

#include <xprof/stream/origin.h>
#include <xprof/stream/request.h>

#include "image.h"
#include "search.h"

/* It must not move. */
struct file_finder {
	const struct broker_link *link;
	struct origin origin; /* of the samples */
	struct search search;
	struct opener opener;
	uint32_t task; /* whose root is being searched */
	bool asked_release;
};

void file_finder_init(struct file_finder *finder, const struct broker_link *link,
		      const struct image_options *options);
void file_finder_deinit(struct file_finder *finder);
void file_finder_set_origin(struct file_finder *finder, const struct origin *origin);

/* What to search for, for that image. task is one that ran it, or 0. It holds until the next. */
struct wanted file_finder_describe(struct file_finder *finder, const struct image *image,
				   uint32_t task);

/* The symbols of an image that is known only by its build id. False if no file has any. */
bool file_finder_read_symbols(struct file_finder *finder, const struct image *image,
			      struct symtab *table);
