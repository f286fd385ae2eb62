/* Reads a guest's functions for the search for a hypercall, and has their callers copied. */
#include "guest.h"
#include "other_kernel.h"

/* Only Linux's names say where to look. Elsewhere a look is worth it at an address that recurs. */
#define SIGHTINGS_BEFORE_LOOK 2
#define NO_HYPERCALL_THERE UINT64_MAX
#define MAX_SIGHTINGS (1U << 14)
#define MAX_VAIN_LOOKS 128
#define MAX_CODE_SPAN (64U << 10)
#define MOVE_INTERVAL NS_PER_S

void guest_hypercalls_deinit(struct guest_hypercalls *hypercalls)
{
	site_cache_deinit(&hypercalls->cache);
	map_deinit(&hypercalls->sightings);
}

static bool find_in_image(struct image *image, uint64_t address, struct symbol_def *function)
{
	if (!image_find_symbol(image_locate(image, address), function))
		return false;
	function->start += image->def.base;
	return true;
}

static bool find_linux_function(void *context, uint64_t address, struct symbol_def *function)
{
	struct linux_kernel *kernel = ((struct guest_symbols *)context)->linux_kernel;

	if (text_ranges_have(&kernel->text, address))
		return symtab_find(&kernel->functions, address, function);
	vec_each(module, &kernel->modules.list)
		if (symtab_find(&(*module)->symbols, address, function))
			return true;
	return false;
}

/* Without a symbol, all that can be followed is a stub of a hypercall page. */
static bool find_other_function(void *context, uint64_t address, struct symbol_def *function)
{
	struct guest_symbols *guest = context;
	const uint64_t stub_bytes = host_arch->hypercalls.stub_bytes;

	if (!guest->kernel.symbols || !find_in_image(&guest->kernel, address, function) ||
	    function->size == XEN_PAGE_BYTES)
		*function = (struct symbol_def){ .start = address & -stub_bytes,
						 .size = stub_bytes,
						 .name = "" };
	return true;
}

static bool find_linux_site(void *context, const struct symbol_def *function, uint64_t address,
			    bool is_return, struct code_site *site)
{
	struct guest_memory *memory = &((struct guest_symbols *)context)->memory;
	AUTO_FREE uint8_t *code =
		guest_memory_can_afford(memory, NEED_KERNEL)
			? guest_memory_copy(memory, function->start, function->size)
			: NULL;

	if (code)
		host_arch->hypercalls.find_site(cursor_over(code, function->size),
						address - function->start, is_return, site);
	return code;
}

/* In code that may begin anywhere: a stub has its number at hand, and elsewhere it is not known. */
static void find_nameless_site(struct cursor stub, uint64_t address, struct code_site *site)
{
	const struct arch_hypercalls *convention = &host_arch->hypercalls;
	const size_t offset = address % convention->stub_bytes;
	const struct code_value place = { VALUE_CONSTANT, (int32_t)(address % XEN_PAGE_BYTES /
								    convention->stub_bytes) };

	convention->find_site(stub, offset, false, site);
	if (!is_same_value(site->state.registers[convention->number], place))
		site->state = (struct code_state){ 0 };
	if (site->kind != SITE_OTHER || offset < convention->max_bytes)
		return;
	convention->find_site(
		cursor_over(stub.at + offset - convention->max_bytes, convention->max_bytes),
		convention->max_bytes, false, site);
	site->state = (struct code_state){ 0 };
}

/* A kernel may lie at low addresses, which guest_memory_read does not take. */
static bool find_other_site(void *context, const struct symbol_def *function, uint64_t address,
			    bool is_return, struct code_site *site)
{
	struct guest_memory *memory = &((struct guest_symbols *)context)->memory;
	const uint64_t within = function->start % XEN_PAGE_BYTES;
	const size_t pages = (within + function->size + XEN_PAGE_BYTES - 1) / XEN_PAGE_BYTES;
	AUTO_ERROR struct error *error = memory->fetch(memory, function->start - within, pages);
	const struct cursor code =
		cursor_over((const uint8_t *)memory->window->pages + within, function->size);

	if (error || memchr(memory->window->present, false, pages))
		return false;
	if (*function->name)
		host_arch->hypercalls.find_site(code, address - function->start, is_return, site);
	else if (!is_return)
		find_nameless_site(code, address, site);
	return true;
}

static bool find_in_linux(struct guest_symbols *guest, const struct hypercall_clues *clues,
			  struct hypercall *hypercall)
{
	const struct kernel_code code = { &guest->hypercalls.cache, guest, find_linux_function,
					  find_linux_site };
	struct symbol_def function;

	return symtab_find(&guest->linux_kernel->functions, clues->address, &function) &&
	       is_linux_hypercall_stub(function.name) && hypercall_find(&code, clues, hypercall);
}

static bool find_in_other(struct guest_symbols *guest, const struct hypercall_clues *clues,
			  struct hypercall *hypercall)
{
	struct guest_hypercalls *hypercalls = &guest->hypercalls;
	const struct kernel_code code = { &hypercalls->cache, guest, find_other_function,
					  find_other_site };
	const uint64_t sightings = map_get(&hypercalls->sightings, clues->address);

	if (sightings == NO_HYPERCALL_THERE || guest->unreadable)
		return false;
	if (sightings < SIGHTINGS_BEFORE_LOOK &&
	    (hypercalls->vain_looks >= MAX_VAIN_LOOKS ||
	     hypercalls->sightings.len >= MAX_SIGHTINGS ||
	     !map_put(&hypercalls->sightings, clues->address, sightings + 1) ||
	     sightings + 1 < SIGHTINGS_BEFORE_LOOK))
		return false;
	if (hypercall_find(&code, clues, hypercall))
		return true;
	hypercalls->vain_looks +=
		map_put(&hypercalls->sightings, clues->address, NO_HYPERCALL_THERE);
	return false;
}

/* Has later samples there come with their registers and their callers. */
static void plan_for(struct guest_symbols *guest, uint64_t address)
{
	const uint64_t margin = host_arch->hypercalls.max_bytes;
	struct address_range *known = &guest->hypercalls.code;
	const struct address_range here = { address - margin, address + margin + 1 };
	const struct address_range both = { MIN(known->start, here.start),
					    MAX(known->end, here.end) };

	if (known->end && both.end - both.start <= MAX_CODE_SPAN) {
		*known = both;
	} else if (monotonic_ns() - guest->hypercalls.moved_at >= MOVE_INTERVAL) {
		*known = here;
		guest->hypercalls.moved_at = monotonic_ns();
	}
	if (!guest->linux_kernel) {
		other_kernel_update_plan(guest);
		return;
	}

	struct guest_plan *plan = &guest->linux_kernel->layout.plan;

	if (plan->hypercalls_start == known->start && plan->hypercalls_end == known->end)
		return;
	plan->hypercalls_start = known->start;
	plan->hypercalls_end = known->end;
	linux_kernel_post_plan(guest->linux_kernel);
}

bool guest_find_hypercall(struct guest_symbols *guest, const struct sample_message *sample,
			  struct hypercall *hypercall)
{
	const struct stack_copy *copy = sample_stack_copy(sample);
	const struct hypercall_clues clues = { .address = sample->addresses[0],
					       .registers = copy ? copy->registers : NULL,
					       .stack = copy,
					       .is_stale = !sample_has_guest_stack(sample) };

	if (!host_arch->hypercalls.find_site || (copy && copy->word_size != host_arch->word_size) ||
	    !(guest->linux_kernel ? find_in_linux : find_in_other)(guest, &clues, hypercall))
		return false;
	plan_for(guest, clues.address);
	return true;
}
