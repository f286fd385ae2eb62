/* Preloaded into a server that cannot be told where to listen, to keep it on 127.0.0.1. */
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc has reserved ones */
int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
	struct sockaddr_in6 six;
	struct sockaddr_in four;

	switch (address.__sockaddr__->sa_family) {
	case AF_INET6:
		six = *address.__sockaddr_in6__;
		inet_pton(AF_INET6, "::ffff:127.0.0.1", &six.sin6_addr);
		return (int)syscall(SYS_bind, fd, &six, sizeof(six));
	case AF_INET:
		four = *address.__sockaddr_in__;
		four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
		return (int)syscall(SYS_bind, fd, &four, sizeof(four));
	default:
		return (int)syscall(SYS_bind, fd, address.__sockaddr__, size);
	}
}
