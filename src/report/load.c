#include "load.h"

#include "translate.h"
#include "warnings.h"

struct loader {
	struct profile *profile;
	struct translator translator;
	struct map entries; /* by context and node */
	struct map vcpus;   /* by account and vCPU; the index in the account, plus one */
};

static void loader_deinit(struct loader *loader)
{
	translator_deinit(&loader->translator);
	map_deinit(&loader->entries);
	map_deinit(&loader->vcpus);
}

static struct error *add_to_entry(struct loader *loader, uint32_t context, uint32_t node,
				  struct tally tally)
{
	struct profile *profile = loader->profile;
	uint64_t id = map_get(&loader->entries, pair_key(context, node));

	if (id)
		tally_add(&BY_ID(profile->entries, id)->tally, tally);
	else
		TRY_ALLOC(vec_push(&profile->entries, (struct entry){ context, node, tally }) &&
			  map_put(&loader->entries, pair_key(context, node), profile->entries.len));
	return NULL;
}

static struct error *add_sample(struct loader *loader, const struct sample *sample)
{
	struct profile *profile = loader->profile;
	struct translator *translator = &loader->translator;
	const struct context_def *def = &translator->part->contexts.data[sample->context];
	const struct translated *context = &translator->contexts.data[sample->context];
	const struct translated *stack = &translator->stacks.data[sample->stack];
	struct stream *stream = BY_ID(profile->streams, translator->sources.data[def->source].id);
	struct table *table = BY_ID(profile->tables, stream->table);
	struct tally one = { 1, sample->weight };

	if (!context->id)
		TRY(translate_context(translator, sample->context));
	if (!stack->id)
		TRY(translate_stack(translator, sample->stack));

	uint32_t rejected =
		context->rejected | stack->rejected | window_test(profile->window, sample->time);

	if (def->flags & CONTEXT_IDLE) {
		if (!rejected)
			tally_add(&table->idle, one);
		return NULL;
	}
	tally_add(&table->whole, one);
	profile->filters_matched |= ~rejected;
	if (rejected)
		return NULL;
	tally_add(&stream->tally, one);
	stream->lightest = MIN(stream->lightest, sample->weight);
	stream->heaviest = MAX(stream->heaviest, sample->weight);

	uint32_t context_id = context->id;

	if (def->flags & CONTEXT_CUT)
		TRY(translate_cut(translator, sample->stack, &context_id));
	return add_to_entry(loader, context_id, stack->id, one);
}

static void add_loss(struct loader *loader, const struct loss *loss)
{
	struct profile *profile = loader->profile;
	struct translated source = loader->translator.sources.data[loss->source];
	struct translated domain = loader->translator.domains.data[loss->domain];
	struct table *table = BY_ID(profile->tables, BY_ID(profile->streams, source.id)->table);
	struct account *account = BY_ID(profile->accounts, domain.id);
	struct loss_sum *sum = &table->losses[MIN(loss->kind, LOSS_KIND_COUNT)];

	if (source.rejected || domain.rejected || window_test(profile->window, loss->time))
		return;
	sum->count = saturating_add(sum->count, loss->count);
	sum->ns = saturating_add(sum->ns, loss->ns);
	if (loss->kind == LOSS_UNSAMPLED)
		account->unsampled_ns = saturating_add(account->unsampled_ns, loss->ns);
}

static void add_share(uint64_t *sum, uint64_t ns, uint64_t inside, uint64_t length)
{
	*sum = saturating_add(*sum, (uint64_t)((__uint128_t)ns * inside / length));
}

/* An interval that straddles an edge of the window counts in proportion. */
static struct error *add_vcpu_time(struct loader *loader, const struct vcpu_time *time)
{
	struct span window = loader->profile->window;
	uint32_t account_id = loader->translator.domains.data[time->domain].id;
	struct account *account = BY_ID(loader->profile->accounts, account_id);
	uint64_t key = pair_key(account_id, time->vcpu);
	uint64_t length = saturating_add(saturating_add(time->running_ns, time->waiting_ns),
					 time->blocked_ns);
	uint64_t before = 0, after = time->time - MIN(window.end, time->time);

	if (window.start)
		before = length - MIN(length, time->time - MIN(window.start, time->time));
	if (saturating_add(before, after) >= length)
		return NULL;
	if (!map_get(&loader->vcpus, key))
		TRY_ALLOC(vec_push(&account->vcpus, (struct vcpu_account){ .vcpu = time->vcpu }) &&
			  map_put(&loader->vcpus, key, account->vcpus.len));

