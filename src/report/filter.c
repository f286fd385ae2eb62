/* Parses a filter's terms, and tests definitions against them. */
#include "match.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include <xprof/stream/message.h>
#include <xprof/stream/symbol_names.h>
#include <xprof/symbolize/demangle.h>

#include "timestamp.h"

const char *filter_option_name(enum filter_kind kind)
{
	static const char *const names[FILTER_KIND_COUNT] = {
		[FILTER_EVENT] = "--event",   [FILTER_DOMAIN] = "--domain",
		[FILTER_COMM] = "--comm",     [FILTER_PID] = "--pid",
		[FILTER_CPU] = "--cpu",	      [FILTER_IMAGE] = "--image",
		[FILTER_SYMBOL] = "--symbol", [FILTER_SINCE] = "--since",
		[FILTER_UNTIL] = "--until",   [FILTER_TID] = "--tid",
	};

	return names[kind];
}

/* The bytes before the first comma that is not inside a pair of brackets, as in map<int, int>. */
static size_t symbol_length(const char *text)
{
	size_t depth = 0;

	for (size_t i = 0; text[i]; i++) {
		if (text[i] == ',' && !depth)
			return i;
		if (strchr("<(", text[i]))
			depth++;
		else if (strchr(">)", text[i]) && depth)
			depth--;
	}
	return depth ? strcspn(text, ",") : strlen(text);
}

struct error *symbol_patterns_add(string_vec *patterns, const char *list)
{
	return parse_list_by(list, symbol_length, patterns);
}

/* A recording has real paths, and /bin is a link today. A glob's folder is resolved alone. */
static struct error *add_real_path(string_vec *patterns, char *pattern)
{
	AUTO_BUFFER struct buffer path = { 0 };
	AUTO_FREE char *real = realpath(pattern, NULL);
	char *slash = strrchr(pattern, '/');

	if (real)
		return strcmp(real, pattern) == 0 ? NULL : string_vec_add(patterns, real);
	if (!slash)
		return NULL;
	*slash = '\0';
	real = realpath(pattern, NULL);
	if (!real || strcmp(real, pattern) == 0)
		return NULL;
	buffer_printf(&path, "%s/%s", real, slash + 1);
	return string_vec_add(patterns, buffer_string(&path));
}

struct error *image_patterns_add(string_vec *patterns, const char *list)
{
	CLEANUP(string_vec_deinit) string_vec items = { 0 };

	TRY(parse_list(list, &items));
	vec_each(item, &items) {
		TRY(string_vec_add(patterns, *item));
		TRY(add_real_path(patterns, *item));
	}
	return NULL;
}

static struct error *parse_term(struct filter_term *term, enum filter_kind kind, const char *text)
{
	switch (kind) {
	case FILTER_SINCE:
	case FILTER_UNTIL:
		free(TAKE(term->typed));
		return timestamp_parse(text, clock_ns(CLOCK_REALTIME), &term->timestamp);
	case FILTER_PID:
	case FILTER_TID:
	case FILTER_CPU:
		return parse_number_list(text, INT32_MAX, &term->numbers);
	case FILTER_SYMBOL:
		return symbol_patterns_add(&term->patterns, text);
	case FILTER_DOMAIN:
		TRY(parse_list(text, &term->patterns));
		/* A guest's name may have commas in it. */
		return strchr(text, ',') ? string_vec_add(&term->patterns, text) : NULL;
	default:
		return parse_list(text, &term->patterns);
	}
}

static struct error *add_typed(struct filter_term *term, const char *tag, const char *text)
{
	char *typed;

	TRY_ALLOC(asprintf(&typed, "%s%s%s%s", term->typed ?: "", term->typed ? "," : "", tag,
			   text) >= 0);
	free(term->typed);
	term->typed = typed;
	return NULL;
}

struct error *filter_add(struct filter *filter, enum filter_kind kind, const char *text)
{
	TRY(parse_term(&filter->terms[kind], kind, text));
	return add_typed(&filter->terms[kind], "", text);
}

