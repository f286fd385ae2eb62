/* The two layouts of OProfile's ocount, which scripts parse. */
#include <inttypes.h>
#include <string.h>

#include "layout.h"

#define NAME_SPACING 8
#define PLACE_WIDTH 10
#define COUNT_WIDTH 25

static void write_time(const struct counts *counts, const char *label, FILE *to)
{
	uint64_t tenths = (counts->end_time + NS_PER_S / 20) / (NS_PER_S / 10);

	if (counts->interval_ns % NS_PER_S)
		fprintf(to, "\n%s%" PRIu64 ".%" PRIu64, label, tenths / 10, tenths % 10);
	else
		fprintf(to, "\n%s%" PRIu64, label, counts->end_time / NS_PER_S);
}

static void write_share(const struct count *count, FILE *to)
{
	if (count_has_value(count))
		fprintf(to, "%.2f\n", count_percent_measured(count));
	else
		fputs("Event not counted\n", to);
}

static void write_duration(uint64_t ns, FILE *to)
{
	uint64_t seconds = ns / NS_PER_S;

	fputs("Events were actively counted for ", to);
	if (seconds >= 60)
		fprintf(to, " %s and %" PRIu64 " seconds.\n",
			format_plural(seconds / 60, "minute").text, seconds % 60);
	else if (seconds)
		fprintf(to, "%.1f seconds.\n", (double)ns / (double)NS_PER_S);
	else
		fprintf(to, "%" PRIu64 " nanoseconds.\n", ns);
}

struct error *counts_write_ocount(const struct counts *counts, FILE *to)
{
	static const char *const subjects[] = { [SCOPE_PROCESSES] = "the specified process(es)",
						[SCOPE_THREADS] = "the specified thread(s)",
						[SCOPE_CPUS] = "the specified CPU(s)",
						[SCOPE_HOST] = "the whole system" };
	AUTO_BUFFER struct buffer subject = { 0 };
	bool has_places = counts_have_places(counts), is_scaled = false;
	int width = 0;

	vec_each(count, &counts->rows) {
		width = MAX(width, (int)strlen(count->event->name) + 1 + NAME_SPACING);
		is_scaled |= count->state == COUNT_SCALED;
	}
	if (counts->interval_ns)
		write_time(counts, "Current time (seconds since epoch): ", to);
	fputc('\n', to);
	if (!counts->interval_ns)
		write_duration(counts->elapsed_ns, to);
	append_printable(&subject, subjects[counts->scope] ?: counts->command);
	fprintf(to, "Event counts (%s) for %s:\n\t%-*s", is_scaled ? "scaled" : "actual",
		buffer_string(&subject), width, "Event");
	if (has_places)
		fprintf(to, "%-*s", PLACE_WIDTH, counts->scope >= SCOPE_CPUS ? "CPU" : "Task ID");
	fprintf(to, "%-*s%% time counted\n", COUNT_WIDTH, "Count");
	vec_each(count, &counts->rows) {
		fprintf(to, "\t%-*s", width, count->event->name);
		if (has_places)
			fprintf(to, "%-*s", PLACE_WIDTH, format_place(count).text);
		fprintf(to, "%-*s ", COUNT_WIDTH - 1,
			count_has_value(count) ? format_count(count->value).text : "-");
		write_share(count, to);
	}
	return NULL;
}

struct error *counts_write_ocount_brief(const struct counts *counts, FILE *to)
{
	bool has_places = counts_have_places(counts);

	if (counts->interval_ns)
		write_time(counts, "timestamp,", to);
	fputc('\n', to);
	vec_each(count, &counts->rows) {
		if (has_places)
			fprintf(to, "%s,", format_place(count).text);
		fprintf(to, "%s,", count->event->name);
		if (count_has_value(count))
			fprintf(to, "%" PRIu64, count->value);
		fputc(',', to);
		write_share(count, to);
	}
	return NULL;
}
