/* The threads source: shares a part of the host's budget among the reading of guests' threads. */
#include <xprof/stream/waits.h>

#include "thread_set.h"

#define PASS_FREQUENCY 29
#define SWEEP_INTERVAL (500 * NS_PER_MS)
/* Pages are let go between passes, so that those of a slow one are still there for the next. */
#define REFRESH_INTERVAL (2 * NS_PER_S)
#define MAX_REFRESH_INTERVAL (10 * NS_PER_S)
#define MAX_TURN (2 * NS_PER_MS)
#define MAX_WAKE_UP NS_PER_MS /* its cost, which does not grow with the turn */
/* Sweeps that are slower than this are worth a warning. */
#define SLOW_SWEEP (3 * NS_PER_S)
/* The work may take this share of a CPU, and save up for this long: first reads cost most. */
#define SHARE (0.45 * HOST_BUDGET_PERCENT / 100)
#define MAX_SAVED (5 * NS_PER_S)
/* When both kinds of work are due, they get the same time to within this. */
#define MAX_LEAD (int64_t)(10 * NS_PER_MS)

enum work {
	WORK_PASS,
	WORK_SWEEP,
	WORK_KINDS
};

struct read_guest {
	const struct guest *guest;
	struct thread_set threads;
	uint64_t due[WORK_KINDS];
	uint64_t swept_at, next_sweep, longest_sweep, refreshed_at;
	uint64_t stopped_at; /* 0 unless it is paused or shut down */
	bool was_read;
};

struct threads_source {
	struct source source;
	struct xen *xen;
	uint32_t id;
	uint64_t frequency;
	bool adapts;
	VEC(struct read_guest) guests;
	uint64_t paid_until;
	int64_t lead; /* of passes over sweeps, in CPU time */
	struct buffer message;
};

static struct threads_source *threads_of(struct source *source)
{
	return CONTAINER_OF(source, struct threads_source, source);
}

/* Its threads wait for nothing meanwhile. */
static void skip_stopped_time(struct read_guest *read, uint64_t now)
{
	if (!read->stopped_at)
		return;
	thread_set_skip(&read->threads, now - read->stopped_at);
	read->swept_at += read->swept_at ? now - read->stopped_at : 0;
	read->stopped_at = 0;
}

static bool is_stopped(const struct threads_source *source, const struct read_guest *read)
{
	const struct domain_info *listed = watch_find(&source->xen->watch, read->guest);

	return listed && listed->flags & (XEN_DOMINF_paused | XEN_DOMINF_shutdown);
}

static bool begin_turn(struct threads_source *source, struct read_guest *read, enum work work,
		       uint64_t now)
{
	const bool begins_pass = work == WORK_PASS && !read->threads.next_active;

	pthread_mutex_lock(&source->xen->lock);

	const struct posted_plan posted = read->guest->plan;

	pthread_mutex_unlock(&source->xen->lock);
	if (now >= read->refreshed_at + (begins_pass ? REFRESH_INTERVAL : MAX_REFRESH_INTERVAL)) {
		read->refreshed_at = now;
		guest_pages_refresh(&read->threads.pages);
	}
	return thread_set_begin(&read->threads, &posted);
}

/* The gaps are uneven, so that no thread's period can fall in step with them. */
static void pass(struct threads_source *source, struct read_guest *read, uint64_t now)
{
	const uint64_t interval = NS_PER_S / source->frequency;

	if (thread_set_pass(&read->threads, now + MAX_TURN))
		read->due[WORK_PASS] = now + interval / 2 + hash_u64(now) % (interval + 1);
	else
		read->due[WORK_PASS] = now;
	if (read->threads.unread.len)
		read->due[WORK_SWEEP] = MIN(read->due[WORK_SWEEP], now);
}

static void sweep(struct read_guest *read, uint64_t now)
{
	struct thread_set *threads = &read->threads;

	if (now >= read->next_sweep && thread_set_sweep(threads)) {
		read->next_sweep = now + SWEEP_INTERVAL;
		if (threads->is_listed) {
			read->longest_sweep = MAX(read->longest_sweep, now - read->swept_at);
			read->swept_at = now;
		}
	}
	read->due[WORK_SWEEP] = thread_set_discover(threads, monotonic_ns() + MAX_TURN)
					? MAX(read->next_sweep, now)
					: now;
}

static bool is_bound(const struct threads_source *source, enum work work)
{
	return source->adapts || work != WORK_PASS;
}

/* By CPU time: in a dom0 of one vCPU, a turn is often preempted by the resolver that it wakes. */
static void pay(struct threads_source *source, const struct read_guest *read, enum work work,
		uint64_t began, uint64_t cpu_time)
{
	struct host_budget *budget = &source->xen->budget;
	const uint64_t now = host_budget_charge(budget, began);
	const double wake_up =
		MIN((double)cpu_time * MAX(budget->cpu_per_ns - 1, 0), (double)MAX_WAKE_UP);
	/* Only to ask whether an HVM guest's memory is safe takes Xen's lock. */
	const double cost =
		((double)cpu_time + wake_up) * (read->guest->is_hvm ? budget->slowdown : 1);

	source->paid_until =
		MAX(source->paid_until, now - MIN(now, MAX_SAVED)) + (uint64_t)(cost / SHARE);
	source->lead += (int64_t)(work == WORK_PASS ? cost : -cost);
	source->lead = MIN(MAX(source->lead, -MAX_LEAD), MAX_LEAD);
}

