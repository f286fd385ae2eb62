/* The row "[unsampled]", and the notes that say where it comes from. */
#include "unsampled.h"

#include "formatting.h"
#include "remedies.h"
#include "timeline.h"
#include "warnings.h"

#define NOTABLE_PERCENT 1.0

/* A loss has only the time when it was noticed. Time is taken to have run just before that. */
static struct span span_of(const struct loss *loss, const struct stream *stream, uint64_t start)
{
	uint64_t length =
		stream->counts_time ? MIN(loss->ns, loss->time - MIN(start, loss->time)) : 0;

	return (struct span){ loss->time - length, loss->time };
}

static uint64_t weight_inside(uint64_t weight, struct span whole, struct span window)
{
	struct span inside = span_within(whole, window);

	if (whole.start == whole.end)
		return window_test(window, whole.end) ? 0 : weight;
	return (uint64_t)((__uint128_t)weight * (inside.end - inside.start) /
			  (whole.end - whole.start));
}

static struct error *add_cause(struct profile *profile, struct unsampled_key key, uint64_t weight)
{
	uint32_t id = intern_add(&profile->unsampled_keys, &key, sizeof(key));

	TRY_ALLOC(id && vec_resize(&profile->unsampled_weights, profile->unsampled_keys.keys.len));

	uint64_t *sum = BY_ID(profile->unsampled_weights, id);

	*sum = saturating_add(*sum, weight);
	return NULL;
}

static bool is_of_short_tasks(uint32_t reason)
{
	return reason == UNSAMPLED_SHORT_TASKS || reason == UNSAMPLED_SHORT_TASKS_OR_KERNEL;
}

struct error *unsampled_add(struct sample_adder *adder, const struct loss *loss)
{
	struct translator *translator = adder->translator;
	struct profile *profile = translator->profile;
	const struct translated source = translator->sources.data[loss->source];
	const struct translated domain = translator->domains.data[loss->domain];
	const struct stream *stream = BY_ID(profile->streams, source.id);
	struct table *table = BY_ID(profile->tables, stream->table);
	const struct span span = span_of(loss, stream, translator->part->machine.start_time);
	const struct span inside = span_within(span, profile->window);
	const struct tally tally = { 0, weight_inside(loss->ns, span, profile->window) };
	const uint32_t rejected = source.rejected | domain.rejected |
				  filter_test_unsampled(&profile->request->filter);
	uint32_t context, node, entry;

	tally_add(&table->whole, (struct tally){ 0, loss->ns });
	if (!tally.weight)
		return NULL;
	profile->filters_matched |= ~rejected;
	if (rejected && !source.rejected && !domain.rejected && is_of_short_tasks(loss->reason))
		table->undivided = saturating_add(table->undivided, tally.weight);
	if (rejected)
		return NULL;
	TRY(translate_unsampled(translator, source.id, domain.id, &context, &node));
	TRY(sample_adder_find_entry(adder, context, node, &entry));
	tally_add(&BY_ID(profile->entries, entry)->tally, tally);
	table->unsampled = saturating_add(table->unsampled, tally.weight);
	TRY(add_cause(profile,
		      (struct unsampled_key){ stream->first_alike, domain.id, loss->reason },
		      tally.weight));
	return timeline_add_unsampled(profile, entry, inside, tally.weight);
}

static uint64_t running_time(const struct account *account)
{
	uint64_t ns = 0;

	vec_each(vcpu, &account->vcpus)
		ns = saturating_add(ns, vcpu->running_ns);
	return ns;
}

/* total is that of the domain in the table. */
static struct error *warn_of_cause(struct profile *profile, const struct unsampled_key *key,
				   uint64_t weight, uint64_t total)
{
	const struct stream *stream = BY_ID(profile->streams, key->stream);
	const struct table *table = BY_ID(profile->tables, stream->table);
	const struct account *account = BY_ID(profile->accounts, key->account);
	const bool is_of_tasks = is_of_short_tasks(key->reason) || table->is_off_cpu;
	AUTO_BUFFER struct buffer line = { 0 };

	if (stream->counts_time && !is_of_tasks)
		total = MAX(total, running_time(account));
	if (percent_of(weight, total) <= NOTABLE_PERCENT)
		return NULL;
	if (stream->counts_time && !is_of_tasks)
		buffer_printf(&line,
			      "domain %s ran for %s (%s of its time) that no sample stands for: ",
			      *BY_ID(profile->domain_labels, account->domain),
			      format_duration(weight).text, format_share(weight, total).text);
	else if (table->is_off_cpu && profile->is_on_xen)
		buffer_printf(&line, "no sample stands for %s (%s) of the waits in domain %s: ",
			      format_duration(weight).text, format_share(weight, total).text,
			      *BY_ID(profile->domain_labels, account->domain));
	else
		buffer_printf(
			&line, "no sample stands for %s%s%s (%s): ",
			format_weight(weight, table->unit).text, stream->counts_time ? "" : " ",
			stream->counts_time ? "" : table->unit, format_share(weight, total).text);
	explain_unsampled(stream, key->reason, &line);
	TRY_ALLOC(!line.failed);
	return warn_of_share(profile, table, percent_of(weight, table->shown.weight), "%s",
			     buffer_string(&line));
}

/* Short tasks are missed far more often than others, so what a filter keeps may be far too low. */
static struct error *warn_of_undivided(struct profile *profile, const struct table *table)
{
	const bool is_time = unit_is_time(table->unit);

	if (percent_of(table->undivided, table->whole.weight) <= NOTABLE_PERCENT)
		return NULL;
	return warn(profile, ORDINARY, table,
		    "no sample stands for %s%s%s of tasks that ended before their next sample was "
		    "due; the filter leaves that out, though some may belong to what it keeps",
		    format_weight(table->undivided, table->unit).text, is_time ? "" : " ",
		    is_time ? "" : table->unit);
}

struct error *warn_of_unsampled(struct profile *profile)
{
	CLEANUP(map_deinit) struct map totals = { 0 }; /* by table and account */

	vec_each(table, &profile->tables)
		TRY(warn_of_undivided(profile, table));
	if (!profile->unsampled_weights.len)
		return NULL;
	vec_each(entry, &profile->entries) {
		const struct context *context = profile_context(profile, entry->context);
		const uint64_t key = pair_key(context->table, context->account);

		if (entry->tally.weight)
			TRY_ALLOC(map_put(
				&totals, key,
				saturating_add(map_get(&totals, key), entry->tally.weight)));
	}
	for (uint32_t id = 1; id <= profile->unsampled_weights.len; id++) {
		const struct unsampled_key *key = intern_get(&profile->unsampled_keys, id);
		const uint32_t table = BY_ID(profile->streams, key->stream)->table;

		TRY(warn_of_cause(profile, key, *BY_ID(profile->unsampled_weights, id),
				  map_get(&totals, pair_key(table, key->account))));
	}
	return NULL;
}
