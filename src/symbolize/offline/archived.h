/* The files that came with a recording, if it is an archive. */
#pragma once

#include <xprof/stream/archive_file.h>
#include <xprof/stream/reader.h>

#include "debug/search.h"

/* All zeroes is a new one. It keeps the latest recording's list. */
struct archived {
	char *path;
	struct archive *archive;
};

void archived_deinit(struct archived *archived);

/* An ELF file that has that build id itself, whatever the archive says, replaces *found. */
bool archived_elf(struct archived *archived, const struct part *part, enum file_role role,
		  const struct build_id *id, struct found_file *found);

/* A descriptor, or -1. */
int archived_source(struct archived *archived, const struct part *part, const struct build_id *id,
		    const char *path);

bool is_archived(const struct found_file *found);
