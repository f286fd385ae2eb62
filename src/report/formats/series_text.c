/* The intervals of a report as text: plots, the worst ones, and the whole list. */
#include "series.h"

#include "formatting.h"
#include "grid.h"
#include "intervals.h"

#define PLOT_MARKS_MAX 40
#define WORST_SHOWN 3
/* A smaller excess than this share of the domain's usual figure is not worth a look. */
#define NOTABLE_EXCESS 0.25

/* Rates are by nanosecond recorded, so that time gives CPUs. */
struct plot {
	uint64_t sum;
	double marks[PLOT_MARKS_MAX]; /* the highest rate among the intervals of each */
	double peak;
};

struct series_report {
	const struct profile *profile;
	struct intervals intervals;
	struct plot (*plots)[MEASURE_COUNT]; /* by rank */
	bool is_recorded[PLOT_MARKS_MAX];
	size_t intervals_a_mark, marks;
	uint64_t recorded_ns;
	bool has_hosts, has[MEASURE_COUNT];
	FILE *to;
};

struct worst_row {
	const struct interval_row *row;
	double excess;
};

static void series_report_deinit(struct series_report *report)
{
	intervals_deinit(&report->intervals);
	free(report->plots);
}

static bool work_is_time(const struct series_report *report)
{
	return !report->intervals.table || unit_is_time(report->intervals.table->unit);
}

static const char *measure_name(const struct series_report *report, enum measure measure)
{
	if (measure == MEASURE_WORK)
		return report->intervals.table->event;
	return measure == MEASURE_WAITING ? "waiting" : "lost";
}

static bool is_time(const struct series_report *report, enum measure measure)
{
	return measure == MEASURE_WAITING || (measure == MEASURE_WORK && work_is_time(report));
}

/* A sample outweighs the sliver of an interval that ends a recording, which is no peak. */
static double rate_in(const struct series_report *report, const struct interval *interval,
		      uint64_t amount)
{
	const uint64_t usual = MIN(report->profile->timeline.bucket_ns, report->recorded_ns);

	return (double)amount / (double)MAX(interval->recorded_ns, MAX(usual / 2, 1));
}

static double mean_rate(const struct series_report *report, const struct plot *plot)
{
	return (double)plot->sum / (double)MAX(report->recorded_ns, 1);
}

static void sum_plots(struct series_report *report)
{
	const size_t count = report->intervals.list.len;

	report->intervals_a_mark = (count + PLOT_MARKS_MAX - 1) / PLOT_MARKS_MAX;
	report->marks = (count - 1) / report->intervals_a_mark + 1;
	for (size_t i = 0; i < count; i++) {
		const struct interval *interval = &report->intervals.list.data[i];

		report->recorded_ns += interval->recorded_ns;
		report->is_recorded[i / report->intervals_a_mark] |=
			interval->recorded_ns || interval->row_count;
	}
	vec_each(row, &report->intervals.rows) {
		for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
			struct plot *plot = &report->plots[row->rank][measure];
			double *mark = &plot->marks[row->bucket / report->intervals_a_mark];
			const double rate =
				rate_in(report, &report->intervals.list.data[row->bucket],
					row->measures[measure]);

			plot->sum = saturating_add(plot->sum, row->measures[measure]);
			plot->peak = MAX(plot->peak, rate);
			*mark = MAX(*mark, rate);
			report->has[measure] |= row->measures[measure] != 0;
		}
	}
}

static struct grid new_grid(const struct series_report *report)
{
	return (struct grid){ .is_styled = report->profile->request->is_styled };
}

static void add_domain_columns(const struct series_report *report, struct grid *grid)
{
	if (report->has_hosts)
		grid_column(grid, "Host", ALIGN_LEFT);
	if (profile_has_domains(report->profile))
		grid_column(grid, "Domain", ALIGN_LEFT);
}

static void add_domain_cells(const struct series_report *report, struct grid *grid, uint32_t rank)
{
	const struct account *account = account_of_rank(report->profile, rank);

	if (report->has_hosts)
		grid_cell(grid, account->host);
	if (profile_has_domains(report->profile))
		grid_cell(grid, *BY_ID(report->profile->domain_labels, account->domain));
}

static void add_rate(const struct series_report *report, struct grid *grid, enum measure measure,
		     double rate)
{
	char text[sizeof(struct short_text) + sizeof("/s")];
	const double per_second = MIN(rate * (double)NS_PER_S, 0x1p63);

	if (is_time(report, measure))
		snprintf(text, sizeof(text), "%.1f%%", 100 * rate);
	else if (per_second < 100)
		snprintf(text, sizeof(text), "%.2g/s", per_second);
	else
		snprintf(text, sizeof(text), "%s/s", format_weight((uint64_t)per_second, "").text);
	grid_cell(grid, text);
}

static void add_marks(const struct series_report *report, struct grid *grid,
		      const struct plot *plot)
{
	static const char *const blocks[] = { "\u2581", "\u2582", "\u2583", "\u2584",
					      "\u2585", "\u2586", "\u2587", "\u2588" };
	const size_t top = ARRAY_LEN(blocks) - 1;
	char text[PLOT_MARKS_MAX * sizeof("\u2588")] = "", *end = text;

	for (size_t i = 0; i < report->marks; i++) {
		const size_t height = (size_t)(plot->marks[i] / plot->peak * (double)top + 0.5);

		end = stpcpy(end, plot->marks[i] > 0	   ? blocks[height]
				  : report->is_recorded[i] ? "_"
							   : " ");
	}
	grid_cell(grid, text);
}

static struct error *put_plots(const struct series_report *report)
{
	AUTO_GRID struct grid grid = new_grid(report);

