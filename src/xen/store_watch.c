/*
 * Watches xenstore's two special paths, on a connection of its own. libxenstore would wait for
 * xenstored, and start a thread. Whatever arrives is taken for news, so nothing need be parsed.
 */
#include "store_watch.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <xenstore.h>

#include <xprof/base/io.h>
#include <xprof/stream/message.h>

/* A service may start before xenstored. One in a stub domain has no socket at all. */
#define RETRY_INTERVAL (10 * NS_PER_S)

static bool add_watch(int fd, const char *path)
{
	struct {
		struct xsd_sockmsg header;
		char path_and_token[32];
	} request = { .header = { .type = XS_WATCH, .len = (uint32_t)strlen(path) + 2 } };
	const size_t size = sizeof(request.header) + request.header.len;

	SET_TEXT(request.path_and_token, path);
	return send(fd, &request, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static int connect_watches(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	SET_TEXT(address.sun_path, xs_daemon_socket() ?: "");
	if (fd < 0 || !*address.sun_path ||
	    connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    !add_watch(fd, "@introduceDomain") || !add_watch(fd, "@releaseDomain"))
		return -1;
	return take_fd(&fd);
}

bool store_watch_poll(struct store_watch *watch)
{
	char news[XENSTORE_PAYLOAD_MAX];

	if (watch->fd < 0 && monotonic_ns() >= watch->retry_at) {
		watch->retry_at = monotonic_ns() + RETRY_INTERVAL;
		watch->fd = connect_watches();
	}
	if (watch->fd < 0)
		return false;

	const ssize_t count = recv(watch->fd, news, sizeof(news), 0);

	if (count < 0 && errno == EAGAIN)
		return false;
	watch->is_working = count > 0;
	if (!watch->is_working)
		close_fd(&watch->fd);
	return true;
}

void store_watch_deinit(struct store_watch *watch)
{
	close_fd(&watch->fd);
}
