/*
 * What the resolver may ask of the collector's broker, over a SOCK_SEQPACKET socket. The resolver
 * can open nothing itself, and the broker trusts nothing that it asks.
 */
#pragma once

#include <xprof/error.h>
#include <xprof/guest_request.h>
#include <xprof/message.h>

#define KALLSYMS_PATH "/proc/kallsyms"
#define MODULES_PATH "/proc/modules"
#define KERNEL_NOTES_PATH "/sys/kernel/notes"
#define XENSYMS_PATH "/proc/xen/xensyms"

enum request_type {
	REQUEST_OPEN_LISTED, /* path: one of the above, or one that the collector has announced */
	REQUEST_OPEN_MAPPED, /* task, address, size, path, route: only an ELF file is given */
	REQUEST_GUEST,	     /* guest: the answer comes in the window */
};

/* The ways to a file that a task has mapped, surest first. */
enum route {
	ROUTE_MAP_FILES,
	ROUTE_TASK_ROOT,
	ROUTE_EXECUTABLE,
	ROUTE_OWN_ROOT,
	ROUTE_COUNT,
};

struct request {
	uint32_t type;
	uint32_t route;
	uint32_t task;
	uint64_t address;
	uint64_t size;
	struct guest_request guest;
	char path[MESSAGE_PATH_BYTES];
};

struct reply {
	char error[256]; /* "" on success */
};

/* The resolver's end. */
struct broker_link {
	int socket;
	const struct guest_window *window;
};

/* fd is NULL for a request that opens nothing. */
MUST_CHECK struct error *broker_ask(const struct broker_link *link, const struct request *request,
				    int *fd);
MUST_CHECK struct error *broker_open_listed(const struct broker_link *link, const char *path,
					    int *fd);

/* The broker's end. Consumes error; fd may be -1. False if the resolver has gone. */
bool broker_reply(int socket, struct error *error, int fd);
