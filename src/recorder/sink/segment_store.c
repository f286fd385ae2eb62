/*
 * The sink of a folder. On a thread of its own, the segment store makes segments, names the
 * finished ones, hands those to the hook, and deletes the oldest.
 */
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
#include <xprof/stream/segments.h>

#include "hook.h"
#include "prune.h"

#define HOOK_POLL_MS 50
#define HOOK_TIMEOUT (10 * NS_PER_S)

struct segment_store {
	struct recorder_sink sink;
	struct recorder_options options; /* a copy, as a stuck thread may outlive the run */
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
static struct error *follow_path(struct segment_store *store)
{
	const char *path = store->options.sink.path;
	AUTO_FREE char *parent = strdup(path);
	int fd = -1;

	if (file_is_named(store->folder, AT_FDCWD, path))
		return NULL;
	TRY_ALLOC(parent);
	TRY(make_folders(dirname(parent)));
	TRY(open_folder(path, &fd));
	if (store->current.number)
		renameat2(store->folder, store->current.name, fd, store->current.name,
			  RENAME_NOREPLACE);
	close_fd(&store->folder);
	store->folder = store->hook.folder = fd;
	sink_tell(&store->options, "%s was removed or renamed during the run, and is made anew",
		  path);
	return NULL;
}

static void count_missing(struct segment_store *store)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };

	error_destroy(segments_list(store->folder, &segments));
	for (size_t i = 0, at = 0; i < store->finished.len; i++) {
		while (at < segments.len && segments.data[at].number < store->finished.data[i])
			at++;
		store->missing +=
			at == segments.len || segments.data[at].number != store->finished.data[i];
	}
	store->finished.len = 0;
}

/* Puts the open segment back, from its descriptor, if it or its folder has lost its name. */
static struct error *restore(struct segment_store *store)
{
	const char *name = store->current.name;
	const bool is_there = file_is_named(store->folder, AT_FDCWD, store->options.sink.path) &&
			      file_is_named(store->current_fd, store->folder, name);

	if (is_there)
		return NULL;
	TRY(follow_path(store));
	count_missing(store);
	if (file_is_named(store->current_fd, store->folder, name))
		return NULL;
	TRY(link_or_copy(store->current_fd, store->folder, name));
	sink_tell(&store->options, "%s/%s was removed while it was written, and has been restored",
		  store->options.sink.path, name);
	return NULL;
}

static void finish_segment(struct segment_store *store, struct segment_file segment, bool has_data)
{
	const struct segment_file open = segment;

	if (!has_data) {
		unlinkat(store->folder, open.name, 0);
		return;
	}
	segment.finished = true;
	segment_file_name(&segment);

	/* Under the name that it has, it is still found and read. */
	bool renamed = renameat(store->folder, open.name, store->folder, segment.name) == 0;

	hook_add(&store->hook, renamed ? segment.name : open.name);
}

static void prune(struct segment_store *store)
{
	prune_segments(&store->options, store->folder, &store->hook, &store->finished);
}

/* What a killed recorder left open is finished now, and so reaches the hook. */
static struct error *take_over(struct segment_store *store)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };

	hook_add_unshipped(&store->hook);
	TRY(segments_list(store->folder, &segments));
	vec_each(segment, &segments) {
		store->last_number = segment->number;
		if (!segment->finished && segment_is_own(store->folder, segment))
			finish_segment(store, *segment, segment->size);
	}
	return NULL;
}

static struct error *begin(struct segment_store *store, uint64_t time, int *fd)
{
	TRY(follow_path(store));
	if (!store->last_number)
		TRY(take_over(store));
	prune(store);

	struct segment_file segment = { .number = store->last_number + 1, .start = time };

	segment_file_name(&segment);
	*fd = openat(store->folder, segment.name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	store->last_number += *fd >= 0 || errno == EEXIST;
	if (*fd < 0)
		return error_system(errno, "cannot create a segment");
	store->current = segment;
	store->current_fd = fcntl(*fd, F_DUPFD_CLOEXEC, 0);
	lock_file(*fd, LOCK_EX);
	fsync(store->folder);
	return NULL;
}

static struct error *serve(struct segment_store *store, const struct request *request, int *fd)
{
	struct segment_file *current = &store->current;

