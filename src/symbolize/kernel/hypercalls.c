/* Traces a hypercall's number back through the function that made it, and through its callers. */
#include "hypercalls.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include <xprof/stream/hypercalls.h>

#define STUB_PREFIX "xen_hypercall_"
#define ARM_STUB_PREFIX "HYPERVISOR_"
#define MAX_CALLERS 3
#define MAX_SITES 192 /* in a lifetime, which bounds the work that a guest can cause */
#define SITE_LIFETIME (10 * NS_PER_S)
#define RETRY_INTERVAL NS_PER_S

struct known_site {
	uint64_t function;
	bool is_read;
	struct code_site site;
};

void site_cache_deinit(struct site_cache *cache)
{
	map_each(entry, &cache->sites)
		free(map_get_pointer(&cache->sites, entry->key));
	map_deinit(&cache->sites);
}

/* NULL if it is in no function, or the cache is full. It lasts until the cache is next emptied. */
static const struct known_site *site_at(const struct kernel_code *code, uint64_t address,
					bool is_return)
{
	const uint64_t key = address << 1 | is_return;
	struct known_site *known = map_get_pointer(&code->cache->sites, key);
	struct symbol_def function;

	if (known || code->cache->sites.len >= MAX_SITES ||
	    !code->find_function(code->context, address - is_return, &function))
		return known;
	known = calloc(1, sizeof(*known));
	if (!known || !map_put_pointer(&code->cache->sites, key, known)) {
		free(known);
		return NULL;
	}
	known->function = function.start;
	known->is_read =
		function.size <= SITE_FUNCTION_MAX_BYTES &&
		code->find_site(code->context, &function, address, is_return, &known->site);
	if (!known->is_read && code->cache->sites.len < MAX_SITES / 16)
		code->cache->expires_at =
			MIN(code->cache->expires_at, monotonic_ns() + RETRY_INTERVAL);
	return known;
}

/* Where the search has got to. Values are those of the function that it has reached. */
struct number_search {
	const struct hypercall_clues *clues;
	const struct known_site *at;
	struct code_value number;
	struct code_value sampled[MAX_REGISTERS]; /* what the sample's registers have */
	uint64_t sp;				  /* at that function's site; 0 if unknown */
	size_t depth;
};

static uint64_t sp_at_entry(const struct number_search *search)
{
	const struct code_value sp = search->at->site.state.registers[host_arch->registers.sp];

	return search->sp && sp.kind == VALUE_STACK ? search->sp - (uint64_t)(int64_t)sp.number : 0;
}

static bool read_stack(const struct number_search *search, int32_t offset, void *to, size_t size)
{
	const struct stack_copy *copy = search->clues->stack;
	const uint64_t entry = sp_at_entry(search);

	if (!copy || !entry)
		return false;

	const struct stack_range *range = &copy->ranges[STACK_OF_KERNEL];
	struct cursor bytes =
		cursor_over(copy->bytes + copy->ranges[STACK_OF_PROGRAM].size, range->size);

	cursor_take(&bytes, entry + (uint64_t)(int64_t)offset - range->address);
	cursor_read(&bytes, size, to);
	return !bytes.failed;
}

/* A stale stack may have the return address of a later call, whose arguments would not fit. */
static bool is_confirmed(const struct number_search *search)
{
	const uint64_t *registers = search->clues->registers;

	if (!search->depth || !search->clues->is_stale)
		return true;
	for (size_t i = 0; i < MAX_REGISTERS; i++)
		if (search->sampled[i].kind == VALUE_CONSTANT &&
		    (uint32_t)search->sampled[i].number != (uint32_t)registers[i])
			return false;
	return search->sampled[host_arch->hypercalls.arguments[0]].kind == VALUE_CONSTANT;
}

static uint32_t find_copy(const struct number_search *search)
{
	const struct stack_slot *slots = search->at->site.state.slots;
	uint32_t number;

	if (search->number.kind == VALUE_CONSTANT)
		return (uint32_t)search->number.number;
	for (size_t i = 0; search->clues->registers && i < MAX_REGISTERS; i++)
		if (is_same_value(search->sampled[i], search->number))
			return (uint32_t)search->clues->registers[i];
	for (size_t i = 0; !search->clues->is_stale && i < SITE_SLOTS; i++)
		if (is_same_value(slots[i].value, search->number) &&
		    read_stack(search, slots[i].offset, &number, sizeof(number)))
			return number;
	return NO_NUMBER;
}

