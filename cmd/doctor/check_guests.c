/* The self-test's checks in dom0: guests' totals against Xen's counts, and the cost of a poll. */
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include <xprof/base/map.h>

#include "self_test.h"
#include "trial.h"

#define DURATION (4 * NS_PER_S)
#define TOLERANCE_PERCENT 3
#define SLACK (20 * NS_PER_MS)
/* A guest that runs for this long cannot be missed by every poll. */
#define SURELY_SAMPLED (DURATION / 2)

struct clock_reading {
	uint64_t asked_at, answered_at; /* since 1970 */
	uint64_t running_ns;
};

/* A guest that ran from the first reading to the last. */
struct checked_guest {
	char name[256];
	VEC(struct clock_reading) readings;
	bool is_left_out;
	uint64_t sampled_ns, unsampled_ns;
};

/* The recorder's process writes this. */
struct recorder_findings {
	uint64_t began_at;
	struct poll_costs costs;
};

struct guest_check {
	struct xen_times *times;
	struct error *error; /* of Xen's counts */
	VEC(struct checked_guest) guests;
	struct map by_domid; /* their indexes, plus one */
	size_t readings;
	uint64_t started_at, ended_at; /* the recording, at the widest */
};

/* The recorder's callback has no argument. */
static struct recorder_findings *findings;

static void note_begin(void)
{
	findings->began_at = clock_ns(CLOCK_REALTIME);
}

static void guest_check_deinit(struct guest_check *check)
{
	xen_times_destroy(check->times);
	error_destroy(check->error);
	vec_each(guest, &check->guests)
		vec_deinit(&guest->readings);
	vec_deinit(&check->guests);
	map_deinit(&check->by_domid);
	if (findings)
		munmap(TAKE(findings), sizeof(*findings));
}

static struct checked_guest *find_guest(const struct guest_check *check, uint32_t domid)
{
	const uint64_t place = map_get(&check->by_domid, domid);

	return place ? &check->guests.data[place - 1] : NULL;
}

static struct error *add_reading(struct guest_check *check, const struct domain_time *time,
				 struct clock_reading reading)
{
	const struct checked_guest newcomer = { .is_left_out = check->readings };

	if (!map_get(&check->by_domid, time->domid))
		TRY_ALLOC(vec_push(&check->guests, newcomer) &&
			  map_put(&check->by_domid, time->domid, check->guests.len));

	struct checked_guest *guest = find_guest(check, time->domid);

	TRY_ALLOC(guest);
	SET_TEXT(guest->name, time->name);
	guest->is_left_out |= time->has_ended;
	reading.running_ns = time->running_ns;
	if (guest->readings.len)
		reading.running_ns += guest->readings.data[guest->readings.len - 1].running_ns;
	TRY_ALLOC(vec_push(&guest->readings, reading));
	return NULL;
}

static void domain_time_vec_deinit(domain_time_vec *times)
{
	vec_deinit(times);
}

static struct error *read_counts(struct guest_check *check)
{
	CLEANUP(domain_time_vec_deinit) domain_time_vec times = { 0 };

	if (!check->times)
		TRY(xen_times_create(&check->times));

	struct clock_reading reading = { .asked_at = clock_ns(CLOCK_REALTIME) };

	TRY(xen_times_read(check->times, &times));
	reading.answered_at = clock_ns(CLOCK_REALTIME);
	vec_each(time, &times)
		if (time->domid)
			TRY(add_reading(check, time, reading));
	check->readings++;
	return NULL;
}

static void watch_counts(void *context)
{
	struct guest_check *check = context;

	check->error = check->error ?: read_counts(check);
}

static struct error *take_part(void *context, const struct part *part)
{
	struct guest_check *check = context;

	check->started_at = part->machine.start_time;
	check->ended_at = part->end_time;
	return NULL;
}

static void take_batch(void *context, const struct part *part, const struct batch *batch)
{
	struct checked_guest *guest;

	vec_each(sample, &batch->samples) {
		const uint32_t domain = part->contexts.data[sample->context].domain;

		if ((guest = find_guest(context, part->domains.data[domain].domid)))
			guest->sampled_ns += sample->weight;
	}
	vec_each(loss, &batch->losses)
		if (loss->kind == LOSS_UNSAMPLED &&
		    (guest = find_guest(context, part->domains.data[loss->domain].domid)))
			guest->unsampled_ns += loss->ns;
}

struct count_bounds {
	uint64_t least, most;
};

/* What Xen's count must have been at that time, from the readings on either side. */
static struct count_bounds count_at(const struct checked_guest *guest, uint64_t time)
{
	struct count_bounds count = { guest->readings.data[0].running_ns, 0 };

