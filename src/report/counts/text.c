/* xprof stat's table. */
#include <xprof/report/counts.h>

#include <string.h>

#include "blame.h"
#include "formats/grid.h"
#include "formatting.h"
#include "layout.h"

/* A domain that waited less than one part in this many of the time is shown without causes. */
#define LEAST_EXPLAINED_PART 100

/* An event, and the one that it is usually set against. */
static const struct ratio {
	const char *event, *base, *suffix;
	double factor;
} ratios[] = {
	{ "instructions", "cycles", " per cycle", 1 },
	{ "branch-misses", "branches", "% of branches", 100 },
	{ "cache-misses", "cache-references", "% of references", 100 },
};

static bool is_clock(const struct count *count)
{
	return unit_is_time(count->event->unit);
}

/* The base must have the same modifiers and place. */
static const struct count *find_base(const struct counts *counts, const struct count *count,
				     const struct ratio *ratio)
{
	const char *name = count->event->name;
	size_t base_length = strlen(ratio->base);

	if (strncmp(name, ratio->event, strlen(ratio->event)) != 0)
		return NULL;
	vec_each(base, &counts->rows)
		if (base->place == count->place && base->state <= COUNT_SCALED && base->value &&
		    strncmp(base->event->name, ratio->base, base_length) == 0 &&
		    strcmp(base->event->name + base_length, name + strlen(ratio->event)) == 0)
			return base;
	return NULL;
}

static struct short_text format_rate(const struct counts *counts, const struct count *count)
{
	double per_ns = (double)count->value / (double)MAX(counts->elapsed_ns, 1);
	double per_second = per_ns * (double)NS_PER_S;
	struct short_text result = { "" };

	if (count->state > COUNT_SCALED)
		return result;
	for (size_t i = 0; i < ARRAY_LEN(ratios); i++) {
		const struct count *base = find_base(counts, count, &ratios[i]);

		if (!base)
			continue;
		snprintf(result.text, sizeof(result.text), "%.2f%s",
			 ratios[i].factor * (double)count->value / (double)base->value,
			 ratios[i].suffix);
		return result;
	}
	if (is_clock(count))
		snprintf(result.text, sizeof(result.text), "%.3f CPUs", per_ns);
	else if (count->event->scale != 0)
		snprintf(result.text, sizeof(result.text), "%.4g %s/s",
			 per_second * count->event->scale, count->event->scaled_unit);
	else if (per_second < 1000 || per_second > 1e19)
		snprintf(result.text, sizeof(result.text), "%.3g /s", per_second);
	else
		snprintf(result.text, sizeof(result.text), "%.30s/s",
			 format_weight((uint64_t)per_second, "events").text);
	return result;
}

static struct short_text format_milliseconds(uint64_t ns)
{
	uint64_t us = ns / NS_PER_US + (ns % NS_PER_US >= NS_PER_US / 2);
	struct short_text result;

	snprintf(result.text, sizeof(result.text), "%.30s.%03u ms", format_count(us / 1000).text,
		 (unsigned int)(us % 1000));
	return result;
}

static struct short_text format_value(const struct count *count)
{
	struct short_text result;

	if (!count_has_value(count))
		SET_TEXT(result.text, count_state_name(count->state));
	else if (is_clock(count))
		result = format_milliseconds(count->value);
	else if (count->event->scale != 0)
		snprintf(result.text, sizeof(result.text), "%.6g %s",
			 (double)count->value * count->event->scale, count->event->scaled_unit);
	else
		result = format_count(count->value);
	return result;
}

static struct short_text format_measured(const struct count *count)
{
	struct short_text result = { "" };

	if (count_has_value(count))
		snprintf(result.text, sizeof(result.text), "%.2f%%%s",
			 count_percent_measured(count),
			 count->state == COUNT_SCALED ? ", scaled" : "");
	return result;
}

static struct error *write_events(const struct counts *counts, FILE *to)
{
	AUTO_GRID struct grid grid = { 0 };
	bool has_places = counts_have_places(counts), has_shares = false;

	vec_each(count, &counts->rows)
		has_shares |= count->state == COUNT_SCALED || count->state == COUNT_PARTIAL;
	if (has_places)
		grid_column(&grid, counts->scope >= SCOPE_CPUS ? "CPU" : "Thread", ALIGN_RIGHT);
	grid_column(&grid, "Count", ALIGN_RIGHT);
	grid_column(&grid, "Event", ALIGN_LEFT);
	if (has_shares)
		grid_column(&grid, "Measured", ALIGN_LEFT);
	grid_column(&grid, "Rate", ALIGN_LEFT);
	vec_each(count, &counts->rows) {
		if (has_places)
			grid_cell(&grid, format_place(count).text);
		grid_cell(&grid, format_value(count).text);
		grid_cell(&grid, count->event->name);
		if (has_shares)
			grid_cell(&grid, format_measured(count).text);
		grid_cell(&grid, format_rate(counts, count).text);
	}
	return grid_write(&grid, to);
}

static struct error *write_domains(const struct counts *counts, FILE *to)
{
	AUTO_GRID struct grid grid = { 0 };
	AUTO_BUFFER struct buffer causes = { 0 };
	char text[300];

	grid_column(&grid, "CPU time", ALIGN_RIGHT);
	grid_column(&grid, "CPUs", ALIGN_RIGHT);
	grid_column(&grid, "Domain", ALIGN_LEFT);
	grid_column(&grid, "Waiting", ALIGN_RIGHT);
	grid_column(&grid, "Waited for", ALIGN_LEFT);
	vec_each(domain, &counts->domains) {
		grid_cell(&grid, format_milliseconds(domain->running_ns).text);
		snprintf(text, sizeof(text), "%.3f",
			 (double)domain->running_ns / (double)MAX(counts->elapsed_ns, 1));
		grid_cell(&grid, text);
		snprintf(text, sizeof(text), "%u (%s)%s", domain->domid, domain->name,
			 domain->has_ended ? ", which ended" : "");
		grid_cell(&grid, text);
		grid_cell(&grid,
			  domain->waiting_ns ? format_duration(domain->waiting_ns).text : "-");
		causes.len = 0;
		if (domain->waiting_ns >= counts->elapsed_ns / LEAST_EXPLAINED_PART)
			append_blames(&causes, &domain->waited_for, domain->domid);
		grid_cell(&grid, buffer_string(&causes));
	}
	TRY_ALLOC(!causes.failed);
	fputc('\n', to);
	return grid_write(&grid, to);
}

struct error *counts_write_text(const struct counts *counts, FILE *to)
{
	static const char *const subjects[] = { [SCOPE_PROCESSES] = "the given processes",
						[SCOPE_THREADS] = "the given threads",
						[SCOPE_CPUS] = "the given CPUs",
						[SCOPE_HOST] = "the whole host" };
	AUTO_BUFFER struct buffer subject = { 0 };

	append_printable(&subject, subjects[counts->scope] ?: counts->command);
	fprintf(to, "\nCounts for %s, over %s", buffer_string(&subject),
		format_duration(counts->elapsed_ns).text);
	if (counts->interval_ns)
		fprintf(to, " to %s", format_time(counts->end_time).text);
	if (counts->has_usage)
		fprintf(to, " (%s user, %s system)", format_duration(counts->user_ns).text,
			format_duration(counts->system_ns).text);
	fputs("\n\n", to);
	TRY(write_events(counts, to));
	return counts->domains.len ? write_domains(counts, to) : NULL;
}
