#include "perf.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>

#include <xprof/io.h>
#include <xprof/perf_record.h>

#define SYSCTL(name) "/proc/sys/kernel/perf_event_" name
/* The kernel stretches a shorter timer period without saying so, which would falsify weights. */
#define MIN_CLOCK_PERIOD UINT64_C(10000)
#define NEWS_RING_PAGES 64
#define ALL_RINGS_PAGES 32768 /* of one event, unless the CPUs are very many */
#define FORMAT_LOST (1U << 4) /* PERF_FORMAT_LOST, which older headers lack */

int perf_open(const struct perf_event_attr *attr, pid_t task, int cpu)
{
	return (int)syscall(SYS_perf_event_open, attr, task, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static bool means_unsupported(int errnum)
{
	return errnum == ENOENT || errnum == EOPNOTSUPP || errnum == ENODEV || errnum == ENXIO;
}

static struct error *explain_privilege(const struct perf_counter *counter, pid_t task, int errnum)
{
	int64_t paranoid = read_number(SYSCTL("paranoid"), 2);
	int64_t needed = task < 0 ? 0 : counter->attr.exclude_kernel ? 2 : 1;
	const char *what = task < 0 ? "whole CPUs" : needed == 1 ? "the kernel" : "programs";

	if (paranoid > needed && geteuid() != 0)
		return error_new(
			"no permission to sample %s, as kernel.perf_event_paranoid is %" PRId64
			"; run as root, or sysctl kernel.perf_event_paranoid=%" PRId64,
			what, paranoid, needed);
	if (task > 0 && geteuid() != 0)
		return error_new("no permission to sample task %d; run as its owner or as root",
				 task);
	return error_advise(error_system(errnum, "cannot sample %s", what),
			    "xprof needs CAP_PERFMON, and no seccomp rule against perf_event_open");
}

struct error *perf_explain(const struct perf_counter *counter, pid_t task, int errnum)
{
	const char *name = counter->event.name;

	if (errnum == EACCES || errnum == EPERM)
		return explain_privilege(counter, task, errnum);
	if (errnum == ENOSYS)
		return error_new("this kernel has no perf_events; it needs CONFIG_PERF_EVENTS");
	if (errnum == EMFILE)
		return error_new("too many open files, as each thread needs two for each CPU; "
				 "raise ulimit -Hn, or use -a");
	if (event_is_hardware(&counter->event) && (means_unsupported(errnum) || errnum == EINVAL))
		return error_new(
			"this machine cannot sample %s: it has no PMU, or its PMU lacks the "
			"event; use cpu-clock",
			name);
	return error_system(errnum, "cannot open the event %s", name);
}

static bool is_clock(const struct event *event)
{
	return strcmp(event->unit, "ns") == 0;
}

static struct perf_event_attr base_attr(const struct perf_options *options,
					const struct event *event)
{
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = event->type,
		.config = event->config,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING |
			       FORMAT_LOST,
		.disabled = 1,
		.enable_on_exec = follows_command(options),
		.exclude_user = event->exclude_user,
		.exclude_kernel = event->exclude_kernel,
		.exclude_callchain_kernel = event->exclude_kernel,
		.sample_id_all = 1,
		.watermark = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
}

/* 0 if the event opens, once features that this kernel lacks are left out; otherwise the error. */
static int probe(const struct perf_options *options, struct perf_event_attr *attr)
{
	for (;;) {
		AUTO_CLOSE int fd = options->system_wide ? perf_open(attr, -1, sched_getcpu())
							 : perf_open(attr, 0, -1);

		if (fd >= 0)
			return 0;
		if (errno == EINVAL && (attr->read_format & FORMAT_LOST))
			attr->read_format &= ~(uint64_t)FORMAT_LOST;
		else if (errno == EINVAL && attr->build_id)
			attr->build_id = 0;
		else if (errno == EINVAL && attr->ksymbol)
			attr->ksymbol = 0;
		else
			return errno;
	}
}

static pid_t probed_task(const struct perf_options *options)
{
	return options->system_wide ? -1 : 0;
}

static struct error *add_news_counter(struct perf_source *perf)
{
	struct perf_counter counter = {
		.event = { "dummy", "events", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, false,
			   true },
		.ring_pages = NEWS_RING_PAGES,
	};
	struct perf_event_attr *attr = &counter.attr;

	*attr = base_attr(perf->options, &counter.event);
	attr->mmap = attr->mmap2 = attr->build_id = attr->comm = attr->comm_exec = attr->task = 1;
	attr->ksymbol = 1;

	int errnum = probe(perf->options, attr);

	if (errnum)
		return perf_explain(&counter, probed_task(perf->options), errnum);
	TRY_ALLOC(vec_push(&perf->counters, counter));
	return NULL;
}

static struct error *set_rate(struct perf_source *perf, struct rate rate,
			      struct perf_counter *counter)
{
	struct perf_event_attr *attr = &counter->attr;
	uint64_t most = (uint64_t)read_number(SYSCTL("max_sample_rate"), 100000);
	uint64_t frequency = rate.frequency ? rate.frequency : MIN(DEFAULT_FREQUENCY, most);

	if (!rate.count && frequency > most)
		return error_new("-F %" PRIu64 " is above this kernel's limit of %" PRIu64
				 " Hz; lower it, or raise kernel.perf_event_max_sample_rate",
				 frequency, most);
	if (rate.count) {
		attr->sample_period = rate.count;
	} else if (is_clock(&counter->event)) {
		attr->sample_period = NS_PER_S / frequency;
	} else {
		attr->freq = 1;
		attr->sample_freq = frequency;
		attr->sample_type |= PERF_SAMPLE_PERIOD;
	}
	if (is_clock(&counter->event) && attr->sample_period < MIN_CLOCK_PERIOD)
		return error_new("%s cannot be sampled every %llu ns; give -c %" PRIu64
				 " or more, or use -F",
				 counter->event.name, attr->sample_period, MIN_CLOCK_PERIOD);

	/* Room for about half a second. A count of other events could come at any rate. */
	uint64_t per_second = attr->freq		  ? frequency
			      : is_clock(&counter->event) ? NS_PER_S / attr->sample_period
							  : 50000;
	uint64_t share = ALL_RINGS_PAGES / (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
	uint64_t most_pages = MAX(MIN(share, perf->options->stack_bytes ? 2048 : 1024), 256);
	uint64_t wanted = per_second *
			  ((perf->options->stacks ? 256 : 24) + perf->options->stack_bytes) /
			  PAGE_BYTES;

	for (counter->ring_pages = 32; counter->ring_pages < MIN(wanted, most_pages);)
		counter->ring_pages *= 2;
	return NULL;
}

/* *errnum is the kernel's answer; an error is returned for what is wrong without asking it. */
static struct error *try_event(struct perf_source *perf, struct rate rate,
			       struct perf_counter *counter, int *errnum)
{
	struct perf_event_attr *attr = &counter->attr;

	*attr = base_attr(perf->options, &counter->event);
	if (perf->options->stacks)
		attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
	if (perf->options->stack_bytes) {
		attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr->sample_regs_user = PERF_UNWIND_REGISTERS;
		attr->sample_stack_user = perf->options->stack_bytes;
		attr->exclude_callchain_user = 1;
	}
	TRY(set_rate(perf, rate, counter));
	*errnum = probe(perf->options, attr);
	if ((*errnum == EACCES || *errnum == EPERM) && !attr->exclude_kernel &&
	    !attr->exclude_user) {
		attr->exclude_kernel = attr->exclude_callchain_kernel = attr->exclude_hv = 1;
		*errnum = probe(perf->options, attr);
	}
	return NULL;
}

static bool is_listed(const struct perf_source *perf, const char *name)
{
	vec_each(event, &perf->options->events)
		if (strcmp(event->name, name) == 0)
			return true;
	return false;
}

static struct error *clock_instead(const struct event *cycles, struct event *clock)
{
	event_vec parsed = { 0 };
	struct error *error = events_parse(cycles->exclude_user	    ? "cpu-clock:k"
					   : cycles->exclude_kernel ? "cpu-clock:u"
								    : "cpu-clock",
					   &parsed);

	if (!error)
		*clock = parsed.data[0];
	vec_deinit(&parsed);
	return error;
}

static struct error *add_counter(struct perf_source *perf, const struct event *event)
{
	struct perf_counter counter = { .event = *event };
	struct rate rate = perf->options->rate;
	int errnum;

	TRY(try_event(perf, rate, &counter, &errnum));
	if (means_unsupported(errnum) && event->type == PERF_TYPE_HARDWARE &&
	    event->config == PERF_COUNT_HW_CPU_CYCLES) {
		TRY(clock_instead(event, &counter.event));
		feed_inform(perf->feed, "no PMU here, so sampling cpu-clock instead of cycles%s",
			    rate.count ? " (-c counts nanoseconds)" : "");
		if (is_listed(perf, counter.event.name))
			return NULL;
		TRY(try_event(perf, rate, &counter, &errnum));
	}
	if (errnum)
		return perf_explain(&counter, probed_task(perf->options), errnum);
	if (counter.attr.exclude_kernel && !event->exclude_kernel)
		feed_warn(
			perf->feed,
			"%s was sampled in user space only; to see the kernel too, run as root, or "
			"sysctl kernel.perf_event_paranoid=1",
			counter.event.name);

	counter.source = feed_add_source(
		perf->feed, &(struct source_def){
				    .name = "perf",
				    .event = counter.event.name,
				    .unit = counter.event.unit,
				    .period = counter.attr.freq ? 0 : counter.attr.sample_period,
				    .flags = perf->options->stacks ? SOURCE_HAS_STACKS : 0,
			    });
	TRY_ALLOC(vec_push(&perf->counters, counter));
	return NULL;
}

struct error *perf_choose_counters(struct perf_source *perf)
{
	perf->max_stack = (uint32_t)read_number(SYSCTL("max_stack"), PERF_MAX_STACK_DEPTH);
	TRY(add_news_counter(perf));
	vec_each(event, &perf->options->events)
		TRY(add_counter(perf, event));
	/* Lost news is charged to the first table. */
	perf->counters.data[0].source = perf->counters.data[1].source;
	return NULL;
}