	add_domain_columns(report, &grid);
	grid_column(&grid, "", ALIGN_LEFT);
	grid_column(&grid, "Mean", ALIGN_RIGHT);
	grid_column(&grid, "Peak", ALIGN_RIGHT);
	grid_column(&grid, "", ALIGN_LEFT);
	for (uint32_t rank = 0; rank < report->profile->account_order.len; rank++) {
		for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
			const struct plot *plot = &report->plots[rank][measure];

			if (!plot->sum)
				continue;
			add_domain_cells(report, &grid, rank);
			grid_cell(&grid, measure_name(report, measure));
			add_rate(report, &grid, measure, mean_rate(report, plot));
			add_rate(report, &grid, measure, plot->peak);
			add_marks(report, &grid, plot);
		}
	}
	fprintf(report->to, "  100%% is one CPU. Each plot is scaled to its peak");
	if (report->intervals_a_mark > 1)
		fprintf(report->to, ", and a mark is the highest of %s intervals",
			format_count(report->intervals_a_mark).text);
	fputs(".\n\n", report->to);
	return grid_write(&grid, report->to);
}

static struct short_text format_edge(const struct series_report *report, uint64_t time)
{
	return report->profile->timeline.bucket_ns >= WHOLE_SECONDS_FROM &&
			       !(report->profile->timeline.bucket_ns % NS_PER_S)
		       ? format_time(time)
		       : format_time_in_ms(time);
}

static void add_row_columns(const struct series_report *report, struct grid *grid)
{
	grid_column(grid, "From", ALIGN_LEFT);
	add_domain_columns(report, grid);
	for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
		if (report->has[measure])
			grid_column(grid, measure_name(report, measure), ALIGN_RIGHT);
}

static void add_row(const struct series_report *report, struct grid *grid,
		    const struct interval_row *row)
{
	grid_cell(grid,
		  format_edge(report, report->intervals.list.data[row->bucket].span.start).text);
	add_domain_cells(report, grid, row->rank);
	for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
		const uint64_t amount = row->measures[measure];
		const char *unit = is_time(report, measure) ? TIME_UNIT : "";

		if (report->has[measure])
			grid_cell(grid, amount ? format_weight(amount, unit).text : "-");
	}
}

/* By the excess over the domain's own mean, or one that is always busy would take every place. */
static void find_worst(const struct series_report *report, enum measure measure,
		       struct worst_row worst[WORST_SHOWN])
{
	vec_each(row, &report->intervals.rows) {
		const double usual = mean_rate(report, &report->plots[row->rank][measure]);
		const double rate = rate_in(report, &report->intervals.list.data[row->bucket],
					    row->measures[measure]);
		struct worst_row candidate = { row, rate - usual };

		if (candidate.excess <= NOTABLE_EXCESS * usual)
			continue;
		for (size_t i = 0; i < WORST_SHOWN; i++) {
			const struct worst_row displaced = worst[i];

			if (candidate.excess > displaced.excess) {
				worst[i] = candidate;
				candidate = displaced;
			}
		}
	}
}

static struct error *put_worst(const struct series_report *report, enum measure measure)
{
	static const char *const titles[] = { [MEASURE_WORK] = "work",
					      [MEASURE_WAITING] = "waiting for a CPU",
					      [MEASURE_LOST] = "lost samples" };
	struct worst_row worst[WORST_SHOWN] = { 0 };
	AUTO_GRID struct grid grid = new_grid(report);

	find_worst(report, measure, worst);
	if (!worst[0].row)
		return NULL;
	add_row_columns(report, &grid);
	for (size_t i = 0; i < WORST_SHOWN && worst[i].row; i++)
		add_row(report, &grid, worst[i].row);

	const uint64_t start = report->intervals.list.data[worst[0].row->bucket].span.start;

	fprintf(report->to, "\nWorst intervals: the most %s above the usual\n", titles[measure]);
	fprintf(report->to,
		"  To see the first, replace --interval with --since '%s' --until '%s'\n\n",
		format_edge(report, start).text,
		format_edge(report, saturating_add(start, report->profile->timeline.bucket_ns))
			.text);
	return grid_write(&grid, report->to);
}

static struct error *put_list(const struct series_report *report)
{
	const size_t count = report->intervals.rows.len;
	const size_t shown = MIN(report->profile->request->top ?: SIZE_MAX, count);
	AUTO_GRID struct grid grid = new_grid(report);

	add_row_columns(report, &grid);
	for (size_t i = 0; i < shown; i++)
		add_row(report, &grid, &report->intervals.rows.data[i]);
	fputs("\nAll intervals\n\n", report->to);
	TRY(grid_write(&grid, report->to));
	if (shown < count)
		fprintf(report->to, "  and %s more\n", format_count(count - shown).text);
	return NULL;
}

struct error *put_intervals_as_text(const struct profile *profile, FILE *to)
{
	CLEANUP(series_report_deinit)
	struct series_report report = { .profile = profile, .to = to };

	TRY(intervals_build(profile, &report.intervals));
	fprintf(to, "\n%s of %s\n", format_plural(report.intervals.list.len, "interval").text,
		format_duration(profile->timeline.bucket_ns).text);
	if (!report.intervals.rows.len)
		return NULL;
	report.plots = calloc(profile->account_order.len, sizeof(*report.plots));
	TRY_ALLOC(report.plots);
	vec_each(account, &profile->accounts)
		report.has_hosts |= account->host != profile->accounts.data[0].host;
	sum_plots(&report);
	TRY(put_plots(&report));
	TRY(put_worst(&report, MEASURE_WAITING));
	TRY(put_worst(&report, MEASURE_WORK));
	TRY(put_worst(&report, MEASURE_LOST));
	return put_list(&report);
}
