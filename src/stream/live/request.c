/* Both ends of the broker's socket: a request, and a reply that may carry a descriptor. */
#include <xprof/stream/request.h>

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include <xprof/base/io.h>

union descriptor_control {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

struct error *broker_receive(int socket, int *fd)
{
	union descriptor_control control;
	struct packed_error reply;
	struct iovec data = { &reply, sizeof(reply) };
	struct msghdr message = { .msg_iov = &data,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };

	if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) != sizeof(reply))
		return error_new("the collector has ended");
	TRY(error_unpack(&reply));
	if (!fd)
		return NULL;
	if (!CMSG_FIRSTHDR(&message))
		return error_advise(error_system(EMFILE, "cannot open"), "raise ulimit -n");
	memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
	return NULL;
}

struct error *broker_ask(const struct broker_link *link, const struct request *request, int *fd)
{
	size_t size = offsetof(struct request, path) + strlen(request->path) + 1;

	if (TEMP_FAILURE_RETRY(send(link->socket, request, size, MSG_NOSIGNAL)) < 0)
		return error_new("the collector has ended");
	return broker_receive(link->socket, fd);
}

struct error *broker_open_listed(const struct broker_link *link, const char *path, int *fd)
{
	struct request request = { .type = REQUEST_OPEN_LISTED };

	SET_TEXT(request.path, path);
	return broker_ask(link, &request, fd);
}

struct error *broker_read(const struct broker_link *link, const struct request *request,
			  size_t limit, struct buffer *out)
{
	AUTO_CLOSE int fd = -1;

	TRY(broker_ask(link, request, &fd));
	return read_to_end(fd, limit, out);
}

struct error *broker_read_listed(const struct broker_link *link, const char *path, size_t limit,
				 struct buffer *out)
{
	AUTO_CLOSE int fd = -1;

	TRY(broker_open_listed(link, path, &fd));
	return read_to_end(fd, limit, out);
}

bool broker_reply(int socket, struct error *error, int fd)
{
	const struct packed_error reply = error_pack(error);
	const int carried = error ? -1 : fd;

	error_destroy(error);
	return send_with_fd(socket, &reply, sizeof(reply), carried);
}
