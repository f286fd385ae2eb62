/* One page that needs no other file: those in src/report/page, and the profile as JSON. */
#include "formats.h"

#include <inttypes.h>
#include <string.h>

#include <xprof/stream/waits.h>

#include "blame.h"
#include "formatting.h"
#include "labels.h"
#include "timeline.h"

/* The build makes these from the files. */
extern const unsigned char page_html[], page_css[], page_js[];

struct page {
	const struct profile *profile;
	struct buffer text, printable; /* their failure is checked once, at the end */
	FILE *to;
};

/* Empties page->text. Without a '<', nothing can end the script element. */
static void put_text(struct page *page)
{
	page->printable.len = 0;
	append_printable(&page->printable, buffer_string(&page->text));
	fputc('"', page->to);
	for (const char *at = buffer_string(&page->printable); *at; at++)
		if (*at == '"' || *at == '\\' || *at == '<')
			fprintf(page->to, "\\u%04x", *at);
		else
			fputc(*at, page->to);
	fputc('"', page->to);
	page->text.len = 0;
}

static void put_string(struct page *page, const char *before, const char *string)
{
	fputs(before, page->to);
	buffer_append(&page->text, string, strlen(string));
	put_text(page);
}

static void put_facts(struct page *page)
{
	const struct profile *profile = page->profile;
	const struct filter *filter = &profile->request->filter;

	fputs("\"recordings\":[", page->to);
	vec_each(recording, &profile->recordings) {
		fputs(recording == profile->recordings.data ? "" : ",", page->to);
		put_string(page, "{\"host\":", recording->machine.host);
		put_string(page, ",\"xen\":", recording->machine.xen_version);
		put_string(page, ",\"linux\":", recording->machine.kernel_release);
		put_string(page, ",\"command\":", recording->public_command);
		put_string(page, ",\"started\":", format_start(&recording->machine).text);
		put_string(page, ",\"cpus\":", format_cpus(&recording->machine).text);
		fprintf(page->to, ",\"ns\":%" PRIu64 "}",
			recording->end_time - recording->machine.start_time);
	}
	fputs("],\n\"filter\":", page->to);
	for (enum filter_kind kind = 0; kind < FILTER_KIND_COUNT; kind++) {
		if (!filter->terms[kind].typed)
			continue;
		buffer_printf(&page->text, " %s %s", filter_option_name(kind),
			      filter->terms[kind].typed);
	}
	put_text(page);
	fprintf(page->to, ",\"onXen\":%d,\"opensOwn\":%d,\n\"findings\":[",
		profile_has_domains(profile), profile->opens_own);
	vec_each(finding, &profile->findings) {
		fputs(finding == profile->findings.data ? "" : ",", page->to);
		put_string(page, "{\"text\":", finding->text);
		put_string(page, ",\"command\":", finding->command);
		fprintf(page->to, ",\"account\":%u}", finding->account);
	}
	fputs("],\n\"warnings\":[", page->to);
	vec_each(warning, &profile->warnings)
		put_string(page, warning == profile->warnings.data ? "" : ",", warning->text);
	fputs("],\n\"tables\":[", page->to);
	vec_each(id, &profile->table_order) {
		const struct table *table = BY_ID(profile->tables, *id);

		fprintf(page->to, "%s{\"id\":%u", id == profile->table_order.data ? "" : ",", *id);
		put_string(page, ",\"event\":", table->event);
		put_string(page, ",\"unit\":", table->unit);
		fprintf(page->to,
			",\"few\":%d,\"unsampled\":%" PRIu64 ",\"samples\":%" PRIu64
			",\"idle\":%" PRIu64 ",\"lost\":%" PRIu64 ",\"own\":%" PRIu64
			",\"hasStacks\":%d}",
			table_is_trace(table) ? 0 : FEW_SAMPLES, table->unsampled,
			table->shown.samples, table->idle.samples, table->lost, table->own.samples,
			table->has_stacks);
	}
	fputs("],\n", page->to);
}

static void put_causes(struct page *page, const blame_vec *blames, uint32_t domid)
{
	fputc('[', page->to);
	vec_each(blame, blames) {
		fputs(blame == blames->data ? "[" : ",[", page->to);
		append_blame(&page->text, blame, domid);
		put_text(page);
		fprintf(page->to, ",%" PRIu64 "]", blame->ns);
	}
	fputc(']', page->to);
}

static void put_account(struct page *page, const struct account *account)
{
	const uint32_t domid = profile_domain(page->profile, account->domain)->domid;

	put_string(page, ",{\"label\":", *BY_ID(page->profile->domain_labels, account->domain));
	put_string(page, ",\"host\":", account->host);
	fprintf(page->to, ",\"domid\":%u,\"sampled\":%d,\"tooLow\":%d,\"vcpus\":[", domid,
		account_is_sampled(account), account->clock_stepped_back);
	vec_each(vcpu, &account->vcpus)
		fprintf(page->to, "%s[%u,%" PRIu64 ",%" PRIu64 ",%" PRIu64 "]",
			vcpu == account->vcpus.data ? "" : ",", vcpu->vcpu, vcpu->running_ns,
			vcpu->waiting_ns, vcpu->blocked_ns);
	fputs("],\"causes\":[", page->to);
	vec_each(vcpu, &account->vcpus) {
		fputs(vcpu == account->vcpus.data ? "" : ",", page->to);
		put_causes(page, &vcpu->waited_for, domid);
	}
	fputs("]}", page->to);
}

