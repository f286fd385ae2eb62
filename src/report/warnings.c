/* Warns of damage, losses and empty results, and puts all warnings in order. */
#include "warnings.h"

#include <stdarg.h>
#include <string.h>

#include "formatting.h"
#include "image_warnings.h"
#include "remedies.h"
#include "unsampled.h"

#define CHOICES_MAX 12

__attribute__((format(printf, 4, 0))) static struct error *
add_warning(struct profile *profile, struct warning warning, const struct table *table,
	    const char *format, va_list args)
{
	AUTO_BUFFER struct buffer line = { 0 };
	char *text;

	TRY_ALLOC(vasprintf(&text, format, args) >= 0);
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

struct error *warn(struct profile *profile, enum urgency urgency, const struct table *table,
		   const char *format, ...)
{
	va_list args;

	va_start(args, format);
	struct error *error = add_warning(profile, (struct warning){ .urgent = urgency == URGENT },
					  table, format, args);

	va_end(args);
	return error;
}

struct error *warn_once(struct profile *profile, const char *format, ...)
{
	warning_vec *warnings = &profile->warnings;
	va_list args;

	va_start(args, format);
	struct error *error =
		add_warning(profile, (struct warning){ .urgent = true }, NULL, format, args);

	va_end(args);
	for (size_t i = 1; !error && i < warnings->len; i++)
		warnings->len -= BY_ID(*warnings, i)->text == BY_ID(*warnings, warnings->len)->text;
	return error;
}

struct error *warn_of_share(struct profile *profile, const struct table *table, double percent,
			    const char *format, ...)
{
	va_list args;

	va_start(args, format);
	struct error *error =
		add_warning(profile, (struct warning){ .percent = percent }, table, format, args);

	va_end(args);
	return error;
}

struct error *warn_of_damage(struct profile *profile, const char *path, const struct damage *damage)
{
	profile->is_damaged |= damage->places > 0;
	profile->is_unfinished |= damage->unfinished;
	if (damage->places)
		TRY(warn(profile, URGENT, NULL,
			 "%s is damaged in %s (%s skipped, %s known to be lost); "
			 "this report has the rest",
			 path, format_plural(damage->places, "place").text,
			 format_plural(damage->bytes, "byte").text,
			 format_plural(damage->samples, "sample").text));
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
			      format_time(recorded.start).text, format_time(recorded.end).text);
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

	vec_each(table, &profile->tables) {
		if (table->shown.samples)
			return NULL;
		has_work |= table->whole.samples > 0;
		has_idle |= table->idle.samples > 0;
	}
	if (!has_work && has_idle && !profile->entries.len)
		return warn(profile, URGENT, NULL, "every sample is idle; record while work runs");
	if (!has_work)
		return warn(profile, URGENT, NULL,
			    "there are no samples; record for longer, or with %s",
			    profile->streams.len ? rate_remedy(profile->streams.data, true)
						 : "a higher -F");
	if (profile->entries.len)
		return NULL;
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
		largest = MAX(largest, table->lost);
	}
	vec_each(stream, &profile->streams)
		for (size_t kind = 0; kind < ARRAY_LEN(stream->losses); kind++)
			largest = MAX(largest,
				      MAX(stream->losses[kind].count, stream->losses[kind].ns));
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

static double percent_lost(const struct table *table, uint64_t samples)
{
	return percent_of(samples, saturating_add(table->shown.samples, table->lost));
}

static struct error *warn_of_losses(struct profile *profile, const struct stream *stream)
{
	const struct table *table = BY_ID(profile->tables, stream->table);
	const struct loss_sum *losses = stream->losses;
	const struct loss_sum *throttled = &losses[LOSS_THROTTLED],
			      *unknown = &losses[LOSS_KIND_COUNT];
	const uint64_t in_source = losses[LOSS_SOURCE_FULL].count,
		       in_ring = losses[LOSS_RING_FULL].count;
	const uint64_t not_written = losses[LOSS_NOT_WRITTEN].count;
	const uint64_t lost = saturating_add(saturating_add(in_source, in_ring), not_written);
	const struct span span = profile_span(profile);
	const char *slower = rate_remedy(stream, false);

