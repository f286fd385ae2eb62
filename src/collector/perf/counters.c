/* Turns the events that were asked for into perf_event_attrs that this kernel takes. */
#include "perf.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include <xprof/arch/arch.h>
#include <xprof/arch/host.h>
#include <xprof/base/io.h>
#include <xprof/collector/sizes.h>
#include <xprof/stream/perf_record.h>
#include <xprof/stream/waits.h>

#define SYSCTL(name) "/proc/sys/kernel/perf_event_" name
/* The kernel stretches a shorter timer period without saying so, which would falsify weights. */
#define MIN_CLOCK_PERIOD UINT64_C(10000)
/* Xen's timer is never set under 100 us ahead, so it misses ticks that are not well apart. */
#define MIN_XEN_CLOCK_PERIOD UINT64_C(200000)
#define SIDEBAND_RING_BYTES (256U << 10)

static struct perf_event_attr base_attr(const struct perf_options *options,
					const struct event *event)
{
	struct perf_event_attr attr = {
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING |
			       FORMAT_LOST,
		.disabled = 1,
		.enable_on_exec = follows_command(options),
		.exclude_callchain_kernel = event->exclude_kernel,
		.sample_id_all = 1,
		.watermark = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};

	event_to_attr(event, &attr);
	return attr;
}

/* *errnum is the kernel's answer; an error is returned for what is wrong without asking it. */
static struct error *probe(const struct perf_source *perf, struct perf_counter *counter,
			   int *errnum)
{
	event_plan_deinit(&counter->plan);
	TRY(event_plan_init(&counter->plan, &counter->event));
	*errnum = event_probe(&counter->event, &counter->attr, &counter->plan,
			      perf->options->system_wide);
	return NULL;
}

static struct error *explain(const struct perf_source *perf, const struct perf_counter *counter,
			     int errnum)
{
	return event_explain(&counter->event, &counter->attr, "sample",
			     perf->options->system_wide ? -1 : 0, errnum);
}

static struct error *new_counter(struct perf_source *perf, const struct event *event,
				 struct perf_counter **counter)
{
	TRY_ALLOC(vec_push(&perf->counters, (struct perf_counter){ .event = *event }));
	*counter = &perf->counters.data[perf->counters.len - 1];
	return NULL;
}

static const struct event dummy = { .name = "dummy",
				    .unit = "events",
				    .type = PERF_TYPE_SOFTWARE,
				    .config = PERF_COUNT_SW_DUMMY,
				    .exclude_kernel = true };

static struct error *add_sideband_counter(struct perf_source *perf)
{
	struct perf_counter *counter;
	int errnum;

	TRY(new_counter(perf, &dummy, &counter));

	struct perf_event_attr *attr = &counter->attr;

	counter->ring_pages = SIDEBAND_RING_BYTES / host_page_bytes();
	*attr = base_attr(perf->options, &dummy);
	/* Not build_id: some kernels then flag other listeners' records as having one too. */
	attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = 1;
	TRY(probe(perf, counter, &errnum));
	return errnum ? explain(perf, counter, errnum) : NULL;
}

static uint64_t highest_frequency(void)
{
	return (uint64_t)MAX(read_number(SYSCTL("max_sample_rate"), 100000), 1);
}

static uint64_t shortest_true_period(void)
{
	char timer[16];

	read_line("/sys/devices/system/clockevents/clockevent0/current_device", timer,
		  sizeof(timer));
	return strcmp(timer, "xen") == 0 ? MIN_XEN_CLOCK_PERIOD : MIN_CLOCK_PERIOD;
}

static bool carries_time(const struct event *event)
{
	return event->type == PERF_TYPE_TRACEPOINT && unit_is_time(event->unit);
}

static struct error *set_rate(struct perf_source *perf, struct rate rate,
			      struct perf_counter *counter)
{
	struct perf_event_attr *attr = &counter->attr;
	uint64_t most = highest_frequency();
	uint64_t frequency = MAX(rate.frequency ?: MIN(perf->options->default_frequency, most), 1);

