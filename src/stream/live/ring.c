/* A ring in shared memory, mapped twice in a row so that no message wraps. */
#include <xprof/stream/ring.h>

#include <errno.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include <xprof/arch/host.h>

/* An empty ring starts again at its first byte, so that only a backlog touches the rest. */
#define RESTART_AFTER (256U << 10)
#define REVIEW_INTERVAL (2 * NS_PER_S)
#define TRIM_BYTES (8U << 20) /* at a time, as the sources wait meanwhile */

struct ring_indexes {
	alignas(128) _Atomic uint64_t head;
	_Atomic uint64_t origin;
	alignas(128) _Atomic uint64_t tail;
};

static size_t mapped_size(const struct ring *ring)
{
	return host_page_bytes() + 2 * ring->size;
}

struct error *ring_init(struct ring *ring, size_t size)
{
	AUTO_CLOSE int fd = memfd_create("xprof-ring", MFD_CLOEXEC);
	const int access = PROT_READ | PROT_WRITE;
	uint8_t *base;

	*ring = (struct ring){ .size = size };
	if (fd < 0 || ftruncate(fd, (off_t)(host_page_bytes() + size)) < 0 ||
	    (base = mmap(NULL, mapped_size(ring), access, MAP_SHARED, fd, 0)) == MAP_FAILED)
		return error_system(errno, "cannot make the sample ring of %zu KiB", size >> 10);
	ring->shared = (struct ring_indexes *)base;
	ring->data = base + host_page_bytes();
	if (mmap(ring->data + size, size, access, MAP_SHARED | MAP_FIXED, fd,
		 (off_t)host_page_bytes()) == MAP_FAILED)
		return error_system(errno, "cannot map the sample ring");
	return NULL;
}

void ring_deinit(struct ring *ring)
{
	if (ring->shared)
		munmap(ring->shared, mapped_size(ring));
	*ring = (struct ring){ 0 };
}

static size_t offset_of_position(const struct ring *ring)
{
	return (ring->position - ring->origin) & (ring->size - 1);
}

static bool has_room(const struct ring *ring, size_t size)
{
	return ring->position - ring->seen + size <= ring->size;
}

static bool restart_if_empty(struct ring *ring)
{
	uint64_t tail = atomic_load_explicit(&ring->shared->tail, memory_order_acquire);

	/* The resolver is not trusted: a tail that could not be true frees nothing. */
	if (tail >= ring->seen && tail <= ring->position)
		ring->seen = tail;
	if (ring->seen != ring->position)
		return false;
	ring->origin = ring->position;
	atomic_store_explicit(&ring->shared->origin, ring->origin, memory_order_relaxed);
	return true;
}

void *ring_reserve(struct ring *ring, size_t size, size_t spare)
{
	if (!has_room(ring, size + spare) ||
	    offset_of_position(ring) >= MIN(RESTART_AFTER, ring->size / 2))
		restart_if_empty(ring);
	if (!has_room(ring, size + spare))
		return NULL;
	ring->reach = MAX(ring->reach, offset_of_position(ring) + size);
	return ring->data + offset_of_position(ring);
}

void ring_commit(struct ring *ring, size_t size)
{
	ring->position += size;
	if (!ring->is_held)
		ring_publish(ring);
}

void ring_hold(struct ring *ring)
{
	ring->is_held = true;
}

void ring_publish(struct ring *ring)
{
	ring->is_held = false;
	atomic_store_explicit(&ring->shared->head, ring->position, memory_order_release);
}

void ring_trim(struct ring *ring, uint64_t now)
{
	ring->touched = MIN(MAX(ring->touched, ring->reach), ring->size);
	if (now >= ring->next_review) {
		ring->old_reach = ring->reach;
		ring->reach = 0;
		ring->next_review = now + REVIEW_INTERVAL;
	}

	const size_t needed = MAX(ring->reach, ring->old_reach) + RESTART_AFTER;

	if (ring->touched <= 2 * needed || !restart_if_empty(ring))
		return;

	const size_t from = MAX(needed, ring->touched - MIN(ring->touched, TRIM_BYTES)) &
			    ~(host_page_bytes() - 1);

	madvise(ring->data + from, ring->touched - from, MADV_REMOVE);
	ring->touched = from;
}

const struct message *ring_peek(struct ring *ring)
{
	if (ring->position == ring->seen) {
		ring->seen = atomic_load_explicit(&ring->shared->head, memory_order_acquire);
		ring->origin = atomic_load_explicit(&ring->shared->origin, memory_order_relaxed);
	}
	if (ring->position == ring->seen)
		return NULL;
	return (const struct message *)(ring->data + offset_of_position(ring));
}

/* The ring starts again only when it is empty, so messages that wait are adjacent. */
const struct message *ring_peek_next(const struct ring *ring, const struct message *message)
{
	const size_t end = (size_t)((const uint8_t *)message - ring->data) + message->size;

	if (!((ring->seen - ring->origin - end) & (ring->size - 1)))
		return NULL;
	return (const struct message *)(ring->data + (end & (ring->size - 1)));
}

void ring_release(struct ring *ring, const struct message *message)
{
	ring->position += message->size;
	atomic_store_explicit(&ring->shared->tail, ring->position, memory_order_release);
}
