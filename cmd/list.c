/* xprof list: the events that this machine really has, each tried on its source. */
#include "cmd.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>

#include <xprof/collector/events.h>
#include <xprof/xen/xen.h>

static const char help[] =
	"Usage: xprof list [options] [WORD]...\n"
	"       xprof list --encode EVENTS\n"
	"\n"
	"List the events that this machine supports, by source.\n"
	"\n"
	"A WORD is part of a name, or a pattern with wildcards; a source: perf, xenoprof, vcpu;\n"
	"or a kind: software, hardware, oprofile, vendor, pmu, tracepoint.\n"
	"\n"
	"  -a, --all            also those that have a name here but cannot be counted\n"
	"  -e, --encode EVENTS  show what these events mean to perf_event_open\n"
	"  -h, --help           show this\n";

static const struct listed_family {
	const char *word, *title;
	bool is_hardware;
} kinds[] = {
	[FAMILY_SOFTWARE] = { "software", "software events", false },
	[FAMILY_HARDWARE] = { "hardware", "hardware events", true },
	[FAMILY_OPROFILE] = { "oprofile", "OProfile's names", true },
	[FAMILY_VENDOR] = { "vendor", "this CPU's own events", true },
	[FAMILY_PMU] = { "pmu", "events of the kernel's PMUs", false },
	[FAMILY_TRACEPOINT] = { "tracepoint", "tracepoints", false },
};

static const char *const sources[] = { "perf", "xenoprof", "vcpu" };

struct event_listing {
	bool shows_all;
	unsigned int sources, kinds; /* a bit for each that was named */
	VEC(const char *) patterns;
	size_t matches;
};

/* The events of one kind on one source. */
struct event_section {
	struct event_listing *listing;
	const struct xenoprof_offer *xenoprof; /* NULL for perf */
	char title[200];
	size_t shown;
	bool tracepoints_work;
	struct error *refusal; /* the first */
};

static void listing_deinit(struct event_listing *listing)
{
	vec_deinit(&listing->patterns);
}

static bool is_chosen(unsigned int named, size_t index)
{
	return !named || (named >> index & 1);
}

static bool matches(const struct event_listing *listing, const char *name)
{
	vec_each(pattern, &listing->patterns)
		if (strcasestr(name, *pattern) || fnmatch(*pattern, name, FNM_CASEFOLD) == 0)
			return true;
	return !listing->patterns.len;
}

static struct error *try_on_perf(const struct event *event)
{
	CLEANUP(event_plan_deinit) struct event_plan plan = { 0 };
	struct perf_event_attr attr = { .disabled = 1 };

	TRY(event_plan_init(&plan, event));
	event_to_attr(event, &attr);

	int errnum = event_probe(event, &attr, &plan, plan.is_per_chip);

	return errnum ? event_explain(event, &attr, "count", plan.is_per_chip ? -1 : 0, errnum)
		      : NULL;
}

/* Closing a tracepoint takes the kernel tens of milliseconds, so one speaks for them all. */
static bool works(struct event_section *section, const struct event *event)
{
	if (section->xenoprof)
		return xenoprof_takes(section->xenoprof, event);
	if (section->tracepoints_work)
		return true;

	struct error *refusal = try_on_perf(event);

	section->tracepoints_work = !refusal && event->type == PERF_TYPE_TRACEPOINT;
	error_keep_first(&section->refusal, refusal);
	return !refusal;
}

static void print_title(struct event_section *section)
{
	if (!section->shown++)
		printf("%s%s:\n", section->listing->matches ? "\n" : "", section->title);
	section->listing->matches++;
}

static struct error *print_event(void *context, const struct event *event, const char *description)
{
	struct event_section *section = context;

	if (!matches(section->listing, event->name))
		return NULL;

	bool is_there = works(section, event);

	if (!is_there && !section->listing->shows_all)
		return NULL;
	print_title(section);
	printf("  %-*s%s%s\n", *description || !is_there ? 42 : 0, event->name,
	       !is_there      ? " (not supported) "
	       : *description ? " "
			      : "",
	       description);
	return NULL;
}

static void print_absence(struct event_section *section, const char *why)
{
	print_title(section);
	printf("  none%s%s\n", *why ? ": " : "", why);
}

static const char *explain_absence(enum event_family family, const struct event_section *section,
				   const struct error *error)
{
	if (!section->xenoprof && kinds[family].is_hardware && !machine_has_pmu())
		return family == FAMILY_HARDWARE
			       ? "there is no PMU, so cycles is sampled by the timer"
		       : family == FAMILY_OPROFILE
			       ? "there is no PMU, so CPU_CLK_UNHALTED is sampled "
				 "by the timer"
			       : "there is no PMU";
	error = error ?: section->refusal;
	return error ? error->message : "";
}