static struct code_value in_caller(const struct known_site *caller, struct code_value value)
{
	if (value.kind == VALUE_ENTRY && (uint32_t)value.number < MAX_REGISTERS)
		return caller->site.state.registers[value.number];
	return value.kind == VALUE_CONSTANT ? value : (struct code_value){ VALUE_UNKNOWN, 0 };
}

/* A function that was reached by a jump may have had its registers changed on the way. */
static bool calls(const struct kernel_code *code, const struct known_site *caller,
		  const struct known_site *callee)
{
	const uint64_t target = caller->function + (uint64_t)caller->site.callee;
	struct symbol_def trampoline;

	return caller->site.kind == SITE_AFTER_CALL &&
	       (target == callee->function ||
		(code->find_function(code->context, target, &trampoline) &&
		 strcmp(trampoline.name, "__SCT__xen_hypercall") == 0));
}

static bool go_to_caller(const struct kernel_code *code, struct number_search *search)
{
	const struct hypercall_clues *clues = search->clues;
	uint64_t address;

	if (search->depth < clues->caller_count)
		address = clues->callers[search->depth];
	else if (!read_stack(search, 0, &address, sizeof(address)))
		return false;

	const struct known_site *caller = site_at(code, address, true);

	if (!caller || !calls(code, caller, search->at))
		return false;
	search->sp =
		sp_at_entry(search) ? sp_at_entry(search) + host_arch->frames.pushed_by_call : 0;
	search->at = caller;
	search->depth++;
	search->number = in_caller(caller, search->number);
	for (size_t i = 0; i < MAX_REGISTERS; i++)
		search->sampled[i] = in_caller(caller, search->sampled[i]);
	return true;
}

static uint32_t trace_number(const struct kernel_code *code, const struct hypercall_clues *clues,
			     const struct known_site *site)
{
	const struct arch_hypercalls *convention = &host_arch->hypercalls;
	struct number_search search = {
		.clues = clues,
		.at = site,
		.number = site->site.state.registers[convention->number],
		.sp = clues->registers ? clues->registers[host_arch->registers.sp] : 0,
	};

	const bool is_kept = !(convention->clobbered >> convention->number & 1) &&
			     search.number.kind == VALUE_UNKNOWN;

	if ((site->site.kind == SITE_AT_HYPERCALL || is_kept) && clues->registers)
		return (uint32_t)clues->registers[convention->number];
	for (size_t i = 0; i < MAX_REGISTERS; i++)
		if (!(convention->clobbered >> i & 1))
			search.sampled[i] = site->site.state.registers[i];
	do {
		const uint32_t number = find_copy(&search);

		if (number != NO_NUMBER)
			return is_confirmed(&search) ? number : NO_NUMBER;
	} while (search.number.kind == VALUE_ENTRY && search.depth < MAX_CALLERS &&
		 go_to_caller(code, &search));
	return NO_NUMBER;
}

static bool is_stub_on_arm(const char *name)
{
	return host_arch->elf_machine == EM_AARCH64 &&
	       (strncmp(name, ARM_STUB_PREFIX, strlen(ARM_STUB_PREFIX)) == 0 ||
		strcmp(name, "privcmd_call") == 0);
}

/* Since XSA-466 Linux has no hypercall page, and one of these makes all its hypercalls. */
static bool is_common_stub(const char *name)
{
	return strcmp(name, STUB_PREFIX "pv") == 0 || strcmp(name, STUB_PREFIX "amd") == 0 ||
	       strcmp(name, STUB_PREFIX "intel") == 0;
}

bool is_linux_hypercall_stub(const char *name)
{
	if (strncmp(name, STUB_PREFIX, strlen(STUB_PREFIX)) != 0)
		return strcmp(name, "hypercall_page") == 0 || is_stub_on_arm(name);
	return strcmp(name, STUB_PREFIX "hvm") != 0 && strcmp(name, STUB_PREFIX "setfunc") != 0;
}

