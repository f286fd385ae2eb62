/* One parser for every way to name an event: it tells the kinds apart, and takes the modifiers. */
#include "names.h"

#include <ctype.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define MODIFIERS "ukhIGHDpP"
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define OPROFILE_DEFAULT "CPU_CLK_UNHALTED"
#define MAX_SPEC 110	/* a name has room for this and its modifiers */
#define MAX_EVENTS 1000 /* a recording holds 1,024 sources */

static bool parse_digits(const char *digits, int base, uint64_t *value)
{
	if (!*digits || digits[strspn(digits, base == 16 ? HEX_DIGITS : "0123456789")])
		return false;
	errno = 0;
	*value = strtoull(digits, NULL, base);
	return !errno;
}

bool parse_code(const char *text, uint64_t *value)
{
	return strncasecmp(text, "0x", 2) == 0 ? parse_digits(text + 2, 16, value)
					       : parse_digits(text, 10, value);
}

bool parse_raw_event(const char *text, struct event *event)
{
	uint64_t config;

	if (*text != 'r' || !parse_digits(text + (strncmp(text, "r0x", 3) ? 1 : 3), 16, &config))
		return false;
	*event = (struct event){ .unit = "events", .type = PERF_TYPE_RAW, .config = config };
	SET_TEXT(event->name, text);
	return true;
}

struct error *unknown_event(const struct suggestion *search)
{
	bool may_be_vendors = !*search->advice && (isupper((unsigned char)*search->typed) ||
						   strchr(search->typed, '_'));
	const char *absence = may_be_vendors ? vendor_absence() : NULL;
	const char *no_pmu =
		may_be_vendors && !machine_has_pmu() ? ", and this machine has no PMU" : "";

	if (absence)
		return error_new("unknown event '%s'%s; %s", search->typed, no_pmu, absence);
	return error_new("unknown event '%s'%s%s; %ssee xprof list", search->typed,
			 may_be_vendors ? " on this CPU" : "", no_pmu, search->advice);
}

/* In one order, so that one event has one name. */
static void name_modifiers(const char *separator, struct event *event)
{
	static const char *const precisions[] = { "", "p", "pp", "ppp", [MOST_PRECISE] = "P" };
	bool limits_modes = event->exclude_user || event->exclude_kernel;
	size_t length = strlen(event->name);
	char letters[16];

	snprintf(letters, sizeof(letters), "%s%s%s%s%s%s%s%s",
		 limits_modes && !event->exclude_user ? "u" : "",
		 limits_modes && !event->exclude_kernel ? "k" : "",
		 event->exclude_kernel && !event->exclude_hypervisor ? "h" : "",
		 event->exclude_idle ? "I" : "", event->exclude_host ? "G" : "",
		 event->exclude_guest ? "H" : "", event->is_pinned ? "D" : "",
		 precisions[event->precision]);
	if (*letters)
		snprintf(event->name + length, sizeof(event->name) - length, "%s%s", separator,
			 letters);
}

static bool are_modifiers(const char *text)
{
	return *text && !text[strspn(text, MODIFIERS)];
}

/* Xen's own code goes with the kernel's, as it did in OProfile; h asks for it apart. */
static struct error *apply_modifiers(const char *letters, const char *separator,
				     struct event *event)
{
	size_t precision = 0;

	if (!letters)
		return NULL;
	for (const char *letter = letters; *letter; letter++)
		precision += *letter == 'p';
	if (!are_modifiers(letters) || precision >= MOST_PRECISE)
		return error_new("unknown modifier ':%s' on %s; use :u for user code or :k for the "
				 "kernel, or see xprof-list(1)",
				 letters, event->name);
	if (strpbrk(letters, "ukh")) {
		event->exclude_user = !strchr(letters, 'u');
		event->exclude_kernel = !strchr(letters, 'k');
		event->exclude_hypervisor = !strpbrk(letters, "kh");
	}
	event->exclude_host = strchr(letters, 'G') && !strchr(letters, 'H');
	event->exclude_guest = strchr(letters, 'H') && !strchr(letters, 'G');
	event->exclude_idle = strchr(letters, 'I');
	event->is_pinned = strchr(letters, 'D');
	event->precision = strchr(letters, 'P') ? MOST_PRECISE : (uint8_t)precision;
	name_modifiers(separator, event);
	return NULL;
}

void event_clock_like(const struct event *event, struct event *clock)
{
	event_describe(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, clock);
	clock->exclude_user = event->exclude_user;
	clock->exclude_kernel = event->exclude_kernel;
	clock->exclude_hypervisor = event->exclude_hypervisor;
	clock->exclude_idle = event->exclude_idle;
	name_modifiers(":", clock);
}

static struct error *parse_terms(char *text, struct event *event)
{
	const char *pmu = strsep(&text, "/");
	const char *terms = strsep(&text, "/");

	if (!text)
		return error_new("%s/%s lacks its closing /", pmu, terms);
	TRY(pmu_parse(pmu, terms, event));

	bool is_renamed = *event->name;

	if (!is_renamed)
		snprintf(event->name, sizeof(event->name), "%s/%s/", pmu, terms);
	return apply_modifiers(*text ? text + (*text == ':') : NULL, is_renamed ? ":" : "", event);
}