static void print_kinds(struct event_listing *listing, const char *source,
			const struct xenoprof_offer *xenoprof)
{
	for (enum event_family family = 0; family < ARRAY_LEN(kinds); family++) {
		struct event_section section = { .listing = listing, .xenoprof = xenoprof };

		if (!is_chosen(listing->kinds, family) || (xenoprof && !kinds[family].is_hardware))
			continue;
		snprintf(section.title, sizeof(section.title), "%s, %s", source,
			 kinds[family].title);

		AUTO_ERROR struct error *error =
			events_list(family, &(struct event_visitor){ print_event, &section });

		if (!section.shown && (!listing->patterns.len || section.refusal))
			print_absence(&section, explain_absence(family, &section, error));
		error_destroy(section.refusal);
	}
}

static void print_xenoprof(struct event_listing *listing)
{
	struct event_section section = { .listing = listing, .title = "xenoprof" };
	struct xenoprof_offer offer;
	AUTO_ERROR struct error *absence = xen_ask_xenoprof(&offer);

	if (absence) {
		if (!listing->patterns.len)
			print_absence(&section, absence->message);
		return;
	}
	snprintf(section.title, sizeof(section.title), "xenoprof (%s, %zu%s counters)",
		 offer.cpu_type, offer.counters ?: 2, offer.counters ? "" : " or more");
	print_kinds(listing, section.title, &offer);
}

static void print_vcpu(struct event_listing *listing)
{
	struct event_section section = { .listing = listing, .title = "vcpu" };

	if (!is_chosen(listing->kinds, FAMILY_SOFTWARE) || !matches(listing, "cpu-clock"))
		return;
	if (!xen_is_dom0()) {
		print_absence(&section, "this machine is not a Xen dom0");
		return;
	}
	print_title(&section);
	printf("  %-42s %s\n", "cpu-clock", "the CPU time of guests");
}

static struct error *print_events(struct event_listing *listing)
{
	unsigned int chosen = listing->sources ?: xen_is_dom0() ? 0 : 1;

	if (is_chosen(chosen, 0))
		print_kinds(listing, sources[0], NULL);
	if (is_chosen(chosen, 1))
		print_xenoprof(listing);
	if (is_chosen(chosen, 2))
		print_vcpu(listing);
	if (!listing->matches && listing->patterns.len)
		return error_new("no event matches '%s'; xprof list shows them all",
				 listing->patterns.data[0]);
	return NULL;
}

static struct error *add_word(struct event_listing *listing, const char *word)
{
	for (size_t i = 0; i < ARRAY_LEN(sources); i++) {
		if (strcmp(word, sources[i]) == 0) {
			listing->sources |= 1U << i;
			return NULL;
		}
	}
	for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
		if (strcmp(word, kinds[i].word) == 0) {
			listing->kinds |= 1U << i;
			return NULL;
		}
	}
	TRY_ALLOC(vec_push(&listing->patterns, word));
	return NULL;
}

static void print_encoding(const struct event *event)
{
	printf("%s type=%u config=%#" PRIx64 " config1=%#" PRIx64 " config2=%#" PRIx64
	       " user=%d kernel=%d hypervisor=%d count=%" PRIu64 "\n",
	       event->name, event->type, event->config, event->config1, event->config2,
	       !event->exclude_user, !event->exclude_kernel, !event->exclude_hypervisor,
	       event->rate.count);
}

int list_main(int argc, char **argv)
{
	static const struct option options[] = { { "all", no_argument, NULL, 'a' },
						 { "encode", required_argument, NULL, 'e' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	CLEANUP(listing_deinit) struct event_listing listing = { 0 };
	CLEANUP(event_vec_deinit) event_vec encoded = { 0 };
	struct error *error = NULL;

	optind = 0;
	for (int option;
	     !error && (option = getopt_long(argc, argv, ":ae:h", options, NULL)) >= 0;) {
		if (option == 'h')
			return fputs(help, stdout) < 0;
		if (option == 'a')
			listing.shows_all = true;
		else
			error = option == 'e'
					? in_option("--encode", events_parse(optarg, &encoded))
					: bad_option(option, argv);
	}
	if (!error && encoded.len && optind < argc)
		error = error_new("unexpected argument '%s'; separate events with commas",
				  argv[optind]);
	for (int i = optind; !error && i < argc; i++)
		error = add_word(&listing, argv[i]);
	if (error)
		return fail(error, EXIT_USAGE);
	vec_each(event, &encoded)
		print_encoding(event);
	error = encoded.len ? NULL : print_events(&listing);
	if (!error && fflush(stdout) != 0)
		error = error_system(errno, "cannot write the list");
	return error ? fail(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
