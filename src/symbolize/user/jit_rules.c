/* Compiles a jitdump's unwinding records, and finds Python's stubs by their names or their code. */
#include "jit_rules.h"

#include "python_x86.h"

#define CACHE_MAX_BYTES (4U << 20)
#define CODE_PAGE_BYTES 4096
#define STUB_ALIGNMENT 16
#define FRAMES_ALIGNMENT 8

struct compiled_rule {
	uint64_t start, known_by; /* which tell its function from others at that address */
	bool exists;
	struct cfi_rule rule;
};

void jit_rules_deinit(struct jit_rules *rules)
{
	map_deinit(&rules->compiled);
	map_deinit(&rules->pages);
	arena_deinit(&rules->arena);
}

/* A record is laid out as if it followed the code. */
static const struct cfi_rule *rule_of_record(struct jit_rules *rules,
					     const struct jit_function *function, uint64_t address)
{
	struct compiled_rule *known = map_get_pointer(&rules->compiled, address);
	const uint64_t frames_address = function->start + ((function->size + FRAMES_ALIGNMENT - 1) &
							   -(uint64_t)FRAMES_ALIGNMENT);

	if (known && known->start == function->start && known->known_by == function->known_by)
		return known->exists ? &known->rule : NULL;
	known = known ?: arena_alloc(&rules->arena, sizeof(*known));
	if (!known || !map_put_pointer(&rules->compiled, address, known))
		return NULL;
	known->start = function->start;
	known->known_by = function->known_by;
	known->exists =
		cfi_compile_bytes(rules->arch, cursor_over(function->frames, function->frames_size),
				  frames_address, address, &known->rule);
	return known->exists ? &known->rule : NULL;
}

/* One that cannot be read is all zeroes. */
static const uint8_t *page_at(struct jit_rules *rules, uint64_t start)
{
	const struct request request = { .type = REQUEST_COPY_CODE,
					 .task = rules->task,
					 .address = start,
					 .size = CODE_PAGE_BYTES };
	AUTO_BUFFER struct buffer copy = { 0 };
	uint8_t *page = arena_alloc(&rules->arena, CODE_PAGE_BYTES);

	if (!page || !map_put_pointer(&rules->pages, start, page))
		return NULL;
	error_destroy(broker_read(rules->link, &request, CODE_PAGE_BYTES, &copy));
	memset(page, 0, CODE_PAGE_BYTES);
	if (copy.len == CODE_PAGE_BYTES)
		memcpy(page, copy.data, copy.len);
	return page;
}

/* Python keeps its jitdump in a buffer, so the records of its newest functions come too late. */
static const struct cfi_rule *rule_of_code(struct jit_rules *rules, uint64_t address)
{
	const uint64_t within = address % CODE_PAGE_BYTES, offset = address % STUB_ALIGNMENT;
	const uint8_t *page = map_get_pointer(&rules->pages, address - within)
				      ?: page_at(rules, address - within);
	const size_t size =
		page ? python_stub_size(cursor_over(page + within - offset, STUB_ALIGNMENT)) : 0;

	return python_stub_rule(rules->arch, size, offset, &rules->of_stub) ? &rules->of_stub
									    : NULL;
}

const struct cfi_rule *jit_rules_find(struct jit_rules *rules, const struct jit_function *function,
				      uint64_t address)
{
	if (rules->arena.total > CACHE_MAX_BYTES)
		jit_rules_deinit(rules);
	if (!function)
		return rules->link ? rule_of_code(rules, address) : NULL;
	if (strncmp(function->name, PYTHON_PREFIX, strlen(PYTHON_PREFIX)) == 0 &&
	    python_stub_rule(rules->arch, function->size, address - function->start,
			     &rules->of_stub))
		return &rules->of_stub;
	return function->frames_size ? rule_of_record(rules, function, address) : NULL;
}