	if (!rate.count && frequency > most)
		return error_new("-F %" PRIu64 " is above this kernel's limit of %" PRIu64
				 " Hz; lower it, or raise kernel.perf_event_max_sample_rate",
				 frequency, most);
	if (carries_time(&counter->event)) {
		/* The kernel would send a sample for each period in a hit, until it throttles. */
		counter->quantum = rate.count ?: NS_PER_S / frequency;
		attr->sample_period = 1;
	} else if (rate.count) {
		attr->sample_period = rate.count;
	} else if (event_is_clock(&counter->event)) {
		attr->sample_period = NS_PER_S / frequency;
	} else {
		attr->freq = 1;
		attr->sample_freq = frequency;
		attr->sample_type |= PERF_SAMPLE_PERIOD;
	}
	/* With this, the kernel sends every hit once, whatever the period, with what it counted. */
	if (counter->event.type == PERF_TYPE_TRACEPOINT && !attr->freq && attr->sample_period == 1)
		attr->sample_type |= PERF_SAMPLE_PERIOD;
	if (event_is_clock(&counter->event) && attr->sample_period < MIN_CLOCK_PERIOD)
		return error_new("%s cannot be sampled every %llu ns; give -c %" PRIu64
				 " or more, or use -F",
				 counter->event.name, attr->sample_period, MIN_CLOCK_PERIOD);
	if (event_is_clock(&counter->event) && attr->sample_period < MIN_XEN_CLOCK_PERIOD &&
	    attr->sample_period < shortest_true_period()) {
		attr->sample_period = shortest_true_period();
		feed_inform(perf->feed,
			    "Xen's timer is too coarse for that rate, so sampling %s every %llu ns",
			    counter->event.name, attr->sample_period);
	}

	/* A count of other events could come at any rate. */
	counter->ring_pages =
		perf_ring_pages(perf->options,
				attr->freq			  ? frequency
				: event_is_clock(&counter->event) ? NS_PER_S / attr->sample_period
								  : FAST_FREQUENCY,
				this_machine_size());
	return NULL;
}

/* The stub, three functions that enable interrupts, and the code that had them off. */
#define HYPERCALL_FRAMES 5
#define SAMPLE_FIELD_BYTES 1024 /* at most, besides the chain and the stack */

static bool runs_on_xen(void)
{
	char type[16];

	return read_line("/sys/hypervisor/type", type, sizeof(type)) && strcmp(type, "xen") == 0;
}

/* Linux fills a record with stack, and then adds these: its size of 16 bits would wrap. */
static void ask_for_registers(const struct perf_source *perf, uint64_t mask,
			      struct perf_event_attr *attr)
{
	const uint64_t rest = SAMPLE_FIELD_BYTES + (uint64_t)perf->max_stack * sizeof(uint64_t);

	if (rest > UINT16_MAX / 2)
		return;
	attr->sample_type |= PERF_SAMPLE_REGS_INTR;
	attr->sample_regs_intr |= mask;
	attr->sample_stack_user = MIN(attr->sample_stack_user, (uint32_t)(UINT16_MAX - rest) & ~7U);
}

/* A chain lacks the caller of a function that has no frame. */
static void ask_for_links(const struct perf_source *perf, struct perf_event_attr *attr)
{
	attr->sample_type |= PERF_SAMPLE_REGS_USER;
	attr->sample_regs_user |= host_arch->registers.perf_link;
	if (!attr->exclude_kernel)
		ask_for_registers(perf, host_arch->registers.perf_link, attr);
}

/*
 * Linux makes all hypercalls from one function, so its callers must say which it is, and whether
 * that is idling. The operation is in a register.
 */
static void ask_about_hypercalls(const struct perf_source *perf, const struct perf_counter *counter,
				 struct perf_event_attr *attr)
{
	if (!perf->options->stacks) {
		attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
		attr->exclude_callchain_user = 1;
		attr->sample_max_stack = HYPERCALL_FRAMES;
	}
	if (unit_is_time(counter->event.unit))
		ask_for_registers(perf, host_arch->registers.perf_sampled, attr);
}

