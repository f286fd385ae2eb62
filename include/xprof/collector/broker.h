/*
 * Serves the resolver's requests, on a thread of its own so that the collector's loop never waits
 * for a disk.
 */
#pragma once

#include <xprof/stream/origin.h>
#include <xprof/stream/request.h>

struct broker;

struct guest_server {
	/* It may set *fd, for the broker to pass on and close. */
	struct error *(*serve)(void *context, const struct request *request,
			       struct guest_window *window, int *fd);
	void *context;
};

/* Create it before forking the resolver, which takes the link's socket. */
MUST_CHECK struct error *broker_create(struct broker **out, struct broker_link *link);
MUST_CHECK struct error *broker_allow(struct broker *broker, const char *path);
void broker_disallow(struct broker *broker, const char *path); /* undoes one broker_allow */
MUST_CHECK struct error *broker_start(struct broker *broker, struct guest_server guests);
void broker_destroy(struct broker *broker);

/*
 * For samples of the past, the broker refuses what holds only for the present, such as a path by
 * way of a task whose number may be another's now. Call it before broker_start.
 */
void broker_set_origin(struct broker *broker, const struct origin *origin);

/* /proc/kcore, or -1. Only opening it needs CAP_SYS_RAWIO, so do that before dropping privileges.
 */
int kernel_memory_open(void);

/* The broker then tells which hypercall the kernel's code makes at a place. Call before start. */
void broker_adopt_kernel_memory(struct broker *broker, int fd);
