#include <xprof/keeper.h>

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

#include <xprof/collector.h>
#include <xprof/io.h>
#include <xprof/segments.h>

#include "hook.h"
#include "prune.h"

#define HOOK_POLL_MS 50
#define HOOK_PATIENCE (10 * NS_PER_S)

/* They travel as the broker's requests do, with the segment's start as the address. */
enum keeper_request {
	BEGIN_SEGMENT,
	END_SEGMENT, /* size is its length in time */
	DISCARD_SEGMENT,
};

struct keeper {
	struct keeper_options options;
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
static struct error *follow_path(struct keeper *keeper)
{
	const char *path = keeper->options.folder;
	AUTO_FREE char *parent = strdup(path);
	int fd = -1;

	if (file_is_named(keeper->folder, AT_FDCWD, path))
		return NULL;
	TRY_ALLOC(parent);
	TRY(make_folders(dirname(parent)));
	TRY(open_folder(path, &fd));
	if (keeper->current.number)
		renameat2(keeper->folder, keeper->current.name, fd, keeper->current.name,
			  RENAME_NOREPLACE);
	close_fd(&keeper->folder);
	keeper->folder = keeper->hook.folder = fd;
	keeper_tell(&keeper->options, "%s was removed or renamed during the run, and is made anew",
		    path);
	return NULL;
}

/* Finished segments are others' to take away. Only those that go with the open one are missed. */
static void count_missing(struct keeper *keeper)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };

	error_destroy(segments_list(keeper->folder, &segments));
	for (size_t i = 0, at = 0; i < keeper->finished.len; i++) {
		while (at < segments.len && segments.data[at].number < keeper->finished.data[i])
			at++;
		keeper->missing +=
			at == segments.len || segments.data[at].number != keeper->finished.data[i];
	}
	keeper->finished.len = 0;
}

/* Puts the open segment back, from its descriptor, if it or its folder has lost its name. */
static struct error *restore(struct keeper *keeper)
{
	const char *name = keeper->current.name;
	const bool is_there = file_is_named(keeper->folder, AT_FDCWD, keeper->options.folder) &&
			      file_is_named(keeper->current_fd, keeper->folder, name);

	if (is_there)
		return NULL;
	TRY(follow_path(keeper));
	count_missing(keeper);
	if (file_is_named(keeper->current_fd, keeper->folder, name))
		return NULL;
	TRY(link_or_copy(keeper->current_fd, keeper->folder, name));
	keeper_tell(&keeper->options,
		    "%s/%s was removed while it was written, and has been restored",
		    keeper->options.folder, name);
	return NULL;
}

static void finish(struct keeper *keeper, struct segment_file segment, bool has_data)
{
	const struct segment_file open = segment;

	if (!has_data) {
		unlinkat(keeper->folder, open.name, 0);
		return;
	}
	segment.finished = true;
	segment_file_name(&segment);

	/* Under the name that it has, it is still found and read. */
	bool renamed = renameat(keeper->folder, open.name, keeper->folder, segment.name) == 0;

	hook_add(&keeper->hook, renamed ? segment.name : open.name);
}

static void prune(struct keeper *keeper)
{
	prune_segments(&keeper->options, keeper->folder, &keeper->hook, &keeper->finished);
}

/* What a killed recorder left open is finished now, and so reaches the hook. */
static struct error *take_over(struct keeper *keeper)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };

	hook_add_unshipped(&keeper->hook);
	TRY(segments_list(keeper->folder, &segments));
	vec_each(segment, &segments) {
		keeper->last_number = segment->number;
		if (!segment->finished && segment_is_own(keeper->folder, segment))
			finish(keeper, *segment, segment->size);
	}
	return NULL;
}

static struct error *begin(struct keeper *keeper, uint64_t time, int *fd)
{
	TRY(follow_path(keeper));
	if (!keeper->last_number)
		TRY(take_over(keeper));
	prune(keeper);

	struct segment_file segment = { .number = keeper->last_number + 1, .start = time };

	segment_file_name(&segment);
	*fd = openat(keeper->folder, segment.name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	keeper->last_number += *fd >= 0 || errno == EEXIST;
	if (*fd < 0)
		return error_system(errno, "cannot create a segment");
	keeper->current = segment;
	keeper->current_fd = fcntl(*fd, F_DUPFD_CLOEXEC, 0);
	lock_file(*fd, LOCK_EX);
	fsync(keeper->folder);
	return NULL;
}

static struct error *serve(struct keeper *keeper, const struct request *request, int *fd)
{
	struct segment_file *current = &keeper->current;

