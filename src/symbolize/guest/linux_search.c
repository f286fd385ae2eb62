/* Decides when a guest's memory is searched for Linux, and when that is given up. */
#include "linux_search.h"

#include <stdio.h>

#define FIRST_SEARCH_INTERVAL (250 * NS_PER_MS)
#define LAST_SEARCH_INTERVAL (120 * NS_PER_S)
#define REPLACEMENT_SEARCH_INTERVAL NS_PER_S
/* While the collector hashes the banner for each sample, which costs far less than a request. */
#define RECHECK_INTERVAL (30 * NS_PER_S)
/* One search can miss Linux, as the page table that it goes by may be freed meanwhile. */
#define MAX_FAILED_SEARCHES 3

/* Windows has its kernel there, and neither Linux nor the PV shim any code. */
static bool is_foreign(uint64_t address)
{
	const struct arch_addresses *ranges = &host_arch->addresses;

	return address >= ranges->xen.end && address < ranges->linux_entry.start;
}

static void set_system(struct guest_symbols *guest, enum guest_system system)
{
	if (guest->system == system)
		return;
	guest->system = system;
	guest_explain_unnamed(guest);
}

/*
 * Gives why it found none. code is an address of the guest's kernel, or 0. Only a kernel that has
 * programs is taken for another system: the rest are boot loaders and unikernels.
 */
static struct error *search(struct guest_symbols *guest, uint64_t code, bool has_programs)
{
	bool saw_linux = false;
	struct error *error = linux_kernel_create(&guest->memory, &guest->linux_kernel, &saw_linux);
	const bool is_32_bit =
		error && error->errnum == ENOEXEC && !error_is(error, ERROR_GUEST_STARTING);

	if (guest->linux_kernel) {
		linux_kernel_post_plan(guest->linux_kernel);
		set_system(guest, SYSTEM_LINUX);
		guest->kernel.def.why_unnamed =
			(struct reason){ .code = UNNAMED_GUEST_NOT_YET_READ };
		return NULL;
	}
	guest->failed_searches += has_programs ? !error || is_32_bit : code && !error;
	if (guest->system != SYSTEM_NOT_ELF && !saw_linux &&
	    (is_32_bit || is_foreign(code) || (!error && has_programs)))
		set_system(guest, is_foreign(code) ? SYSTEM_NOT_ELF : SYSTEM_OTHER);
	return error
		       ?: error_new("%s",
				    saw_linux ? "its memory has no kallsyms table that xprof knows"
					      : "it does not run a 64-bit Linux");
}

void linux_search_begin(struct guest_symbols *guest)
{
	const uint64_t entry = guest->domain.syscall_entry;

	/* None of its memory is read, then or later. */
	if (is_foreign(entry)) {
		guest->failed_searches = MAX_FAILED_SEARCHES;
		guest->may_keep_frame_pointers = false;
		guest->unreadable = true;
		guest->why_not_linux = "it does not run Linux";
		set_system(guest, SYSTEM_NOT_ELF);
		return;
	}

	AUTO_ERROR struct error *error = search(guest, entry, entry);

	if (!error)
		return;
	guest->why_not_linux = image_text(&guest->kernel, "%s", error->message);
	if (guest->system == SYSTEM_LINUX)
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

/* With page-table isolation, Linux 4.14 to 4.19 gives each CPU an entry of its own. */
static uint64_t entry_of_kernel(const struct guest_snapshot *snapshot)
{
	const struct address_range per_cpu = host_arch->addresses.linux_entry;

	return range_has(per_cpu, snapshot->syscall_entry) ? per_cpu.start
							   : snapshot->syscall_entry;
}

/* kexec starts another kernel in the same domain. */
static void watch_for_replacement(struct guest_symbols *guest, const struct sample_message *sample)
{
	const struct guest_snapshot *snapshot = sample_snapshot(sample);
	const uint64_t entry = snapshot ? entry_of_kernel(snapshot) : 0;
	/* Under the shim, these may be on a page table that lacks the banner. */
	const bool may_lack_banner = sample->mode == MODE_USER ||
				     range_has(host_arch->addresses.xen, sample->addresses[0]);
	bool moved =
		snapshot &&
		(snapshot->banner_hash || !may_lack_banner || entry != guest->syscall_entry) &&
		(entry != guest->syscall_entry || snapshot->banner_hash != guest->banner_hash) &&
		guest_memory_can_afford(&guest->memory, NEED_KERNEL);

	if (!moved && sample->header.time < guest->next_search)
		return;
	/* The old kernel's page table may linger, and show the old kernel. */
	if (moved) {
		guest->syscall_entry = entry;
		guest->banner_hash = snapshot->banner_hash;
		linux_kernel_post_plan(guest->linux_kernel);
	}
	guest->next_search =
		monotonic_ns() + (snapshot && snapshot->banner_hash ? RECHECK_INTERVAL
								    : REPLACEMENT_SEARCH_INTERVAL);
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
	const bool in_program = sample->mode == MODE_USER;
	const bool is_telling = in_program || is_foreign(address) ||
				(address >= GUEST_LINUX.start && !is_in_unikernel(guest, address));

	if (!is_telling || guest->failed_searches >= MAX_FAILED_SEARCHES ||
	    sample->header.time < guest->next_search)
		return;
	error_destroy(search(guest, in_program ? 0 : address, in_program));
	guest->search_interval =
		MIN(MAX(2 * guest->search_interval, FIRST_SEARCH_INTERVAL), LAST_SEARCH_INTERVAL);
	guest->next_search = guest->linux_kernel ? 0 : monotonic_ns() + guest->search_interval;
	if (guest->linux_kernel)
		linux_search_tell(guest);
}

void linux_search_continue(struct guest_symbols *guest, const struct sample_message *sample)
{
	if (guest->linux_kernel)
		watch_for_replacement(guest, sample);
	if (!guest->linux_kernel)
		watch_for_kernel(guest, sample);
}