struct error *filter_add_images(struct filter *filter, const string_vec *patterns, bool excludes)
{
	struct filter_term *term = &filter->terms[FILTER_IMAGE];

	vec_each(pattern, patterns) {
		TRY(string_vec_add(excludes ? &term->excluded : &term->patterns, *pattern));
		TRY(add_typed(term, excludes ? "image-exclude:" : "", *pattern));
	}
	return NULL;
}

struct error *filter_add_periods(struct filter *filter, const char *list)
{
	TRY(parse_number_list(list, UINT32_MAX - 1, &filter->terms[FILTER_EVENT].numbers));
	return add_typed(&filter->terms[FILTER_EVENT], "count:", list);
}

struct error *filter_add_unit_masks(struct filter *filter, const char *list)
{
	CLEANUP(string_vec_deinit) string_vec items = { 0 };

	TRY(parse_list(list, &items));
	vec_each(item, &items) {
		char *end;
		const uint64_t mask = strtoull(*item, &end, 0);

		if (*end || **item == '-')
			return error_new("'%s' is not a number such as 65 or 0x41", *item);
		TRY_ALLOC(vec_push(&filter->terms[FILTER_EVENT].unit_masks, mask));
	}
	return add_typed(&filter->terms[FILTER_EVENT], "unit-mask:", list);
}

struct error *filter_check(const struct filter *filter)
{
	const struct filter_term *since = &filter->terms[FILTER_SINCE];
	const struct filter_term *until = &filter->terms[FILTER_UNTIL];

	if (since->typed && until->typed && !filter_has_time_of_day(filter) &&
	    since->timestamp.ns > until->timestamp.ns)
		return error_new("--since %s is after --until %s; swap them", since->typed,
				 until->typed);
	return NULL;
}

void filter_deinit(struct filter *filter)
{
	for (size_t kind = 0; kind < FILTER_KIND_COUNT; kind++) {
		free(TAKE(filter->terms[kind].typed));
		string_vec_deinit(&filter->terms[kind].patterns);
		string_vec_deinit(&filter->terms[kind].excluded);
		vec_deinit(&filter->terms[kind].numbers);
		vec_deinit(&filter->terms[kind].unit_masks);
	}
}

uint32_t filter_kinds_in_use(const struct filter *filter)
{
	uint32_t kinds = 0;

	for (size_t kind = 0; kind < FILTER_KIND_COUNT; kind++)
		kinds |= filter->terms[kind].typed ? FILTER_BIT(kind) : 0;
	return kinds;
}

bool pattern_matches(const char *pattern, const char *name)
{
	/* "[vdso]" is a name, not a choice of one letter. */
	bool is_bracketed_name = pattern[0] == '[' && !strpbrk(pattern, "*?") &&
				 strcspn(pattern, "]") + 1 == strlen(pattern);

	return strcmp(pattern, name) == 0 || (!is_bracketed_name && fnmatch(pattern, name, 0) == 0);
}

static bool has_signature(const char *pattern, const char *linkage)
{
	AUTO_BUFFER struct buffer wanted = { 0 };
	AUTO_BUFFER struct buffer signature = { 0 };

	demangle_signature(pattern, &wanted);
	demangle_signature(linkage, &signature);
	return strcmp(buffer_string(&wanted), buffer_string(&signature)) == 0;
}

static bool name_matches(const char *pattern, const char *name, const char *linkage)
{
	return pattern_matches(pattern, name) ||
	       (strcmp(name, linkage) != 0 &&
		(pattern_matches(pattern, linkage) || has_signature(pattern, linkage)));
}

static bool list_matches(const char *pattern, const char *list)
{
	size_t length;

	for (const char *at = list, *next; at; at = next) {
		AUTO_BUFFER struct buffer linkage = { 0 };
		AUTO_BUFFER struct buffer name = { 0 };

		next = name_split(at, &length);
		buffer_append(&linkage, at, length);
		demangle(buffer_string(&linkage), &name);
		if (name_matches(pattern, buffer_string(&name), buffer_string(&linkage)))
			return true;
	}
	return false;
}

