/*
 * A source that finds stub domains, driver domains and backends' processes in xenstore. It reads on
 * a thread of its own, for which the collector does not wait.
 */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <xenstore.h>

#include <xprof/base/buffer.h>
#include <xprof/base/parse.h>
#include <xprof/stream/backends_message.h>
#include <xprof/xen/xen.h>

#include "store_watch.h"

#define START_PATIENCE (250 * NS_PER_MS)
#define CHECK_INTERVAL NS_PER_S
#define SCAN_INTERVAL (10 * NS_PER_S)
#define SETTLING_TIME (10 * NS_PER_S) /* in which a new domain gets its devices */
/* A scan keeps xenstored busy, so the next waits for so many times its length. */
#define REST_FACTOR 200
#define REST_FACTOR_WHILE_SETTLING 20
/* A driver domain can write what it likes under its own key. */
#define MAX_KINDS 16
#define MAX_CHILDREN 4096

struct backend_scan {
	struct xs_handle *store;
	u32_vec domains;
	uint64_t changed_at, scanned_at, took;
	struct buffer facts;
};

struct backend_source {
	struct source source;
	struct feed *feed;
	pthread_t thread;
	bool is_running; /* and the scan is the thread's */
	struct backend_scan scan;
	struct buffer sent;
	struct store_watch news;
	uint64_t news_at;
};

struct store_path {
	char text[128];
};

PRINTF(1) static struct store_path path_of(const char *format, ...)
{
	struct store_path path;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path.text, sizeof(path.text), format, arguments);
	va_end(arguments);
	return path;
}

static char *read_text(const struct backend_scan *scan, struct store_path path)
{
	unsigned int length;

	return xs_read(scan->store, XBT_NULL, path.text, &length);
}

/* 0, which is no guest and no process, unless it is a number. */
static uint32_t to_number(const char *text)
{
	return text && is_decimal(text) && strlen(text) < 10 ? (uint32_t)strtoul(text, NULL, 10)
							     : 0;
}

static uint32_t read_id(const struct backend_scan *scan, struct store_path path)
{
	AUTO_FREE char *text = read_text(scan, path);

	return to_number(text);
}

static bool list_numbers(const struct backend_scan *scan, struct store_path path, u32_vec *numbers)
{
	unsigned int count = 0;
	char **names = xs_directory(scan->store, XBT_NULL, path.text, &count);
	bool is_whole = names;

	numbers->len = 0;
	for (unsigned int i = 0; is_whole && i < MIN(count, MAX_CHILDREN); i++)
		is_whole = !to_number(names[i]) || vec_push(numbers, to_number(names[i]));
	free(names);
	return is_whole;
}

static void add_fact(struct backend_scan *scan, struct backend_fact fact, const char *text)
{
	if (!fact.guest || !text || (fact.kind == FACT_PROCESS && !fact.pid))
		return;
	buffer_append(&scan->facts, &fact, sizeof(fact));
	buffer_append(&scan->facts, text, strlen(text) + 1);
}

static void add_process(struct backend_scan *scan, uint32_t backend, uint32_t guest,
			struct store_path pid, const char *device)
{
	add_fact(scan, (struct backend_fact){ FACT_PROCESS, backend, guest, read_id(scan, pid) },
		 device);
}

/* tapback gives the pid of the tapdisk that serves a disk, under a name that it has from blkback.
 */
static void scan_tapdisks(struct backend_scan *scan)
{
	static const char top[] = "/local/domain/0/backend/vbd3";
	CLEANUP(u32_vec_deinit) u32_vec guests = { 0 };
	CLEANUP(u32_vec_deinit) u32_vec disks = { 0 };

	list_numbers(scan, path_of("%s", top), &guests);
	vec_each(guest, &guests) {
		list_numbers(scan, path_of("%s/%u", top, *guest), &disks);
		vec_each(disk, &disks) {
			AUTO_FREE char *name =
				read_text(scan, path_of("%s/%u/%u/dev", top, *guest, *disk));

			add_process(scan, 0, *guest,
				    path_of("%s/%u/%u/kthread-pid", top, *guest, *disk),
				    name ?: "");
		}
	}
}

static bool exists(const struct backend_scan *scan, uint32_t domid)
{
	vec_each(listed, &scan->domains)
		if (*listed == domid)
			return true;
	return false;
}

static void scan_driver_domain(struct backend_scan *scan, uint32_t domid)
{
	const struct store_path home = path_of("/local/domain/%u", domid);
	CLEANUP(u32_vec_deinit) u32_vec guests = { 0 };
	unsigned int count = 0;
	char **kinds =
		xs_directory(scan->store, XBT_NULL, path_of("%s/backend", home.text).text, &count);

	for (unsigned int i = 0; kinds && i < MIN(count, MAX_KINDS); i++) {
		list_numbers(scan, path_of("%s/backend/%s", home.text, kinds[i]), &guests);
		vec_each(guest, &guests) {
			if (!exists(scan, *guest) || *guest == domid)
				continue;
			add_fact(scan, (struct backend_fact){ FACT_DRIVER, domid, *guest, 0 }, "");
			if (strcmp(kinds[i], "qdisk") == 0)
				add_process(
					scan, domid, *guest,
					path_of("%s/libxl/%u/qdisk-backend-pid", home.text, *guest),
					"qemu");
		}
	}
	free(kinds);
}

