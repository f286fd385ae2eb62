/* Learns from xenstored that a domain has been introduced, has shut down or has been destroyed. */
#pragma once

#include <xprof/base/base.h>

struct store_watch {
	int fd;		   /* readable when there is news; -1 while there is no connection */
	bool is_working;   /* xenstored has answered, so silence means that nothing has happened */
	uint64_t retry_at; /* for the connection */
};

#define STORE_WATCH_INIT ((struct store_watch){ .fd = -1 })

/* Whether there is news. It connects if need be, and never waits. */
bool store_watch_poll(struct store_watch *watch);

void store_watch_deinit(struct store_watch *watch);
