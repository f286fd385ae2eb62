/* A ring in shared memory, mapped twice in a row so that no message wraps. */
#include <xprof/stream/ring.h>

#include <errno.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include <xprof/arch/host.h>

/* An empty ring starts again at its first byte, so that only a backlog touches the rest. */
#define RESTART_AFTER (256U << 10)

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

void *ring_reserve(struct ring *ring, size_t size, size_t spare)
{
	if (!has_room(ring, size + spare) ||
	    offset_of_position(ring) >= MIN(RESTART_AFTER, ring->size / 2)) {
		uint64_t tail = atomic_load_explicit(&ring->shared->tail, memory_order_acquire);

		/* The resolver is not trusted: a tail that could not be true frees nothing. */
		if (tail >= ring->seen && tail <= ring->position)
			ring->seen = tail;
		if (ring->seen == ring->position) {
			ring->origin = ring->position;
			atomic_store_explicit(&ring->shared->origin, ring->origin,
					      memory_order_relaxed);
		}
	}
	return has_room(ring, size + spare) ? ring->data + offset_of_position(ring) : NULL;
}

void ring_commit(struct ring *ring, size_t size)
{
	ring->position += size;
	atomic_store_explicit(&ring->shared->head, ring->position, memory_order_release);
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
const struct message *ring_peek_next(const struct ring *ring, const struct message *oldest)
{
	if (ring->position + oldest->size == ring->seen)
		return NULL;
	return (const struct message *)((const uint8_t *)oldest + oldest->size);
}

void ring_release(struct ring *ring, const struct message *message)
{
	ring->position += message->size;
	atomic_store_explicit(&ring->shared->tail, ring->position, memory_order_release);
}
