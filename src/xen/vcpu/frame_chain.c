/* Copies the return addresses along a chain of frame pointers, within bounds that keep a pause
 * short. */
#include "frame_chain.h"

#define MAX_FRAMES 127 /* as Linux has it for perf */
#define MAX_PAGES 48
/* A register that is no frame pointer may lead along any list, all over the heap. */
#define MAX_SWITCHES 3
#define MAX_FRAME_BYTES (256U << 10)

static bool find_first_record(const struct vcpu_view *view, const struct registers *registers,
			      const struct task_copy *task, uint64_t *fp)
{
	*fp = registers->general[host_arch->registers.fp];
	if (!task->snapshot.mm_id || !registers->is_64_bit)
		return false;
	return !registers->in_kernel || VIEW_FIELD(view, task->stack + view->plan->user_fp, *fp);
}

uint16_t frame_chain_append(const struct vcpu_view *view, const struct registers *registers,
			    const struct task_copy *task, struct buffer *out)
{
	uint64_t addresses[MAX_FRAMES] = { 0 }, fp;
	size_t pages = 0, switches = 0;
	uint16_t count = 1;
	struct {
		uint64_t fp, ip;
	} record;

	if (!find_first_record(view, registers, task, &fp))
		return 0;
	while (count < MAX_FRAMES && pages < MAX_PAGES && switches <= MAX_SWITCHES &&
	       fp % sizeof(fp) == 0 && fp >= XEN_PAGE_BYTES && !is_upper_half(fp) &&
	       VIEW_FIELD(view, fp, record) && record.ip >= XEN_PAGE_BYTES &&
	       !is_upper_half(record.ip)) {
		addresses[count++] = record.ip;
		pages += record.fp / XEN_PAGE_BYTES != fp / XEN_PAGE_BYTES;
		switches += record.fp - fp - 1 >= MAX_FRAME_BYTES;
		fp = record.fp;
	}
	buffer_append(out, addresses, count * sizeof(*addresses));
	return count;
}
