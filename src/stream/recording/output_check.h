/* What a file is, and so whether an output may take its place. */
#pragma once

#include <xprof/stream/output.h>
#include <xprof/stream/reader.h>

#define OLD_SUFFIX ".old"

enum file_class {
	FILE_ABSENT,
	FILE_EMPTY,
	FILE_FOLDER,
	FILE_BUSY, /* its writer holds a lock on it */
	FILE_UNREADABLE,
	FILE_BINARY,
	FILE_OF_PERF,
	FILE_ARCHIVE,
	FILE_RECORDING,
	FILE_OTHER,
};

/* Does not follow a link. */
MUST_CHECK struct error *file_classify(const char *path, enum file_class *class);

/* Looks at target, and speaks of path. */
MUST_CHECK struct error *check_target(const char *path, const char *target, enum output_kind kind,
				      enum file_class *class);