	if (table_is_trace(table) && lost)
		return warn_of_share(profile, table, percent_lost(table, lost),
				     "%s of Xen's trace lost, so these sums are too low",
				     format_plural(lost, "record").text);
	if (in_source)
		TRY(warn_of_share(profile, table, percent_lost(table, in_source),
				  "%s lost because the kernel's or Xen's buffer was full; "
				  "sample less often, with %s",
				  format_plural(in_source, "sample").text, slower));
	if (in_ring)
		TRY(warn_of_share(
			profile, table, percent_lost(table, in_ring),
			"%s lost because xprof could not name and write them fast enough; "
			"sample less often, with %s, or record to a faster disk",
			format_plural(in_ring, "sample").text, slower));
	if (not_written)
		TRY(warn_of_share(
			profile, table, percent_lost(table, not_written),
			"%s lost because they could not be written, as the disk was full or "
			"failed; free space, or lower --keep-size",
			format_plural(not_written, "sample").text));
	if (throttled->count || throttled->ns)
		TRY(warn_of_share(
			profile, table,
			percent_of(throttled->ns,
				   saturating_add(throttled->ns, stream->counts_time
									 ? table->shown.weight
									 : span.end - span.start)),
			"the kernel throttled sampling %s, for %s in all; "
			"record with %s, or raise kernel.perf_event_max_sample_rate",
			format_plural(throttled->count, "time").text,
			format_duration(throttled->ns).text, slower));
	if (losses[LOSS_TASK_EVENTS].count)
		TRY(warn(
			profile, ORDINARY, table,
			"records of processes and their mappings were lost %s, so some samples may "
			"lack names or have stale ones; sample less often, or fewer processes",
			format_plural(losses[LOSS_TASK_EVENTS].count, "time").text));
	if (unknown->count || unknown->ns)
		TRY(warn(profile, ORDINARY, table,
			 "there are losses of a kind that this xprof does not know; "
			 "read the recording with a newer one"));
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
				 "the samples have no stacks, so their callers are not known; %s",
				 stacks_remedy(profile, table)));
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

static struct error *warn_of_cpus(struct profile *profile)
{
	const bool is_filtered = profile->request->filter.terms[FILTER_CPU].typed;

	if (is_filtered && profile->is_on_xen)
		TRY(warn(profile, URGENT, NULL,
			 profile->has_physical_cpus
				 ? "--cpu picks dom0's vCPUs for dom0's samples, and physical CPUs "
				   "for guests'"
				 : "--cpu picks dom0's vCPUs, and not the host's CPUs"));
	vec_each(table, &profile->tables)
		if (table->without_cpu.samples)
			TRY(warn(profile, URGENT, table,
				 "--cpu leaves out %s (%s) for which no CPU was recorded%s",
				 format_plural(table->without_cpu.samples, "sample").text,
				 format_share(table->without_cpu.weight, table->whole.weight).text,
				 profile->has_guests ? "; for guests, use --domain and --sort vcpu"
						     : ""));
	return NULL;
}

static struct error *warn_of_clock(struct profile *profile)
{
	vec_each(id, &profile->account_order)
		if (BY_ID(profile->accounts, *id)->clock_stepped_back)
			return warn(profile, URGENT, NULL,
				    "Xen's clock went backwards, so running times and weights are "
				    "too low, and waiting times too high");
	return NULL;
}

static int compare_warnings(const void *left, const void *right, void *opaque)
{
	const struct warning *warnings = opaque;
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return COMPARE(warnings[b].urgent, warnings[a].urgent) ?: COMPARE(warnings[b].percent, warnings[a].percent) ?: COMPARE(a, b);
}

/* Equals keep their order. */
static struct error *sort_warnings(warning_vec *warnings)
{
	CLEANUP(u32_vec_deinit) u32_vec order = { 0 };
	warning_vec sorted = { 0 };

	for (uint32_t i = 0; i < warnings->len; i++)
		TRY_ALLOC(vec_push(&order, i));
	if (!order.len)
		return NULL;
	qsort_r(order.data, order.len, sizeof(*order.data), compare_warnings, warnings->data);
	TRY_ALLOC(vec_resize(&sorted, order.len));
	for (size_t i = 0; i < order.len; i++)
		sorted.data[i] = warnings->data[order.data[i]];
	vec_deinit(warnings);
	*warnings = sorted;
	return NULL;
}

struct error *warn_of_what_is_missing(struct profile *profile)
{
	TRY(warn_of_overflow(profile));
	TRY(warn_if_empty(profile));
	TRY(warn_of_calls(profile));
	TRY(warn_of_cpus(profile));
	TRY(warn_of_clock(profile));
	TRY(warn_of_tables_left_out(profile));
	vec_each(note, &profile->notes.keys)
		TRY(warn(profile, ORDINARY, NULL, "%s", note->bytes));
	vec_each(stream, &profile->streams)
		TRY(warn_of_losses(profile, stream));
	TRY(warn_of_unsampled(profile));
	vec_each(id, &profile->table_order)
		TRY(warn_of_images(profile, *id));
	return sort_warnings(&profile->warnings);
}
