/* Which PMU counts an event on which CPU. */
#include "names.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>

#include <xprof/base/io.h>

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
	CLEANUP(string_vec_deinit) string_vec kinds = { 0 };

	TRY(core_kinds_list(&kinds));
	if (kinds.len == 1 && !core_kind_is_intels(kinds.data[0]))
		return NULL;
	vec_each(kind, &kinds) {
		int64_t type = read_number(sysfs_path(PMUS "/%s/type", *kind).text, -1);

		if (type < 0)
			continue;
		if (is_for_all && !is_generic && !core_code_is_common(*kind, event))
			return error_new("%s would mean one thing on this CPU's large cores and "
					 "another on its small ones; write %s/.../ or %s/.../",
					 event->name, kinds.data[0], kinds.data[kinds.len > 1]);
		if ((!is_for_all && strcmp(event->pmu, *kind) != 0) ||
		    plan->count == MAX_EVENT_PARTS) {
			plan->is_partial = true;
			continue;
		}

		struct event_part *part = &plan->parts[plan->count];

		part->type = is_for_all && !is_generic ? (uint32_t)type : event->type;
		part->config = event->config;
		if (is_generic)
			TRY(core_ask_for_generic(*kind, (uint32_t)type, part));
		TRY(read_cpus(*kind, "cpus", &part->cpus));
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