static void put_context(struct page *page, const struct context *context)
{
	const struct profile *profile = page->profile;

	put_string(page, ",{\"comm\":", context->comm ?: "");
	if (context->wait)
		put_string(page, ",\"wait\":", wait_name(context->wait));
	if (context->service) {
		put_string(page, ",\"serves\":", *BY_ID(profile->service_labels, context->service));
		fprintf(page->to, ",\"served\":%u",
			profile_service(profile, context->service)->account);
	}
	fprintf(page->to,
		",\"table\":%u,\"account\":%u,\"cut\":%d,\"own\":%u,\"pid\":", context->table,
		context->account, lacks_root(context), context->is_own);
	if (context->pid == NO_NUMBER)
		fputs("null}", page->to);
	else
		fprintf(page->to, "%u}", context->pid);
}

/* Each list begins with a null, so that an id is an index. What is not shown is null too. */
static void put_names(struct page *page, const bool *used_functions, const bool *used_contexts)
{
	const struct profile *profile = page->profile;

	fputs("\"accounts\":[null", page->to);
	vec_each(account, &profile->accounts) {
		if (account->passes_filter)
			put_account(page, account);
		else
			fputs(",null", page->to);
	}
	fputs("],\n\"functions\":[null", page->to);
	for (uint32_t id = 1; id <= profile->functions.keys.len; id++) {
		const struct function *function = profile_function(profile, id);

		if (!used_functions[id]) {
			fputs(",null", page->to);
			continue;
		}
		fputs(",[", page->to);
		append_function_name(&page->text, profile, function);
		put_text(page);
		put_string(page, ",", *BY_ID(profile->image_labels, function->image));
		fprintf(page->to, ",%u]", function->layer);
	}
	fputs("],\n\"contexts\":[null", page->to);
	for (uint32_t id = 1; id <= profile->contexts.keys.len; id++) {
		const struct context *context = profile_context(profile, id);

		if (!used_contexts[id]) {
			fputs(",null", page->to);
			continue;
		}
		put_context(page, context);
	}
	fputs("],\n", page->to);
}

/* Flat lists of numbers, which begin with a row of zeroes for the same reason. */
static void put_numbers(const struct profile *profile, FILE *to)
{
	fputs("\"nodes\":[0,0", to);
	vec_each(node, &profile->nodes)
		fprintf(to, ",%u,%u", node->caller, node->function);
	fputs("],\n\"entries\":[0,0", to);
	vec_each(entry, &profile->entries)
		fprintf(to, ",%u,%u", entry->context, entry->node);
	fputs("],\n", to);
}

static double in_buckets(const struct timeline *timeline, uint64_t time)
{
	return (double)(time - timeline->start) / (double)timeline->bucket_ns;
}

static void put_timeline(const struct profile *profile, FILE *to)
{
	const struct timeline *timeline = &profile->timeline;

	fputs("\"cells\":[0,0,0,0", to);
	vec_each(cell, &timeline->series[SERIES_OF_ENTRIES].cells)
		fprintf(to, ",%u,%u,%" PRIu64 ",%" PRIu64, cell->subject, cell->bucket,
			cell->tally.samples, cell->tally.weight);
	fputs("],\n\"waits\":[0,0,0", to);
	vec_each(cell, &timeline->series[SERIES_OF_WAITS].cells)
		fprintf(to, ",%u,%u,%" PRIu64, timeline_track(timeline, cell->subject)->account,
			cell->bucket, cell->tally.weight);
	fputs("],\n\"losses\":[0,0,0,0,0", to);
	vec_each(cell, &timeline->series[SERIES_OF_LOSSES].cells) {
		const struct track *track = timeline_track(timeline, cell->subject);

		fprintf(to, ",%u,%u,%u,%" PRIu64 ",%" PRIu64, track->table, track->account,
			cell->bucket, cell->tally.samples, cell->tally.weight);
	}
	fputs("],\n\"recorded\":[", to);
	vec_each(span, &timeline->recorded)
		fprintf(to, "%s[%.3f,%.3f]", span == timeline->recorded.data ? "" : ",",
			in_buckets(timeline, span->start), in_buckets(timeline, span->end));
	fprintf(to, "],\n\"startMs\":%" PRIu64 ",\"bucketNs\":%" PRIu64,
		timeline->start / NS_PER_MS, timeline->bucket_ns);
}

static struct error *write_html(const struct profile *profile, FILE *to)
{
	struct page page = { .profile = profile, .to = to };
	AUTO_FREE bool *used_functions = profile_used_functions(profile);
	AUTO_FREE bool *used_contexts = profile_used_contexts(profile);

	TRY_ALLOC(used_functions && used_contexts);
	fprintf(to, "%s<style>\n%s</style>\n<script id=\"data\" type=\"application/json\">{",
		page_html, page_css);
	put_facts(&page);
	put_names(&page, used_functions, used_contexts);
	put_numbers(profile, to);
	put_timeline(profile, to);
	fprintf(to, "}</script>\n<script>\n%s</script>\n", page_js);

	bool failed = page.text.failed || page.printable.failed;

	buffer_deinit(&page.text);
	buffer_deinit(&page.printable);
	TRY_ALLOC(!failed);
	return NULL;
}

const struct report_format html_format = {
	.name = "html",
	.needs_stacks = true,
	.holds_warnings = true,
	.keys = "pid",
	.times = TIMES_IN_BUCKETS,
	.write = write_html,
};
