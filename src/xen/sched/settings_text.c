/* Names Xen's schedulers, and writes sets of CPUs as xl does. */
#include "settings_text.h"

const char *scheduler_name(uint32_t scheduler)
{
	static const char *const names[] = {
		[XEN_SCHEDULER_CREDIT] = "credit",     [XEN_SCHEDULER_CREDIT2] = "credit2",
		[XEN_SCHEDULER_ARINC653] = "arinc653", [XEN_SCHEDULER_RTDS] = "rtds",
		[XEN_SCHEDULER_NULL] = "null",
	};

	return scheduler < ARRAY_LEN(names) && names[scheduler] ? names[scheduler] : "";
}

void append_cpu_list(struct buffer *out, const struct cpu_mask *mask, uint32_t limit)
{
	const size_t start = out->len;

	for (uint32_t cpu = 0; cpu < limit; cpu++) {
		const uint32_t first = cpu;

		if (!cpu_mask_has(mask, cpu))
			continue;
		while (cpu + 1 < limit && cpu_mask_has(mask, cpu + 1))
			cpu++;
		buffer_printf(out, "%s%u", out->len > start ? "," : "", first);
		if (cpu > first)
			buffer_printf(out, "-%u", cpu);
	}
}

bool affinities_read(const struct xen_handles *handles, const struct census_domain *domain,
		     struct buffer *hard, struct buffer *soft)
{
	for (uint32_t vcpu = 0; vcpu < domain->vcpus.len; vcpu++) {
		struct vcpu_affinity affinity;

		if (!vcpu_affinity_read(handles, domain->key.domid, vcpu, &affinity))
			return false;
		buffer_append(hard, " ", vcpu > 0);
		buffer_append(soft, " ", vcpu > 0);
		append_cpu_list(hard, &affinity.hard, handles->cpu_ids);
		append_cpu_list(soft, &affinity.soft, handles->cpu_ids);
	}
	return !hard->failed && !soft->failed;
}
