/* Copies a file into one in memory, on a thread of its own. */
#include "read_ahead.h"

#include <sys/mman.h>

#include <xprof/base/io.h>

static void *copy_file(void *context)
{
	struct read_ahead *ahead = context;
	AUTO_ERROR struct error *error = copy_contents(ahead->file, ahead->copy);

	if (error || lseek(ahead->copy, 0, SEEK_SET) < 0)
		close_fd(&ahead->copy);
	ahead->is_done = true;
	return NULL;
}

void read_ahead_begin(struct read_ahead *ahead, int file)
{
	ahead->file = file;
	ahead->copy = memfd_create("xprof-read-ahead", MFD_CLOEXEC);
	ahead->has_begun = pthread_create(&ahead->thread, NULL, copy_file, ahead) == 0;
	if (ahead->has_begun)
		return;
	close_fd(&ahead->file);
	close_fd(&ahead->copy);
}

int read_ahead_finish(struct read_ahead *ahead)
{
	if (!ahead->has_begun)
		return -1;
	pthread_join(ahead->thread, NULL);
	ahead->has_begun = false;
	close_fd(&ahead->file);
	return take_fd(&ahead->copy);
}
