/* Follows the links of a plan from a process's address space, and copies what they lead to. */
#include <xprof/stream/object_copier.h>

#include <xprof/stream/domain_message.h>

/* By then the resolver has seen the process for itself. */
#define YOUNG_FOR (2 * NS_PER_S)

struct crawl {
	const struct object_plan *plan;
	read_kernel_fn *read;
	void *context;
	struct buffer *out;
	size_t tried;
};

void object_copier_deinit(struct object_copier *copier)
{
	buffer_deinit(&copier->message);
}

/* Linux numbers address spaces in the order of their creation. */
static bool is_due(struct object_copier *copier, const struct guest_snapshot *snapshot,
		   uint64_t time, bool at_each_sample)
{
	struct watched_space *space = &copier->spaces[snapshot->mm_id % WATCHED_SPACES];

	if (snapshot->mm_id > space->id)
		*space =
			(struct watched_space){ .id = snapshot->mm_id, .old_at = time + YOUNG_FOR };
	else if (snapshot->mm_id < space->id ||
		 (snapshot->mm_flushes == space->flushes && !at_each_sample) ||
		 time >= space->old_at)
		return false;
	space->flushes = snapshot->mm_flushes;
	return true;
}

static void copy_object(struct crawl *crawl, uint32_t kind, uint64_t address)
{
	if (kind >= OBJECT_KINDS || !is_upper_half(address) || crawl->tried >= MAX_COPIED_OBJECTS)
		return;

	const uint32_t size = (MIN(crawl->plan->sizes[kind], OBJECT_MAX_BYTES) + 7) & ~7U;
	const struct copied_object object = { address, size, kind };
	uint8_t *room = crawl->out->len + size < MAX_COPIED_BYTES
				? buffer_room(crawl->out, sizeof(object) + size)
				: NULL;

	crawl->tried++;
	if (room && crawl->read(crawl->context, address, room + sizeof(object), size)) {
		memcpy(room, &object, sizeof(object));
		crawl->out->len += sizeof(object) + size;
	}
}

/* The object's bytes are at that offset of a buffer that moves as it grows. */
static uint64_t word_of(const struct crawl *crawl, const struct copied_object *object, size_t bytes,
			uint64_t offset)
{
	struct cursor field = cursor_over(crawl->out->data + bytes, object->size);

	cursor_take(&field, offset);
	return cursor_u64(&field);
}

static void follow(struct crawl *crawl, const struct copied_object *object, size_t bytes,
		   const struct object_link *link)
{
	if (link->from != object->kind ||
	    (link->flag && !(word_of(crawl, object, bytes, link->flags) & link->flag)))
		return;
	for (uint64_t i = 0; i < link->count; i++) {
		const uint64_t pointer =
			word_of(crawl, object, bytes, link->offset + i * sizeof(pointer));

		if (is_upper_half(pointer) && (pointer & link->tag_mask) == link->tag)
			copy_object(crawl, link->to,
				    (pointer & ~(uint64_t)link->low_bits) - link->within);
	}
}

/* What has been copied is also the queue of what is to be followed. */
static bool copy_all(struct crawl *crawl, uint64_t first)
{
	const size_t start = crawl->out->len;
	struct copied_object object;

	copy_object(crawl, 0, first);
	for (size_t at = start; at < crawl->out->len; at += sizeof(object) + object.size) {
		memcpy(&object, crawl->out->data + at, sizeof(object));
		for (size_t i = 0; i < OBJECT_LINKS; i++)
			follow(crawl, &object, at + sizeof(object), &crawl->plan->links[i]);
	}
	if (crawl->out->len == start)
		return false;

	/* Its counts then tell whether anything changed meanwhile. */
	memcpy(&object, crawl->out->data + start, sizeof(object));
	return crawl->read(crawl->context, first, crawl->out->data + start + sizeof(object),
			   object.size);
}

const struct guest_objects_message *object_copier_copy(struct object_copier *copier,
						       const struct object_plan *plan,
						       const struct sample_message *sample,
						       read_kernel_fn *read, void *context)
{
	const struct guest_snapshot *snapshot = sample_snapshot(sample);
	struct crawl crawl = { plan, read, context, &copier->message, 0 };
	uint32_t mappings;

	if (!plan->sizes[0] || !snapshot || !snapshot->mm_id ||
	    (sample->mode != MODE_USER && !snapshot->wants_stack) ||
	    !is_due(copier, snapshot, sample->header.time, plan->at_each_sample) ||
	    !read(context, snapshot->mm + plan->mapping_count, &mappings, sizeof(mappings)) ||
	    mappings > MAX_COPIED_MAPPINGS)
		return NULL;

	struct guest_objects_message header = {
		.header = { .type = MESSAGE_GUEST_OBJECTS, .time = sample->header.time },
		.mm = snapshot->mm,
		.mm_id = snapshot->mm_id,
		.mm_flushes = snapshot->mm_flushes,
		.domain = sample->domain,
	};

	copier->message.len = 0;
	copier->message.failed = false;
	buffer_append(&copier->message, &header, sizeof(header));
	if (copier->message.failed || !copy_all(&crawl, snapshot->mm))
		return NULL;
	header.header.size = (uint32_t)copier->message.len;
	return memcpy(copier->message.data, &header, sizeof(header));
}
