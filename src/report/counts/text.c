/* xprof stat's table. */
#include <xprof/report/counts.h>

#include <string.h>

#include "formats/grid.h"
#include "layout.h"
#include "words.h"

/* An event, and the one that it is usually set against. */
static const struct ratio {
	const char *event, *base, *words;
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

static struct words rate_words(const struct counts *counts, const struct count *count)
{
	double per_ns = (double)count->value / (double)MAX(counts->elapsed_ns, 1);
	double per_second = per_ns * (double)NS_PER_S;
	struct words words = { "" };

	if (count->state > COUNT_SCALED)
		return words;
	for (size_t i = 0; i < ARRAY_LEN(ratios); i++) {
		const struct count *base = find_base(counts, count, &ratios[i]);

		if (!base)
			continue;
		snprintf(words.text, sizeof(words.text), "%.2f%s",
			 ratios[i].factor * (double)count->value / (double)base->value,
			 ratios[i].words);
		return words;
	}
	if (is_clock(count))
		snprintf(words.text, sizeof(words.text), "%.3f CPUs", per_ns);
	else if (count->event->scale != 0)
		snprintf(words.text, sizeof(words.text), "%.4g %s/s",
			 per_second * count->event->scale, count->event->scaled_unit);
	else if (per_second < 1000 || per_second > 1e19)
		snprintf(words.text, sizeof(words.text), "%.3g /s", per_second);
	else
		snprintf(words.text, sizeof(words.text), "%.30s/s",
			 weight_words((uint64_t)per_second, "events").text);
	return words;
}

static struct words milliseconds_words(uint64_t ns)
{
	uint64_t us = ns / NS_PER_US + (ns % NS_PER_US >= NS_PER_US / 2);
	struct words words;

	snprintf(words.text, sizeof(words.text), "%.30s.%03u ms", count_words(us / 1000).text,
		 (unsigned int)(us % 1000));
	return words;
}

static struct words value_words(const struct count *count)
{
	struct words words;

	if (!count_has_value(count))
		SET_TEXT(words.text, count_state_name(count->state));
	else if (is_clock(count))
		words = milliseconds_words(count->value);
	else if (count->event->scale != 0)
		snprintf(words.text, sizeof(words.text), "%.6g %s",
			 (double)count->value * count->event->scale, count->event->scaled_unit);
	else
		words = count_words(count->value);
	return words;
}

static struct words measured_words(const struct count *count)
{
	struct words words = { "" };

	if (count_has_value(count))
		snprintf(words.text, sizeof(words.text), "%.2f%%%s", count_percent_measured(count),
			 count->state == COUNT_SCALED ? ", scaled" : "");
	return words;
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
			grid_cell(&grid, place_words(count).text);
		grid_cell(&grid, value_words(count).text);
		grid_cell(&grid, count->event->name);
		if (has_shares)
			grid_cell(&grid, measured_words(count).text);
		grid_cell(&grid, rate_words(counts, count).text);
	}
	return grid_write(&grid, to);
}

static struct error *write_domains(const struct counts *counts, FILE *to)
{
	AUTO_GRID struct grid grid = { 0 };
	char text[300];

	grid_column(&grid, "CPU time", ALIGN_RIGHT);
	grid_column(&grid, "CPUs", ALIGN_RIGHT);
	grid_column(&grid, "Domain", ALIGN_LEFT);
	vec_each(domain, &counts->domains) {
		grid_cell(&grid, milliseconds_words(domain->running_ns).text);
		snprintf(text, sizeof(text), "%.3f",
			 (double)domain->running_ns / (double)MAX(counts->elapsed_ns, 1));
		grid_cell(&grid, text);
		snprintf(text, sizeof(text), "%u (%s)%s", domain->domid, domain->name,
			 domain->has_ended ? ", which ended" : "");
		grid_cell(&grid, text);
	}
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
		duration_words(counts->elapsed_ns).text);
	if (counts->interval_ns)
		fprintf(to, " to %s", time_words(counts->end_time).text);
	if (counts->has_usage)
		fprintf(to, " (%s user, %s system)", duration_words(counts->user_ns).text,
			duration_words(counts->system_ns).text);
	fputs("\n\n", to);
	TRY(write_events(counts, to));
	return counts->domains.len ? write_domains(counts, to) : NULL;
}