static bool any_name_matches(const char *pattern, const struct function_name *function)
{
	return name_matches(pattern, function->name, function->linkage) ||
	       (name_is_list(function->linkage) && list_matches(pattern, function->linkage)) ||
	       list_matches(pattern, function->aliases);
}

static bool is_label_of(const char *mark, const struct function_name *function)
{
	char *end;

	if (function->declared_at)
		return strcmp(mark + 1, function->declared_at) == 0;
	return strncmp(mark, ADDRESS_MARK, strlen(ADDRESS_MARK)) == 0 &&
	       strtoull(mark + strlen(ADDRESS_MARK), &end, 16) == function->address && !*end;
}

bool function_matches(const char *pattern, const struct function_name *function)
{
	const char *mark = strrchr(pattern, '@');
	AUTO_BUFFER struct buffer name = { 0 };

	if (any_name_matches(pattern, function))
		return true;
	if (!mark || !is_label_of(mark, function))
		return false;
	buffer_append(&name, pattern, (size_t)(mark - pattern));
	return any_name_matches(buffer_string(&name), function);
}

bool image_matches_any(const string_vec *patterns, const char *name, const char *path)
{
	vec_each(pattern, patterns)
		if (pattern_matches(*pattern, name) ||
		    (strchr(*pattern, '/') && pattern_matches(*pattern, path)))
			return true;
	return false;
}

struct event_name event_name_split(const char *event)
{
	const int length = (int)strcspn(event, ":");
	const char *count = event + length + (event[length] == ':');
	const char *mask = count + strspn(count, "0123456789");
	struct event_name name = { 0 };

	SET_TEXT(name.plain, strcmp(event, "cycles") == 0 ? "CPU_CLK_UNHALTED" : event);
	SET_TEXT(name.without_mask, event);
	if (mask == count || (*mask && *mask != ':'))
		return name;

	const int head = (int)(mask - event);

	mask += *mask == ':';

	const char *modes = strchrnul(mask, ':');

	snprintf(name.plain, sizeof(name.plain), "%.*s", length, event);
	snprintf(name.without_mask, sizeof(name.without_mask), "%.*s:0%s", head, event, modes);
	if (isdigit((unsigned char)*mask))
		name.unit_mask = strtoull(mask, NULL, 0);
	else
		snprintf(name.mask_name, sizeof(name.mask_name), "%.*s", (int)(modes - mask), mask);
	return name;
}

/* A name that is NULL or empty matches nothing. */
static uint32_t test_names(const struct filter *filter, enum filter_kind kind, const char *name,
			   const char *other_name)
{
	if (!filter->terms[kind].patterns.len)
		return 0;
	vec_each(pattern, &filter->terms[kind].patterns)
		if ((name && *name && pattern_matches(*pattern, name)) ||
		    (other_name && *other_name && pattern_matches(*pattern, other_name)))
			return 0;
	return FILTER_BIT(kind);
}

