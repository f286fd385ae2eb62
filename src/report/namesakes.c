/* Tells overloads apart by parameters, statics by address, and inlines by declaration. */
#include "namesakes.h"

#include <inttypes.h>
#include <string.h>

#include <xprof/symbolize/demangle.h>

/* A kernel moves by a multiple of this, so the rest of an address is the same in every boot. */
#define KERNEL_ALIGNMENT (UINT64_C(2) << 20)

uint64_t file_address(const struct image_def *image, uint64_t offset)
{
	const bool has_base =
		image->placement == PLACED_IN_FILE && image->machine && image->base != UINT64_MAX;

	return has_base ? image->base + offset : offset;
}

uint64_t symbol_address(const struct image_def *image, const struct symbol_def *symbol)
{
	/* JIT code is compiled again elsewhere, and a stub or a piece is no function of its own. */
	if (*image->name == '[' || strstr(symbol->name, "@plt") || strstr(symbol->name, ".cold") ||
	    strstr(symbol->name, ".part."))
		return NO_ADDRESS;
	if (image->placement == PLACED_AT_RUN_TIME && image->layer == LAYER_USER)
		return NO_ADDRESS;
	if (image->placement == PLACED_AT_RUN_TIME)
		return symbol->start % KERNEL_ALIGNMENT;
	return file_address(image, symbol->start);
}

typedef int comparison(const struct namesake *a, const struct namesake *b);

/* Some of the namesakes. */
struct namesake_group {
	struct namesake **members;
	size_t count;
};

static int by_name(const struct namesake *a, const struct namesake *b)
{
	return strcmp(a->function.name, b->function.name) ?: strcmp(a->image, b->image) ?: strcmp(a->domain, b->domain);
}

static int by_build(const struct namesake *a, const struct namesake *b)
{
	return strcmp(a->build, b->build);
}

/* A compiler's copies of a function differ after a dot, and a destructor's variants before it. */
static int by_linkage(const struct namesake *a, const struct namesake *b)
{
	const size_t left = strcspn(a->function.linkage, "."),
		     right = strcspn(b->function.linkage, ".");

	return strcmp(a->label, b->label) ?: COMPARE(left, right) ?: memcmp(a->function.linkage, b->function.linkage, left);
}

static int by_place(const struct namesake *a, const struct namesake *b)
{
	return by_build(a, b) ?: COMPARE(a->function.address, b->function.address);
}

static int compare_members(const void *a, const void *b, void *compare)
{
	return (*(comparison **)compare)(*(struct namesake *const *)a,
					 *(struct namesake *const *)b);
}

static void sort_group(struct namesake_group group, comparison *compare)
{
	if (group.count)
		qsort_r((void *)group.members, group.count, sizeof(struct namesake *),
			compare_members, (void *)&compare);
}

/* Takes the first of a sorted group, with those that equal it. */
static struct namesake_group take_equals(struct namesake_group *rest, comparison *compare)
{
	struct namesake_group equals = { rest->members, 1 };

	while (equals.count < rest->count &&
	       compare(*equals.members, equals.members[equals.count]) == 0)
		equals.count++;
	rest->members += equals.count;
	rest->count -= equals.count;
	return equals;
}

static struct error *set_label(struct namesake *namesake, struct buffer *text,
			       struct intern *strings)
{
	const uint32_t id = intern_add_string(strings, buffer_string(text));

	TRY_ALLOC(id && !text->failed);
	namesake->label = intern_get(strings, id);
	return NULL;
}

/* Between builds, a function whose parameters differ is taken to be the same one, changed. */
static struct error *add_parameters(struct namesake_group group, struct intern *strings)
{
	bool is_overloaded = false;

	sort_group(group, by_build);
	for (size_t i = 0; i < group.count; i++) {
		struct namesake *member = group.members[i];
		AUTO_BUFFER struct buffer signature = { 0 };

		demangle_signature(member->function.linkage, &signature);
		TRY(set_label(member, &signature, strings));
		is_overloaded |= i && by_build(group.members[i - 1], member) == 0 &&
				 group.members[i - 1]->label != member->label;
	}
	for (size_t i = 0; i < group.count && !is_overloaded; i++)
		group.members[i]->label = group.members[i]->function.name;
	return NULL;
}

static struct error *list_addresses(struct namesake_group build, u64_vec *addresses)
{
	for (addresses->len = 0; build.count;) {
		const uint64_t address = take_equals(&build, by_place).members[0]->function.address;

		if (address != NO_ADDRESS)
			TRY_ALLOC(vec_push(addresses, address));
	}
	return NULL;
}

/*
 * Addresses change with a build, but their order seldom does. So where each build has equally
 * many, they are paired in order, and all go by the addresses of one build.
 */
static struct error *add_addresses(struct namesake_group group, struct intern *strings)
{
	CLEANUP(u64_vec_deinit) u64_vec addresses = { 0 };
	size_t fewest = SIZE_MAX, most = 0;

	sort_group(group, by_place);
	for (struct namesake_group rest = group; rest.count;) {
		TRY(list_addresses(take_equals(&rest, by_build), &addresses));
		fewest = MIN(fewest, addresses.len);
		most = MAX(most, addresses.len);
	}
	while (most > 1 && group.count) {
		struct namesake_group build = take_equals(&group, by_build);

		if (fewest != most)
			TRY(list_addresses(build, &addresses));
		vec_each(address, &addresses) {
			const struct namesake_group one = take_equals(&build, by_place);
			AUTO_BUFFER struct buffer label = { 0 };

			buffer_printf(&label, "%s" ADDRESS_MARK "%" PRIx64, one.members[0]->label,
				      *address);
			for (size_t i = 0; i < one.count; i++)
				TRY(set_label(one.members[i], &label, strings));
		}
	}
	return NULL;
}

static int by_declaration(const struct namesake *a, const struct namesake *b)
{
	return by_build(a, b)
		       ?: strcmp(a->function.declared_at ?: "", b->function.declared_at ?: "");
}

static struct error *add_declarations(struct namesake_group group, struct intern *strings)
{
	bool has_several = false;

	sort_group(group, by_declaration);
	for (size_t i = 1; i < group.count; i++) {
		const struct namesake *a = group.members[i - 1], *b = group.members[i];

		has_several |= a->function.declared_at && !by_build(a, b) && by_declaration(a, b);
	}
	for (size_t i = 0; i < group.count && has_several; i++) {
		struct namesake *member = group.members[i];
		AUTO_BUFFER struct buffer label = { 0 };

		if (!member->function.declared_at)
			continue;
		buffer_printf(&label, "%s@%s", member->label, member->function.declared_at);
		TRY(set_label(member, &label, strings));
	}
	return NULL;
}

static struct error *label_group(struct namesake_group group, struct intern *strings)
{
	if (group.count == 1)
		return NULL;
	TRY(add_parameters(group, strings));
	sort_group(group, by_linkage);
	while (group.count) {
		const struct namesake_group same = take_equals(&group, by_linkage);

		TRY(add_addresses(same, strings));
		TRY(add_declarations(same, strings));
	}
	return NULL;
}

struct error *label_namesakes(namesake_vec *all, struct intern *strings)
{
	AUTO_FREE struct namesake **members =
		(struct namesake **)calloc(all->len + 1, sizeof(struct namesake *));
	struct namesake_group rest = { members, 0 };

	TRY_ALLOC(members);
	vec_each(one, all) {
		one->label = one->function.name;
		members[rest.count++] = one;
	}
	sort_group(rest, by_name);
	while (rest.count)
		TRY(label_group(take_equals(&rest, by_name), strings));
	return NULL;
}
