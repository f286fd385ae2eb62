/* The collector's loop: one thread waits for signals, the resolver and the sources. */
#include <xprof/collector/collector.h>

#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#define MAX_SOURCES 16

enum {
	WATCH_SIGNALS,
	WATCH_RESOLVER,
	WATCH_SOURCES
};

struct error *collector_take_signals(struct collector *collector)
{
	static const int taken[] = { SIGINT, SIGTERM, SIGQUIT, SIGCHLD, SIGTSTP, SIGTTIN, SIGTTOU };
	struct sigaction hangup;
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_LEN(taken); i++)
		sigaddset(&set, taken[i]);
	sigaction(SIGHUP, NULL, &hangup);
	if (collector->hangup_rotates || hangup.sa_handler != SIG_IGN) /* nohup */
		sigaddset(&set, SIGHUP);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigprocmask(SIG_BLOCK, &set, NULL);
	collector->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	return collector->signals < 0 ? error_system(errno, "cannot watch for signals") : NULL;
}

static void stop_as_asked(int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	raise(number);
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
}

static void handle_signals(struct collector *collector)
{
	struct signalfd_siginfo info;

	while (read(collector->signals, &info, sizeof(info)) == sizeof(info)) {
		int number = (int)info.ssi_signo;

		if (number == SIGCHLD) {
			command_reap(&collector->command, false);
		} else if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU) {
			stop_as_asked(number);
		} else if (number == SIGHUP && collector->hangup_rotates) {
			if (collector->started)
				feed_mark(&collector->feed, MESSAGE_ROTATE);
		} else {
			collector->interrupted = true;
			collector->signal = number;
			/* What the terminal sends has reached the command already. */
			if (collector->command.running &&
			    (info.ssi_code != SI_KERNEL || number == SIGHUP))
				kill(collector->command.pid, number);
		}
	}
}

bool collector_await_resolver(struct collector *collector, uint64_t timeout)
{
	struct pollfd watched[] = { { collector->signals, POLLIN, 0 },
				    { collector->feed.doorbell, POLLIN, 0 } };
	uint64_t end = timeout ? monotonic_ns() + timeout : UINT64_MAX;
	char answer;

	feed_flush(&collector->feed);
	collector->interrupted = false;
	while (!collector->interrupted && !watched[WATCH_RESOLVER].revents &&
	       monotonic_ns() < end) {
		poll(watched, ARRAY_LEN(watched), 1000);
		handle_signals(collector);
	}
	if (collector->interrupted)
		collector->reason = STOP_SIGNAL;
	else if (!watched[WATCH_RESOLVER].revents)
		collector->reason = STOP_RESOLVER_STUCK;
	else if (recv(collector->feed.doorbell, &answer, 1, 0) != 1)
		collector->reason = STOP_RESOLVER_GONE;
	else
		return true;
	return false;
}

struct error *collector_start(struct collector *collector)
{
	if (collector->sources.len > MAX_SOURCES)
		return error_new("too many sources");
	for (; collector->started < collector->sources.len; collector->started++) {
		struct source *source = collector->sources.data[collector->started];

		TRY(source->ops->start(source));
	}
	collector->feed.patient = false;
	return TAKE(collector->feed.error);
}

static bool has_finished(const struct collector *collector)
{
	vec_each(source, &collector->sources)
		if ((*source)->finished && !collector->command.pid)
			return true;
	return collector->command.pid && !collector->command.running;
}

static struct error *wait_and_poll(struct collector *collector, uint64_t until, bool *resolver_gone)
{
	struct pollfd watched[WATCH_SOURCES + MAX_SOURCES] = { { collector->signals, POLLIN, 0 },
							       { collector->feed.doorbell, 0, 0 } };
	struct source *const *sources = collector->sources.data;
	size_t count = collector->sources.len;
	uint64_t now = monotonic_ns();

	for (size_t i = 0; i < count; i++) {
		watched[WATCH_SOURCES + i] = (struct pollfd){ sources[i]->fd, POLLIN, 0 };
		until = MIN(until, saturating_add(sources[i]->due, sources[i]->slack));
	}

	struct timespec timeout = ns_timespec(until > now ? until - now : 0);

	if (ppoll(watched, WATCH_SOURCES + count, &timeout, NULL) < 0 && errno != EINTR)
		return error_system(errno, "cannot wait for samples");
	if (watched[WATCH_SIGNALS].revents)
		handle_signals(collector);
	*resolver_gone = watched[WATCH_RESOLVER].revents;

	now = monotonic_ns();
	for (size_t i = 0; i < count; i++) {
		sources[i]->is_readable = watched[WATCH_SOURCES + i].revents;
		if (sources[i]->is_readable || sources[i]->due <= now)
			TRY(sources[i]->ops->poll(sources[i]));
	}
	return TAKE(collector->feed.error);
}

struct error *collector_run(struct collector *collector, uint64_t duration)
{
	/* Waking the resolver for each guest sample would cost more than taking it. */
	const uint64_t least_between_wakes = 4 * NS_PER_MS;
	uint64_t end = duration ? monotonic_ns() + duration : UINT64_MAX;
	uint64_t next_wake = 0;
	bool resolver_gone = false;

	for (;;) {
		uint64_t now = monotonic_ns();
		bool unrung = collector->feed.rung_at != collector->feed.ring->position ||
			      collector->feed.losses.len;

		ring_trim(collector->feed.ring, now);
		if (unrung && now >= next_wake) {
			feed_flush(&collector->feed);
			next_wake = now + least_between_wakes;
			unrung = false;
		}
		if (resolver_gone)
			collector->reason = STOP_RESOLVER_GONE;
		else if (collector->interrupted)
			collector->reason = STOP_SIGNAL;
		else if (has_finished(collector))
			collector->reason = STOP_FINISHED;
		else if (now >= end)
			collector->reason = STOP_DURATION;
		else {
			TRY(wait_and_poll(collector, MIN(end, unrung ? next_wake : now + NS_PER_S),
					  &resolver_gone));
			continue;
		}
		return NULL;
	}
}

struct error *collector_stop(struct collector *collector)
{
	struct error *error = NULL;

	/* Last started, first stopped: perf's last drain must not hold up a Xen source. */
	collector->feed.patient = true;
	while (collector->sources.len) {
		struct source *source = collector->sources.data[--collector->sources.len];

		if (collector->sources.len < collector->started)
			error_keep_first(&error, source->ops->stop(source));
		source->ops->destroy(source);
	}
	collector->started = 0;
	vec_deinit(&collector->sources);
	if (collector->feed.ring)
		feed_flush(&collector->feed);
	return error;
}

void collector_await_command(struct collector *collector)
{
	struct pollfd watched = { collector->signals, POLLIN, 0 };

	command_reap(&collector->command, false);
	while (collector->command.running) {
		poll(&watched, 1, -1);
		handle_signals(collector);
	}
}