	vec_each(reading, &guest->readings) {
		count.most = reading->running_ns;
		if (reading->asked_at >= time)
			break;
		if (reading->answered_at <= time)
			count.least = reading->running_ns;
	}
	return count;
}

/* The sources start a little before the recording begins, and stop a little after its duration. */
static struct count_bounds counted_by_xen(const struct guest_check *check,
					  const struct checked_guest *guest)
{
	const uint64_t from = count_at(guest, findings->began_at).most;
	const uint64_t to = count_at(guest, findings->began_at + DURATION).least;

	return (struct count_bounds){
		to - MIN(from, to),
		count_at(guest, check->ended_at).most - count_at(guest, check->started_at).least,
	};
}

static double seconds(uint64_t ns)
{
	return (double)ns / NS_PER_S;
}

/* Only sums are shown, as what one guest uses is its owner's affair. */
static void check_totals(struct self_test *test, const struct guest_check *check)
{
	uint64_t sampled = 0, recorded = 0;
	struct count_bounds all = { 0 };
	size_t compared = 0, wrong = 0;

	vec_each(guest, &check->guests) {
		if (guest->is_left_out)
			continue;

		const struct count_bounds xen = counted_by_xen(check, guest);
		const uint64_t total = guest->sampled_ns + guest->unsampled_ns;
		const uint64_t tolerance = xen.most * TOLERANCE_PERCENT / 100 + SLACK;

		compared++;
		wrong += total + tolerance < xen.least || total > xen.most + tolerance ||
			 (xen.least >= SURELY_SAMPLED && !guest->sampled_ns);
		sampled += guest->sampled_ns;
		recorded += total;
		all = (struct count_bounds){ all.least + xen.least, all.most + xen.most };
	}
	if (!compared) {
		self_test_tell(test, CHECK_SKIPPED, "guests' totals", "no guest was running");
		return;
	}
	self_test_tell(test, !wrong, "guests' totals",
		       "%zu of %zu agree with Xen; in all %.2f s, %.2f s of it in samples, and Xen "
		       "counted %.2f to %.2f s",
		       compared - wrong, compared, seconds(recorded), seconds(sampled),
		       seconds(all.least), seconds(all.most));
}

static void check_cost(struct self_test *test, const struct poll_costs *costs)
{
	if (!costs->polls) {
		self_test_tell(test, CHECK_SKIPPED, "cost of a poll", "no guest was at work");
		return;
	}
	self_test_tell(
		test, costs->highest_paused_percent <= costs->allowed_percent, "cost of a poll",
		"%.0f us in dom0 and %.0f us of pause, over %" PRIu64
		" polls; no guest was paused for more than %.2f%% of its time, of %.0f allowed",
		(double)costs->spent_ns / NS_PER_US / (double)costs->polls,
		(double)costs->paused_ns / NS_PER_US / (double)costs->polls, costs->polls,
		costs->highest_paused_percent, costs->allowed_percent);
}

static struct error *poll_guests(const struct self_test *test, struct guest_check *check)
{
	CLEANUP(memory_segment_deinit) struct memory_segment recording = { 0 };
	void *shared = mmap(NULL, sizeof(*findings), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	TRY_ALLOC(shared != MAP_FAILED);
	findings = shared;

	/* With stacks, as the service polls: that costs the most. dom0 is hardly sampled. */
	const struct trial_plan plan = {
		.event = "cpu-clock:u",
		.options = { .whole_host = true,
			     .guests = "all",
			     .duration = DURATION,
			     .rate.frequency = 9,
			     .stacks = true,
			     .xen = { .sources = XEN_SOURCE_VCPU,
				      .guest_memory = true,
				      .costs = &findings->costs },
			     .callbacks.on_begin = note_begin },
		.deadline = test->deadline,
		.watch = watch_counts,
		.context = check,
	};

	TRY(trial_record(&plan, &recording));
	TRY(TAKE(check->error));
	return trial_read(&recording, (struct trial_reader){ take_part, take_batch, check });
}

static bool names_a_guest(const struct guest_check *check, const char *text)
{
	vec_each(guest, &check->guests)
		if (*guest->name && strstr(text, guest->name))
			return true;
	return false;
}

void self_test_guests(struct self_test *test)
{
	CLEANUP(guest_check_deinit) struct guest_check check = { 0 };

	if (!xen_is_dom0()) {
		self_test_tell(test, CHECK_SKIPPED, "guests' totals", "this is no Xen dom0");
		return;
	}

	AUTO_ERROR struct error *error = poll_guests(test, &check);

	if (error) {
		self_test_tell(test, CHECK_FAILED, "guests' totals", "%s",
			       names_a_guest(&check, error->message)
				       ? "the cause names a guest; xprof doctor shows it"
				       : error->message);
		return;
	}
	check_totals(test, &check);
	check_cost(test, &findings->costs);
}
