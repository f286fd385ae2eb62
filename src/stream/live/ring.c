#include <xprof/ring.h>

#include <errno.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/mman.h>

struct ring_indexes {
	alignas(128) _Atomic uint64_t head;
	alignas(128) _Atomic uint64_t tail;
};

static size_t mapped_size(const struct ring *ring)
{
	return PAGE_BYTES + 2 * ring->size;
}

struct error *ring_init(struct ring *ring, size_t size)
{
	AUTO_CLOSE int fd = memfd_create("xprof-ring", MFD_CLOEXEC);
	const int access = PROT_READ | PROT_WRITE;
	uint8_t *base;

	*ring = (struct ring){ .size = size };
	if (fd < 0 || ftruncate(fd, (off_t)(PAGE_BYTES + size)) < 0 ||
	    (base = mmap(NULL, mapped_size(ring), access, MAP_SHARED, fd, 0)) == MAP_FAILED)
		return error_system(errno, "cannot make the sample ring of %zu KiB", size >> 10);
	ring->shared = (struct ring_indexes *)base;
	ring->data = base + PAGE_BYTES;
	if (mmap(ring->data + size, size, access, MAP_SHARED | MAP_FIXED, fd, PAGE_BYTES) ==
	    MAP_FAILED)
		return error_system(errno, "cannot map the sample ring");
	return NULL;
}

void ring_deinit(struct ring *ring)
{
	if (ring->shared)
		munmap(ring->shared, mapped_size(ring));
	*ring = (struct ring){ 0 };
}

void *ring_reserve(struct ring *ring, size_t size, size_t spare)
{
	if (ring->position - ring->seen + size + spare > ring->size) {
		uint64_t tail = atomic_load_explicit(&ring->shared->tail, memory_order_acquire);

		/* The resolver is not trusted: a tail that could not be true frees nothing. */
		if (tail >= ring->seen && tail <= ring->position)
			ring->seen = tail;
		if (ring->position - ring->seen + size + spare > ring->size)
			return NULL;
	}
	return ring->data + (ring->position & (ring->size - 1));
}

void ring_commit(struct ring *ring, size_t size)
{
	ring->position += size;
	atomic_store_explicit(&ring->shared->head, ring->position, memory_order_release);
}

const struct message *ring_peek(struct ring *ring)
{
	if (ring->position == ring->seen)
		ring->seen = atomic_load_explicit(&ring->shared->head, memory_order_acquire);
	if (ring->position == ring->seen)
		return NULL;
	return (const struct message *)(ring->data + (ring->position & (ring->size - 1)));
}

void ring_release(struct ring *ring, const struct message *message)
{
	ring->position += message->size;
	atomic_store_explicit(&ring->shared->tail, ring->position, memory_order_release);
}
