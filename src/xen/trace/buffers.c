/* Maps Xen's trace buffers, and merges their records by time. */
#include "buffers.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <xen/trace.h>

#include "settings.h"

/* Xen wants room for a record, for padding and for its count of lost ones. */
#define NEARLY_FULL_BYTES 256

static void *map_frames(const struct xen_handles *handles, const uint32_t *listed, uint64_t first,
			size_t count, int protection)
{
	AUTO_FREE xen_pfn_t *frames = calloc(count, sizeof(*frames));

	if (!frames)
		return NULL;
	for (size_t i = 0; i < count; i++)
		frames[i] = listed ? listed[i] : first + i;
	return xenforeignmemory_map(handles->memory, DOMID_XEN, protection, count, frames, NULL);
}

static struct error *map_cpus(struct trace_buffers *buffers, const struct xen_handles *handles,
			      const struct t_info *info, size_t info_size)
{
	const uint32_t *words = (const void *)info;
	size_t cpus = MIN(handles->cpu_ids, info_size / sizeof(*info->mfn_offset) - 1);

	buffers->pages = info->tbuf_size;
	TRY_ALLOC(vec_resize(&buffers->cpus, cpus) && vec_reserve(&buffers->heap, cpus));
	for (uint32_t cpu = 0; cpu < cpus; cpu++) {
		struct trace_buffer *buffer = &buffers->cpus.data[cpu];
		size_t offset = info->mfn_offset[cpu];

		if (!offset)
			continue;
		if (!buffers->pages || (offset + buffers->pages) * sizeof(*words) > info_size)
			return error_new("Xen describes its trace buffers in a way that xprof does "
					 "not know");
		buffer->header = map_frames(handles, words + offset, 0, buffers->pages,
					    PROT_READ | PROT_WRITE);
		if (!buffer->header)
			return error_system(errno, "cannot map Xen's trace buffers");
		buffer->size =
			(uint32_t)(buffers->pages * XEN_PAGE_BYTES - sizeof(*buffer->header));
		buffer->next.cpu = cpu;
	}
	return NULL;
}

struct error *trace_buffers_map(struct trace_buffers *buffers, const struct xen_handles *handles)
{
	struct xen_sysctl_tbuf_op where = { .cmd = XEN_SYSCTL_TBUFOP_get_info };

	if (!trace_control(handles, &where))
		return error_system(errno, "cannot find Xen's trace buffers");

	size_t pages = where.size / XEN_PAGE_BYTES;
	struct t_info *info =
		pages ? map_frames(handles, NULL, where.buffer_mfn, pages, PROT_READ) : NULL;

	if (!info)
		return error_system(errno, "cannot map Xen's list of trace buffers");

	struct error *error = map_cpus(buffers, handles, info, pages * XEN_PAGE_BYTES);

	xenforeignmemory_unmap(handles->memory, info, pages);
	return error;
}

void trace_buffers_unmap(struct trace_buffers *buffers, const struct xen_handles *handles)
{
	vec_each(buffer, &buffers->cpus)
		if (buffer->header)
			xenforeignmemory_unmap(handles->memory, buffer->header, buffers->pages);
	vec_deinit(&buffers->cpus);
	vec_deinit(&buffers->heap);
}

bool trace_buffers_discard(struct trace_buffers *buffers)
{
	bool any = false;

	vec_each(buffer, &buffers->cpus) {
		if (!buffer->header)
			continue;

		uint32_t end = __atomic_load_n(&buffer->header->prod, __ATOMIC_ACQUIRE);

		any |= __atomic_exchange_n(&buffer->header->cons, end, __ATOMIC_RELEASE) != end;
	}
	return any;
}

/* Positions run to twice the size, which tells a full buffer from an empty one. */
static uint32_t unread(const struct trace_buffer *buffer)
{
	uint64_t range = 2 * (uint64_t)buffer->size;

	return (uint32_t)((buffer->end + range - buffer->position) % range);
}

static bool read_record(struct trace_buffer *buffer)
{
	uint32_t offset = buffer->position % buffer->size;
	const uint8_t *at = (const uint8_t *)(buffer->header + 1) + offset;
	uint32_t room = MIN(unread(buffer), buffer->size - offset);
	uint32_t head;

	if (room < sizeof(head))
		return false;
	memcpy(&head, at, sizeof(head));

	size_t clock_bytes = TRC_HD_INCLUDES_CYCLE_COUNT(head) ? sizeof(uint64_t) : 0;
	size_t word_bytes = TRC_HD_EXTRA(head) * sizeof(uint32_t);
	size_t size = sizeof(head) + clock_bytes + word_bytes;

	/* Xen pads the end of a buffer, so no record wraps. */
	if (size > room)
		return false;
	buffer->next.event = TRC_HD_TO_EVENT(head);
	memcpy(&buffer->next.tsc, at + sizeof(head), clock_bytes);
	memset(buffer->next.words, 0, sizeof(buffer->next.words));
	memcpy(buffer->next.words, at + sizeof(head) + clock_bytes, word_bytes);
	buffer->position = (uint32_t)((buffer->position + size) % (2 * (uint64_t)buffer->size));
	return true;
}

static bool advance(struct trace_buffer *buffer)
{
	if (read_record(buffer))
		return true;
	__atomic_store_n(&buffer->header->cons, buffer->end, __ATOMIC_RELEASE);
	return false;
}

static uint64_t time_at(const struct trace_buffers *buffers, size_t slot)
{
	return buffers->cpus.data[buffers->heap.data[slot]].next.tsc;
}

static void sift_down(struct trace_buffers *buffers, size_t slot)
{
	u32_vec *heap = &buffers->heap;

	for (size_t child; (child = 2 * slot + 1) < heap->len; slot = child) {
		child += child + 1 < heap->len &&
			 time_at(buffers, child + 1) < time_at(buffers, child);
		if (time_at(buffers, slot) <= time_at(buffers, child))
			return;

		uint32_t later = heap->data[slot];

		heap->data[slot] = heap->data[child];
		heap->data[child] = later;
	}
}

bool trace_buffers_begin(struct trace_buffers *buffers)
{
	bool full = false;

	buffers->heap.len = 0;
	vec_each(buffer, &buffers->cpus) {
		if (!buffer->header)
			continue;
		buffer->position = buffer->header->cons;
		buffer->end = __atomic_load_n(&buffer->header->prod, __ATOMIC_ACQUIRE);
		if (unread(buffer) > buffer->size) {
			buffer->position = buffer->end;
			full = true;
		}
		full |= unread(buffer) + NEARLY_FULL_BYTES > buffer->size;
		if (advance(buffer))
			buffers->heap.data[buffers->heap.len++] = buffer->next.cpu;
	}
	for (size_t slot = buffers->heap.len / 2; slot-- > 0;)
		sift_down(buffers, slot);
	return full;
}

bool trace_buffers_next(struct trace_buffers *buffers, struct trace_record *record)
{
	u32_vec *heap = &buffers->heap;

	if (!heap->len)
		return false;

	struct trace_buffer *buffer = &buffers->cpus.data[heap->data[0]];

	*record = buffer->next;
	if (!advance(buffer))
		heap->data[0] = heap->data[--heap->len];
	sift_down(buffers, 0);
	return true;
}
