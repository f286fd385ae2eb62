/* The batch of calls that reads vCPUs' registers. What the calls are is the architecture's. */
#include "registers.h"

void register_reader_deinit(struct register_reader *reader)
{
	xen_batch_deinit(&reader->batch);
}

bool register_reader_begin(struct register_reader *reader)
{
	AUTO_ERROR struct error *error =
		reader->batch.buffer
			? NULL
			: xen_batch_init(&reader->batch, reader->handles, 1 + 2 * VCPUS_PER_READ,
					 VCPUS_PER_READ * vcpu_context_bytes);

	xen_batch_clear(&reader->batch);
	reader->count = 0;
	return !error;
}

bool registers_read(struct register_reader *reader, const struct guest *guest, uint32_t vcpu,
		    struct registers *registers)
{
	if (!register_reader_begin(reader))
		return false;
	register_reader_add(reader, guest, vcpu);
	xen_batch_run(&reader->batch);
	return register_reader_get(reader, guest, 0, registers);
}
