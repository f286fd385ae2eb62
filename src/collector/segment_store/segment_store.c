#include <xprof/collector/segment_store.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <xprof/base/io.h>
#include <xprof/collector/collector.h>
#include <xprof/stream/segments.h>

#include "hook.h"
#include "prune.h"

#define HOOK_POLL_MS 50
#define HOOK_PATIENCE (10 * NS_PER_S)

/* They travel as the broker's requests do, with the segment's start as the address. */
enum segment_store_request {
	BEGIN_SEGMENT,
	END_SEGMENT, /* size is its length in time */
	DISCARD_SEGMENT,
};

struct segment_store {
	struct segment_store_options options;
	int folder, socket;
	struct segment_file current; /* number 0: there is none */
	int current_fd;
	uint64_t last_number;
	u64_vec finished; /* the numbers of this run's segments, less those that it deleted */
	uint64_t missing;
	struct hook hook;
	pthread_t thread;
	bool running;
};

static struct error *open_folder(const char *folder, int *out)
{
	AUTO_FREE char *path = strdup(folder);

	/* With a slash after it, a link would be followed. */
	TRY_ALLOC(path);
	for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
		path[--length] = '\0';
	if (mkdir(path, 0700) < 0 && errno != EEXIST)
		return error_advise(error_system(errno, "cannot create the folder %s", path),
				    "choose another place with -o");

	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0 && (errno == ENOTDIR || errno == ELOOP))
		return error_new(
			"%s is a file or a link, and --rotate needs a folder; give one with -o",
			path);
	if (fd < 0 || faccessat(fd, ".", W_OK, AT_EACCESS) < 0)
		return error_advise(error_system(errno, "cannot write in %s", path),
				    "choose another place with -o");
	if (!lock_file(fd, LOCK_EX))
		return error_new(
			"another xprof is recording into %s; choose another folder with -o", path);
	*out = take_fd(&fd);
	return NULL;
}

/* The path is what the user, the hook and readers know, so it is followed if the folder goes. */
static struct error *follow_path(struct segment_store *segment_store)
{
	const char *path = segment_store->options.folder;
	AUTO_FREE char *parent = strdup(path);
	int fd = -1;

	if (file_is_named(segment_store->folder, AT_FDCWD, path))
		return NULL;
	TRY_ALLOC(parent);
	TRY(make_folders(dirname(parent)));
	TRY(open_folder(path, &fd));
	if (segment_store->current.number)
		renameat2(segment_store->folder, segment_store->current.name, fd,
			  segment_store->current.name, RENAME_NOREPLACE);
	close_fd(&segment_store->folder);
	segment_store->folder = segment_store->hook.folder = fd;
	segment_store_tell(&segment_store->options,
			   "%s was removed or renamed during the run, and is made anew", path);
	return NULL;
}

/* Finished segments are others' to take away. Only those that go with the open one are missed. */
static void count_missing(struct segment_store *segment_store)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };

	error_destroy(segments_list(segment_store->folder, &segments));
	for (size_t i = 0, at = 0; i < segment_store->finished.len; i++) {
		while (at < segments.len &&
		       segments.data[at].number < segment_store->finished.data[i])
			at++;
		segment_store->missing +=
			at == segments.len ||
			segments.data[at].number != segment_store->finished.data[i];
	}
	segment_store->finished.len = 0;
}

/* Puts the open segment back, from its descriptor, if it or its folder has lost its name. */
static struct error *restore(struct segment_store *segment_store)
{
	const char *name = segment_store->current.name;
	const bool is_there =
		file_is_named(segment_store->folder, AT_FDCWD, segment_store->options.folder) &&
		file_is_named(segment_store->current_fd, segment_store->folder, name);

	if (is_there)
		return NULL;
	TRY(follow_path(segment_store));
	count_missing(segment_store);
	if (file_is_named(segment_store->current_fd, segment_store->folder, name))
		return NULL;
	TRY(link_or_copy(segment_store->current_fd, segment_store->folder, name));
	segment_store_tell(&segment_store->options,
			   "%s/%s was removed while it was written, and has been restored",
			   segment_store->options.folder, name);
	return NULL;
}

static void finish(struct segment_store *segment_store, struct segment_file segment, bool has_data)
{
	const struct segment_file open = segment;

	if (!has_data) {
		unlinkat(segment_store->folder, open.name, 0);
		return;
	}
	segment.finished = true;
	segment_file_name(&segment);

	/* Under the name that it has, it is still found and read. */
	bool renamed = renameat(segment_store->folder, open.name, segment_store->folder,
				segment.name) == 0;

	hook_add(&segment_store->hook, renamed ? segment.name : open.name);
}

static void prune(struct segment_store *segment_store)
{
	prune_segments(&segment_store->options, segment_store->folder, &segment_store->hook,
		       &segment_store->finished);
}

/* What a killed recorder left open is finished now, and so reaches the hook. */
static struct error *take_over(struct segment_store *segment_store)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };

	hook_add_unshipped(&segment_store->hook);
	TRY(segments_list(segment_store->folder, &segments));
	vec_each(segment, &segments) {
		segment_store->last_number = segment->number;
		if (!segment->finished && segment_is_own(segment_store->folder, segment))
			finish(segment_store, *segment, segment->size);
	}
	return NULL;
}

static struct error *begin(struct segment_store *segment_store, uint64_t time, int *fd)
{
	TRY(follow_path(segment_store));
	if (!segment_store->last_number)
		TRY(take_over(segment_store));
	prune(segment_store);

