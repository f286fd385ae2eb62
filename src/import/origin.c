/* Gathers what a perf.data says of its machine, its boot and its kernel. */
#include "importer.h"

#include <sys/stat.h>

#include "wall_time.h"

#define KERNEL_NAME "[kernel.kallsyms]"
#define START_ERROR NS_PER_S /* perf's own clock drifts from the others */

/* The anchor's name follows the kernel's, and its address stands in for the offset. */
bool importer_take_kernel(struct importer *importer, const struct mapping_message *mapping)
{
	struct origin_kernel *kernel = &importer->origin.kernel;

	if (strncmp(mapping->path, KERNEL_NAME, strlen(KERNEL_NAME)) != 0)
		return false;
	SET_TEXT(kernel->anchor, mapping->path + strlen(KERNEL_NAME));
	kernel->start = mapping->offset;
	kernel->end = saturating_add(mapping->start, mapping->size);
	kernel->build_id = mapping->build_id.size
				   ? mapping->build_id
				   : perf_header_build_id(&importer->file.header, KERNEL_NAME);
	return true;
}

/* An old perf has the kernel reach to the first module, or to the end of memory. */
static void end_before_modules(struct origin_kernel *kernel, const struct queue *queue)
{
	vec_each(item, &queue->order) {
		const struct mapping_message *mapping =
			(const void *)(queue->messages.data + item->offset);

		if (mapping->header.type == MESSAGE_MAPPING && mapping->pid == NO_NUMBER &&
		    mapping->start > kernel->start)
			kernel->end = MIN(kernel->end, mapping->start);
	}
}

static bool has_other_clock(const struct perf_header *header)
{
	vec_each(event, &header->events)
		if (!event->attr.use_clockid || event->attr.clockid != CLOCK_MONOTONIC)
			return true;
	return false;
}

static uid_t who_recorded(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? status.st_uid : geteuid();
}

void importer_describe(struct importer *importer)
{
	const struct perf_header *header = &importer->file.header;
	const struct queue *queue = &importer->queue;
	const struct wall_time time =
		wall_time_find(header, importer->file.fd, queue->earliest, queue->latest);
	struct origin *origin = &importer->origin;

	importer->machine = (struct machine_def){
		.host = header->host ?: "",
		.kernel_release = header->release ?: "",
		.architecture = header->architecture ?: "",
		.cpu_model = header->cpu_model ?: "",
		.xen_version = "",
		.command = header->command ?: "perf record",
		.xprof_version = XPROF_VERSION,
		.cpus = header->cpus,
		.start_time = queue->earliest + time.offset,
		.flags = MACHINE_IMPORTED | (time.is_estimate ? MACHINE_START_ESTIMATED : 0),
	};
	origin->when = time.is_this_boot ? ORIGIN_THIS_BOOT : ORIGIN_OTHER_BOOT;
	origin->has_other_clock = has_other_clock(header);
	origin->wall_offset = time.offset;
	origin->run = (struct origin_run){ who_recorded(importer->file.fd),
					   importer->machine.start_time - START_ERROR, time.ended };
	SET_TEXT(origin->kernel.release, importer->machine.kernel_release);
	end_before_modules(&origin->kernel, queue);
}