	if ((request->type == SEGMENT_BEGIN) == (current->number != 0))
		return error_new("a segment was asked for out of turn");
	if (request->type == SEGMENT_BEGIN)
		return begin(store, request->address, fd);
	current->start = request->address;
	current->end = request->address + request->size;

	const bool has_data = request->type == SEGMENT_END;
	AUTO_ERROR struct error *error = has_data ? restore(store) : NULL;

	close_fd(&store->current_fd);
	if (error) {
		sink_tell(&store->options, "%s is gone, and could not be restored: %s",
			  current->name, error->message);
		store->missing++;
	} else {
		finish_segment(store, *current, has_data);
	}

	/* A hook may move its segment. */
	if (!error && has_data && !store->options.sink.hook)
		(void)!vec_push(&store->finished, current->number);
	current->number = 0;
	return NULL;
}

static void *run(void *argument)
{
	struct segment_store *store = argument;
	struct pollfd resolver = { store->socket, POLLIN, 0 };

	error_destroy(privileges_keep(PRIVILEGES_TO_WRITE));
	for (;; hook_advance(&store->hook)) {
		struct request request = { 0 };
		AUTO_CLOSE int fd = -1;

		if (poll(&resolver, 1, store->hook.pid ? HOOK_POLL_MS : -1) <= 0)
			continue;
		if (recv(store->socket, &request, sizeof(request), 0) <= 0)
			break;

		struct error *error = serve(store, &request, &fd);

		broker_reply(store->socket, error, fd);
	}
	for (uint64_t end = monotonic_ns() + HOOK_TIMEOUT; store->hook.pid && monotonic_ns() < end;
	     hook_advance(&store->hook))
		sleep_ns(5 * NS_PER_MS);
	if (store->last_number)
		prune(store);
	return NULL;
}

static struct error *create(const struct recorder_options *options, struct recorder_sink **out,
			    int *fd)
{
	struct segment_store *store = malloc(sizeof(*store));
	int ends[2];

	TRY_ALLOC(store);
	*store = (struct segment_store){ .sink.ops = &folder_sink,
					 .options = *options,
					 .folder = -1,
					 .socket = -1,
					 .current_fd = -1 };
	*out = &store->sink;
	TRY(open_folder(options->sink.path, &store->folder));
	store->hook = (struct hook){ .options = &store->options, .folder = store->folder };
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(errno, "cannot make the sink's socket");
	store->socket = ends[0];
	*fd = ends[1];
	return NULL;
}

static struct error *start(struct recorder_sink *sink)
{
	struct segment_store *store = CONTAINER_OF(sink, struct segment_store, sink);
	const int errnum = pthread_create(&store->thread, NULL, run, store);

	store->running = !errnum;
	return errnum ? error_system(errnum, "cannot start a thread") : NULL;
}

/* It waits a while for hooks that are running or due. */
static struct error *finish(struct recorder_sink *sink, bool is_complete, bool run_failed)
{
	struct segment_store *store = CONTAINER_OF(sink, struct segment_store, sink);
	struct error *error = NULL;

	(void)is_complete, (void)run_failed;
	if (store->running) {
		struct timespec limit = ns_timespec(clock_ns(CLOCK_REALTIME) + 2 * HOOK_TIMEOUT);

		/* A thread that is stuck on the disk still uses all this. */
		shutdown(store->socket, SHUT_RDWR);
		if (pthread_timedjoin_np(store->thread, NULL, &limit))
			return NULL;
	}
	if (!file_is_named(store->folder, AT_FDCWD, store->options.sink.path))
		store->missing += store->finished.len;
	else if (store->options.sink.must_be_whole)
		count_missing(store);
	if (store->missing)
		error = error_new("%s lacks %" PRIu64
				  " of this run's segments, which something else "
				  "removed or moved; keep the folder apart from what is cleaned",
				  store->options.sink.path, store->missing);
	hook_deinit(&store->hook);
	close_fd(&store->folder);
	close_fd(&store->socket);
	close_fd(&store->current_fd);
	vec_deinit(&store->finished);
	free(store);
	return error;
}

const struct sink_ops folder_sink = { .create = create, .start = start, .finish = finish };