static struct error *try_event(struct perf_source *perf, struct rate rate,
			       struct perf_counter *counter, int *errnum)
{
	struct perf_event_attr *attr = &counter->attr;

	*attr = base_attr(perf->options, &counter->event);
	if (event_is_hardware(&counter->event))
		attr->sample_type |= PERF_SAMPLE_PERIOD; /* for multiplexing.c to scale */
	if (perf->options->stacks)
		attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
	/* A task outside the namespace has the idle task's pid, but it has user registers. */
	if (perf->in_pid_namespace && perf->options->system_wide) {
		attr->sample_type |= PERF_SAMPLE_REGS_USER;
		attr->sample_regs_user = 1;
	}
	if (perf->options->stack_bytes) {
		attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr->sample_regs_user = host_arch->registers.perf_sampled;
		attr->sample_stack_user = perf->options->stack_bytes;
	}
	if (perf->options->stacks && arch_has_link_register(host_arch))
		ask_for_links(perf, attr);
	if (!counter->event.exclude_kernel && runs_on_xen())
		ask_about_hypercalls(perf, counter, attr);
	TRY(set_rate(perf, rate, counter));
	return probe(perf, counter, errnum);
}

/* Whether an event that was asked for, or an earlier stand-in, has the last counter's name. */
static bool is_repeat(const struct perf_source *perf, const struct perf_counter *last)
{
	vec_each(event, &perf->options->events)
		if (strcmp(event->name, last->event.name) == 0)
			return true;
	vec_each(counter, &perf->counters)
		if (counter != last && strcmp(counter->event.name, last->event.name) == 0)
			return true;
	return false;
}

/* The time that a count of cycles takes. At the kernel's own limit, it would throttle. */
static struct rate like_rate(struct perf_source *perf, const struct event *cycles, struct rate rate)
{
	if (!rate.count) {
		feed_inform(perf->feed, "no PMU here, so sampling cpu-clock instead of %s",
			    cycles->is_default ? "cycles" : cycles->name);
		return rate;
	}

	uint64_t hertz = cpu_hertz();
	uint64_t least = MAX(2 * NS_PER_S / highest_frequency(), shortest_true_period());
	uint64_t ns = (uint64_t)MIN((unsigned __int128)rate.count * NS_PER_S / hertz, INT64_MAX);

	feed_inform(perf->feed,
		    "no PMU here, so sampling the timer, cpu-clock, instead of %s: every %" PRIu64
		    " ns, %s %" PRIu64 " cycles at %" PRIu64 " MHz",
		    cycles->name, MAX(ns, least),
		    ns < least ? "as near as the kernel allows to" : "the time of", rate.count,
		    hertz / 1000000);
	return (struct rate){ .count = MAX(ns, least) };
}

static struct rate rate_of(const struct perf_source *perf, const struct event *event)
{
	struct rate rate = event_rate(event, perf->options->rate);

	/* As with perf, each hit of a tracepoint is a sample. */
	if (event->type == PERF_TYPE_TRACEPOINT && !rate.count && !rate.frequency)
		rate.count = 1;
	return rate;
}

static uint32_t source_flags(const struct perf_options *options, struct rate rate)
{
	uint32_t walk = options->stack_bytes ? SOURCE_COPIES_STACKS : SOURCE_FRAME_POINTERS;

	return (options->stacks ? SOURCE_HAS_STACKS | walk : 0U) |
	       (rate.count ? SOURCE_FIXED_PERIOD : 0U);
}

static struct error *add_counter(struct perf_source *perf, const struct event *event)
{
	struct rate rate = rate_of(perf, event);
	struct perf_counter *counter;
	int errnum;