/* The toolstack writes these keys, and the guest may not. */
static void scan_guest(struct backend_scan *scan, uint32_t domid)
{
	const struct store_path home = path_of("/local/domain/%u", domid);
	const uint32_t target = read_id(scan, path_of("%s/target", home.text));
	AUTO_FREE char *name = read_text(scan, path_of("%s/name", home.text));

	add_fact(scan, (struct backend_fact){ .kind = FACT_NAME, .guest = domid }, name);
	add_fact(scan, (struct backend_fact){ FACT_STUB, domid, target, 0 }, "");
	add_process(scan, 0, domid, path_of("%s/image/device-model-pid", home.text), "qemu");
	add_process(scan, 0, domid, path_of("%s/qemu-pid", home.text), "qemu");
	if (!target)
		scan_driver_domain(scan, domid);
}

static bool is_due(const struct backend_scan *scan, uint64_t now)
{
	const uint64_t rested = now - scan->scanned_at;

	if (scan->changed_at && scan->scanned_at < scan->changed_at + SETTLING_TIME)
		return rested >= REST_FACTOR_WHILE_SETTLING * scan->took;
	return !scan->scanned_at || rested >= MAX(SCAN_INTERVAL, REST_FACTOR * scan->took);
}

static void *run_scan(void *argument)
{
	struct backend_scan *scan = argument;
	CLEANUP(u32_vec_deinit) u32_vec domains = { 0 };
	const uint64_t now = monotonic_ns();

	scan->store = scan->store ?: xs_open(0);
	if (!scan->store)
		return NULL;
	if (!list_numbers(scan, path_of("/local/domain"), &domains)) {
		xs_close(TAKE(scan->store));
		return NULL;
	}
	if (domains.len != scan->domains.len ||
	    (domains.len &&
	     memcmp(domains.data, scan->domains.data, domains.len * sizeof(*domains.data)) != 0)) {
		scan->changed_at = scan->scanned_at ? now : 0;
		vec_deinit(&scan->domains);
		scan->domains = domains;
		domains = (u32_vec){ 0 };
	}
	if (!is_due(scan, now))
		return NULL;
	buffer_deinit(&scan->facts);
	vec_each(domid, &scan->domains)
		scan_guest(scan, *domid);
	scan_tapdisks(scan);
	scan->scanned_at = monotonic_ns();
	scan->took = scan->scanned_at - now;
	return NULL;
}

static struct backend_source *backends_of(struct source *source)
{
	return CONTAINER_OF(source, struct backend_source, source);
}

static bool has_finished(struct backend_source *backends, uint64_t patience)
{
	const struct timespec limit = ns_timespec(clock_ns(CLOCK_REALTIME) + patience);

	backends->is_running =
		backends->is_running && pthread_timedjoin_np(backends->thread, NULL, &limit);
	return !backends->is_running;
}

static void send_changes(struct backend_source *backends)
{
	const struct buffer *facts = &backends->scan.facts;
	struct buffer *sent = &backends->sent;
	AUTO_BUFFER struct buffer message = { 0 };

	if (facts->failed || (facts->len == sent->len &&
			      (!sent->len || memcmp(facts->data, sent->data, sent->len) == 0)))
		return;
	buffer_append(&message, &(struct message){ MESSAGE_BACKENDS, 0, monotonic_ns() },
		      sizeof(struct message));
	buffer_append(&message, facts->data, facts->len);
	if (message.failed || !feed_try(backends->feed, message.data, message.len, NULL))
		return;
	buffer_deinit(sent);
	buffer_append(sent, facts->data, facts->len);
}

static void begin_scan(struct backend_source *backends)
{
	backends->is_running = !pthread_create(&backends->thread, NULL, run_scan, &backends->scan);
}

/* A look takes a thread, and wakes xenstored. */
static bool is_worth_a_look(struct backend_source *backends, uint64_t now)
{
	const bool was_working = backends->news.is_working;

	if (store_watch_poll(&backends->news) && was_working)
		backends->news_at = now;
	return !was_working || is_due(&backends->scan, now) ||
	       (backends->news_at && now < backends->news_at + SETTLING_TIME);
}

static struct error *poll_scan(struct source *source)
{
	struct backend_source *backends = backends_of(source);
	const uint64_t now = monotonic_ns();

	source->due = now + CHECK_INTERVAL * 3 / 4;
	source->slack = CHECK_INTERVAL / 4;
	if (has_finished(backends, 0)) {
		send_changes(backends);
		if (is_worth_a_look(backends, now))
			begin_scan(backends);
	}
	return NULL;
}

static struct error *take_result(struct source *source)
{
	if (has_finished(backends_of(source), START_PATIENCE))
		send_changes(backends_of(source));
	return NULL;
}

static struct error *start(struct source *source)
{
	TRY(poll_scan(source));
	return take_result(source);
}

/* A thread that xenstored holds up keeps all of this. */
static void destroy(struct source *source)
{
	struct backend_source *backends = backends_of(source);

	store_watch_deinit(&backends->news);
	if (!has_finished(backends, 0))
		return;
	if (backends->scan.store)
		xs_close(backends->scan.store);
	vec_deinit(&backends->scan.domains);
	buffer_deinit(&backends->scan.facts);
	buffer_deinit(&backends->sent);
	free(backends);
}

struct error *xen_add_backends(struct feed *feed, source_vec *sources)
{
	static const struct source_ops ops = { start, poll_scan, take_result, destroy };

	if (!xen_is_dom0())
		return NULL;

	struct backend_source *backends = malloc(sizeof(*backends));

	TRY_ALLOC(backends);
	*backends = (struct backend_source){ .source = { &ops, .fd = -1 },
					     .feed = feed,
					     .news = STORE_WATCH_INIT };
	return source_vec_adopt(sources, &backends->source);
}
