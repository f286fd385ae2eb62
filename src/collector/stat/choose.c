/* Finds out which of stat's events this machine and this user can count. */
#include "state.h"

#include <string.h>

#define USUAL_EVENTS \
	"context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses"

static struct error *probe(const struct counting *counting, struct counted_event *counted)
{
	const struct event *event = &counted->event;
	struct perf_event_attr *attr = &counted->attr;
	enum count_scope scope = counting->options->scope;

	TRY(event_plan_init(&counted->plan, event));
	if (counted->plan.is_per_chip && scope != SCOPE_HOST)
		return error_new("%s belongs to a whole chip; count it with -a", event->name);
	event_to_attr(event, attr);
	attr->precise_ip = 0;
	attr->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	attr->disabled = 1;
	attr->enable_on_exec = scope == SCOPE_COMMAND;
	attr->inherit = scope == SCOPE_COMMAND || scope == SCOPE_PROCESSES;

	int errnum = event_probe(event, attr, &counted->plan, counts_cpus(counting));

	return errnum ? event_explain(event, attr, "count", counts_cpus(counting) ? -1 : 0, errnum)
		      : NULL;
}

/* A clock runs in every mode, whatever it is asked. */
static struct error *tell_of_modes(struct counting *counting, struct counted_event *counted)
{
	struct event *event = &counted->event;
	size_t length = strlen(event->name);

	if (event_is_clock(event) && (event->exclude_kernel || event->exclude_user))
		return add_warning(counting->warnings,
				   "%s has the time in both the kernel and user code: the clocks "
				   "tell them apart only when sampled",
				   event->name);
	if (event_is_clock(event) || !counted->attr.exclude_kernel || event->exclude_kernel)
		return NULL;
	set_text(event->name + length, sizeof(event->name) - length, ":u");
	return add_warning(
		counting->warnings,
		"the events with :u were counted in user space only; to count the kernel "
		"too, run as root, or sysctl kernel.perf_event_paranoid=1");
}

/* *refusal keeps the first reason why an event cannot be counted. */
static struct error *add_event(struct counting *counting, const struct event *event,
			       struct error **refusal)
{
	TRY_ALLOC(vec_push(&counting->events, (struct counted_event){ .event = *event }));

	struct counted_event *counted = &counting->events.data[counting->events.len - 1];
	struct error *error = probe(counting, counted);

	counted->is_supported = !error;
	if (!error)
		return tell_of_modes(counting, counted);

	struct error *failure =
		event_is_hardware(event) && !machine_has_pmu()
			? add_warning(counting->warnings,
				      "this machine has no PMU, as is usual under a hypervisor, so "
				      "hardware events cannot be counted")
			: add_warning(counting->warnings, "%s", error->message);

	error_keep_first(refusal, error);
	return failure;
}

static struct error *add_clock_for_cycles(struct counting *counting, struct error **refusal)
{
	const struct counted_event *cycles = NULL;
	struct event clock;

	vec_each(counted, &counting->events) {
		if (event_is_clock(&counted->event))
			return NULL;
		if (!counted->is_supported && event_is_cycles(&counted->event))
			cycles = counted;
	}
	if (!cycles || machine_has_pmu())
		return NULL;
	TRY(add_warning(counting->warnings, "counting the timer, cpu-clock, instead of %s",
			cycles->event.name));
	event_describe(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, &clock);
	return add_event(counting, &clock, refusal);
}

struct error *counting_choose_events(struct counting *counting)
{
	CLEANUP(event_vec_deinit) event_vec usual = { 0 };
	const event_vec *asked = &counting->options->events;
	AUTO_ERROR struct error *refusal = NULL;

	if (!asked->len)
		TRY(events_parse(counts_cpus(counting) ? "cpu-clock," USUAL_EVENTS
						       : "task-clock," USUAL_EVENTS,
				 &usual));
	vec_each(event, asked->len ? asked : &usual)
		TRY(add_event(counting, event, &refusal));
	TRY(add_clock_for_cycles(counting, &refusal));
	vec_each(counted, &counting->events)
		if (counted->is_supported)
			return NULL;
	return TAKE(refusal);
}