	TRY(new_counter(perf, event, &counter));
	TRY(try_event(perf, rate, counter, &errnum));
	if (errno_means_unsupported(errnum) && event_is_cycles(event) &&
	    !(event->precision && machine_has_pmu())) {
		event_clock_like(event, &counter->event);
		if (is_repeat(perf, counter)) {
			feed_inform(perf->feed, "no PMU here, so %s stands for %s too",
				    counter->event.name, event->name);
			event_plan_deinit(&counter->plan);
			perf->counters.len--;
			return NULL;
		}
		rate = like_rate(perf, event, event->is_default ? perf->options->rate : rate);
		TRY(try_event(perf, rate, counter, &errnum));
	}
	if (counter->plan.is_per_chip)
		return error_new("%s belongs to a whole chip and cannot be sampled; count it with "
				 "xprof stat -a",
				 event->name);
	if (errnum)
		return explain(perf, counter, errnum);
	TRY(event_check_room(&counter->event, &counter->attr, &counter->plan));
	if (counter->attr.exclude_kernel && !event->exclude_kernel)
		feed_note(perf->feed, NOTE(NOTE_EVENT_USER_ONLY, .name = counter->event.name));
	if (counter->event.precision == MOST_PRECISE && !counter->attr.precise_ip)
		feed_note(perf->feed, NOTE(NOTE_EVENT_NOT_PRECISE, .name = event->name));
	if (counter->plan.is_partial)
		feed_note(perf->feed, NOTE(NOTE_EVENT_ONE_CORE_KIND, .name = event->name));

	counter->source =
		feed_add_source(perf->feed, &(struct source_def){
						    .name = "perf",
						    .event = counter->event.name,
						    .unit = counter->event.unit,
						    .period = counter->attr.freq || counter->quantum
								      ? 0
								      : counter->attr.sample_period,
						    .flags = source_flags(perf->options, rate),
						    .stack_bytes = perf->options->stack_bytes,
					    });
	return NULL;
}

static struct error *add_wait_counters(struct perf_source *perf)
{
	static const struct event switches = { .name = "context-switches",
					       .unit = "events",
					       .type = PERF_TYPE_SOFTWARE,
					       .config = PERF_COUNT_SW_CONTEXT_SWITCHES };
	struct perf_counter *counter;
	int errnum;

	perf->sleepers = (struct sleepers){ .feed = perf->feed };
	perf->sleepers.source = feed_add_source(
		perf->feed,
		&(struct source_def){ .name = "perf",
				      .event = OFF_CPU_EVENT,
				      .unit = TIME_UNIT,
				      .flags = source_flags(perf->options, (struct rate){ 0 }) |
					       SOURCE_OFF_CPU,
				      .stack_bytes = perf->options->stack_bytes });

	/* The switches are enabled first, so that no stack comes without its own. */
	TRY(new_counter(perf, &dummy, &counter));
	counter->role = ROLE_SWITCHES;
	counter->source = perf->sleepers.source;
	counter->ring_pages = switch_ring_pages(perf->options, this_machine_size());
	counter->attr = base_attr(perf->options, &dummy);
	counter->attr.context_switch = 1;
	TRY(probe(perf, counter, &errnum));
	if (errnum)
		return explain(perf, counter, errnum);

	TRY(new_counter(perf, &switches, &counter));
	counter->role = ROLE_WAIT_STACKS;
	counter->source = perf->sleepers.source;
	TRY(try_event(perf, (struct rate){ .count = 1 }, counter, &errnum));
	if (!errnum && counter->attr.exclude_kernel)
		return error_new("--off-cpu must sample the kernel; run as root, or set "
				 "kernel.perf_event_paranoid to 1");
	return errnum ? explain(perf, counter, errnum) : NULL;
}

struct error *perf_choose_counters(struct perf_source *perf)
{
	perf->max_stack = (uint32_t)read_number(SYSCTL("max_stack"), PERF_MAX_STACK_DEPTH);
	TRY(add_sideband_counter(perf));
	vec_each(event, &perf->options->events)
		TRY(add_counter(perf, event));
	if (perf->options->off_cpu)
		TRY(add_wait_counters(perf));
	/* Lost sideband records are charged to the first table. */
	perf->counters.data[0].source = perf->counters.data[1].source;
	return NULL;
}

void perf_counters_deinit(struct perf_source *perf)
{
	vec_each(counter, &perf->counters)
		event_plan_deinit(&counter->plan);
	vec_deinit(&perf->counters);
}