	if ((request->type == BEGIN_SEGMENT) == (current->number != 0))
		return error_new("a segment was asked for out of turn");
	if (request->type == BEGIN_SEGMENT)
		return begin(keeper, request->address, fd);
	current->start = request->address;
	current->end = request->address + request->size;

	const bool has_data = request->type == END_SEGMENT;
	AUTO_ERROR struct error *error = has_data ? restore(keeper) : NULL;

	close_fd(&keeper->current_fd);
	if (error) {
		keeper_tell(&keeper->options, "%s is gone, and could not be restored: %s",
			    current->name, error->message);
		keeper->missing++;
	} else {
		finish(keeper, *current, has_data);
	}

	/* A hook may move its segment. */
	if (!error && has_data && !keeper->options.hook)
		(void)!vec_push(&keeper->finished, current->number);
	current->number = 0;
	return NULL;
}

static void *run(void *argument)
{
	struct keeper *keeper = argument;
	struct pollfd resolver = { keeper->socket, POLLIN, 0 };

	error_destroy(privileges_keep(PRIVILEGES_TO_WRITE));
	for (;; hook_advance(&keeper->hook)) {
		struct request request = { 0 };
		AUTO_CLOSE int fd = -1;

		if (poll(&resolver, 1, keeper->hook.pid ? HOOK_POLL_MS : -1) <= 0)
			continue;
		if (recv(keeper->socket, &request, sizeof(request), 0) <= 0)
			break;

		struct error *error = serve(keeper, &request, &fd);

		broker_reply(keeper->socket, error, fd);
	}
	for (uint64_t end = monotonic_ns() + HOOK_PATIENCE;
	     keeper->hook.pid && monotonic_ns() < end; hook_advance(&keeper->hook))
		sleep_ns(5 * NS_PER_MS);
	if (keeper->last_number)
		prune(keeper);
	return NULL;
}

static void keeper_destroy(struct keeper *keeper)
{
	if (!keeper)
		return;
	hook_deinit(&keeper->hook);
	close_fd(&keeper->folder);
	close_fd(&keeper->socket);
	close_fd(&keeper->current_fd);
	vec_deinit(&keeper->finished);
	free(keeper);
}

DEFINE_CLEANUP(keeper)

struct error *keeper_create(const struct keeper_options *options, struct keeper **out, int *link)
{
	CLEANUP(keeper_destroyp) struct keeper *keeper = malloc(sizeof(*keeper));
	int ends[2];

	TRY_ALLOC(keeper);
	*keeper = (struct keeper){
		.options = *options, .folder = -1, .socket = -1, .current_fd = -1
	};
	keeper->hook.options = &keeper->options;
	TRY(open_folder(options->folder, &keeper->folder));
	keeper->hook.folder = keeper->folder;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(errno, "cannot make the keeper's socket");
	keeper->socket = ends[0];
	*link = ends[1];
	*out = TAKE(keeper);
	return NULL;
}

struct error *keeper_start(struct keeper *keeper)
{
	int errnum = pthread_create(&keeper->thread, NULL, run, keeper);

	keeper->running = !errnum;
	return errnum ? error_system(errnum, "cannot start the keeper's thread") : NULL;
}

struct error *keeper_finish(struct keeper *keeper)
{
	struct error *error = NULL;

	if (keeper->running) {
		struct timespec limit = ns_timespec(clock_ns(CLOCK_REALTIME) + 2 * HOOK_PATIENCE);

		/* A thread that is stuck on the disk still uses all this. */
		shutdown(keeper->socket, SHUT_RDWR);
		if (pthread_timedjoin_np(keeper->thread, NULL, &limit))
			return NULL;
	}
	if (!file_is_named(keeper->folder, AT_FDCWD, keeper->options.folder))
		keeper->missing += keeper->finished.len;
	if (keeper->missing)
		error = error_new("%s lacks %" PRIu64
				  " of this run's segments, which something else "
				  "removed or moved; keep the folder apart from what is cleaned",
				  keeper->options.folder, keeper->missing);
	keeper_destroy(keeper);
	return error;
}

struct error *keeper_begin_segment(int link, uint64_t time, int *fd)
{
	return broker_ask(&(struct broker_link){ .socket = link },
			  &(struct request){ .type = BEGIN_SEGMENT, .address = time }, fd);
}

struct error *keeper_end_segment(int link, uint64_t start, uint64_t end, bool has_data)
{
	return broker_ask(&(struct broker_link){ .socket = link },
			  &(struct request){ .type = has_data ? END_SEGMENT : DISCARD_SEGMENT,
					     .address = start,
					     .size = end - start },
			  NULL);
}