	struct vcpu_account *vcpu = BY_ID(account->vcpus, map_get(&loader->vcpus, key));
	uint64_t inside = length - before - after;

	add_share(&vcpu->running_ns, time->running_ns, inside, length);
	add_share(&vcpu->waiting_ns, time->waiting_ns, inside, length);
	add_share(&vcpu->blocked_ns, time->blocked_ns, inside, length);
	account->has_untraced_times |= !time->traced;
	return NULL;
}

static uint64_t latest_time(const struct batch *batch, uint64_t latest)
{
	vec_each(sample, &batch->samples)
		latest = MAX(latest, sample->time);
	vec_each(time, &batch->vcpu_times)
		latest = MAX(latest, time->time);
	return latest;
}

static struct error *load_part(struct loader *loader, struct reader *reader, struct part *part)
{
	struct profile *profile = loader->profile;
	struct recording *recording = BY_ID(profile->recordings, profile->recordings.len);

	if (profile->request->renamer)
		TRY(renamer_apply(profile->request->renamer, part, profile->keeps_stacks));
	TRY(translator_begin_part(&loader->translator, part));
	vec_each(note, &part->notes)
		if (*note && **note)
			TRY_ALLOC(intern_add_string(&profile->notes, *note));
	recording->end_time = MAX(recording->end_time, part->end_time);
	for (;;) {
		const struct batch *batch;

		TRY(reader_next_batch(reader, &batch));
		if (!batch)
			return NULL;
		vec_each(sample, &batch->samples)
			TRY(add_sample(loader, sample));
		vec_each(loss, &batch->losses)
			add_loss(loader, loss);
		vec_each(time, &batch->vcpu_times)
			TRY(add_vcpu_time(loader, time));
		if (!part->end_time)
			recording->end_time = latest_time(batch, recording->end_time);
	}
}

static struct error *add_recording(struct profile *profile, struct machine_def machine)
{
	const char **strings[] = { &machine.host,	  &machine.kernel_release,
				   &machine.architecture, &machine.cpu_model,
				   &machine.xen_version,  &machine.command,
				   &machine.xprof_version };

	for (size_t i = 0; i < ARRAY_LEN(strings); i++)
		TRY(profile_keep(profile, strings[i]));
	TRY_ALLOC(
		vec_push(&profile->recordings, (struct recording){ machine, machine.start_time }));
	return NULL;
}

static struct error *load_input(struct loader *loader, const char *path)
{
	CLEANUP(reader_destroyp) struct reader *reader = NULL;
	uint64_t recording_id = UINT64_MAX;

	TRY(reader_open(path, &reader));
	for (;;) {
		struct part *part;

		TRY(reader_next_part(reader, &part));
		if (!part)
			return warn_of_damage(loader->profile, path, reader_damage(reader));
		if (part->recording_id != recording_id)
			TRY(add_recording(loader->profile, part->machine));
		recording_id = part->recording_id;
		TRY(load_part(loader, reader, part));
	}
}

/* Widens the span to take in a recording. Samples are read only where a part has no end. */
static struct error *measure_input(const char *path, struct span *span)
{
	CLEANUP(reader_destroyp) struct reader *reader = NULL;

	TRY(reader_open(path, &reader));
	for (;;) {
		struct part *part;

		TRY(reader_next_part(reader, &part));
		if (!part)
			return NULL;
		if (part->machine.start_time)
			span->start = MIN(span->start, part->machine.start_time);
		span->end = MAX(span->end, MAX(part->machine.start_time, part->end_time));
		while (!part->end_time) {
			const struct batch *batch;

			TRY(reader_next_batch(reader, &batch));
			if (!batch)
				break;
			span->end = latest_time(batch, span->end);
		}
	}
}

struct error *load_inputs(struct profile *profile)
{
	const struct report_request *request = profile->request;
	CLEANUP(loader_deinit) struct loader loader = { .profile = profile };
	struct span recorded = { UINT64_MAX, 0 };

	loader.translator.profile = profile;
	if (filter_has_time_of_day(&request->filter))
		vec_each(path, &request->inputs)
			TRY(measure_input(*path, &recorded));
	profile->window = filter_window(&request->filter, recorded);
	vec_each(path, &request->inputs)
		TRY(load_input(&loader, *path));
	if (!request->renamer)
		return NULL;
	if (renamer_trouble(request->renamer))
		TRY(warn(profile, URGENT, NULL, "%s", renamer_trouble(request->renamer)));
	return renamer_finish(request->renamer);
}
