#include "warnings.h"

#include <stdarg.h>
#include <string.h>

#include "gaps.h"
#include "words.h"

#define UNSAMPLED_NOTABLE_PERCENT 1.0
#define CHOICES_MAX 12

struct error *warn(struct profile *profile, enum urgency urgency, const struct table *table,
		   const char *format, ...)
{
	AUTO_BUFFER struct buffer line = { 0 };
	struct warning warning = { .urgent = urgency == URGENT };
	va_list args;
	char *text;

	va_start(args, format);
	int size = vasprintf(&text, format, args);

	va_end(args);
	TRY_ALLOC(size >= 0);
	if (table && profile->table_order.len > 1) {
		append_printable(&line, table->event);
		append_printable(&line, ": ");
	}
	append_printable(&line, text);
	free(text);
	TRY(profile_keep_buffer(profile, &line, &warning.text));
	TRY_ALLOC(vec_push(&profile->warnings, warning));
	return NULL;
}

struct error *warn_of_damage(struct profile *profile, const char *path, const struct damage *damage)
{
	profile->is_damaged |= damage->places > 0;
	profile->is_unfinished |= damage->unfinished;
	if (damage->places)
		TRY(warn(profile, URGENT, NULL,
			 "%s is damaged in %s (%s skipped, %s known to be lost); "
			 "this report has the rest",
			 path, plural_words(damage->places, "place").text,
			 plural_words(damage->bytes, "byte").text,
			 plural_words(damage->samples, "sample").text));
	if (damage->unfinished)
		TRY(warn(profile, URGENT, NULL,
			 "%s is unfinished: its recorder was killed or is still running, or the "
			 "file was cut short; this report has what was written",
			 path));
	return NULL;
}

static void add_choice(struct buffer *hint, const char *lead, size_t index, const char *choice)
{
	if (index < CHOICES_MAX)
		buffer_printf(hint, "%s%s", index ? ", " : lead, choice);
	else if (index == CHOICES_MAX)
		buffer_printf(hint, " and more");
}

/* What the filter could have matched. */
static void describe_choices(const struct profile *profile, enum filter_kind kind,
			     struct buffer *hint)
{
	struct span recorded = { UINT64_MAX, 0 };

	switch (kind) {
	case FILTER_DOMAIN:
		for (size_t i = 0; i < profile->domain_labels.len; i++)
			add_choice(hint, "; the domains are ", i, profile->domain_labels.data[i]);
		break;
	case FILTER_EVENT:
		for (size_t i = 0; i < profile->tables.len; i++)
			add_choice(hint, "; the events are ", i, profile->tables.data[i].event);
		break;
	case FILTER_SINCE:
	case FILTER_UNTIL:
		vec_each(recording, &profile->recordings) {
			recorded.start = MIN(recorded.start, recording->machine.start_time);
			recorded.end = MAX(recorded.end, recording->end_time);
		}
		buffer_printf(hint, "; the recording runs from %s to %s",
			      time_words(recorded.start).text, time_words(recorded.end).text);
		break;
	default:
		/* A filter's kind is its option's name, and here also a sort key. */
		buffer_printf(hint, "; --sort %s, without it, lists what there is",
			      filter_option_name(kind) + strlen("--"));
	}
}

static struct error *warn_if_empty(struct profile *profile)
{
	const struct filter *filter = &profile->request->filter;
	uint32_t unmatched = filter_kinds_in_use(filter) & ~profile->filters_matched;
	bool has_work = false, has_idle = false;

	if (profile->entries.len)
		return NULL;
	vec_each(table, &profile->tables) {
		has_work |= table->whole.samples > 0;
		has_idle |= table->idle.samples > 0;
	}
	if (!has_work && has_idle)
		return warn(profile, URGENT, NULL, "every sample is idle; record while work runs");
	if (!has_work)
		return warn(profile, URGENT, NULL,
			    "there are no samples; record for longer, or more often with -F");
	if (!unmatched)
		return warn(profile, URGENT, NULL,
			    "no samples match all the filters at once; leave one out");
	for (enum filter_kind kind = 0; kind < FILTER_KIND_COUNT; kind++) {
		AUTO_BUFFER struct buffer hint = { 0 };

		if (!(unmatched & FILTER_BIT(kind)))
			continue;
		describe_choices(profile, kind, &hint);
		TRY(warn(profile, URGENT, NULL, "no samples match %s %s%s",
			 filter_option_name(kind), filter->terms[kind].typed,
			 buffer_string(&hint)));
	}
	return NULL;
}

static struct error *warn_of_overflow(struct profile *profile)
{
	uint64_t largest = 0;

	vec_each(table, &profile->tables) {
		largest = MAX(largest, MAX(table->whole.weight, table->idle.weight));
		largest = MAX(largest, table_lost(table));
		for (size_t kind = 0; kind < ARRAY_LEN(table->losses); kind++)
			largest = MAX(largest,
				      MAX(table->losses[kind].count, table->losses[kind].ns));
	}
	vec_each(account, &profile->accounts)
		vec_each(vcpu, &account->vcpus)
			largest = MAX(MAX(largest, vcpu->running_ns),
				      MAX(vcpu->waiting_ns, vcpu->blocked_ns));
	if (largest < UINT64_MAX)
		return NULL;
	return warn(profile, URGENT, NULL,
		    "a sum overflowed 64 bits and was capped, so totals and percentages are wrong; "
		    "report on a shorter time with --since and --until");
}

static struct error *warn_of_losses(struct profile *profile, const struct table *table)
{
	const struct loss_sum *losses = table->losses;
	const struct loss_sum *unknown = &losses[LOSS_KIND_COUNT];

