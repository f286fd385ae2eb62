#include "scratch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

struct error *scratch_init(struct scratch *scratch)
{
	const char *parent = secure_getenv("TMPDIR") ?: "/tmp";
	char *made;

	TRY_ALLOC(asprintf(&made, "%s/xprof-XXXXXX", parent) >= 0);

	AUTO_FREE char *path = made;

	if (!mkdtemp(path) || (scratch->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return error_advise(error_system(errno, "cannot make a folder in %s", parent),
				    "set TMPDIR to another place");
	scratch->path = TAKE(path);
	return NULL;
}

void scratch_deinit(struct scratch *scratch)
{
	if (!scratch->path)
		return;

	DIR *entries = fdopendir(scratch->fd);

	for (const struct dirent *entry; entries && (entry = readdir(entries));)
		unlinkat(scratch->fd, entry->d_name, 0);
	if (entries)
		closedir(entries);
	rmdir(scratch->path);
	free(TAKE(scratch->path));
}
