/* A guest kernel's virtual memory, which is untrusted and changes while it is read. */
#pragma once

#include <xprof/arch/arch.h>
#include <xprof/base/cursor.h>
#include <xprof/stream/request.h>

#include "user/jit_table.h"

/* Where a guest's Linux lies, with its modules above it. A guest has the host's architecture. */
#define GUEST_LINUX (host_arch->addresses.linux_kernel)

/* Of a search there. x86's has no more, but arm64's has millions, and each stops a vCPU. */
#define MAX_EMPTY_WINDOWS 512

#define REMEMBERED_PAGES 16

/* What all guests together may take of the resolver. */
struct guest_allowance {
	size_t guests;
	uint64_t rested_at; /* when the time that their reads took has been made up for */
	struct jit_room jit_room;
};

#define GUEST_ALLOWANCE ((struct guest_allowance){ .jit_room.most = 256U << 20 })

struct guest_memory {
	/* Fills the window as GUEST_READ does. An error says why nothing can be read. */
	struct error *(*fetch)(const struct guest_memory *memory, uint64_t address, size_t pages);
	/* The same, as GUEST_GATHER does. */
	struct error *(*gather)(const struct guest_memory *memory, const uint64_t *addresses,
				size_t pages);
	const struct guest_window *window;
	const struct broker_link *link;
	uint32_t domain;
	const char *root; /* its --guest-root, or NULL */
	uint32_t root_index;
	struct file_store *store;	   /* which it has in common with other guests */
	struct guest_allowance *allowance; /* likewise; or NULL */
	struct cursor copy; /* if not empty, the copied objects that reads come from instead */

	uint64_t rested_at;	/* when the time that its reads took has been made up for */
	uint64_t sampled_at;	/* the time of its latest sample to be resolved */
	uint64_t working_since; /* or 0 */
	size_t fetched;		/* pages, since they were last forgotten */
	uint64_t addresses[REMEMBERED_PAGES];
	uint8_t pages[REMEMBERED_PAGES][XEN_PAGE_BYTES];
};

void guest_memory_init(struct guest_memory *memory, const struct broker_link *link,
		       uint32_t domain);

/* Small reads come from pages that were fetched earlier, until this is called. */
static inline void guest_memory_forget(struct guest_memory *memory)
{
	memory->fetched = 0;
}

/* What gives way first when reading a guest takes too long. */
enum read_need {
	NEED_PROGRAM,
	NEED_KERNEL,
};

/*
 * False if reading this guest has lately taken more than its share of the resolver's time. Lookups
 * then wait, so that one guest cannot cost the others their samples.
 */
bool guest_memory_can_afford(const struct guest_memory *memory, enum read_need need);

/* Between these, all of the resolver's time counts as reading: its bytes set what parsing costs. */
void guest_memory_begin_work(struct guest_memory *memory);
void guest_memory_end_work(struct guest_memory *memory);

/* Opens that file of the guest under its --guest-root. */
MUST_CHECK struct error *guest_memory_open_in_root(const struct guest_memory *memory,
						   const char *path, int *fd);

/* Has the collector follow the plan from now on. A guest that has gone needs none. */
void guest_memory_post_plan(const struct guest_memory *memory, const struct guest_plan *plan);

/* False unless all of it is there. */
bool guest_memory_read(struct guest_memory *memory, uint64_t address, void *to, size_t size);

/* Copies the pages at those addresses into the window, in their order, for the cost of one. */
bool guest_memory_gather(struct guest_memory *memory, const uint64_t *addresses, size_t pages);

/* These give 0 for what is not there. */
uint32_t guest_memory_u32(struct guest_memory *memory, uint64_t address);
uint64_t guest_memory_u64(struct guest_memory *memory, uint64_t address);

/* False unless it ends within size bytes. */
bool guest_memory_string(struct guest_memory *memory, uint64_t address, char *to, size_t size);

/* A copy with a NUL after it, to be freed; NULL unless all of it is there. */
void *guest_memory_copy(struct guest_memory *memory, uint64_t address, size_t size);