	if (table_is_trace(table) && table_lost(table))
		return warn(profile, ORDINARY, table,
			    "%s of Xen's trace lost, so these sums are too low",
			    plural_words(table_lost(table), "record").text);
	if (losses[LOSS_SOURCE_FULL].count)
		TRY(warn(profile, ORDINARY, table,
			 "%s lost because the kernel's or Xen's buffer was full; "
			 "sample less often, with a lower -F or a higher -c",
			 plural_words(losses[LOSS_SOURCE_FULL].count, "sample").text));
	if (losses[LOSS_RING_FULL].count)
		TRY(warn(profile, ORDINARY, table,
			 "%s lost because xprof could not name and write them fast enough; "
			 "sample less often, or record to a faster disk",
			 plural_words(losses[LOSS_RING_FULL].count, "sample").text));
	if (losses[LOSS_NOT_WRITTEN].count)
		TRY(warn(profile, ORDINARY, table,
			 "%s lost because they could not be written, as the disk was full or "
			 "failed; free space, or lower --keep-size",
			 plural_words(losses[LOSS_NOT_WRITTEN].count, "sample").text));
	if (losses[LOSS_THROTTLED].count || losses[LOSS_THROTTLED].ns)
		TRY(warn(profile, ORDINARY, table,
			 "the kernel throttled sampling %s, for %s in all; "
			 "lower -F, or raise kernel.perf_event_max_sample_rate",
			 plural_words(losses[LOSS_THROTTLED].count, "time").text,
			 duration_words(losses[LOSS_THROTTLED].ns).text));
	if (losses[LOSS_TASK_EVENTS].count)
		TRY(warn(profile, ORDINARY, table,
			 "news of processes and their mappings was lost %s, so some samples may "
			 "lack names or have stale ones; sample less often, or fewer processes",
			 plural_words(losses[LOSS_TASK_EVENTS].count, "time").text));
	if (unknown->count || unknown->ns)
		TRY(warn(profile, ORDINARY, table,
			 "there are losses of a kind that this xprof does not know; "
			 "read the recording with a newer one"));
	return NULL;
}

static struct error *warn_of_unsampled_time(struct profile *profile)
{
	AUTO_FREE uint64_t *sampled_ns = calloc(profile->accounts.len + 1, sizeof(*sampled_ns));

	TRY_ALLOC(sampled_ns);
	vec_each(entry, &profile->entries) {
		const struct context *context = profile_context(profile, entry->context);
		uint64_t *sum = &sampled_ns[context->account];

		if (unit_is_time(BY_ID(profile->tables, context->table)->unit))
			*sum = saturating_add(*sum, entry->tally.weight);
	}
	vec_each(id, &profile->account_order) {
		const struct account *account = BY_ID(profile->accounts, *id);
		uint64_t unsampled = account->unsampled_ns;
		uint64_t running = 0;

		vec_each(vcpu, &account->vcpus)
			running = saturating_add(running, vcpu->running_ns);
		running = running ? MAX(running, unsampled)
				  : saturating_add(sampled_ns[*id], unsampled);
		if (percent_of(unsampled, running) > UNSAMPLED_NOTABLE_PERCENT)
			TRY(warn(profile, ORDINARY, NULL,
				 "domain %s ran for %s (%s of its time) that no sample stands for: "
				 "it ran in bursts between samples; raise --guest-freq",
				 *BY_ID(profile->domain_labels, account->domain),
				 duration_words(unsampled).text,
				 share_words(unsampled, running).text));
	}
	return NULL;
}

static struct error *warn_of_calls(struct profile *profile)
{
	const struct report_request *request = profile->request;

	if (!request_sums_calls(request) || !profile->entries.len)
		return NULL;
	vec_each(table, &profile->tables)
		if (table->shown.samples && !table->has_stacks && !table_is_trace(table))
			TRY(warn(profile, URGENT, table,
				 "the samples have no stacks, so their callers are not known; "
				 "record with -g"));
	for (enum relation relation = 0; relation < RELATION_COUNT; relation++) {
		bool is_found = !request->relatives_of[relation];

		vec_each(table, &profile->tables)
			is_found |= table->relatives[relation].total.samples > 0;
		if (!is_found)
			TRY(warn(profile, URGENT, NULL,
				 "no stack has the function %s; --children lists those there are",
				 request->relatives_of[relation]));
	}
	return NULL;
}

static struct error *warn_of_tables_left_out(struct profile *profile)
{
	const struct report_format *format = profile->request->format;

	vec_each(id, &profile->table_order) {
		const struct table *table = BY_ID(profile->tables, *id);

		if (format->is_export && table->shown.samples && *id != profile_main_table(profile))
			TRY(warn(profile, ORDINARY, table,
				 "left out, as --format=%s holds one event; choose it with --event",
				 format->name));
	}
	return NULL;
}

struct error *warn_of_what_is_missing(struct profile *profile)
{
	TRY(warn_of_overflow(profile));
	TRY(warn_if_empty(profile));
	TRY(warn_of_calls(profile));
	TRY(warn_of_tables_left_out(profile));
	vec_each(note, &profile->notes.keys)
		TRY(warn(profile, ORDINARY, NULL, "%s", note->bytes));
	vec_each(table, &profile->tables)
		TRY(warn_of_losses(profile, table));
	TRY(warn_of_unsampled_time(profile));
	vec_each(id, &profile->table_order)
		TRY(warn_of_gaps(profile, *id));
	return NULL;
}
