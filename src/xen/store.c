/* libxenstore has no time limit, so each read has a thread that can be left behind. */
#include "store.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <xenstore.h>

#include <xprof/base/parse.h>
#include <xprof/stream/message.h>

#define PATIENCE (3 * NS_PER_S)
#define KEY_BYTES 128

struct store_reading {
	pthread_t thread;
	bool overdue; /* the thread may still be using the rest */
	struct xs_handle *handle;
	char key[KEY_BYTES];
	char *value;
	bool answered;
};

static void *read_key(void *argument)
{
	struct store_reading *reading = argument;
	unsigned int length;

	/* A service may have started before xenstored. */
	reading->handle = reading->handle ?: xs_open(0);
	if (!reading->handle)
		return NULL;
	reading->value = xs_read(reading->handle, XBT_NULL, reading->key, &length);
	reading->answered = reading->value || errno == ENOENT;
	if (!reading->answered)
		xs_close(TAKE(reading->handle));
	return NULL;
}

static bool is_free(struct store_reading *reading)
{
	reading->overdue = reading->overdue && pthread_tryjoin_np(reading->thread, NULL);
	if (!reading->overdue)
		free(TAKE(reading->value));
	return !reading->overdue;
}

bool store_read(struct store *store, const char *key, char *value, size_t size)
{
	struct timespec limit = ns_timespec(clock_ns(CLOCK_REALTIME) + PATIENCE);
	struct store_reading *reading = store->reading ?: calloc(1, sizeof(*reading));

	store->reading = reading;
	*value = '\0';
	if (!reading || !is_free(reading))
		return false;
	SET_TEXT(reading->key, key);
	reading->answered = false;
	if (pthread_create(&reading->thread, NULL, read_key, reading))
		return false;
	reading->overdue = pthread_timedjoin_np(reading->thread, NULL, &limit);
	if (reading->overdue)
		return false;
	set_text(value, size, reading->value ?: "");
	return reading->answered;
}

uint32_t store_read_number(struct store *store, const char *key, ...)
{
	char path[KEY_BYTES], value[10];
	va_list arguments;

	va_start(arguments, key);
	vsnprintf(path, sizeof(path), key, arguments);
	va_end(arguments);
	store_read(store, path, value, sizeof(value));
	return is_decimal(value) ? (uint32_t)strtoul(value, NULL, 10) : NO_NUMBER;
}

void store_deinit(struct store *store)
{
	struct store_reading *reading = TAKE(store->reading);

	if (!reading || !is_free(reading))
		return;
	if (reading->handle)
		xs_close(reading->handle);
	free(reading);
}
