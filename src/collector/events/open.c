/* Asks the kernel for an event, and explains its refusals. */
#include <xprof/collector/events.h>

#include <errno.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/syscall.h>

#include <xprof/base/io.h>
#include <xprof/stream/perf_record.h>

#define HIGHEST_PRECISION 3
/* The kernel gives the next event a turn every tick, so this outwaits a queue of 25 or more. */
#define TURN_PATIENCE (250 * NS_PER_MS)

int perf_open(const struct perf_event_attr *attr, pid_t task, int cpu)
{
	return (int)syscall(SYS_perf_event_open, attr, task, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

void event_to_attr(const struct event *event, struct perf_event_attr *attr)
{
	uint64_t precision = MIN(event->precision, HIGHEST_PRECISION);

	attr->size = sizeof(*attr);
	attr->type = event->type;
	attr->config = event->config;
	attr->config1 = event->config1;
	attr->config2 = event->config2;
	attr->exclude_user = event->exclude_user;
	attr->exclude_kernel = event->exclude_kernel;
	attr->exclude_hv = event->exclude_hypervisor;
	attr->exclude_host = event->exclude_host;
	attr->exclude_guest = event->exclude_guest;
	attr->exclude_idle = event->exclude_idle;
	attr->pinned = event->is_pinned;
	attr->precise_ip = precision & 3U;
}

bool errno_means_unsupported(int errnum)
{
	return errnum == ENOENT || errnum == EOPNOTSUPP || errnum == ENODEV || errnum == ENXIO;
}

static int try_open(const struct perf_event_attr *attr, const struct event_part *part,
		    bool whole_cpus)
{
	struct perf_event_attr asked = *attr;
	int cpu = part->cpus.len ? (int)part->cpus.data[0] : sched_getcpu();

	asked.type = part->type;
	asked.config = part->config;

	AUTO_CLOSE int fd = whole_cpus ? perf_open(&asked, -1, cpu) : perf_open(&asked, 0, -1);

	return fd < 0 ? errno : 0;
}

/* Before Linux 6.0, the count of lost samples gets the same EINVAL as too high a precision. */
static int try_formats(struct perf_event_attr *attr, const struct event_part *part, bool whole_cpus)
{
	struct perf_event_attr older = *attr;
	int errnum = try_open(attr, part, whole_cpus);

	if (errnum != EINVAL || !(attr->read_format & FORMAT_LOST))
		return errnum;
	older.read_format &= ~(uint64_t)FORMAT_LOST;
	errnum = try_open(&older, part, whole_cpus);
	if (!errnum)
		*attr = older;
	return errnum;
}

/* attr changes only if that helps. */
static int try_precisions(const struct event *event, struct perf_event_attr *attr,
			  const struct event_part *part, bool whole_cpus)
{
	struct perf_event_attr trial = *attr;
	int errnum = try_formats(&trial, part, whole_cpus);

	while ((errnum == EINVAL || errnum == EOPNOTSUPP) && trial.precise_ip &&
	       event->precision == MOST_PRECISE) {
		trial.precise_ip--;
		errnum = try_formats(&trial, part, whole_cpus);
	}
	if (!errnum)
		*attr = trial;
	return errnum;
}

static int probe_parts(const struct event *event, struct perf_event_attr *attr,
		       struct event_plan *plan, bool whole_cpus)
{
	for (size_t i = 0; i < plan->count;) {
		struct event_part part = plan->parts[i];
		int errnum = try_precisions(event, attr, &part, whole_cpus);

		if (errnum && (plan->count == 1 || !errno_means_unsupported(errnum)))
			return errnum;
		if (!errnum) {
			i++;
			continue;
		}
		plan->parts[i] = plan->parts[--plan->count];
		plan->parts[plan->count] = part;
		plan->is_partial = true;
	}
	return 0;
}

/* Without the kernel these would read as zero, and a PMU beside the cores has no modes. */
static bool needs_kernel(const struct event *event)
{
	if (event->type == PERF_TYPE_SOFTWARE)
		return event->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
		       event->config == PERF_COUNT_SW_CPU_MIGRATIONS;
	return !event_is_hardware(event);
}

int event_probe(const struct event *event, struct perf_event_attr *attr, struct event_plan *plan,
		bool whole_cpus)
{
	int errnum = probe_parts(event, attr, plan, whole_cpus);

	if ((errnum != EACCES && errnum != EPERM) || attr->exclude_kernel || attr->exclude_user ||
	    needs_kernel(event))
		return errnum;
	attr->exclude_kernel = attr->exclude_callchain_kernel = attr->exclude_hv = 1;
	return probe_parts(event, attr, plan, whole_cpus);
}

const char *counter_holders(void)
{
	if (read_number("/proc/sys/kernel/nmi_watchdog", 0) > 0)
		return "the NMI watchdog, other events or another profiler; ask for fewer events, "
		       "or sysctl kernel.nmi_watchdog=0";
	return "other events or another profiler; ask for fewer events, or stop that";
}

struct error *event_check_room(const struct event *event, const struct perf_event_attr *attr,
			       const struct event_plan *plan)
{
	const struct event_part *part = event_plan_part(plan, (uint32_t)sched_getcpu());
	uint64_t values[3] = { 0 }; /* count, time enabled, time running */
	struct perf_event_attr trial = { .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED |
							PERF_FORMAT_TOTAL_TIME_RUNNING };

	/* On a hybrid CPU, a move to the other kind of core would look the same as a full PMU. */
	if (!event_is_hardware(event) || !part || part->cpus.len)
		return NULL;
	event_to_attr(event, &trial);
	trial.exclude_kernel = attr->exclude_kernel;
	trial.exclude_hv = attr->exclude_hv;
	trial.precise_ip = 0;

	AUTO_CLOSE int fd = perf_open(&trial, 0, -1);

	/* A pinned event that found no counter reads as empty. The wait must keep the CPU busy. */
	while (fd >= 0 && read(fd, values, sizeof(values)) == sizeof(values) && !values[2] &&
	       values[1] < TURN_PATIENCE)
		continue;
	if (fd < 0 || values[2])
		return NULL;
	return error_new("no counter is free for %s: they are held by %s", event->name,
			 counter_holders());
}

static struct error *explain_privilege(const struct perf_event_attr *attr, const char *verb,
				       pid_t task, int errnum)
{
	int64_t paranoid = read_number("/proc/sys/kernel/perf_event_paranoid", 2);
	int64_t needed = task < 0 ? 0 : attr->exclude_kernel ? 2 : 1;
	const char *what = task < 0 ? "whole CPUs" : needed == 1 ? "the kernel" : "programs";

	if (paranoid > needed && geteuid() != 0)
		return error_new("no permission to %s %s, as kernel.perf_event_paranoid is %" PRId64
				 "; run as root, or sysctl kernel.perf_event_paranoid=%" PRId64,
				 verb, what, paranoid, needed);
	if (task > 0 && geteuid() != 0)
		return error_new("no permission to %s task %d; run as its owner or as root", verb,
				 task);
	return error_advise(error_system(errnum, "cannot %s %s", verb, what),
			    "xprof needs CAP_PERFMON, and no seccomp rule against perf_event_open");
}

struct error *event_explain(const struct event *event, const struct perf_event_attr *attr,
			    const char *verb, pid_t task, int errnum)
{
	const char *name = event->name;
	bool is_refused = errno_means_unsupported(errnum) || errnum == EINVAL;

	if (errnum == EACCES || errnum == EPERM)
		return explain_privilege(attr, verb, task, errnum);
	if (errnum == ENOSYS)
		return error_new("this kernel has no perf_events; it needs CONFIG_PERF_EVENTS");
	if (errnum == EMFILE)
		return error_new("too many open files, as each thread needs some for each event; "
				 "raise ulimit -Hn, or take the whole host");
	if (errnum == EBUSY)
		return error_new("cannot %s %s: another profiler has the PMU to itself; stop that",
				 verb, name);
	if (is_refused && event_is_hardware(event) && !machine_has_pmu())
		return error_new("cannot %s %s: this machine has no PMU, as is usual under a "
				 "hypervisor; use cpu-clock, or see xprof list",
				 verb, name);
	if (is_refused && attr->precise_ip && event->precision != MOST_PRECISE)
		return error_new("this PMU cannot %s %s; try it with fewer p, or with :P", verb,
				 name);
	if (is_refused && (event_is_hardware(event) || *event->pmu))
		return error_new("this machine's PMU cannot %s %s; see xprof list%s", verb, name,
				 attr->sample_period ? ", or count it with xprof stat" : "");
	return error_system(errnum, "cannot open the event %s", name);
}
