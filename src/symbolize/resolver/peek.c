/* Where a sample was, found without defining anything in the recording. */
#include <xprof/symbolize/peek.h>

#include "sample.h"

static const struct image_def *program_of(const struct process *process)
{
	for (size_t i = 0; i < process->mappings.len; i++) {
		const struct mapping *mapping = process_mapping(process, i);
		const struct image_def *image =
			mapping->file ? &mapping->file->program.image.def : NULL;

		if (image && !mapping->file->is_memory && *image->path == '/' &&
		    !strstr(image->name, ".so"))
			return image;
	}
	return NULL;
}

static const struct image *host_image(struct resolver *resolver, const struct process *process,
				      const struct sample_message *sample)
{
	const uint64_t address = sample->addresses[0], time = sample->header.time;
	struct location location;

	if (sample->mode == MODE_FOREIGN)
		return &resolver->foreign;
	if (sample->mode == MODE_KERNEL)
		return host_kernel_locate(&resolver->kernel, address, time).image;
	if (tasks_locate(&resolver->tasks, process, address, time, &location) == NOT_LOCATED)
		return &resolver->unmapped;
	return location.image;
}

struct peek resolver_peek(struct resolver *resolver, const struct sample_message *sample)
{
	struct guest_symbols *guest = resolver_guest(resolver, sample->domain);
	const struct process *process = guest ? NULL : tasks_find(&resolver->tasks, sample->pid);
	struct peek peek = { .program = process ? program_of(process) : NULL,
			     .comm = process_comm(process, sample->tid),
			     .domid = guest ? guest->domain.domid : NO_NUMBER };

	if (resolver_is_in_xen(resolver, sample))
		peek.image = &hypervisor_locate(&resolver->xen, sample->addresses[0]).image->def;
	else if (guest)
		peek.image = guest_symbols_peek(guest, sample);
	else
		peek.image = &host_image(resolver, process, sample)->def;
	return peek;
}