bool hypercall_find(const struct kernel_code *code, const struct hypercall_clues *clues,
		    struct hypercall *hypercall)
{
	const struct arch_hypercalls *convention = &host_arch->hypercalls;
	struct site_cache *cache = code->cache;
	struct symbol_def function;

	if (!convention->find_site ||
	    !code->find_function(code->context, clues->address, &function))
		return false;
	*hypercall = (struct hypercall){ NO_NUMBER, NO_NUMBER };
	if (clues->registers)
		hypercall->argument = (uint32_t)clues->registers[convention->arguments[0]];
	if (is_linux_hypercall_stub(function.name) && !is_common_stub(function.name) &&
	    !is_stub_on_arm(function.name)) {
		hypercall->number =
			(uint32_t)(clues->address % XEN_PAGE_BYTES) / convention->stub_bytes;
		return true;
	}
	if (monotonic_ns() >= cache->expires_at) {
		site_cache_deinit(cache);
		cache->expires_at = monotonic_ns() + SITE_LIFETIME;
	}

	const struct known_site *site = site_at(code, clues->address, false);

	if (!site || !site->is_read)
		return is_common_stub(function.name);
	if (site->site.kind == SITE_OTHER)
		return false;
	if (site->site.kind == SITE_AFTER_HYPERCALL &&
	    convention->clobbered >> convention->arguments[0] & 1)
		hypercall->argument = NO_NUMBER;
	hypercall->number = trace_number(code, clues, site);
	return true;
}

/* Xen's libraries keep the request on the stack, where it lies for as long as the ioctl lasts. */
uint32_t hypercall_of_program(const uint64_t *registers, const struct stack_copy *program)
{
	const uint8_t *arguments = host_arch->hypercalls.arguments;
	const struct stack_range *range = &program->ranges[STACK_OF_PROGRAM];
	struct cursor stack = cursor_over(program->borrowed ?: program->bytes, range->size);
	struct {
		uint64_t number, arguments[5];
	} request;

	cursor_take(&stack, program->registers[arguments[2]] - range->address);
	cursor_read(&stack, sizeof(request), &request);
	if (stack.failed || program->word_size != host_arch->word_size ||
	    (uint32_t)program->registers[arguments[1]] != _IOC(_IOC_NONE, 'P', 0, sizeof(request)))
		return NO_NUMBER;
	for (size_t i = 0; i < ARRAY_LEN(host_arch->hypercalls.arguments); i++)
		if (request.arguments[i] != registers[arguments[i]])
			return NO_NUMBER;
	return (uint32_t)MIN(request.number, NO_NUMBER);
}

void hypercall_add_frame(struct hypercall_image *image, struct hypercall hypercall, bool has_stack,
			 struct frames *frames)
{
	const char *name = hypercall_known_name(hypercall.number);
	uint32_t operation;
	const char *detail = hypercall.argument == NO_NUMBER
				     ? NULL
				     : hypercall_operation_name(hypercall.number,
								hypercall.argument, &operation);
	const uint64_t offset = name ? (hypercall.number + 1) * (HYPERCALL_OPERATIONS + 1ULL) +
						(detail ? operation + 1 : 0)
				     : 0;

	if (!image->image.def.name)
		image_init(&image->image, LAYER_XEN, HOST_DOMAIN, HYPERCALLS_IMAGE, 0);
	snprintf(image->name, sizeof(image->name), "%s%s%s", name ?: UNKNOWN_HYPERCALL,
		 detail ? ":" : "", detail ?: "");
	image->image.located =
		(struct symbol_def){ .start = offset, .size = 1, .name = image->name };

	const size_t callers = has_stack ? MIN(frames->count, STACK_DEPTH_MAX - 1) : 0;

	if (has_stack && callers < frames->count)
		frames_cut(frames, CUT_OWN_DEPTH);
	memmove(frames->ids + 1, frames->ids, callers * sizeof(*frames->ids));
	frames->count = callers + 1;
	frames->ids[0] =
		image_record_frame(frames->writer, image_locate(&image->image, offset), false);
}