/* NAME:REST, where NAME is none of perf's: a tracepoint, or an event of the CPU's vendor. */
static struct error *parse_foreign(char *text, struct suggestion *search, event_vec *found)
{
	char *last = strrchr(text, ':');
	const char *modifiers = last && are_modifiers(last + 1) ? last + 1 : NULL;
	AUTO_ERROR struct error *unseen = NULL;
	struct event event;
	bool is_vendors;

	if (modifiers)
		*last = '\0';

	const char *second = strchr(text, ':');

	if (second && !strchr(second + 1, ':'))
		unseen = tracepoints_find(search->typed, second + 1, found);
	if (!found->len) {
		struct error *error = vendor_parse(text, search, &event, &is_vendors);

		if (error && last && modifiers) {
			/* A unit mask may be spelt like modifiers, as AMD's and Intel's I is. */
			*last = ':';
			modifiers = NULL;
			error_destroy(error);
			error = vendor_parse(text, search, &event, &is_vendors);
		}
		TRY(error);
		if (!is_vendors && second && !isupper((unsigned char)*text) && !*search->advice)
			return unseen ? error_wrap(TAKE(unseen), "cannot look for %s", text)
				      : error_new("unknown event '%s'; see xprof list tracepoint",
						  text);
		if (!is_vendors)
			return unknown_event(search);
		TRY_ALLOC(vec_push(found, event));
	}
	vec_each(each, found)
		TRY(apply_modifiers(modifiers, ":", each));
	return NULL;
}

static struct error *parse_one(char *text, bool has_count, event_vec *found)
{
	char name[MAX_SPEC + 1];
	struct suggestion search = { .typed = name };
	const char *rest = strchr(text, ':');
	struct event event;

	if (strlen(text) > MAX_SPEC)
		return error_new("'%.40s...' is longer than an event's %d bytes", text, MAX_SPEC);
	if (strpbrk(text, "{}"))
		return error_new("groups of events are not supported; leave out the braces");
	set_text(name, strcspn(text, ":") + 1, text);
	if (strcmp(text, "default") == 0) {
		TRY(oprofile_parse(has_count ? OPROFILE_DEFAULT ":100000" : OPROFILE_DEFAULT,
				   has_count, &event));
		event.is_default = true;
	} else if (strchr(text, '/')) {
		TRY(parse_terms(text, &event));
	} else if (oprofile_matches(text, has_count)) {
		TRY(oprofile_parse(text, has_count, &event));
	} else if (generic_find(&search, &event) || parse_raw_event(name, &event) ||
		   ((!rest || are_modifiers(rest + 1)) && oprofile_find(&search, &event))) {
		TRY(apply_modifiers(rest ? rest + 1 : NULL, ":", &event));
	} else {
		return parse_foreign(text, &search, found);
	}
	TRY_ALLOC(vec_push(found, event));
	return NULL;
}

/* The commas between a PMU's slashes separate its terms. */
static size_t spec_length(const char *text)
{
	bool in_terms = false;
	size_t length = 0;

	for (; text[length] && (in_terms || text[length] != ','); length++)
		in_terms ^= text[length] == '/';
	return length;
}

static struct error *add_event(const struct event *event, event_vec *events)
{
	vec_each(earlier, events)
		if (strcmp(earlier->name, event->name) == 0)
			return error_new("%s is given twice, which would count it twice",
					 event->name);
	if (events->len == MAX_EVENTS)
		return error_new("there are over %d events; narrow the wildcards", MAX_EVENTS);
	TRY_ALLOC(vec_push(events, *event));
	return NULL;
}

static struct error *parse_all(const char *list, bool has_count, event_vec *events)
{
	CLEANUP(string_vec_deinit) string_vec items = { 0 };

	TRY(parse_list_by(list, spec_length, &items));
	vec_each(item, &items) {
		CLEANUP(event_vec_deinit) event_vec found = { 0 };

		TRY(parse_one(*item, has_count, &found));
		vec_each(event, &found)
			TRY(add_event(event, events));
	}
	return NULL;
}

struct error *events_parse(const char *list, event_vec *events)
{
	return parse_all(list, true, events);
}

struct error *events_parse_uncounted(const char *list, event_vec *events)
{
	return parse_all(list, false, events);
}

static struct error *list_tracepoints(const struct event_visitor *visitor)
{
	CLEANUP(event_vec_deinit) event_vec found = { 0 };

	TRY(tracepoints_find("*", "*", &found));
	vec_each(event, &found)
		TRY(visitor->visit(visitor->context, event, ""));
	return NULL;
}

struct error *events_list(enum event_family family, const struct event_visitor *visitor)
{
	switch (family) {
	case FAMILY_OPROFILE:
		return oprofile_list(visitor);
	case FAMILY_VENDOR:
		return vendor_list(visitor);
	case FAMILY_PMU:
		return pmu_list(visitor);
	case FAMILY_TRACEPOINT:
		return list_tracepoints(visitor);
	default:
		return generic_list(family == FAMILY_HARDWARE, visitor);
	}
}
