/* The sink that needs no disk: each segment is a memfd, sent to the parent when it is finished. */
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "sink.h"

struct memory_store {
	struct recorder_sink sink;
	int resolver, parent; /* sockets; the second is borrowed */
	int segment;	      /* -1 if none is open */
	pthread_t thread;
	bool has_thread;
};

static struct error *serve(struct memory_store *store, enum segment_request request)
{
	AUTO_CLOSE int ended = take_fd(&store->segment);

	if (request == SEGMENT_BEGIN) {
		store->segment = memfd_create("xprof-segment", MFD_CLOEXEC);
		return store->segment < 0 ? error_system(errno, "cannot create a segment") : NULL;
	}

	/* A parent that has closed its end wants no more. */
	if (request == SEGMENT_END && !broker_reply(store->parent, NULL, ended) && errno != EPIPE &&
	    errno != ECONNRESET)
		return error_system(errno, "cannot hand over a segment");
	return NULL;
}

static void *run(void *argument)
{
	struct memory_store *store = argument;

	error_destroy(privileges_keep(0));
	for (struct request request = { 0 };
	     TEMP_FAILURE_RETRY(recv(store->resolver, &request, sizeof(request), 0)) > 0;) {
		struct error *error = serve(store, request.type);

		broker_reply(store->resolver, error, store->segment);
	}
	return NULL;
}

static struct error *create(const struct recorder_options *options, struct recorder_sink **out,
			    int *fd)
{
	AUTO_FREE struct memory_store *store = malloc(sizeof(*store));
	int ends[2];

	TRY_ALLOC(store);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(errno, "cannot make the sink's socket");
	*store = (struct memory_store){ .sink.ops = &memory_sink,
					.resolver = ends[0],
					.parent = options->sink.socket,
					.segment = -1 };
	*fd = ends[1];
	*out = &TAKE(store)->sink;
	return NULL;
}

static struct error *start(struct recorder_sink *sink)
{
	struct memory_store *store = CONTAINER_OF(sink, struct memory_store, sink);
	const int errnum = pthread_create(&store->thread, NULL, run, store);

	store->has_thread = !errnum;
	return errnum ? error_system(errnum, "cannot start a thread") : NULL;
}

static struct error *finish(struct recorder_sink *sink, bool is_complete, bool run_failed)
{
	AUTO_FREE struct memory_store *store = CONTAINER_OF(sink, struct memory_store, sink);

	(void)is_complete, (void)run_failed;

	/* The thread may be waiting on either. What has been sent can still be read. */
	shutdown(store->resolver, SHUT_RDWR);
	shutdown(store->parent, SHUT_WR);
	if (store->has_thread)
		pthread_join(store->thread, NULL);
	close_fd(&store->resolver);
	close_fd(&store->segment);
	return NULL;
}

const struct sink_ops memory_sink = { .create = create, .start = start, .finish = finish };