	struct segment_file segment = { .number = segment_store->last_number + 1, .start = time };

	segment_file_name(&segment);
	*fd = openat(segment_store->folder, segment.name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
		     0600);
	segment_store->last_number += *fd >= 0 || errno == EEXIST;
	if (*fd < 0)
		return error_system(errno, "cannot create a segment");
	segment_store->current = segment;
	segment_store->current_fd = fcntl(*fd, F_DUPFD_CLOEXEC, 0);
	lock_file(*fd, LOCK_EX);
	fsync(segment_store->folder);
	return NULL;
}

static struct error *serve(struct segment_store *segment_store, const struct request *request,
			   int *fd)
{
	struct segment_file *current = &segment_store->current;

	if ((request->type == BEGIN_SEGMENT) == (current->number != 0))
		return error_new("a segment was asked for out of turn");
	if (request->type == BEGIN_SEGMENT)
		return begin(segment_store, request->address, fd);
	current->start = request->address;
	current->end = request->address + request->size;

	const bool has_data = request->type == END_SEGMENT;
	AUTO_ERROR struct error *error = has_data ? restore(segment_store) : NULL;

	close_fd(&segment_store->current_fd);
	if (error) {
		segment_store_tell(&segment_store->options,
				   "%s is gone, and could not be restored: %s", current->name,
				   error->message);
		segment_store->missing++;
	} else {
		finish(segment_store, *current, has_data);
	}

	/* A hook may move its segment. */
	if (!error && has_data && !segment_store->options.hook)
		(void)!vec_push(&segment_store->finished, current->number);
	current->number = 0;
	return NULL;
}

static void *run(void *argument)
{
	struct segment_store *segment_store = argument;
	struct pollfd resolver = { segment_store->socket, POLLIN, 0 };

	error_destroy(privileges_keep(PRIVILEGES_TO_WRITE));
	for (;; hook_advance(&segment_store->hook)) {
		struct request request = { 0 };
		AUTO_CLOSE int fd = -1;

		if (poll(&resolver, 1, segment_store->hook.pid ? HOOK_POLL_MS : -1) <= 0)
			continue;
		if (recv(segment_store->socket, &request, sizeof(request), 0) <= 0)
			break;

		struct error *error = serve(segment_store, &request, &fd);

		broker_reply(segment_store->socket, error, fd);
	}
	for (uint64_t end = monotonic_ns() + HOOK_PATIENCE;
	     segment_store->hook.pid && monotonic_ns() < end; hook_advance(&segment_store->hook))
		sleep_ns(5 * NS_PER_MS);
	if (segment_store->last_number)
		prune(segment_store);
	return NULL;
}

static void segment_store_destroy(struct segment_store *segment_store)
{
	if (!segment_store)
		return;
	hook_deinit(&segment_store->hook);
	close_fd(&segment_store->folder);
	close_fd(&segment_store->socket);
	close_fd(&segment_store->current_fd);
	vec_deinit(&segment_store->finished);
	free(segment_store);
}

DEFINE_CLEANUP(segment_store)

struct error *segment_store_create(const struct segment_store_options *options,
				   struct segment_store **out, int *link)
{
	CLEANUP(segment_store_destroyp)
	struct segment_store *segment_store = malloc(sizeof(*segment_store));
	int ends[2];

	TRY_ALLOC(segment_store);
	*segment_store = (struct segment_store){
		.options = *options, .folder = -1, .socket = -1, .current_fd = -1
	};
	segment_store->hook.options = &segment_store->options;
	TRY(open_folder(options->folder, &segment_store->folder));
	segment_store->hook.folder = segment_store->folder;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(errno, "cannot make the keeper's socket");
	segment_store->socket = ends[0];
	*link = ends[1];
	*out = TAKE(segment_store);
	return NULL;
}

struct error *segment_store_start(struct segment_store *segment_store)
{
	int errnum = pthread_create(&segment_store->thread, NULL, run, segment_store);

	segment_store->running = !errnum;
	return errnum ? error_system(errnum, "cannot start the keeper's thread") : NULL;
}

struct error *segment_store_finish(struct segment_store *segment_store)
{
	struct error *error = NULL;

	if (segment_store->running) {
		struct timespec limit = ns_timespec(clock_ns(CLOCK_REALTIME) + 2 * HOOK_PATIENCE);

		/* A thread that is stuck on the disk still uses all this. */
		shutdown(segment_store->socket, SHUT_RDWR);
		if (pthread_timedjoin_np(segment_store->thread, NULL, &limit))
			return NULL;
	}
	if (!file_is_named(segment_store->folder, AT_FDCWD, segment_store->options.folder))
		segment_store->missing += segment_store->finished.len;
	if (segment_store->missing)
		error = error_new("%s lacks %" PRIu64
				  " of this run's segments, which something else "
				  "removed or moved; keep the folder apart from what is cleaned",
				  segment_store->options.folder, segment_store->missing);
	segment_store_destroy(segment_store);
	return error;
}

struct error *segment_store_begin_segment(int link, uint64_t time, int *fd)
{
	return broker_ask(&(struct broker_link){ .socket = link },
			  &(struct request){ .type = BEGIN_SEGMENT, .address = time }, fd);
}

struct error *segment_store_end_segment(int link, uint64_t start, uint64_t end, bool has_data)
{
	return broker_ask(&(struct broker_link){ .socket = link },
			  &(struct request){ .type = has_data ? END_SEGMENT : DISCARD_SEGMENT,
					     .address = start,
					     .size = end - start },
			  NULL);
}
