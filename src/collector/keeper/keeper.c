#include <xprof/keeper.h>

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <xprof/collector.h>
#include <xprof/segments.h>

#include "hook.h"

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
	uint64_t last_number;
	struct hook hook;
	pthread_t thread;
	bool running;
};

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

/* The newest finished segment always stays: it may be all that there is to read. */
static void prune(struct keeper *keeper, uint64_t now)
{
	const struct keeper_options *options = &keeper->options;
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };
	uint64_t total = options->keep_bytes / SEGMENTS_IN_LIMIT;

	if (!options->keep_bytes && !options->keep_ns)
		return;
	error_destroy(segments_list(keeper->folder, &segments));
	vec_each(segment, &segments)
		total += segment->size;
	for (size_t i = 0; segments.data && i + 1 < segments.len; i++) {
		const struct segment_file *segment = &segments.data[i];
		bool too_many = options->keep_bytes && total > options->keep_bytes;
		bool too_old = options->keep_ns && segment->end + options->keep_ns < now;

		if (!too_many && !too_old)
			continue;
		if (!segment_is_own(keeper->folder, segment) ||
		    !hook_withdraw(&keeper->hook, segment->name) ||
		    unlinkat(keeper->folder, segment->name, 0) == 0)
			total -= segment->size;
	}
}

/* What a killed recorder left open is finished now, and so reaches the hook. */
static struct error *take_over(struct keeper *keeper)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };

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
	if (!keeper->last_number)
		TRY(take_over(keeper));
	prune(keeper, clock_ns(CLOCK_REALTIME));

	struct segment_file segment = { .number = keeper->last_number + 1, .start = time };

	segment_file_name(&segment);
	*fd = openat(keeper->folder, segment.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	keeper->last_number += *fd >= 0 || errno == EEXIST;
	if (*fd < 0)
		return error_system(errno, "cannot create a segment");
	keeper->current = segment;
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
	finish(keeper, *current, request->type == END_SEGMENT);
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
		prune(keeper, clock_ns(CLOCK_REALTIME));
	return NULL;
}

static struct error *open_folder(struct keeper *keeper)
{
	AUTO_FREE char *path = strdup(keeper->options.folder);

	/* With a slash after it, a link would be followed. */
	TRY_ALLOC(path);
	for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
		path[--length] = '\0';
	if (mkdir(path, 0700) < 0 && errno != EEXIST)
		return error_advise(error_system(errno, "cannot create the folder %s", path),
				    "choose another place with -o");
	keeper->folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (keeper->folder < 0 && (errno == ENOTDIR || errno == ELOOP))
		return error_new(
			"%s is a file or a link, and --rotate needs a folder; give one with -o",
			path);
	if (keeper->folder < 0 || faccessat(keeper->folder, ".", W_OK, AT_EACCESS) < 0)
		return error_advise(error_system(errno, "cannot write in %s", path),
				    "choose another place with -o");
	if (!segments_lock(keeper->folder))
		return error_new(
			"another xprof is recording into %s; choose another folder with -o", path);
	return NULL;
}

DEFINE_CLEANUP(keeper)

struct error *keeper_create(const struct keeper_options *options, struct keeper **out, int *link)
{
	CLEANUP(keeper_destroyp) struct keeper *keeper = malloc(sizeof(*keeper));
	int ends[2];

	TRY_ALLOC(keeper);
	*keeper = (struct keeper){ .options = *options, .folder = -1, .socket = -1 };
	keeper->hook.options = &keeper->options;
	TRY(open_folder(keeper));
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

void keeper_destroy(struct keeper *keeper)
{
	if (!keeper)
		return;
	if (keeper->running) {
		struct timespec limit = ns_timespec(clock_ns(CLOCK_REALTIME) + 2 * HOOK_PATIENCE);

		/* A thread that is stuck on the disk still uses all this. */
		shutdown(keeper->socket, SHUT_RDWR);
		if (pthread_timedjoin_np(keeper->thread, NULL, &limit))
			return;
	}
	hook_deinit(&keeper->hook);
	close_fd(&keeper->folder);
	close_fd(&keeper->socket);
	free(keeper);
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
