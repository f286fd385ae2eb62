/* Decides when a guest's memory is searched for Linux, and when that is given up. */
#include "linux_search.h"

#include <stdio.h>

#define FIRST_SEARCH_INTERVAL (250 * NS_PER_MS)
#define LAST_SEARCH_INTERVAL (120 * NS_PER_S)
#define REPLACEMENT_SEARCH_INTERVAL NS_PER_S
/* One search can miss Linux, as the page table that it goes by may be freed meanwhile. */
#define MAX_FAILED_SEARCHES 3

/* Gives why its memory could not be searched. */
static struct error *read_linux(struct guest_symbols *guest, bool *saw_linux)
{
	TRY(linux_kernel_create(&guest->memory, &guest->linux_kernel, saw_linux));
	if (!guest->linux_kernel)
		return NULL;
	linux_kernel_post_plan(guest->linux_kernel);
	guest->kernel.def.why_unnamed = (struct reason){ .code = UNNAMED_GUEST_NOT_YET_READ };
	return NULL;
}

void linux_search_begin(struct guest_symbols *guest)
{
	bool saw_linux = false;
	AUTO_ERROR struct error *error = read_linux(guest, &saw_linux);

	if (guest->linux_kernel)
		return;
	guest->why_not_linux = error	   ? image_text(&guest->kernel, "%s", error->message)
			       : saw_linux ? "its memory has no kallsyms table that xprof knows"
					   : "it does not run a 64-bit Linux";
	guest->kernel.def.why_unnamed.detail = guest->why_not_linux;
}

void linux_search_tell(struct guest_symbols *guest)
{
	struct linux_kernel *kernel = guest->linux_kernel;
	const char *lacks = linux_kernel_lacks(kernel);
	char line[1024];

	snprintf(line, sizeof(line),
		 "domain %u (%s) runs Linux %s, with %zu symbols and build id %s",
		 guest->domain.domid, guest->domain.name, kernel->release, kernel->symbol_count,
		 build_id_format(&kernel->image.def.build_id).text);
	guest_tell(guest, line);
	if (lacks)
		guest_warn(guest, NOTE(NOTE_GUEST_KERNEL_LACKS, .detail = lacks));
}

/* kexec starts another kernel in the same domain. */
static void watch_for_replacement(struct guest_symbols *guest, const struct sample_message *sample)
{
	const struct guest_snapshot *snapshot = sample_snapshot(sample);
	bool moved = snapshot && snapshot->syscall_entry != guest->syscall_entry &&
		     guest_memory_can_afford(&guest->memory, NEED_KERNEL);

	if (!moved && sample->header.time < guest->next_search)
		return;
	/* The old kernel's page table may linger, and show the old kernel. */
	if (moved) {
		guest->syscall_entry = snapshot->syscall_entry;
		linux_kernel_post_plan(guest->linux_kernel);
	}
	guest->next_search = monotonic_ns() + REPLACEMENT_SEARCH_INTERVAL;
	if (!linux_kernel_was_replaced(guest->linux_kernel))
		return;
	linux_kernel_destroy(TAKE(guest->linux_kernel));
	guest->failed_searches = 0;
	guest->chains = (struct chain_finder){ 0 };
	guest->plan = (struct guest_plan){ 0 };
	guest_memory_post_plan(&guest->memory, &guest->plan);
	guest->next_search = monotonic_ns() + guest->search_interval;
}

static bool is_in_unikernel(const struct guest_symbols *guest, uint64_t address)
{
	return guest->kernel.symbols && !guest->file.is_linux &&
	       kernel_file_has_code(&guest->file, address - guest->slide, 1);
}

/* Linux's tables are in place from its first instruction at its own addresses. */
static void watch_for_kernel(struct guest_symbols *guest, const struct sample_message *sample)
{
	const uint64_t address = sample->addresses[0];
	const bool may_be_linux = sample->mode == MODE_USER || (address >= GUEST_LINUX.start &&
								!is_in_unikernel(guest, address));
	bool saw_linux = false;

	if (!may_be_linux || guest->failed_searches >= MAX_FAILED_SEARCHES ||
	    sample->header.time < guest->next_search)
		return;

	AUTO_ERROR struct error *error = read_linux(guest, &saw_linux);

	guest->search_interval =
		MIN(MAX(2 * guest->search_interval, FIRST_SEARCH_INTERVAL), LAST_SEARCH_INTERVAL);
	guest->next_search = guest->linux_kernel ? 0 : monotonic_ns() + guest->search_interval;
	if (guest->linux_kernel)
		linux_search_tell(guest);
	else if (!error)
		guest->failed_searches++;
}

void linux_search_continue(struct guest_symbols *guest, const struct sample_message *sample)
{
	if (guest->linux_kernel)
		watch_for_replacement(guest, sample);
	if (!guest->linux_kernel)
		watch_for_kernel(guest, sample);
}