static int compare_numbers(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static uint32_t test_number(const struct filter *filter, enum filter_kind kind, uint32_t number)
{
	const u32_vec *numbers = &filter->terms[kind].numbers;

	if (!numbers->len ||
	    bsearch(&number, numbers->data, numbers->len, sizeof(number), compare_numbers))
		return 0;
	return FILTER_BIT(kind);
}

uint32_t filter_test_source(const struct filter *filter, const struct source_def *source)
{
	const u64_vec *masks = &filter->terms[FILTER_EVENT].unit_masks;
	const struct event_name name = event_name_split(source->event);
	bool has_mask = !masks->len;

	vec_each(mask, masks)
		has_mask |= *mask == name.unit_mask && !*name.mask_name;
	return test_names(filter, FILTER_EVENT, source->event, name.plain) |
	       test_number(filter, FILTER_EVENT, (uint32_t)MIN(source->period, UINT32_MAX)) |
	       (has_mask ? 0 : FILTER_BIT(FILTER_EVENT));
}

uint32_t filter_test_domain(const struct filter *filter, const struct domain_def *domain)
{
	const struct filter_term *term = &filter->terms[FILTER_DOMAIN];

	vec_each(item, &term->patterns)
		if (word_names_domain(*item, domain->domid, domain->name, domain->uuid) ||
		    (!is_decimal(*item) && pattern_matches(*item, domain->name)))
			return 0;
	return term->typed ? FILTER_BIT(FILTER_DOMAIN) : 0;
}

uint32_t filter_test_context(const struct filter *filter, const struct context_def *context)
{
	return test_names(filter, FILTER_COMM, context->comm, NULL) |
	       test_number(filter, FILTER_PID, context->pid) |
	       test_number(filter, FILTER_TID, context->tid) |
	       test_number(filter, FILTER_CPU, context->cpu);
}

/* Only by the exact label: a glob such as "*own*" is after real names. */
static uint32_t test_label(const struct filter *filter, enum filter_kind kind, const char *label)
{
	const struct filter_term *term = &filter->terms[kind];

	vec_each(pattern, &term->patterns)
		if (strcmp(*pattern, label) == 0)
			return 0;
	return term->patterns.len ? FILTER_BIT(kind) : 0;
}

uint32_t filter_test_unsampled(const struct filter *filter)
{
	const uint32_t of_tasks = FILTER_BIT(FILTER_COMM) | FILTER_BIT(FILTER_PID) |
				  FILTER_BIT(FILTER_TID) | FILTER_BIT(FILTER_CPU);

	return (filter_kinds_in_use(filter) & of_tasks) |
	       test_label(filter, FILTER_IMAGE, UNSAMPLED_NAME) |
	       test_label(filter, FILTER_SYMBOL, UNSAMPLED_NAME);
}

static uint32_t test_symbol(const struct filter *filter, const struct function_name *function)
{
	const string_vec *patterns = &filter->terms[FILTER_SYMBOL].patterns;

	vec_each(pattern, patterns)
		if (function_matches(*pattern, function))
			return 0;
	return patterns->len ? FILTER_BIT(FILTER_SYMBOL) : 0;
}

uint32_t filter_test_function(const struct filter *filter, const struct image_def *image,
			      const struct function_name *function)
{
	uint32_t rejected = function ? test_symbol(filter, function)
				     : test_label(filter, FILTER_SYMBOL, UNKNOWN_NAME);
	const struct filter_term *images = &filter->terms[FILTER_IMAGE];

	if (image_matches_any(&images->excluded, image->name, image->path) ||
	    (images->patterns.len &&
	     !image_matches_any(&images->patterns, image->name, image->path)))
		rejected |= FILTER_BIT(FILTER_IMAGE);
	return rejected;
}

bool filter_has_time_of_day(const struct filter *filter)
{
	return filter->terms[FILTER_SINCE].timestamp.is_time_of_day ||
	       filter->terms[FILTER_UNTIL].timestamp.is_time_of_day;
}

struct span filter_window(const struct filter *filter, struct span recorded)
{
	const struct filter_term *since = &filter->terms[FILTER_SINCE];
	const struct filter_term *until = &filter->terms[FILTER_UNTIL];
	struct span window = { since->timestamp.ns,
			       until->typed ? until->timestamp.ns : UINT64_MAX };

	if (since->timestamp.is_time_of_day)
		window.start = time_of_day_around(since->timestamp.ns, recorded.end).latest;
	if (until->timestamp.is_time_of_day) {
		struct occurrences found = time_of_day_around(until->timestamp.ns, recorded.end);
		uint64_t start = MAX(window.start, recorded.start);

		/* "Until 03:15", of a recording that stopped at 03:12, does not mean yesterday. */
		bool means_next =
			found.latest < start && found.next - recorded.end < start - found.latest;

		window.end = means_next ? found.next : found.latest;
	}
	return window;
}

void image_choice_deinit(struct image_choice *choice)
{
	string_vec_deinit(&choice->images);
	string_vec_deinit(&choice->libraries);
	string_vec_deinit(&choice->excluded);
	string_vec_deinit(&choice->excluded_libraries);
}
