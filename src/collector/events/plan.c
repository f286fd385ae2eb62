/* Which PMU counts an event on which CPU. */
#include "names.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>

#include <xprof/base/io.h>

#define PMU_TYPE_SHIFT 32 /* where a generic event's config says which PMU is meant */

static struct error *read_cpus(const char *pmu, const char *file, u32_vec *cpus)
{
	char list[4096];

	if (!read_line(sysfs_path(PMUS "/%s/%s", pmu, file).text, list, sizeof(list)) || !*list)
		return NULL;
	return parse_number_list(list, INT32_MAX, cpus);
}

static struct error *plan_cores(struct event_plan *plan, const struct event *event)
{
	bool is_generic = event->type == PERF_TYPE_HARDWARE || event->type == PERF_TYPE_HW_CACHE;
	bool is_for_all = !*event->pmu || strcmp(event->pmu, "cpu") == 0;

	for (size_t i = 0; i < ARRAY_LEN(core_kinds); i++) {
		int64_t type = read_number(sysfs_path(PMUS "/%s/type", core_kinds[i]).text, -1);
		struct event_part *part = &plan->parts[plan->count];

		if (type < 0)
			continue;
		if (is_for_all && !is_generic)
			return error_new("%s would mean one thing on this CPU's large cores and "
					 "another on its small ones; write cpu_core/.../ or "
					 "cpu_atom/.../",
					 event->name);
		if (!is_for_all && strcmp(event->pmu, core_kinds[i]) != 0) {
			plan->is_partial = true;
			continue;
		}
		part->type = event->type;
		part->config = event->config | (is_generic ? (uint64_t)type << PMU_TYPE_SHIFT : 0);
		TRY(read_cpus(core_kinds[i], "cpus", &part->cpus));
		if (!part->cpus.len && !is_for_all)
			return error_new("no core of the kind %s is online", event->pmu);
		plan->count += part->cpus.len > 0;
	}
	return NULL;
}

struct error *event_plan_init(struct event_plan *plan, const struct event *event)
{
	*plan = (struct event_plan){ 0 };
	if (event->exclude_user && event->exclude_kernel)
		return error_new("%s would see only the hypervisor, which takes xenoprof; give "
				 "--xen-source=xenoprof in dom0",
				 event->name);
	if (event_is_hardware(event))
		TRY(plan_cores(plan, event));
	if (plan->count)
		return NULL;
	plan->parts[plan->count++] = (struct event_part){ event->type, event->config, { 0 } };
	if (*event->pmu)
		TRY(read_cpus(event->pmu, "cpumask", &plan->parts[0].cpus));
	plan->is_per_chip = plan->parts[0].cpus.len;
	return NULL;
}

struct error *event_plan_renew(struct event_plan *plan, const struct event *event,
			       const struct perf_event_attr *attr, bool whole_cpus)
{
	CLEANUP(event_plan_deinit) struct event_plan other = { 0 };
	struct perf_event_attr trial = *attr;
	AUTO_ERROR struct error *error = event_plan_init(&other, event);

	if (error && error->errnum == ENOMEM)
		return TAKE(error);
	if (!error && !event_probe(event, &trial, &other, whole_cpus)) {
		const struct event_plan renewed = other;

		other = *plan;
		*plan = renewed;
	}
	return NULL;
}

void event_plan_deinit(struct event_plan *plan)
{
	for (size_t i = 0; i < ARRAY_LEN(plan->parts); i++)
		vec_deinit(&plan->parts[i].cpus);
}

const struct event_part *event_plan_part(const struct event_plan *plan, uint32_t cpu)
{
	for (const struct event_part *part = plan->parts; part < plan->parts + plan->count;
	     part++) {
		if (!part->cpus.len)
			return part;
		vec_each(its_cpu, &part->cpus)
			if (*its_cpu == cpu)
				return part;
	}
	return NULL;
}