static void take_turn(struct threads_source *source, struct read_guest *read, enum work work,
		      uint64_t began)
{
	if (is_stopped(source, read)) {
		read->stopped_at = read->stopped_at ?: began;
		read->due[work] = began + SWEEP_INTERVAL / 2;
		return;
	}

	const uint64_t cpu_time = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	skip_stopped_time(read, began);
	if (begin_turn(source, read, work, began)) {
		read->swept_at = read->swept_at ?: began;
		read->was_read = true;
		if (work == WORK_PASS)
			pass(source, read, began);
		else
			sweep(read, began);
	} else {
		read->due[work] = began + SWEEP_INTERVAL;
	}
	thread_set_end(&read->threads);
	if (is_bound(source, work))
		pay(source, read, work, began, clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_time);
	else
		host_budget_charge_poll(&source->xen->budget, began);
}

/* The guest that has waited longest for that work, and when it may be done. */
static uint64_t next_turn(const struct threads_source *source, enum work work,
			  struct read_guest **next)
{
	*next = NULL;
	vec_each(read, &source->guests)
		if (!*next || read->due[work] < (*next)->due[work])
			*next = read;
	if (!*next)
		return UINT64_MAX;
	/* Polls give way by what is charged. Were this to wait for them too, it would never run. */
	return MAX((*next)->due[work], is_bound(source, work) ? source->paid_until : 0);
}

static struct error *poll_threads(struct source *base)
{
	struct threads_source *source = threads_of(base);
	const enum work first = source->lead > 0 ? WORK_SWEEP : WORK_PASS;
	struct read_guest *read;

	for (unsigned int i = 0; i < WORK_KINDS; i++) {
		const enum work work = (first + i) % WORK_KINDS;
		const uint64_t now = monotonic_ns();

		if (next_turn(source, work, &read) <= now && read)
			take_turn(source, read, work, now);
	}
	base->due = MIN(next_turn(source, WORK_PASS, &read), next_turn(source, WORK_SWEEP, &read));
	return NULL;
}

static void arrive(struct source *base, const struct guest *guest, bool is_newborn)
{
	struct threads_source *source = threads_of(base);
	/* The time that it takes to find a running kernel is missed too. */
	struct read_guest read = { .guest = guest, .swept_at = is_newborn ? 0 : monotonic_ns() };

	thread_set_init(&read.threads, source->xen, guest, source->id, &source->message);
	if (!vec_push(&source->guests, read))
		feed_note(source->xen->feed, NOTE(NOTE_GUEST_NO_OFF_CPU, .domid = guest->key.domid,
						  .detail = "out of memory"));
	base->due = 0;
}

static void settle(const struct threads_source *source, struct read_guest *read)
{
	const char *obstacle = read->stopped_at
				       ? "it was paused, or shut down"
				       : "that takes a Linux with BTF and CONFIG_KALLSYMS_ALL";

	skip_stopped_time(read, monotonic_ns());

	const size_t dormant = thread_set_settle(&read->threads);
	const uint64_t slowest = MAX(read->longest_sweep, monotonic_ns() - read->swept_at);
	const uint32_t domid = read->guest->key.domid;
	struct feed *feed = source->xen->feed;

	if (!read->was_read) {
		feed_note(feed, NOTE(NOTE_GUEST_NO_OFF_CPU, .domid = domid,
				     .detail = read->threads.pages.forbidden ?: obstacle));
		return;
	}
	if (dormant && read->threads.is_listed)
		feed_note(feed,
			  NOTE(NOTE_GUEST_THREADS_DORMANT, .domid = domid, .number = dormant));
	if (slowest > SLOW_SWEEP || !read->threads.is_listed)
		feed_note(feed, NOTE(NOTE_GUEST_THREADS_LATE, .domid = domid,
				     .number = slowest / NS_PER_MS));
}

static void leave(struct source *base, const struct guest *guest)
{
	struct threads_source *source = threads_of(base);

	vec_each(read, &source->guests) {
		if (read->guest != guest)
			continue;
		settle(source, read);
		thread_set_deinit(&read->threads);
		*read = source->guests.data[--source->guests.len];
		return;
	}
}

static struct error *start(struct source *base)
{
	struct threads_source *source = threads_of(base);
	struct xen *xen = source->xen;

	source->id = feed_add_source(xen->feed, &(struct source_def){ .name = "threads",
								      .event = OFF_CPU_EVENT,
								      .unit = TIME_UNIT,
								      .flags = SOURCE_SEES_GUESTS |
									       SOURCE_HAS_STACKS |
									       SOURCE_OFF_CPU });
	vec_each(guest, &xen->guests)
		arrive(base, *guest, false);
	TRY_ALLOC(vec_push(&xen->listeners, (struct guest_listener){ base, arrive, leave }));
	return NULL;
}

static struct error *stop(struct source *base)
{
	struct threads_source *source = threads_of(base);

	vec_each(read, &source->guests)
		settle(source, read);
	return NULL;
}

static void destroy(struct source *base)
{
	struct threads_source *source = threads_of(base);

	vec_each(read, &source->guests)
		thread_set_deinit(&read->threads);
	vec_deinit(&source->guests);
	buffer_deinit(&source->message);
	free(source);
}

struct error *threads_source_create(struct xen *xen, struct source **out)
{
	static const struct source_ops ops = { start, poll_threads, stop, destroy };
	const struct xen_options *options = xen->options;
	struct threads_source *source = calloc(1, sizeof(*source));

	TRY_ALLOC(source);
	source->source = (struct source){ &ops, .fd = -1 };
	source->xen = xen;
	source->adapts = !options->guest_frequency || options->keeps_budget;
	source->frequency =
		source->adapts ? MIN(options->guest_frequency ?: PASS_FREQUENCY, PASS_FREQUENCY)
			       : options->guest_frequency;
	*out = &source->source;
	return NULL;
}
