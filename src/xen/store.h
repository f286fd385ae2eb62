/* Reads xenstore without hanging on it: xenstored may be stopped, or kept busy by a guest. */
#pragma once

#include <xprof/base/base.h>

struct store {
	struct store_reading *reading; /* NULL until the first read */
};

/* False if xenstored is not there or is slow to answer. Then, as for a missing key, value is "". */
bool store_read(struct store *store, const char *key, char *value, size_t size);

/* NO_NUMBER unless the key, which is a format, has a decimal number. */
uint32_t store_read_number(struct store *store, const char *key, ...) PRINTF(2);

void store_deinit(struct store *store);
