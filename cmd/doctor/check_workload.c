/* The self-test's checks of the built-in workload: its split, and its stacks. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "self_test.h"
#include "trial.h"
#include "workload.h"

#define DURATION (5 * NS_PER_S) /* at most, on a busy host */
#define TIME_LIMIT (8 * NS_PER_S)
#define FREQUENCY 997
#define STACK_BYTES 4096
#define MIN_SAMPLES 100
#define MIN_TOLERANCE 5.0 /* points */
#define MIN_WHOLE_PERCENT 95

static const struct {
	const char *name;
	double percent;
} truth[] = { { "self_test_60", 60 }, { "self_test_30", 30 }, { "self_test_10", 10 } };

struct workload_profile {
	char event[64];
	uint64_t weights[ARRAY_LEN(truth)], weight;
	uint64_t samples, whole, lost;
};

/* depth 0 is the innermost frame. */
static bool has_frame(const struct part *part, uint32_t stack, size_t depth, const char *name)
{
	for (; stack && depth; depth--)
		stack = part->stacks.data[stack].caller;

	const uint32_t symbol =
		stack ? part->frames.data[part->stacks.data[stack].frame].symbol : 0;

	return symbol && strcmp(part->symbols.data[symbol].name, name) == 0;
}

static struct error *take_part(void *context, const struct part *part)
{
	struct workload_profile *profile = context;

	vec_each(source, &part->sources)
		if (source->event)
			SET_TEXT(profile->event, source->event);
	return NULL;
}

static void take_batch(void *context, const struct part *part, const struct batch *batch)
{
	struct workload_profile *profile = context;

	vec_each(loss, &batch->losses)
		profile->lost += loss->kind == LOSS_UNSAMPLED ? 0 : loss->count;
	vec_each(sample, &batch->samples) {
		profile->samples++;
		profile->weight += sample->weight;
		profile->whole += has_frame(part, sample->stack, 1, "self_test_round") &&
				  has_frame(part, sample->stack, 2, "self_test_loop") &&
				  !(part->contexts.data[sample->context].flags & CONTEXT_CUT);
		for (size_t i = 0; i < ARRAY_LEN(truth); i++)
			if (has_frame(part, sample->stack, 0, truth[i].name))
				profile->weights[i] += sample->weight;
	}
}

static struct error *profile_workload(const char *event, struct workload_profile *profile)
{
	CLEANUP(memory_segment_deinit) struct memory_segment recording = { 0 };
	CLEANUP(workload_stop) pid_t workload = 0;
	struct trial_plan plan = { .event = event,
				   .options = { .duration = DURATION,
						.rate.frequency = FREQUENCY,
						.stacks = true,
						.stack_bytes = STACK_BYTES },
				   .deadline = monotonic_ns() + TIME_LIMIT };

	TRY(workload_start(&workload));
	TRY_ALLOC(vec_push(&plan.options.pids, (uint32_t)workload));
	TRY(trial_record(&plan, &recording));
	TRY(trial_read(&recording, (struct trial_reader){ take_part, take_batch, profile }));
	if (strcmp(profile->event, event) != 0)
		return error_new("%s was sampled in its place", profile->event);
	if (profile->samples < MIN_SAMPLES)
		return error_new("only %" PRIu64 " samples came, at %d Hz", profile->samples,
				 FREQUENCY);
	return NULL;
}

static void check_split(struct self_test *test, const char *subject,
			const struct workload_profile *profile)
{
	/* On a busy host there are few samples, so allow 4.5 standard errors. */
	const double tolerance = fmax(MIN_TOLERANCE, 4.5 * 50 / sqrt((double)profile->samples));
	double shares[ARRAY_LEN(truth)];
	bool is_right = true;

	for (size_t i = 0; i < ARRAY_LEN(truth); i++) {
		shares[i] = 100 * (double)profile->weights[i] / (double)MAX(profile->weight, 1);
		is_right &= fabs(shares[i] - truth[i].percent) <= tolerance;
	}
	self_test_tell(test, is_right, subject,
		       "%.1f%%, %.1f%% and %.1f%%, for 60, 30 and 10 within %.0f; %" PRIu64
		       " samples, %" PRIu64 " lost",
		       shares[0], shares[1], shares[2], tolerance, profile->samples, profile->lost);
}

static void check_event(struct self_test *test, const char *name)
{
	struct workload_profile profile = { 0 };
	char event[32], split[32], stacks[32];

	snprintf(event, sizeof(event), "%s:u", name);
	snprintf(split, sizeof(split), "%s split", name);
	snprintf(stacks, sizeof(stacks), "%s stacks", name);

	AUTO_ERROR struct error *error = profile_workload(event, &profile);

	if (error) {
		self_test_tell(test, CHECK_FAILED, split, "%s", error->message);
		return;
	}
	check_split(test, split, &profile);
	self_test_tell(test, 100 * profile.whole >= MIN_WHOLE_PERCENT * profile.samples, stacks,
		       "%.1f%% are whole and have the right callers, of at least %d",
		       100 * (double)profile.whole / (double)profile.samples, MIN_WHOLE_PERCENT);
}

void self_test_workload(struct self_test *test)
{
	check_event(test, "cpu-clock");
	if (machine_has_pmu())
		check_event(test, "cycles");
	else
		self_test_tell(test, CHECK_SKIPPED, "cycles split", "this kernel has no PMU");
}
