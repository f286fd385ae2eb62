/* OProfile's NAME:count:unitmask:kernel:user, and those of its names that need no tables. */
#include "names.h"

#include <ctype.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define MAX_FIELDS 5

static const struct portable_name {
	const char *name;
	uint64_t mask;
	uint64_t generic;
	bool is_intels;		 /* elsewhere the generic event is another one */
	const char *vendor_name; /* if libpfm4 has it by another */
} portable_names[] = {
	{ "CPU_CLK_UNHALTED", 0, PERF_COUNT_HW_CPU_CYCLES, false, NULL },
	{ "INST_RETIRED", 0, PERF_COUNT_HW_INSTRUCTIONS, false, NULL },
	{ "INST_RETIRED_ANY_P", 0, PERF_COUNT_HW_INSTRUCTIONS, false, NULL },
	{ "RETIRED_INSTRUCTIONS", 0, PERF_COUNT_HW_INSTRUCTIONS, false, NULL },
	{ "BR_INST_RETIRED", 0, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, false, NULL },
	{ "RETIRED_BRANCH_INSTRUCTIONS", 0, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, false, NULL },
	{ "BR_MISS_PRED_RETIRED", 0, PERF_COUNT_HW_BRANCH_MISSES, false, NULL },
	{ "RETIRED_MISPREDICTED_BRANCH_INSTRUCTIONS", 0, PERF_COUNT_HW_BRANCH_MISSES, false, NULL },
	{ "LLC_MISSES", 0x41, PERF_COUNT_HW_CACHE_MISSES, true, NULL },
	{ "LLC_REFS", 0x4f, PERF_COUNT_HW_CACHE_REFERENCES, true, "LLC_REFERENCES" },
};

static bool is_valid_here(const struct portable_name *known)
{
	return known && (!known->is_intels || core_is_intel());
}

static void describe(const struct portable_name *known, struct event *event)
{
	event_describe(PERF_TYPE_HARDWARE, known->generic, event);
	SET_TEXT(event->name, known->name);
}

static const struct portable_name *find_portable(struct suggestion *search)
{
	for (size_t i = 0; i < ARRAY_LEN(portable_names); i++) {
		if (strcasecmp(search->typed, portable_names[i].name) == 0)
			return &portable_names[i];
		if (is_valid_here(&portable_names[i]))
			suggestion_consider(search, portable_names[i].name);
	}
	return NULL;
}

bool oprofile_find(struct suggestion *search, struct event *event)
{
	const struct portable_name *known = find_portable(search);

	if (is_valid_here(known))
		describe(known, event);
	return is_valid_here(known);
}

struct error *oprofile_list(const struct event_visitor *visitor)
{
	for (size_t i = 0; i < ARRAY_LEN(portable_names); i++) {
		struct event event;
		char meaning[sizeof(event.name) + 16];

		if (!is_valid_here(&portable_names[i]))
			continue;
		event_describe(PERF_TYPE_HARDWARE, portable_names[i].generic, &event);
		snprintf(meaning, sizeof(meaning), "the same as %s", event.name);
		describe(&portable_names[i], &event);
		TRY(visitor->visit(visitor->context, &event, meaning));
	}
	return NULL;
}

struct fields {
	char text[sizeof(((struct event *)NULL)->name)];
	const char *at[MAX_FIELDS + 1]; /* NULL after the last */
};

static void split(const char *text, struct fields *fields)
{
	char *rest = fields->text;

	SET_TEXT(fields->text, text);
	for (size_t i = 0; i < ARRAY_LEN(fields->at); i++)
		fields->at[i] = strsep(&rest, ":");
}

/* libpfm4 has NAME:0x41 for a unit mask and NAME:MASK:u, but never a decimal number by itself. */
bool oprofile_matches(const char *text, bool has_count)
{
	struct fields fields;
	uint64_t number;

	split(text, &fields);
	if (!fields.at[1] || strchr(text, '/'))
		return false;
	if (has_count)
		return is_decimal(fields.at[1]);
	return parse_code(fields.at[1], &number) || (fields.at[2] && is_decimal(fields.at[2]));
}

static struct error *find_named_mask(const char *name, const char *mask, struct suggestion *search,
				     struct event *event, bool *found)
{
	char text[2 * sizeof(event->name)];

	snprintf(text, sizeof(text), "%s:%s", name, mask);
	return vendor_parse(text, search, event, found);
}

static struct error *find_event(const char *name, const char *mask, struct event *event)
{
	struct suggestion search = { .typed = name };
	const struct portable_name *known = find_portable(&search);
	bool is_named = mask && !isdigit((unsigned char)*mask), found = false;
	uint64_t bits = 0;

	if (mask && (is_named ? !*mask : !parse_code(mask, &bits) || bits > 0xff))
		return error_new("the unit mask '%s' is not a name, or a number up to 0xff", mask);
	if (!is_named && is_valid_here(known) && (!bits || bits == known->mask)) {
		describe(known, event);
		return NULL;
	}
	if (generic_find(&search, event) || parse_raw_event(name, event))
		return is_named || bits ? error_new("%s has no unit masks; give 0", name) : NULL;

	const char *vendor_name = known && known->vendor_name ? known->vendor_name : name;

	if (is_named)
		TRY(find_named_mask(vendor_name, mask, &search, event, &found));
	else if (mask)
		TRY(vendor_parse_masked(vendor_name, bits, &search, event, &found));
	else
		TRY(vendor_parse(vendor_name, &search, event, &found));
	if (found)
		return NULL;
	if (is_valid_here(known))
		return error_new("%s has no unit mask %s on this CPU; give 0, or see xprof list",
				 name, mask);
	if (known)
		return error_new("%s is an event of Intel's CPUs only%s; see xprof list", name,
				 machine_has_pmu() ? "" : ", and this machine has no PMU");
	return unknown_event(&search);
}

static struct error *parse_mode(const char *text, const char *mode, bool *excluded)
{
	*excluded = text && strcmp(text, "0") == 0;
	if (text && !*excluded && strcmp(text, "1") != 0)
		return error_new("the %s field is '%s'; give 0 or 1", mode, text);
	return NULL;
}

struct error *oprofile_parse(const char *text, bool has_count, struct event *event)
{
	struct fields fields;

	split(text, &fields);

	const char *const *rest = fields.at + 1 + has_count;

	if (rest[3])
		return error_new("'%s' has too many fields; write NAME%s:unitmask:kernel:user",
				 text, has_count ? ":count" : "");
	TRY(find_event(fields.at[0], rest[0], event));
	SET_TEXT(event->name, text);
	if (has_count) {
		struct error *error = parse_number(fields.at[1], 1, INT64_MAX, &event->rate.count);

		if (error)
			return error_wrap(error, "the count of %s", fields.at[0]);
	}
	TRY(parse_mode(rest[1], "kernel", &event->exclude_kernel));
	TRY(parse_mode(rest[2], "user", &event->exclude_user));
	event->exclude_hypervisor = event->exclude_kernel;
	if (event->exclude_kernel && event->exclude_user)
		return error_new("%s leaves out both the kernel and user code; set one to 1", text);
	return NULL;
}
