/* Tells systemd that recording goes on. It is a source, so it falls silent if the loop sticks. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "state.h"

struct notifier {
	struct source source;
	int socket;
	uint64_t interval;
	bool ready;
};

static struct notifier *notifier_of(struct source *source)
{
	return CONTAINER_OF(source, struct notifier, source);
}

static struct error *notify(struct source *source, const char *state)
{
	send(notifier_of(source)->socket, state, strlen(state), MSG_DONTWAIT | MSG_NOSIGNAL);
	return NULL;
}

static struct error *start(struct source *source)
{
	source->due = 0;
	return NULL;
}

static struct error *beat(struct source *source)
{
	struct notifier *notifier = notifier_of(source);
	bool was_ready = notifier->ready;

	source->due = saturating_add(monotonic_ns(), notifier->interval);
	notifier->ready = true;
	return notify(source, was_ready ? "WATCHDOG=1" : "READY=1");
}

static struct error *stop(struct source *source)
{
	return notify(source, "STOPPING=1");
}

static void destroy(struct source *source)
{
	close_fd(&notifier_of(source)->socket);
	free(notifier_of(source));
}

struct error *notifier_add(struct recorder *recorder)
{
	static const struct source_ops ops = { start, beat, stop, destroy };
	const char *path = getenv("NOTIFY_SOCKET");
	uint64_t watchdog = strtoull(getenv("WATCHDOG_USEC") ?: "0", NULL, 10) * NS_PER_US;
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (!recorder->options->notifies_systemd || !path)
		return NULL;
	SET_TEXT(address.sun_path, path);

	socklen_t size =
		(socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(address.sun_path));
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (path[0] == '@')
		address.sun_path[0] = '\0';
	if (fd < 0 || connect(fd, (const struct sockaddr *)&address, size) < 0)
		return error_system(errno, "cannot reach the service manager at %s", path);

	struct notifier *notifier = malloc(sizeof(*notifier));

	TRY_ALLOC(notifier);
	*notifier = (struct notifier){ .source = { &ops, .fd = -1 },
				       .socket = take_fd(&fd),
				       .interval = watchdog ? watchdog / 4 : UINT64_MAX };
	return source_vec_adopt(&recorder->collector.sources, &notifier->source);
}
