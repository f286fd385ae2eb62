/*
 * Talks to systemd: says that recording goes on, and has it hold /proc/kcore. The first is a
 * source, so it falls silent if the loop sticks.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <xprof/base/io.h>
#include <xprof/collector/broker.h>

#include "state.h"

#define STORED_NAME "kcore"
#define FIRST_PASSED_FD 3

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

static struct error *connect_to_manager(const char *path, int *fd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	SET_TEXT(address.sun_path, path);

	socklen_t size =
		(socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(address.sun_path));

	if (path[0] == '@')
		address.sun_path[0] = '\0';
	*fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (*fd < 0 || connect(*fd, (const struct sockaddr *)&address, size) < 0)
		return error_system(errno, "cannot reach the service manager at %s", path);
	return NULL;
}

struct error *notifier_add(struct recorder *recorder)
{
	static const struct source_ops ops = { start, beat, stop, destroy };
	const char *path = getenv("NOTIFY_SOCKET");
	uint64_t watchdog = strtoull(getenv("WATCHDOG_USEC") ?: "0", NULL, 10) * NS_PER_US;
	AUTO_CLOSE int fd = -1;

	if (!recorder->options->notifies_systemd || !path)
		return NULL;
	TRY(connect_to_manager(path, &fd));

	struct notifier *notifier = malloc(sizeof(*notifier));

	TRY_ALLOC(notifier);
	*notifier = (struct notifier){ .source = { &ops, .fd = -1 },
				       .socket = take_fd(&fd),
				       .interval = watchdog ? watchdog / 4 : UINT64_MAX };
	return source_vec_adopt(&recorder->collector.sources, &notifier->source);
}

struct error *recorder_store_kcore(void)
{
	static const char forget[] = "FDSTOREREMOVE=1\nFDNAME=" STORED_NAME;
	static const char store[] = "FDSTORE=1\nFDNAME=" STORED_NAME;
	const char *path = getenv("NOTIFY_SOCKET");

	if (!path)
		return error_new("there is no service manager to keep /proc/kcore");

	AUTO_CLOSE int kcore = xen_is_dom0() ? kernel_memory_open() : -1;
	AUTO_CLOSE int manager = -1;

	if (kcore < 0)
		return NULL;
	TRY(connect_to_manager(path, &manager));
	/* The store outlasts a restart. */
	if (!send_with_fd(manager, forget, strlen(forget), -1) ||
	    !send_with_fd(manager, store, strlen(store), kcore))
		return error_system(errno, "cannot reach the service manager at %s", path);
	return NULL;
}

int notifier_take_kcore(void)
{
	const bool is_passed = strtol(getenv("LISTEN_PID") ?: "0", NULL, 10) == getpid() &&
			       strcmp(getenv("LISTEN_FDNAMES") ?: "", STORED_NAME) == 0;

	return is_passed && fcntl(FIRST_PASSED_FD, F_SETFD, FD_CLOEXEC) == 0 ? FIRST_PASSED_FD : -1;
}
